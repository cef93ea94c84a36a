"""Coverage by simulation, from both sides, and the fast paths against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_automator.conformal import ConformalClassifier, ConformalRegressor, NearestCentroid
from ensemble_automator.conformal.calibration import Calibration


def draw(rng, labels):
    features = rng.normal(size=(len(labels), 2)) + labels[:, None]
    second = 1 / (1 + np.exp(3 - 2 * features[:, 0]))  # a poor model, which favours the common class
    return features, np.column_stack([1 - second, second])


@pytest.mark.parametrize("score", ["lac", "centroid"])
@pytest.mark.parametrize("by_class", [False, True])
def test_coverage_is_exact(score, by_class):
    """With 99 rows, or 79 and 19 by class, the expected coverage is exactly 90%."""
    rng = np.random.default_rng(0)
    training = np.arange(40) % 2
    scorer = NearestCentroid.from_rows(draw(rng, training)[0], training, 2) if score == "centroid" else score
    held, truth = [], []
    for _ in range(1000):
        labels = np.repeat([0, 1], [79, 19]) if by_class else (rng.random(99) < 0.2).astype(int)
        new = (rng.random(100) < 0.2).astype(int)
        c = ConformalClassifier(scorer, by_class).calibrate(draw(rng, labels)[score == "lac"], labels)
        held.append(c.predict_set(draw(rng, new)[score == "lac"])[np.arange(100), new])
        truth.append(new)
    held, truth = np.concatenate(held), np.concatenate(truth)
    assert held.mean() == pytest.approx(0.9, abs=0.005)
    if by_class:
        assert held[truth == 1].mean() == pytest.approx(0.9, abs=0.01)
    elif score == "lac":
        assert held[truth == 1].mean() < 0.7


def test_intervals_cover_exactly():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(3000):
        r = ConformalRegressor().calibrate(np.zeros(19), rng.standard_cauchy(19))
        covered.append(np.mean(np.abs(rng.standard_cauchy(100)) <= r.predict_interval([0])[0, 1]))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.005)


def test_groups_keep_coverage_where_pooling_loses_it():
    rng = np.random.default_rng(0)
    grouped, pooled = [], []
    for _ in range(500):
        scale = rng.lognormal(size=40)
        groups = np.repeat(np.arange(40), np.where(scale < 1, 30, 2))  # easy groups are large
        errors, new = rng.normal(0, scale[groups]), np.abs(rng.normal(0, rng.lognormal(size=200)))
        for covered, units in ((grouped, groups), (pooled, None)):
            r = ConformalRegressor().calibrate(np.zeros(len(errors)), errors, units)
            covered.append(np.mean(new <= r.predict_interval([0])[0, 1]))
    assert 0.9 <= np.mean(grouped) <= 0.9 + 2 / 41
    assert np.mean(pooled) < 0.8


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 12)), max_size=60), st.booleans(), st.integers(1, 99))
def test_p_values_and_thresholds_match_exact_arithmetic(rows, grouped, percent):
    scores = np.array([score for score, _ in rows], dtype=float)
    groups = [group if grouped else at for at, (_, group) in enumerate(rows)]
    calibration = Calibration.of(scores, np.array(groups) if grouped else None)
    for new in np.arange(-1, 10, 0.5):
        above = sum(Fraction(1, groups.count(g)) for s, g in zip(scores, groups, strict=True) if s >= new)
        p = Fraction(1 + above, len(set(groups)) + 1)
        assert calibration.p_values(np.array([new]))[0] == pytest.approx(float(p))
        assert (new <= calibration.threshold(percent / 100)) == (p > 1 - Fraction(percent, 100))
