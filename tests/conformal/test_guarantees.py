"""Each guarantee by seeded simulation, from both sides: neither too low, nor wastefully high."""

import numpy as np
import pytest
from scipy.stats import binom, kstest, norm

from ensemble_automator import conformal as cp

pytestmark = pytest.mark.filterwarnings("ignore::ensemble_automator.InputWarning")

SHARES = [0.6, 0.25, 0.15]


def draw(rng, rows, shift=0.0):
    """Features, a poor model's probabilities, and labels. `shift` tilts the features, and keeps P(label | features)."""
    features = rng.normal(size=(rows, 3)) + np.array([shift, 0, 0])
    true = SHARES * np.exp(1.5 * features * (features[:, :1] < 0.5))
    labels = rng.multinomial(1, true / true.sum(axis=1, keepdims=True)).argmax(axis=1)
    odds = np.exp(features + np.array([1.5, 0, 0]) + features[:, :1] * np.array([1, 0, 0]))
    return features, odds / odds.sum(axis=1, keepdims=True), labels


def scorer(name):
    features, _, labels = draw(np.random.default_rng(1), 60)
    if name == "function":
        return lambda p: -np.log(p)
    if name.split("-")[0] in ("centroid", "knn"):
        kind = cp.NearestCentroid if name.startswith("centroid") else cp.NearestNeighbours
        return kind.from_rows(np.exp(features), labels, distance=name.split("-")[1])
    return name


def sample(rng, rows, score, shift=0.0):
    features, p, labels = draw(rng, rows, shift)
    return np.exp(features) if "-" in score else p, labels, features[:, 0]


def held(sets, labels):
    return sets[np.arange(len(labels)), labels]


ALL = ["lac", "margin", "aps", "raps", "saps", "function"]
ALL += [f"{kind}-{distance}" for kind in ("centroid", "knn") for distance in ("euclidean", "cosine", "jaccard")]


@pytest.mark.parametrize("score", ALL)
@pytest.mark.parametrize("scheme", ["marginal", "class", "segment", "group", "weighted"])
def test_every_score_covers_under_every_scheme(score, scheme):
    rng, function, covered, strata = np.random.default_rng(0), scorer(score), [], []
    for _ in range(60):
        (given, labels, x), shift = sample(rng, 800, score), 0.8 * (scheme == "weighted")
        new, truth, new_x = sample(rng, 400, score, shift)
        extras = {"segment": lambda x: {"segments": x > 0.5}, "weighted": lambda x: {"weights": np.exp(0.8 * x)}}
        extra = extras.get(scheme, lambda x: {})
        # Easy rows come as large groups of copies, which would lower coverage if rows were pooled.
        rows = np.repeat(np.arange(800), np.where(labels == 0, 4, 1) if scheme == "group" else 1)
        c = cp.ConformalClassifier(function, by_class=scheme == "class")
        c.calibrate(given[rows], labels[rows], rows if scheme == "group" else None, **extra(x[rows]))
        covered.append(held(c.predict_set(new, **extra(new_x)), truth))
        strata.append({"class": truth, "segment": new_x > 0.5}.get(scheme, np.zeros(400)))
    covered, strata = np.concatenate(covered), np.concatenate(strata)
    for stratum in np.unique(strata):
        assert covered[strata == stratum].mean() == pytest.approx(0.903, abs=0.02 if scheme == "class" else 0.012)


def test_the_plain_scheme_would_fail_those_simulations():
    rng = np.random.default_rng(0)
    (p, labels, _), (new, truth, x), (shifted, its_truth, _) = (sample(rng, 20_000, "lac", s) for s in (0, 0, 0.8))
    c = cp.ConformalClassifier().calibrate(p, labels)
    covered = held(c.predict_set(new), truth)
    assert (
        max(covered[truth == 2].mean(), covered[x > 0.5].mean(), held(c.predict_set(shifted), its_truth).mean()) < 0.85
    )


