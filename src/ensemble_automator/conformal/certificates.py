"""Certified accuracy: a threshold on confidence, above which predictions are right at a stated rate.

Fixed-sequence Learn-then-Test (Angelopoulos, Bates, Candès, Jordan and Lei). Thresholds are tested in an order that was
settled without the calibration rows, up to the first that fails, so the tests need no correction for their number.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.labels import group_codes, one_of_each
from ensemble_automator.errors import InputError

DELTA = 0.1
TUNING_SHARE = 0.2  # of the rows, where the caller has no others
_POWER = NormalDist().inv_cdf(0.8)  # "rows needed" would certify four times in five
_TREND_ROWS = 300  # what a smooth trend weighs, against the accuracy counted on the tuning rows
_MOST_TUNING = 100_000
_LARGEST = float(np.finfo(np.float64).max)  # stands for infinity, which JSON lacks


@dataclass(frozen=True)
class Certificate:
    """If `certified`, new rows at or above `threshold` are right at least `accuracy` of the time, on average.

    The chance that independent calibration rows lead to a false certificate is at most `delta`. Where nothing is
    certified, the other fields describe the first threshold tried.
    """

    certified: bool
    accuracy: float
    delta: float
    threshold: float
    units: int  # the rows, or groups, that gave the evidence
    accepted: int  # of those
    right: int  # of the accepted
    reachable: float  # the accuracy that could be certified in its place; `accuracy` itself, if certified
    units_needed: int | None  # roughly, in all; None if certified, or if even the surest rows fell short

    @property
    def share(self) -> float:
        return self.accepted / max(self.units, 1)

    def accept(self, confidence: Any) -> np.ndarray:
        """(n,) booleans; all False if nothing is certified."""
        return (_held(inputs.vector(confidence, "confidence")) >= self.threshold) & self.certified


def _held(confidence: np.ndarray) -> np.ndarray:
    return confidence.clip(-_LARGEST, _LARGEST)


def _read(confidence: Any, right: Any) -> tuple[np.ndarray, np.ndarray]:
    sure, outcomes = inputs.vector(confidence, "confidence"), inputs.numbers(right, "right")
    if outcomes.dtype != bool or outcomes.shape != sure.shape:
        outcomes = inputs.vector(outcomes, "right", len(sure))
        if (stray := (outcomes != 0) & (outcomes != 1)).any():
            raise InputError(f"Row {stray.argmax()} of right is {outcomes[stray.argmax()]:g}, not True or False.")
    return sure, outcomes.astype(bool, copy=False)


def _counts(confidence: np.ndarray, right: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each threshold, how many rows are accepted, and how many of them are right."""
    counts = np.zeros((2, len(thresholds)), np.int64)
    for block in inputs.blocks(len(confidence), 1):
        sure = _held(confidence[block])
        counts += [len(own) - np.searchsorted(np.sort(own), thresholds) for own in (sure, sure[right[block]])]
    return counts[0], counts[1]


def _lower_bound(right: np.ndarray, accepted: np.ndarray, delta: float) -> np.ndarray:
    """Clopper and Pearson's: the exact binomial test rejects every accuracy below it."""
    from scipy.special import betaincinv

    return np.where(right > 0, betaincinv(np.maximum(right, 1e-9), accepted - right + 1, delta), 0.0)


def _units_needed(measured: np.ndarray, share: np.ndarray, accuracy: float, delta: float) -> np.ndarray:
    """To certify a threshold that accepts this share of rows, and truly has the measured accuracy."""
    spread = NormalDist().inv_cdf(1 - delta) * math.sqrt(accuracy * (1 - accuracy))
    gap = np.maximum(measured - accuracy, 1e-12)
    # With the usual correction for a count being whole.
    normal = ((spread + _POWER * np.sqrt(measured * (1 - measured))) / gap) ** 2 + 1 / gap
    return np.where(measured > accuracy, normal / np.maximum(share, 1e-12), np.inf)


def _trend(right: np.ndarray) -> np.ndarray:
    """(n,): a logistic curve through outcomes that are sorted from most to least confident."""
    design = np.column_stack([np.ones(len(right)), (np.arange(len(right)) + 0.5) / len(right) - 0.5])
    weights, ridge = np.zeros(2), 0.05  # keeps the fit finite where every row is right
    for _ in range(25):
        chance = 1 / (1 + np.exp(-design @ weights))
        curvature = (design.T * chance * (1 - chance)) @ design + ridge * np.eye(2)
        weights += np.linalg.solve(curvature, design.T @ (right - chance) - ridge * weights)
    return 1 / (1 + np.exp(-design @ weights))


