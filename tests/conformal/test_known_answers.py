import numpy as np
import pytest

from ensemble_automator import InputWarning
from ensemble_automator.conformal import (
    ConformalClassifier,
    ConformalRegressor,
    NearestCentroid,
    certify,
    confidence,
    credibility,
    rows_needed,
)
from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, bins

SCORES = np.array([0.1, 0.1, 0.2, 0.2, 0.3, 0.3, 0.4, 0.4, 0.5])
THREE_CLASSES = np.column_stack([1 - SCORES, SCORES / 2, SCORES / 2])


def half_width(residuals, coverage, groups=None):
    calibrated = ConformalRegressor().calibrate(np.zeros(len(residuals)), residuals, groups)
    return calibrated.predict_interval([0], coverage)[0, 1]


def test_a_class_absent_from_calibration_can_still_be_predicted():
    c = ConformalClassifier(classes=["a", "b", "c"]).calibrate(THREE_CLASSES, ["a"] * 9)
    assert c.p_values([[0.1, 0.15, 0.75]]).tolist() == [[0.1, 0.1, 0.6]]
    assert c.predict_set([[0.1, 0.15, 0.75]], 0.8).tolist() == [[False, False, True]]


def test_by_class_an_absent_class_has_p_one_and_the_user_is_told():
    with pytest.warns(InputWarning, match="'c'"):
        c = ConformalClassifier(by_class=True, classes=["a", "b", "c"]).calibrate(THREE_CLASSES, ["a"] * 9)
    assert c.p_values([[0.9, 0.1, 0.0]])[0, 2] == 1


@pytest.mark.parametrize(("n", "coverage", "threshold"), [(19, 0.9, 18), (149, 0.82, 123), (9, 0.9, 9)])
def test_ranks_are_exact(n, coverage, threshold):
    assert half_width(range(1, n + 1), coverage) == threshold


def test_too_few_rows_give_an_infinite_interval_and_say_how_many_are_needed():
    with pytest.warns(InputWarning, match="needs 9"):
        assert half_width(range(1, 6), 0.9) == np.inf


def test_rows_needed():
    assert [rows_needed(c) for c in (0.5, 0.8, 0.82, 0.9, 0.99, 0.999)] == [1, 4, 5, 9, 99, 999]


def test_a_set_may_be_empty():
    c = ConformalClassifier().calibrate([[0.9, 0.05, 0.05]] * 19, [0] * 19)
    assert not c.predict_set([[0.4, 0.35, 0.25]]).any()
    assert credibility(c.p_values([[0.4, 0.35, 0.25]])) == pytest.approx([0.05])


@pytest.mark.parametrize("p", [0.3, 0.05, 0.01])
def test_a_probability_equal_to_the_threshold_rows_is_in_the_set(p):
    c = ConformalClassifier().calibrate([[p, 1 - p]] * 9, [0] * 9)
    assert c.predict_set([[p, 1 - p]])[0, 0]


def test_each_group_counts_once():
    residuals = [1] * 6 + [2, 3]
    assert half_width(residuals, 0.75, groups=list("AAAAAABC")) == 3
    assert half_width(residuals, 0.75) == 2


def test_confidence_is_one_minus_the_best_rival():
    assert confidence(np.array([[0.7, 0.2, 0.1]] * 2), np.array([0, 1])) == pytest.approx([0.8, 0.3])


def test_a_target_that_ties_with_the_threshold_row_is_inside_its_interval():
    for prediction, target in np.random.default_rng(0).uniform(-9, 9, (300, 2)).round(2):
        for extra in ({}, {"difficulty": [0.7] * 9}):
            r = ConformalRegressor().calibrate([prediction] * 9, [target] * 9, **extra)
            low, high = r.predict_interval([prediction] * 9, **extra)[0]
            assert low <= target <= high


def test_a_float32_coverage_means_what_it_says():
    assert half_width(range(1, 20), np.float32(0.85)) == 17


def test_the_fewest_rows_that_can_certify():
    """With no mistake, 0.9 ** 22 is the first power under 0.1."""
    tuning = np.ones(50), np.ones(50)
    assert [certify(np.ones(n), np.ones(n), 0.9, tuning=tuning).certified for n in (21, 22)] == [False, True]
    assert certify(np.ones(21), np.ones(21), 0.9, tuning=tuning).reachable == pytest.approx(0.1 ** (1 / 21))


def test_centroid_score_divides_by_the_nearest_other_centroid():
    score = NearestCentroid.from_rows([[0], [10], [30]], [0, 1, 2], 4)
    assert score([[2]])[0] == pytest.approx([2 / 8, 8 / 2, 28 / 2, np.inf])


def test_centroid_score_ignores_units_and_defines_zero_over_zero():
    rows, labels = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) % 2
    rescaled = rows * [1, 1e6]
    expected = NearestCentroid.from_rows(rows, labels, 2)(rows)
    assert NearestCentroid.from_rows(rescaled, labels, 2)(rescaled) == pytest.approx(expected)
    assert NearestCentroid.from_rows([[1], [1]], [0, 1], 2)([[1]]).tolist() == [[1, 1]]


def test_bins_have_equal_counts_and_break_ties_by_rank():
    rank = np.arange(100.0)[::-1]
    table = bins(np.full(100, 0.9), rank >= 50, rank)
    assert table["count"].tolist() == [10] * 10
    assert table["accuracy"].tolist() == [0] * 5 + [1] * 5
    assert table["accuracy_low"][-1] == pytest.approx(0.7225, abs=1e-4)
    assert accuracy_by_rows_kept(rank >= 50, rank)[[49, 99]].tolist() == [1, 0.5]
