"""The monitor's tests. Each gives a p-value that is valid if the new rows are exchangeable with the held-out rows."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ensemble_automator.conformal.calibration import Calibration, miss_rate
from ensemble_automator.serving.reference import Histogram, Reference

SHORTEST_WINDOW = 25


class Change(NamedTuple):
    """A column's clearest change: among the last `rows` rows, the share that are `what`."""

    p_value: float
    rows: int
    what: str
    before: float
    now: float


def _change(own: Histogram, counts: np.ndarray) -> Change:
    """Fisher's exact test for each level and for blanks, and Kolmogorov and Smirnov's for the numbers."""
    from scipy.stats import hypergeom

    old, rows = own.counts, int(counts.sum())
    single = np.arange(own.width) if own.knots is None else np.array([own.width - 1])
    draw = old.sum() + rows, (old + counts)[single], rows
    tails = np.minimum(hypergeom.cdf(counts[single], *draw), hypergeom.sf(counts[single] - 1, *draw))
    tests = [(2 * tail, at, old[at] / old.sum(), counts[at] / rows) for at, tail in zip(single, tails, strict=True)]
    if own.knots is not None and (n := old[:-1].sum()) and (m := counts[:-1].sum()):
        before, now = old[:-2].cumsum() / n, counts[:-2].cumsum() / m
        at = np.abs(before - now).argmax()
        tests.append((2 * math.exp(-2 * (before[at] - now[at]) ** 2 * n * m / (n + m)), at, before[at], now[at]))
    p_value, at, then, since = min(tests, key=lambda test: (test[0], -abs(test[2] - test[3])))
    return Change(p_value * len(tests), rows, own.described(int(at)), float(then), float(since))


def _corrected(whole: float, parts: list[float]) -> list[float]:
    """Bonferroni's correction, with half of the error rate for the whole."""
    return [whole * (2 if parts else 1), *(2 * len(parts) * own for own in parts)]


def is_sorted(values: np.ndarray) -> bool:
    """Whether numbers only rise or only fall, or each stands in one run: as after sorting, and seldom by chance."""
    counts, steps = np.unique(values, return_counts=True)[1], np.diff(values.astype(np.float64))
    if len(values) - counts.max(initial=0) < 10:
        return False
    is_grouped = np.count_nonzero(steps) == len(counts) - 1 <= len(values) / 2
    return bool(is_grouped or (steps >= 0).all() or (steps <= 0).all())


def changes(reference: Reference, bins: np.ndarray, in_order: bool) -> list[Change]:
    """For each histogram, from the new rows' `bins`, with p-values corrected for all the columns and windows.

    If the rows are `in_order` of arrival, the last 25, 50, 100 and so on are tested too, so that a late change shows.
    """
    rows = bins.shape[1]
    windows = [size for size in SHORTEST_WINDOW * 2 ** np.arange(40) if in_order and size <= 0.75 * rows]
    found = []
    for own, column in zip(reference.histograms, bins, strict=True):
        whole, *recent = (_change(own, np.bincount(column[-size:], minlength=own.width)) for size in [rows, *windows])
        p_values = _corrected(whole.p_value, [change.p_value for change in recent])
        corrected = np.minimum(np.multiply(p_values, len(bins)), 1)
        best = int(corrected.argmin())  # the whole, where nothing stands out
        found.append([whole, *recent][best]._replace(p_value=float(corrected[best])))
    return found


def coverage_p_value(calibration: Calibration, coverage: float, truth: np.ndarray, held: np.ndarray) -> float:
    """Of so many misses, in all or in one class. Calibration is a sample too, so their number is beta-binomial."""
    from scipy.signal import convolve
    from scipy.stats import betabinom

    parts = truth if calibration.columns > 1 else np.zeros(len(truth), int)
    laws, own = [], []
    for part in np.unique(parts):
        units, rows = calibration.units[part], held[parts == part]
        if ruled_out := math.floor((units + 1) * miss_rate(coverage)):
            laws.append(betabinom.pmf(np.arange(len(rows) + 1), len(rows), ruled_out, units + 1 - ruled_out))
            own.append(float(laws[-1][(~rows).sum() :].sum()))
    overall = float(reduce(convolve, laws, np.ones(1))[(~held).sum() :].sum())
    return float(np.clip(min(_corrected(overall, own if len(own) > 1 else [])), 0, 1))


def accuracy_p_value(right: np.ndarray, accuracy: float) -> float:
    from scipy.stats import binom

    return float(binom.cdf(right.sum(), len(right), accuracy))