def _candidates(confidence: np.ndarray, right: np.ndarray, accuracy: float, units: int, delta: float) -> np.ndarray:
    """Thresholds to test on `units` other rows: from the one likeliest to pass, down to accepting everything."""
    from scipy.special import betainc

    if not (len(confidence) and units):
        return np.array([-_LARGEST])
    kept = slice(None, None, len(confidence) // _MOST_TUNING + 1)
    order = np.argsort(confidence[kept])[::-1]
    confidence, right = _held(confidence[kept][order]), right[kept][order]
    steps = min(200, max(20, units // 15))  # finer steps would only add chances to stop early
    thresholds = np.unique(np.append(confidence[np.arange(1, steps) * len(order) // steps], -_LARGEST))[::-1]
    accepted, hits = _counts(confidence, right, thresholds)
    # Drawn towards the trend, or luck among a few very confident rows would pick the start.
    trend = np.cumsum(_trend(right))[accepted - 1] / accepted
    expected, tested = (hits + _TREND_ROWS * trend) / (accepted + _TREND_ROWS), accepted / len(order) * units
    p_values = betainc(expected * tested, (1 - expected) * tested + 1, accuracy)
    in_reach = (expected > accuracy).any()
    return thresholds[p_values.argmin() if in_reach else _lower_bound(expected * tested, tested, delta).argmax() :]


def certify(
    confidence: Any,
    right: Any,
    accuracy: float,
    *,
    tuning: tuple[Any, Any] | None = None,
    groups: Any = None,
    delta: float = DELTA,
    seed: int = 0,
) -> Certificate:
    """Finds the most rows that can be accepted with this accuracy.

    `confidence` (n,) is any number that is higher for safer predictions, such as the top probability, and `right` (n,)
    says which were right, on rows that the model has not seen. `tuning` is the same pair for other rows, such as
    out-of-fold ones, which choose the thresholds to test; without it a fifth of these rows do. With `groups`, one
    random row of each is the evidence, and the promise is for a random row of a new group.

    >>> sure = np.linspace(0, 1, 1000)
    >>> found = certify(sure, sure > 0.3, accuracy=0.95)
    >>> found.certified, found.accept([0.2, 0.4]).tolist()
    (True, [False, True])
    """
    accuracy, delta = inputs.share(accuracy, "accuracy"), inputs.share(delta, "delta")
    sure, right = _read(confidence, right)
    if groups is not None:
        rows = one_of_each(group_codes(groups, len(sure)), len(sure), inputs.whole(seed, "seed", 0))
        sure, right = sure[rows], right[rows]
    if tuning is None:
        aside = np.random.default_rng([inputs.whole(seed, "seed", 0), 2]).random(len(sure)) < TUNING_SHARE
        tuned, sure, right = (sure[aside], right[aside]), sure[~aside], right[~aside]
    else:
        tuned = _read(*tuning)
    thresholds = _candidates(*tuned, accuracy, len(sure), delta)
    accepted, hits = _counts(sure, right, thresholds)
    bounds = _lower_bound(hits, accepted, delta)
    passed = int(np.cumprod(bounds >= accuracy).sum())
    at, needed = max(passed - 1, 0), None
    if not passed:
        every = slice(None, None, (len(sure) + len(tuned[0])) // _MOST_TUNING + 1)
        pooled = _held(np.append(tuned[0][every], sure[every])), np.append(tuned[1][every], right[every])
        needed = _estimate_units(*pooled, accuracy, delta)
        needed = needed and max(needed, math.ceil(1.2 * len(sure)))
    needed = needed and math.ceil(needed / (1 - TUNING_SHARE * (tuning is None)))
    counts = len(sure), int(accepted[at]), int(hits[at])
    return Certificate(
        passed > 0, accuracy, delta, float(thresholds[at]), *counts, min(float(bounds[at]), accuracy), needed
    )


def _estimate_units(confidence: np.ndarray, right: np.ndarray, accuracy: float, delta: float) -> int | None:
    if not len(confidence):
        return None
    accepted, hits = _counts(confidence, right, np.quantile(confidence, np.arange(0, 0.99, 0.05), method="lower"))
    # Half a mistake is added, since a few rows with none do not show that there will be none.
    needed = _units_needed(hits / (accepted + 0.5), accepted / len(confidence), accuracy, delta).min()
    if np.isinf(needed) and (perfect := hits == accepted).any():
        needed = math.log(delta) / math.log(accuracy) * len(confidence) / accepted[perfect].max()
    return math.ceil(needed) if np.isfinite(needed) else None
