import numpy as np
import pytest

from ensemble_automator.models.normal_scores import NormalScores


def test_long_tails_are_drawn_in_and_indicators_and_far_rows_are_not():
    rng = np.random.default_rng(0)
    z, flag = rng.normal(size=5000), rng.random(5000) < 0.02
    features = np.column_stack([np.exp(2 * z), flag, np.full(5000, 7), -3.0 * flag])
    normal = NormalScores.from_rows(features)
    mapped = normal(features)
    assert np.abs(mapped[:, 0] - z).mean() < 0.03
    assert np.array_equal(mapped[:, 1:3], features[:, 1:3])
    assert mapped[:, 3].std() == pytest.approx(1)
    assert normal(features.max(axis=0, keepdims=True) + 10)[0] == pytest.approx(mapped.max(axis=0) + 10)
