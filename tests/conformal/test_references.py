"""Every fast path against a plain reference."""

from fractions import Fraction

import numpy as np
import pytest
import references
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

from ensemble_automator import conformal as cp
from ensemble_automator.conformal.calibration import Calibration, miss_rate
from ensemble_automator.conformal.cross import _deal
from ensemble_automator.conformal.venn_abers import Isotonic

pytestmark = pytest.mark.filterwarnings("ignore::ensemble_automator.InputWarning")

seeds = st.integers(0, 2**32 - 1)
widths = st.sampled_from([2, 3, 7, 10, 31, 32, 64, 65, 300])  # either side of each change of algorithm


def probabilities(rng, rows, k):
    """Spiky rows, or level ones that differ in their last bits, or a forest's, with their ties and zeros."""
    p = rng.dirichlet(np.full(k, rng.choice([0.05, 1, 50, 1e29])), rows)
    return p if rng.random() < 0.5 else rng.multinomial(16, p) / 16


def by_cell(formula, rows, k):
    return np.array([[formula(row, y) for y in range(k)] for row in rows])


@given(seeds, widths)
@settings(max_examples=30)
def test_scores_of_probabilities(seed, k):
    p = probabilities(np.random.default_rng(seed), 70 if k < 11 else 3, k)
    top = p.argmax(axis=1)
    draws = cp.SAPS()(p, seed)[np.arange(len(p)), top] / p.max(axis=1)
    assert ((draws >= 0) & (draws < 1)).all()
    for score, formula, u in [
        (cp.LAC(), lambda p, y, u: references.lac(p, y), draws),
        (cp.Margin(), lambda p, y, u: references.margin(p, y), draws),
        (cp.APS(), references.raps, draws),
        (cp.APS(randomised=False), references.raps, np.ones(len(p))),
        (cp.RAPS(0.1, 2), lambda p, y, u: references.raps(p, y, u, 0.1, 2), draws),
        (cp.SAPS(0.3), lambda p, y, u: references.saps(p, y, u, 0.3), draws),
    ]:
        expected = [[formula(row, y, draw) for y in range(k)] for row, draw in zip(p, u, strict=True)]
        np.testing.assert_allclose(score(p, seed), expected, rtol=0, atol=1e-10)


def test_draws_are_uniform_and_change_with_the_seed():
    p = np.linspace(0.5, 1, 20_000)  # evenly spaced floats, which a weak hash would pass on
    first, second = (cp.APS()(np.column_stack([p, 1 - p]), seed)[:, 0] / p for seed in (0, 1))
    assert np.abs(np.sort(first) - np.linspace(0, 1, len(p))).max() < 0.012
    assert np.abs(np.corrcoef([first, second, p, np.roll(first, 1)])[0, 1:]).max() < 0.03


@given(seeds, st.sampled_from(["euclidean", "cosine", "jaccard"]), st.integers(1, 6), st.integers(1, 20))
def test_distance_scores(seed, distance, k, width):
    rng = np.random.default_rng(seed)
    points, rows = (rng.poisson(0.7, (n, width)) * rng.integers(1, 3, width) * 1.0 for n in (14, 5))
    labels, measure = rng.choice([0, 1, 3], 14), getattr(references, distance)
    options = {"classes": range(4), "distance": distance, "standardise": False}
    present = np.unique(labels)
    centroids = np.array([points[labels == label].mean(axis=0) for label in present])
    for score, known in [
        (cp.NearestNeighbours.from_rows(points, labels, k=k, **options), (points, labels, k)),
        (cp.NearestCentroid.from_rows(points, labels, **options), (centroids, present, 1)),
    ]:
        expected = by_cell(lambda row, y, known=known: references.distance_ratio(row, y, *known, measure), rows, 4)
        np.testing.assert_allclose(score(rows), expected, rtol=1e-6, atol=1e-9)


@given(seeds, widths, st.sampled_from(["lac", "margin", "aps", "raps", "saps"]), st.booleans(), st.integers(1, 99))
@settings(max_examples=150)
def test_sets_are_the_labels_whose_p_value_is_above_the_miss_rate(seed, k, score, by_class, percent):
    rng = np.random.default_rng(seed)
    p = probabilities(rng, 300, k)
    c = cp.ConformalClassifier(score, by_class, seed=seed).calibrate(p[:99], rng.multinomial(1, p[:99]).argmax(axis=1))
    assert np.array_equal(c.predict_set(p, percent / 100), c.p_values(p) > 1 - percent / 100 + 1e-9)