def test_small_samples_cover_exactly():
    """With 19 rows the expected coverage is exactly 90%, and one rank either way would move it 5 points."""
    rng, sets, intervals = np.random.default_rng(0), [], []
    for _ in range(2000):
        p, labels, _ = sample(rng, 119, "lac")
        sets.append(held(cp.ConformalClassifier().calibrate(p[:19], labels[:19]).predict_set(p[19:]), labels[19:]))
        r = cp.ConformalRegressor().calibrate(np.zeros(19), rng.standard_cauchy(19))
        intervals.append(np.abs(rng.standard_cauchy(100)) <= r.predict_interval([0])[0, 1])
    assert [np.mean(sets), np.mean(intervals)] == pytest.approx([0.9, 0.9], abs=0.005)


def test_groups_keep_coverage_where_pooling_loses_it():
    rng = np.random.default_rng(0)
    grouped, pooled = [], []
    for _ in range(500):
        scale = rng.lognormal(size=40)
        groups = np.repeat(np.arange(40), np.where(scale < 1, 30, 2))  # easy groups are large
        errors, new = rng.normal(0, scale[groups]), np.abs(rng.normal(0, rng.lognormal(size=200)))
        for covered, units in ((grouped, groups), (pooled, None)):
            r = cp.ConformalRegressor().calibrate(np.zeros(len(errors)), errors, units)
            covered.append(np.mean(new <= r.predict_interval([0])[0, 1]))
    assert 0.9 <= np.mean(grouped) <= 0.9 + 2 / 41
    assert np.mean(pooled) < 0.8


def test_smoothed_p_values_and_distributions_are_uniform_even_with_ties():
    rng, p_values, chances = np.random.default_rng(0), [], []
    for seed in range(1500):
        labels, counts = (rng.random(6) < 0.3).astype(int), rng.poisson(1, 6)
        c = cp.ConformalClassifier(seed=seed).calibrate([[0.7, 0.3]] * 5, labels[:5])
        p_values.append(c.p_values([[0.7, 0.3]], smoothed=True)[0, labels[5]])
        r = cp.ConformalRegressor(seed).calibrate([1] * 5, counts[:5])
        chances.append(r.predict_cdf([1], counts[5:], smoothed=True)[0])
    assert min(kstest(p_values, "uniform").pvalue, kstest(chances, "uniform").pvalue) > 0.01
    repeated = [c.p_values([[0.7, 0.3]] * 50, smoothed=True)[:, 0] for _ in range(2)]
    assert len(np.unique(repeated)) == 100


@pytest.mark.parametrize("score", ["absolute", "normalised", "quantile"])
@pytest.mark.parametrize("scheme", ["marginal", "segment", "weighted"])
def test_intervals_cover_and_adapt(score, scheme):
    rng, covered, hard = np.random.default_rng(0), [], []

    def rows(n, shift):
        x = rng.normal(shift, size=n)
        scale = np.exp(x / 2)
        extras = {"segment": {"segments": x > 1}, "weighted": {"weights": np.exp(0.7 * x)}}.get(scheme, {})
        extras |= {"difficulty": scale} if score == "normalised" else {}
        band = x[:, None] + scale[:, None] * np.array([-1.5, 1.5]) if score == "quantile" else x
        return band, rng.normal(x, scale), extras, x > 1

    for _ in range(150):
        (band, truth, extras, _), (new, true, new_extras, is_hard) = (
            rows(600, 0),
            rows(300, 0.7 * (scheme == "weighted")),
        )
        low, high = cp.ConformalRegressor().calibrate(band, truth, **extras).predict_interval(new, **new_extras).T
        covered.append((low <= true) & (true <= high))
        hard.append(is_hard)
    assert np.mean(covered) == pytest.approx(0.902, abs=0.008)
    on_hard_rows = np.concatenate(covered)[np.concatenate(hard)].mean()
    assert on_hard_rows > 0.87 if score != "absolute" or scheme == "segment" else on_hard_rows < 0.85


