"""Prediction intervals and predictive distributions for a regressor."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ensemble_automator.compiled import inline, kernel
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import Calibration, miss_rate
from ensemble_automator.conformal.scheme import Scheme
from ensemble_automator.errors import InputError

_NONE = np.empty(0)
_STRIDE = 64  # rows

# A coverage, each part's threshold, whether any is short of rows, and the half-width if all rows share one.
Limits = tuple[float | None, np.ndarray, bool, float | None]
_NO_LIMITS: Limits = None, _NONE, False, None


@inline
def _bounds(low: float, high: float, reach: float) -> tuple[float, float]:
    middle = low / 2 + high / 2  # where quantiles that are drawn in past each other meet
    return (low - reach, high + reach) if low - reach <= high + reach else (middle, middle)


@kernel("f8[:] f8 f8[:,:]!")
def _fill_one_width(values: np.ndarray, reach: float, out: np.ndarray) -> bool:
    """The commonest case, which is bound by memory, so it writes whole cache lines. Returns as `_fill_intervals`."""
    ends, bits, carries = out.reshape(-1), values.view(np.uint64), np.uint64(0)
    for start in range(-np.int64(ends.ctypes.data) % 64 // 16 - _STRIDE, len(values), _STRIDE):
        for row in range(np.uint64(max(start, 0)), np.uint64(min(start + _STRIDE, len(values)))):
            ends[row + row], ends[row + row + np.uint64(1)] = values[row] - reach, values[row] + reach
            carries |= (bits[row] + np.uint64(1 << 52)) ^ bits[row]  # only NaN and infinity carry into the sign
    return carries >> np.uint64(63) == 0


@kernel("f8[:,:] f8[:] f8[:] f8[:,:]!")
def _fill_intervals(band: np.ndarray, difficulty: np.ndarray, thresholds: np.ndarray, out: np.ndarray) -> bool:
    """Returns whether every prediction is finite."""
    width, finite = band.shape[1], True
    for row in range(len(band)):
        low, high = band[row, 0], band[row, np.uint64(width - 1)]
        reach = thresholds[row if len(thresholds) > 1 else 0] * (difficulty[row] if len(difficulty) else 1.0)
        out[row, 0], out[row, 1] = _bounds(low, high, reach)
        finite &= (abs(low) < np.inf) & (abs(high) < np.inf)
    return finite


@kernel("f8[:,:] f8[:] f8[:] f8[:]!")
def _fill_errors(band: np.ndarray, difficulty: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(band)):
        low, high, target = band[row, 0], band[row, np.uint64(band.shape[1] - 1)], targets[row]
        scale = difficulty[row] if len(difficulty) else 1.0
        score = max(low - target, target - high) / scale
        # Rounded up if its own interval would just miss the target. Tied rows would all be missed with it.
        held = low - score * scale <= target <= high + score * scale
        out[row] = score if held else score + abs(score) * 2.0**-50


def errors(band: np.ndarray, targets: np.ndarray, difficulty: np.ndarray | None = None) -> np.ndarray:
    """(n,): how far each target lies outside its prediction (n, 1) or quantiles (n, 2), in units of its difficulty."""
    out = np.empty(len(band))
    _fill_errors(inputs.doubles(band), _NONE if difficulty is None else difficulty, inputs.doubles(targets), out)
    return out


def intervals(band: np.ndarray, thresholds: np.ndarray, difficulty: np.ndarray | None = None) -> np.ndarray:
    """(n, 2): the values whose `errors` are within the thresholds, (1,) or (n,)."""
    if len(thresholds) != 1:
        inputs.same_length(len(band), thresholds, "levels")
    out = np.empty((len(band), 2))
    if not _fill_intervals(inputs.doubles(band), _NONE if difficulty is None else difficulty, thresholds, out):
        inputs.finite(band, "predictions")
    return out


def _band(predictions: Any) -> np.ndarray:
    array = inputs.numbers(predictions, "predictions")
    if array.ndim == 0 or array.shape[1:] not in ((), (1,), (2,)):
        raise InputError(f"predictions must have the shape (rows,), or (rows, 2) for quantiles, not {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _middle(band: np.ndarray, first: int = 0) -> np.ndarray:
    ends = inputs.doubles(inputs.finite(band, "predictions", first))
    return ends[:, 0] if ends.shape[1] == 1 else ends @ np.full(2, 0.5)


def _targets(band: np.ndarray, targets: Any) -> np.ndarray:
    inputs.finite(band, "predictions")
    return inputs.finite(inputs.vector(targets, "targets", len(band)), "targets")


def _residuals(band: np.ndarray, values: np.ndarray, difficulty: np.ndarray | None) -> np.ndarray:
    return (values - _middle(band)) / (1 if difficulty is None else difficulty)


class ConformalRegressor:
    """Intervals that hold the true value at a chosen rate, if calibration rows and new rows are exchangeable.

    The score follows from the inputs. Predictions (n,) give absolute errors, and intervals of one width. A model's
    lower and upper quantiles (n, 2) give conformalised quantile regression (Romano, Patterson and Candès). Either is
    divided by `difficulty`, if given: any positive estimate of a row's error that was not fitted to calibration rows.

    >>> r = ConformalRegressor().calibrate([0] * 9, range(1, 10))
    >>> r.predict_interval([100], coverage=0.9)
    array([[ 91., 109.]])
    """

    _scheme: Scheme | None = None
    _limits = _NO_LIMITS

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def calibrate(
        self,
        predictions: Any,
        targets: Any,
        groups: Any = None,
        *,
        difficulty: Any = None,
        segments: Any = None,
        weights: Any = None,
    ) -> Self:
        """Learn from rows that the model has not seen. `groups`, `segments` and `weights` are as for a classifier."""
        self._scheme, self._limits = None, _NO_LIMITS
        self._rng = np.random.default_rng(inputs.whole(self.seed, "seed", 0))
        band = _band(predictions)
        self._form = band.shape[1], difficulty is not None
        band, difficulty = self._predictions(band, difficulty)
        true = _targets(band, targets)
        scheme = Scheme(len(band), groups, segments, weights)
        self.calibration_ = scheme.calibration(errors(band, true, difficulty))
        self._residuals = _residuals(band, true, difficulty)
        vars(self).pop("_signed", None)
        self._scheme = scheme
        return self

    def predict_interval(
        self,
        predictions: Any,
        coverage: float = 0.9,
        *,
        difficulty: Any = None,
        segments: Any = None,
        weights: Any = None,
    ) -> np.ndarray:
        """(n, 2): lower and upper bounds, both included."""
        known, limits, short, reach = self._limits
        if type(coverage) is not float or coverage != known:
            known, limits, short, reach = self._limits = self._limits_at(coverage)
        if reach is not None and difficulty is None and segments is None and weights is None:
            values = inputs.numbers(predictions, "predictions")
            if values.ndim == 1 and _fill_one_width(inputs.doubles(values), reach, out := np.empty((len(values), 2))):
                return out
        scheme = self._calibrated()
        band, difficulty = self._predictions(predictions, difficulty)
        segments, weights = scheme.of_new(len(band), segments, weights)
        if short or weights is not None:
            scheme.warn_if_short(self.calibration_, coverage, segments, weights)
        if weights is not None:
            limits = self.calibration_.thresholds(miss_rate(coverage), segments, weights)
        elif segments is not None:
            limits = limits[segments]
        return intervals(band, limits, difficulty)

    def intervals_at(
        self, predictions: Any, misses: np.ndarray, *, difficulty: Any = None, segments: Any = None, weights: Any = None
    ) -> np.ndarray:
        """For a level that adapts: the values whose p-value exceeds `misses`, (1,) or (n,), which may be any number."""
        scheme = self._calibrated()
        band, difficulty = self._predictions(predictions, difficulty)
        limits = self.calibration_.thresholds(misses, *scheme.of_new(len(band), segments, weights))
        return intervals(band, limits, difficulty)

    def nonconformity(self, predictions: Any, targets: Any, *, difficulty: Any = None) -> np.ndarray:
        """(n,): the score of each row's target."""
        self._calibrated()
        band, difficulty = self._predictions(predictions, difficulty)
        return errors(band, _targets(band, targets), difficulty)

    def p_values(
        self,
        predictions: Any,
        targets: Any,
        *,
        difficulty: Any = None,
        segments: Any = None,
        weights: Any = None,
        smoothed: bool = False,
    ) -> np.ndarray:
        """(n,): low where a target is surprisingly far off. It is in the interval if p > 1 - coverage."""
        scores = self.nonconformity(predictions, targets, difficulty=difficulty)
        return self._ranked(self.calibration_, scores, segments, weights, smoothed)

    def predict_cdf(
        self,
        predictions: Any,
        values: Any,
        *,
        difficulty: Any = None,
        segments: Any = None,
        weights: Any = None,
        smoothed: bool = False,
    ) -> np.ndarray:
        """(n,): the chance that each row's target is below its entry in `values`, or below one value for all.

        It is the count of calibration residuals below the value's, over (calibration rows + 1). `smoothed` adds a
        random share of the ties and of 1, which makes it exactly uniform at the true target.
        """
        self._calibrated()
        band, difficulty = self._predictions(predictions, difficulty)
        values = np.full(len(band), values) if np.ndim(values) == 0 else values
        residuals = _residuals(band, inputs.vector(values, "values", len(band)), difficulty)
        return 1 - self._ranked(self._signed, residuals, segments, weights, smoothed)

    def predict_quantiles(
        self, predictions: Any, levels: Any, *, difficulty: Any = None, segments: Any = None, weights: Any = None
    ) -> np.ndarray:
        """(n, levels): values that the target stays at or below with each chance, or up to 1 / (rows + 1) more."""
        scheme = self._calibrated()
        band, difficulty = self._predictions(predictions, difficulty)
        segments, weights = scheme.of_new(len(band), segments, weights)
        levels = [inputs.share(level, "Each level") for level in np.ravel(inputs.numbers(levels, "levels"))]
        scheme.warn_if_short(self._signed, max(levels, default=0.5), segments, weights)
        out = np.empty((len(band), len(levels)))
        for block in inputs.blocks(len(band), 1):
            middle, scale = _middle(band[block], block.start), 1 if difficulty is None else difficulty[block]
            for column, level in enumerate(levels):
                reach = self._signed.thresholds(
                    miss_rate(level), inputs.part(segments, block), inputs.part(weights, block)
                )
                out[block, column] = middle + reach * scale
        return out

    @cached_property
    def _signed(self) -> Calibration:
        return self._calibrated().calibration(self._residuals)

    def _limits_at(self, coverage: float) -> Limits:
        scheme = self._calibrated()
        limits, short = self.calibration_.thresholds(miss_rate(coverage)), scheme.is_short(self.calibration_, coverage)
        is_plain = self._form == (1, False) and scheme.segments is None and not (scheme.weighted or short)
        return inputs.share(coverage, "coverage"), limits, short, float(limits[0]) if is_plain else None

    def _calibrated(self) -> Scheme:
        if self._scheme is None:
            raise InputError("Call calibrate(predictions, targets) first.")
        return self._scheme

    def _predictions(self, predictions: Any, difficulty: Any) -> tuple[np.ndarray, np.ndarray | None]:
        band, (width, normalised) = _band(predictions), self._form
        if band.shape[1] != width:
            raise InputError(f"predictions has {band.shape[1]} columns, but it had {width} at calibration.")
        if (difficulty is None) == normalised:
            raise InputError("Pass difficulty= both to calibrate and for new rows, or to neither.")
        return band, inputs.amounts(difficulty, "difficulty", len(band), zero=False) if normalised else None

    def _ranked(
        self, calibration: Calibration, scores: np.ndarray, segments: Any, weights: Any, smoothed: bool
    ) -> np.ndarray:
        segments, weights = self._calibrated().of_new(len(scores), segments, weights)
        draws = 1 - self._rng.random(len(scores)) if smoothed else None
        calibration.to_p_values(scores[:, None], segments, weights, draws)
        return scores