@given(seeds, st.booleans(), st.booleans(), st.booleans(), st.booleans(), st.integers(1, 99))
def test_every_scheme_matches_exact_arithmetic(seed, by_class, grouped, segmented, weighted, percent):
    rng = np.random.default_rng(seed)
    n = rng.integers(0, 50)
    values = np.array([-np.inf, -3, 0, 1e-300, 1e-9, 0.5, 1, 2, 1e300, np.inf])[rng.choice(10, 6)]
    scores, new = rng.choice(values, (n, 3)), rng.choice([*values, 0.25], (8, 3))
    labels, groups = rng.integers(0, 3, n), rng.integers(0, 12, n) if grouped else np.arange(n)
    segments, new_segments = (rng.integers(0, top, size) * segmented for top, size in ((2, n), (3, 8)))
    weights, new_weights = (rng.integers(1, 1 + 4 * weighted + (not weighted), size) for size in (50, 8))

    def extras(segments, weights):
        return {"segments": segments if segmented else None, "weights": weights if weighted else None}

    c = cp.ConformalClassifier(lambda given: given, by_class)
    c.calibrate(scores, labels, groups if grouped else None, **extras(segments, weights[groups]))
    p, sets = (
        call(**extras(new_segments, new_weights))
        for call in (lambda **k: c.p_values(new, **k), lambda **k: c.predict_set(new, percent / 100, **k))
    )
    for (row, label), score in np.ndenumerate(new):
        peers = (segments == new_segments[row]) & ((labels == label) | (not by_class))
        shares = references.group_weights(groups[peers])
        weight = [share * int(w) for share, w in zip(shares, weights[groups[peers]], strict=True)]
        exact = references.p_value(score, scores[np.arange(n), labels][peers], weight, int(new_weights[row]))
        assert p[row, label] == pytest.approx(float(exact))
        assert sets[row, label] == (exact > 1 - Fraction(percent, 100))


@given(seeds, st.sampled_from(["uniform", "standard_cauchy", "lognormal"]), st.sampled_from([1, 30]))
@settings(max_examples=20)
def test_the_bucket_table_agrees_with_a_binary_search(seed, shape, power):
    draw = getattr(np.random.default_rng(seed), shape)
    scores = np.sort(draw(size=2000) ** power)
    new = np.concatenate([draw(size=2000) ** power, scores, np.nextafter(scores, np.inf)])
    assert np.array_equal(Calibration.of(scores).p_values(new), (2001 - np.searchsorted(scores, new)) / 2001)


@given(seeds)
def test_smoothing_spreads_the_ties(seed):
    rng = np.random.default_rng(seed)
    scores, new, draws = rng.integers(0, 5, 20) * 1.0, np.arange(-1, 6, 0.5), rng.random(14)
    cells = new[:, None].copy()
    Calibration.of(scores).to_p_values(cells, draws=draws)
    expected = ((scores > new[:, None]).sum(axis=1) + draws * ((scores == new[:, None]).sum(axis=1) + 1)) / 21
    np.testing.assert_allclose(cells[:, 0], expected)


@given(seeds, st.booleans(), st.booleans(), st.booleans(), st.integers(10, 95))
def test_intervals(seed, quantiles, normalised, weighted, percent):
    rng = np.random.default_rng(seed)
    middle, truth = rng.normal(size=(2, 60)).round(1)
    band = middle[:, None] + (np.array([-0.3, 0.3]) if quantiles else 0)
    scale = rng.choice([0.3, 0.7], 60) if normalised else np.ones(60)
    weights = rng.integers(1, 4, 60) if weighted else np.ones(60, int)
    extras = {"difficulty": scale if normalised else None, "weights": weights if weighted else None}
    r = cp.ConformalRegressor().calibrate(band, truth, **extras)
    got, scores = (
        r.predict_interval(band, percent / 100, **extras),
        np.maximum(band[:, 0] - truth, truth - band[:, -1]) / scale,
    )
    for row in range(0, 60, 10):
        p = {s: references.p_value(s, scores, weights.tolist(), int(weights[row])) for s in [*scores, np.inf]}
        reach = max(s for s in p if p[s] > 1 - Fraction(percent, 100)) * scale[row]
        expected = [min(band[row, 0] - reach, middle[row]), max(band[row, -1] + reach, middle[row])]
        np.testing.assert_allclose(got[row], expected, atol=1e-12)
    passes = r.p_values(band, truth, **extras) > 1 - percent / 100 + 1e-9
    assert ((got[:, 0] <= truth) & (truth <= got[:, 1]))[passes].all()


def test_predictive_distributions():
    r = cp.ConformalRegressor().calibrate([0] * 9, [-8, -6, -4, -2, 0, 2, 4, 6, 20], difficulty=[2] * 9)
    assert r.predict_quantiles([100], [0.1, 0.5, 0.9], difficulty=[1]).tolist() == [[96, 100, 110]]
    assert r.predict_cdf([100] * 3, [0, 100.5, 200], difficulty=[1] * 3) == pytest.approx([0, 0.5, 0.9])
    assert r.predict_cdf([100, 103], 100.5, difficulty=[1, 1]) == pytest.approx([0.5, 0.2])