def test_quantiles_of_the_predictive_distribution():
    rng, below = np.random.default_rng(0), []
    for _ in range(500):
        r = cp.ConformalRegressor().calibrate(np.ones(39), rng.lognormal(size=39))
        below.append(norm.cdf(np.log(r.predict_quantiles([1], [0.05, 0.5, 0.9])[0])))
    assert np.mean(below, axis=0) == pytest.approx([0.05, 0.5, 0.9], abs=0.008)


class Kernel:
    """A narrow kernel fits its training rows perfectly, so that any leak between folds would show."""

    def __init__(self, width):
        self.width = width

    def fit(self, x, y):
        self.x, self.y = x[:, 0], y

    def _weights(self, x):
        weights = 1 / (self.width**2 + (x[:, :1] - self.x) ** 2) ** 2
        return weights / weights.sum(axis=1, keepdims=True)

    def predict(self, x):
        return self._weights(x) @ self.y

    def predict_proba(self, x):
        return self._weights(x) @ (self.y[:, None] == np.unique(self.y))


@pytest.mark.parametrize("score", [*ALL[:6], "centroid", "knn"])
def test_cross_conformal_sets_cover(score):
    rng, covered = np.random.default_rng(0), []
    model = {"centroid": cp.NearestCentroid.from_rows, "knn": cp.NearestNeighbours.from_rows}.get(score)
    for _ in range(80):
        x, _, y = draw(rng, 399)
        c = cp.CrossConformalClassifier(model or Kernel(1), "lac" if model else scorer(score)).fit(x[:99], y[:99])
        covered.append(held(c.predict_set(x[99:]), y[99:]))
    # Each fold makes its own draw for a randomised score, and averaging over them adds coverage.
    assert 0.89 < np.mean(covered) < (0.96 if score.endswith("aps") else 0.92)


@pytest.mark.parametrize(("width", "most"), [(1, 0.92), (1e-4, 0.96)])
def test_cv_plus_covers_and_is_cautious_with_an_unstable_model(width, most):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        x = rng.normal(size=(260, 1))
        y = rng.normal(x[:, 0])
        low, high = cp.CrossConformalRegressor(Kernel(width)).fit(x[:60], y[:60]).predict_interval(x[60:]).T
        covered.append((low <= y[60:]) & (y[60:] <= high))
    assert 0.89 < np.mean(covered) < most


def confidences(rng, rows, low, high):
    """Uniform confidence, with a chance of being right that rises from `low` to `high`."""
    sure = rng.random(rows)
    return sure, rng.random(rows) < low + (high - low) * sure


@pytest.mark.parametrize(("low", "high", "tuned"), [(0.799, 0.799, True), (0.6, 0.95, True), (0.6, 0.95, False)])
def test_false_certificates_stay_under_delta_and_are_not_far_under(low, high, tuned):
    rng, false = np.random.default_rng(0), []
    for seed in range(600):
        tuning = confidences(rng, 400, low, high) if tuned else None
        found = cp.certify(*confidences(rng, 2000, low, high), 0.8, tuning=tuning, seed=seed)
        false.append(found.certified and low + (high - low) * (1 + max(found.threshold, 0)) / 2 < 0.8)
    assert 0.03 < np.mean(false) < binom.ppf(0.95, 600, 0.1) / 600


def test_a_certificate_accepts_nearly_all_that_it_could_and_a_high_target_gets_a_strict_start():
    rng = np.random.default_rng(0)
    for accuracy, best in ((0.8, 0.8), (0.95, 0.2)):
        found = cp.certify(*confidences(rng, 50_000, 0.5, 1), accuracy, tuning=confidences(rng, 500, 0.5, 1))
        assert best - 0.03 < found.share <= best + 0.01


def test_groups_are_the_unit_of_evidence():
    rng, grouped, pooled = np.random.default_rng(0), [], []
    for _ in range(300):
        groups = np.repeat(np.arange(60), 20)
        sure, right, tuning = rng.random(1200), (rng.random(60) < 0.79)[groups], confidences(rng, 200, 0.8, 0.8)
        grouped.append(cp.certify(sure, right, 0.8, tuning=tuning, groups=groups).certified)
        pooled.append(cp.certify(sure, right, 0.8, tuning=tuning).certified)
    assert np.mean(grouped) < 0.1 < 0.25 < np.mean(pooled)


