"""Time and peak memory of every score and scheme, from 1 to 10 million rows and 2 to 1,000 classes, on one thread.

Each cell is the best time of one public call. Memory is the most that the call allocates beyond its output, as a
multiple of its input, over the shapes of a million cells or more.
"""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits

from ensemble_automator import conformal as cp

SHAPES = [(1, 2), (1, 1000), (10**3, 10), (10**7, 2), (10**6, 10), (10**5, 100), (10**4, 1000)]
ROWS = [(1, 1), (10**3, 1), (10**6, 1), (10**7, 1)]
KNOWN = 5_000  # calibration rows, and training rows for the distance scores
RNG = np.random.default_rng(0)


def probabilities(rows, k):
    odds = np.exp(RNG.normal(0, 3, (rows, k)))
    p = odds / odds.sum(axis=1, keepdims=True)
    return p, np.minimum((p.cumsum(axis=1) < RNG.random((rows, 1))).sum(axis=1), k - 1)


def extras(name, rows):
    made = {"segments": RNG.integers(0, 20, rows), "groups": RNG.integers(0, rows // 5 + 1, rows)}
    return {name: made.get(name, 0.5 + RNG.random(rows))} if name else {}


def classifier(method, score="lac", by_class=False, extra=None, **options):
    def make(p, y):
        c = cp.ConformalClassifier(score, by_class)
        if method == "calibrate":
            return partial(c.calibrate, p, y, **extras(extra, len(p)))
        c.calibrate(*probabilities(KNOWN, p.shape[1]), **extras(extra, KNOWN))
        return partial(getattr(c, method), p, **extras(extra, len(p)), **options)

    return make


def distances(kind, distance, training):
    def make(p, y):
        features, labels = RNG.random((training, 16)), np.arange(training) % p.shape[1]
        score = kind.from_rows(features, labels, classes=range(p.shape[1]), distance=distance)
        c = cp.ConformalClassifier(score).calibrate(RNG.random((training, 16)), labels)
        return partial(c.predict_set, RNG.random((len(p), 16)))

    return make


def venn_abers(p, y):
    return partial(cp.VennAbers().calibrate(*probabilities(KNOWN, p.shape[1])).predict_proba, p)


def cross(p, y):
    labels = np.arange(KNOWN) % p.shape[1]
    c = cp.CrossConformalClassifier(LogisticRegression(max_iter=3)).fit(RNG.random((KNOWN, 2)), labels)
    return partial(c.predict_set, RNG.random((len(p), 2)))


def regressor(method, extra=None, quantiles=False, more=lambda values: ()):
    def make(values, _):
        known, new = (v + np.array([-1, 1]) if quantiles else v[:, 0] for v in (RNG.normal(size=(KNOWN, 1)), values))
        r = cp.ConformalRegressor()
        if method == "calibrate":
            return partial(r.calibrate, new, RNG.normal(size=len(new)), **extras(extra, len(new)))
        r.calibrate(known, RNG.normal(size=KNOWN), **extras(extra, KNOWN))
        call = cp.AdaptiveConformal(r).replay if method == "replay" else getattr(r, method)
        return partial(call, new, *more(RNG.normal(size=len(new))), **extras(extra, len(new)))

    return make


def cv_plus(values, _):
    r = cp.CrossConformalRegressor(LinearRegression()).fit(RNG.normal(size=(KNOWN, 1)), RNG.normal(size=KNOWN))
    return partial(r.predict_interval, values)


OF_CLASSES = {
    **{f"{name} sets": classifier("predict_set", name) for name in ("lac", "margin", "aps", "raps", "saps")},
    **{f"{name} p-values": classifier("p_values", name) for name in ("lac", "margin", "aps")},
    "own function's sets": classifier("predict_set", np.negative),
    "lac sets by class": classifier("predict_set", by_class=True),
    "aps sets by class": classifier("predict_set", "aps", by_class=True),
    "lac p-values by class": classifier("p_values", by_class=True),
    "lac p-values, smoothed": classifier("p_values", smoothed=True),
    "lac sets by segment": classifier("predict_set", extra="segments"),
    "lac sets, weighted": classifier("predict_set", extra="weights"),
    **{f"centroid sets, {d}": distances(cp.NearestCentroid, d, KNOWN) for d in ("euclidean", "cosine", "jaccard")},
    "Venn-Abers": venn_abers,
    "cross-conformal sets": cross,
    "calibrate": classifier("calibrate"),
    "calibrate by class": classifier("calibrate", by_class=True),
    **{f"calibrate with {name}": classifier("calibrate", extra=name) for name in ("groups", "segments", "weights")},
}
OF_NEIGHBOURS = {"knn sets": distances(cp.NearestNeighbours, "euclidean", KNOWN)}
OF_VALUES = {
    "absolute intervals": regressor("predict_interval"),
    "quantile intervals": regressor("predict_interval", quantiles=True),
    **{f"intervals with {name}": regressor("predict_interval", name) for name in ("difficulty", "segments", "weights")},
    "distribution: cdf": regressor("predict_cdf", more=lambda values: [values]),
    "distribution: 3 quantiles": regressor("predict_quantiles", more=lambda values: [[0.1, 0.5, 0.9]]),
    "CV+ intervals": cv_plus,
    "adaptive replay": regressor("replay", more=lambda values: [values]),
    "calibrate intervals": regressor("calibrate"),
    "martingale": lambda values, _: partial(lambda v: cp.ExchangeabilityMartingale().update(v), values),
    "certify": lambda values, _: partial(cp.certify, values, values[:, 0] > RNG.normal(-2, 1, len(values)), 0.97),
}


def measure(call):
    """Seconds, and memory."""
    best, began = np.inf, time.perf_counter()
    for attempt in range(1000):
        started = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - started)
        if time.perf_counter() - began > (0.2 if attempt else 2):
            break
    given = sum(value.nbytes for value in (*call.args, *call.keywords.values()) if isinstance(value, np.ndarray))
    if given < 8e6 or best > 5:
        return best, 0
    tracemalloc.start()
    result = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return best, (peak - kept) / given


def table(work, shapes):
    work = {name: make for name, make in work.items() if not sys.argv[1:] or any(word in name for word in sys.argv[1:])}
    data = [probabilities(rows, k) if k > 1 else (RNG.normal(size=(rows, 1)), None) for rows, k in shapes if work]
    heads = [f"{rows:,}" + f" × {k:,}" * (k > 1) for rows, k in shapes]
    print(f"\n| Milliseconds | {' | '.join(heads)} | Memory |\n|{' --- |' * (len(heads) + 2)}")
    for name, make in work.items():
        times, memory = zip(*(measure(make(*inputs)) for inputs in data), strict=True)
        cells = [f"{1e3 * t:.2g}" if t < 0.01 else f"{1e3 * t:,.0f}" for t in times]
        print(f"| {name} | {' | '.join(cells)} | {max(memory):.1f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        table(OF_CLASSES, SHAPES)
        table(OF_NEIGHBOURS, [(1, 2), (10**3, 10), (10**5, 2), (10**4, 1000)])
        table(OF_VALUES, ROWS)