@given(seeds, st.sampled_from([2, 5, 12]), st.booleans(), st.integers(50, 95))
@settings(max_examples=25)
def test_cv_plus(seed, folds, grouped, percent):
    rng = np.random.default_rng(seed)
    x, new = rng.integers(0, 4, (36, 1)) * 1.0, rng.normal(size=(4, 1))
    y, groups = x[:, 0] + rng.integers(0, 3, 36), np.sort(np.append(np.arange(12), rng.integers(0, 12, 24)))
    groups = groups if grouped else np.arange(36)
    r = cp.CrossConformalRegressor(LinearRegression(), folds, seed).fit(x, y, groups if grouped else None)
    fold = _deal(36, groups, folds, seed)
    models = [LinearRegression().fit(x[fold != f], y[fold != f]) for f in range(folds)]
    residuals = np.abs(y - np.array([model.predict(x) for model in models])[fold, np.arange(36)])
    weights = references.group_weights(groups)

    def upper(bounds):
        return max(b for b in [*bounds, np.inf] if references.p_value(b, bounds, weights) > 1 - Fraction(percent, 100))

    centres = np.array([model.predict(new) for model in models])[fold].T
    expected = [[-upper(residuals - centre), upper(centre + residuals)] for centre in centres]
    np.testing.assert_allclose(r.predict_interval(new, percent / 100), expected, atol=1e-9)


@pytest.mark.parametrize("by_class", [False, True])
def test_cross_conformal_with_a_class_that_a_fold_never_sees(by_class):
    rng = np.random.default_rng(0)
    y = np.array([0] + [1, 2] * 20)
    x, new, fold = rng.normal(y[:, None]), rng.normal(size=(5, 1)), _deal(41, None, 4, 0)
    above = np.zeros((5, 3))
    for f in range(4):
        model = LogisticRegression().fit(x[fold != f], y[fold != f])
        held, fresh = (1 - model.predict_proba(rows) @ np.eye(3)[model.classes_] for rows in (x[fold == f], new))
        for score, label in zip(held, y[fold == f], strict=True):
            above += (score[label] >= fresh) * (np.arange(3) == label if by_class else 1)
    c = cp.CrossConformalClassifier(LogisticRegression(), by_class=by_class, folds=4).fit(x, np.array(list("abc"))[y])
    assert c.classes_ == ["a", "b", "c"]
    np.testing.assert_allclose(c.p_values(new), (1 + above) / (1 + (np.bincount(y) if by_class else 41)))
    assert np.array_equal(c.predict_set(new, 0.8), c.p_values(new) > miss_rate(0.8))


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), max_size=40))
@settings(max_examples=40)
def test_venn_abers(rows):
    scores, outcomes = np.array([s for s, _ in rows], float), np.array([o for _, o in rows], bool)
    new = np.arange(-0.5, 13, 0.5)
    expected = [references.venn_abers(score, scores, outcomes) for score in new]
    np.testing.assert_allclose(Isotonic.of([(scores, outcomes)]).bounds(new[:, None])[:, 0], expected, atol=1e-12)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=60), st.integers(1, 60))
def test_the_martingale_in_any_batches(scores, batch):
    scores, draws = np.array(scores), np.random.default_rng([0, 1]).random(len(scores))
    bets, jumps = np.array([-1.8, -1, -0.4, 0, 0.4, 1, 1.8]), np.array([[1e-5], [1e-3], [1e-2], [1e-1], [1]])
    capital, expected = np.full((5, 7), 1 / 7), []
    for at, score in enumerate(scores):
        p = ((scores[: at + 1] > score).sum() + draws[at] * (scores[: at + 1] == score).sum()) / (at + 1)
        capital = ((1 - jumps) * capital + jumps * capital.mean(axis=1, keepdims=True)) * (1 + bets * (p - 0.5))
        expected.append(np.log10(capital.sum() / 5))
    martingale = cp.ExchangeabilityMartingale()
    got = np.concatenate([martingale.update(scores[at : at + batch]) for at in range(0, len(scores), batch)])
    np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("task", ["sets", "intervals"])
def test_a_replay_is_predict_then_update_for_each_row(task):
    rng = np.random.default_rng(0)
    if task == "sets":
        outputs, truth, conformal = rng.dirichlet([1] * 3, 150), rng.integers(0, 3, 150), cp.ConformalClassifier()
    else:
        outputs, truth, conformal = np.zeros(150), rng.normal(0, np.arange(1, 151)), cp.ConformalRegressor()
    conformal.calibrate(outputs[:50], truth[:50])
    whole, singly, answers = cp.AdaptiveConformal(conformal, step=0.05), cp.AdaptiveConformal(conformal, step=0.05), []
    for row in range(50, 150):
        answers.append(singly.predict(outputs[row : row + 1])[0])
        singly.update(outputs[row : row + 1], truth[row : row + 1])
    assert np.array_equal(whole.replay(outputs[50:], truth[50:]), answers)
    assert whole.level.miss == singly.level.miss == pytest.approx(0.1 + 0.05 * (10 - whole.level.misses))