def test_a_refusal_says_what_can_be_certified_and_how_many_rows_it_would_take():
    rng = np.random.default_rng(0)

    def attempt(rows, accuracy=0.9):
        return cp.certify(*confidences(rng, rows, 0.7, 0.98), accuracy, tuning=confidences(rng, 3000, 0.7, 0.98))

    refused = [found for found in (attempt(60) for _ in range(30)) if not found.certified]
    assert len(refused) > 20
    assert all(found.reachable < 0.9 and not found.accept([1.0]).any() for found in refused)
    needed = int(np.median([found.units_needed for found in refused]))
    assert 0.6 < np.mean([attempt(needed).certified for _ in range(100)]) < 0.95
    assert attempt(5000, 0.995).units_needed is None


def test_venn_abers_mends_an_overconfident_model():
    rng, gaps, means = np.random.default_rng(0), [], []
    for rows in [30] * 400 + [20_000]:
        true = rng.random(rows + 500)
        labels, stated = (rng.random(len(true)) < true).astype(int), true**3 / (true**3 + (1 - true) ** 3)
        p = np.column_stack([1 - stated, stated])
        v = cp.VennAbers().calibrate(p[:rows], labels[:rows])
        bounds = v.predict_bounds(p[rows:])[:, 1]
        gaps.append(np.diff(bounds).mean())
        chosen = bounds[np.arange(500), labels[rows:]]  # the one of the two that is promised to be calibrated
        means.append([((labels[rows:] - chosen) * side).mean() for side in (chosen < 0.3, chosen > 0.7)])
    assert np.mean(means, axis=0) == pytest.approx([0, 0], abs=0.006)
    assert gaps[-1] < 0.01 < 0.1 < gaps[0]
    assert np.abs(v.predict_proba(p[rows:])[:, 1] - true[rows:]).mean() < 0.02 < np.abs(stated - true).mean()


@pytest.mark.parametrize("drift", [np.linspace(1, 5, 3000), np.linspace(1, 0.2, 3000), np.repeat([1, 9, 0.5], 1000)])
def test_adaptive_intervals_cover_whatever_the_drift(drift):
    rng = np.random.default_rng(0)
    r = cp.ConformalRegressor().calibrate(np.zeros(500), rng.normal(size=500))
    truth, online = rng.normal(0, drift), cp.AdaptiveConformal(r, step=0.05)
    covered = np.abs(truth) <= online.replay(np.zeros(3000), truth)[:, 1]
    assert 0.898 < online.level.promised <= covered.mean() < 0.907
    assert abs(np.mean(np.abs(truth) <= r.predict_interval([0])[0, 1]) - 0.9) > 0.05


def test_the_adaptive_promise_holds_for_batches_against_an_adversary():
    online = cp.AdaptiveConformal(cp.ConformalRegressor().calibrate(np.zeros(99), np.arange(99)), step=0.1)
    for _ in range(100):
        online.update(np.zeros(50), np.minimum(online.predict(np.zeros(50))[:, 1] + 1, 1e9))
    assert online.level.promised == pytest.approx(0.88)
    assert 0.88 <= 1 - online.level.misses / online.level.rows < 0.9


def test_the_martingale_rarely_cries_wolf_and_catches_a_late_change():
    rng, alarms = np.random.default_rng(0), []
    for seed in range(500):
        martingale = cp.ExchangeabilityMartingale(false_alarms=0.2, seed=seed)
        martingale.update(rng.poisson(1, 500))
        alarms.append(martingale.alarm)
    assert 0.02 < np.mean(alarms) < 0.2
    martingale = cp.ExchangeabilityMartingale()
    martingale.update(np.append(rng.normal(size=20_000), rng.normal(1, size=200)))
    assert 20_000 <= martingale.alarm_at < 20_100
