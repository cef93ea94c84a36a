"""Prediction intervals for a regressor."""

import math
import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import Calibration, rows_needed
from ensemble_automator.errors import InputError, InputWarning


def absolute_error(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.abs(targets - predictions)


def intervals(calibration: Calibration, predictions: np.ndarray, coverage: float) -> np.ndarray:
    """(n, 2): the values whose absolute error has a p-value above 1 - coverage."""
    half_width = calibration.threshold(coverage)
    if math.isinf(half_width):
        warnings.warn(
            f"Coverage {coverage} needs {rows_needed(coverage)} calibration rows (or groups) and there are "
            f"{calibration.units}, so the intervals are infinite.",
            InputWarning,
            stacklevel=3,
        )
    return np.column_stack([predictions - half_width, predictions + half_width])


class ConformalRegressor:
    """Intervals that hold the true value at a chosen rate, if calibration rows and new rows are exchangeable.

    >>> r = ConformalRegressor().calibrate([0] * 9, range(1, 10))
    >>> r.predict_interval([100], coverage=0.9)
    array([[ 91., 109.]])
    """

    def calibrate(self, predictions: ArrayLike, targets: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from rows that the model has not seen. With `groups`, the rate holds for a row of a new group."""
        predicted, true = inputs.finite(predictions, "predictions", 1), inputs.finite(targets, "targets", 1)
        inputs.same_length(len(predicted), true, "targets")
        self.calibration_ = Calibration.of(absolute_error(predicted, true), inputs.group_codes(groups, len(true)))
        return self

    def predict_interval(self, predictions: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """(n, 2): lower and upper bounds, both included."""
        if not hasattr(self, "calibration_"):
            raise InputError("Call calibrate(predictions, targets) first.")
        return intervals(self.calibration_, inputs.finite(predictions, "predictions", 1), coverage)
