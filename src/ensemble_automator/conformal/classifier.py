"""P-values, prediction sets, confidence and credibility for a classifier."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import LabelCalibration, rows_needed
from ensemble_automator.conformal.scores import SCORES
from ensemble_automator.errors import InputError, InputWarning, listing, suggestion


def confidence(p_values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """1 - the largest p-value (n, k) among the labels other than the predicted column (n,)."""
    others = np.array(p_values, dtype=np.float64)
    others[np.arange(len(others)), predicted] = 0
    return 1 - others.max(axis=1)


def credibility(p_values: np.ndarray) -> np.ndarray:
    """The largest p-value of each row (n, k). It is low where no label fits as labels fitted the calibration rows."""
    return np.max(p_values, axis=1)


def warn_if_short(calibration: LabelCalibration, classes: Sequence[Any], coverage: float) -> None:
    if short := calibration.short(coverage):
        which = f"of each class, so {listing(classes[i] for i in short)}" if calibration.by_class else "so all labels"
        warnings.warn(
            f"Coverage {coverage} needs {rows_needed(coverage)} calibration rows (or groups) {which} "
            "will be in every set.",
            InputWarning,
            stacklevel=3,
        )


class ConformalClassifier:
    """Sets that hold the true label at a chosen rate, if calibration rows and new rows are exchangeable.

    `score` is "lac", or a function from the inputs to (n, k) scores, such as a `NearestCentroid`, whose inputs are
    features. `by_class` makes the rate hold for each class. `classes` names the columns, 0..k-1 by default. `seed`
    is for randomised scores; those above draw nothing.

    >>> c = ConformalClassifier().calibrate([[0.9, 0.1], [0.3, 0.7], [0.6, 0.4], [0.2, 0.8]], [0, 1, 0, 1])
    >>> c.p_values([[0.75, 0.25]])
    array([[0.6, 0.2]])
    >>> c.predict_set([[0.75, 0.25]], coverage=0.8)
    array([[ True, False]])
    """

    def __init__(
        self,
        score: str | Callable[[ArrayLike], np.ndarray] = "lac",
        by_class: bool = False,
        classes: Sequence[Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.score = score
        self.by_class = by_class
        self.classes = classes
        self.seed = seed

    def calibrate(self, probabilities: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from rows that the model has not seen. With `groups`, the rate holds for a row of a new group."""
        if isinstance(self.score, str) and self.score not in SCORES:
            raise InputError(f"There is no score {self.score!r}. {suggestion(self.score, SCORES)}")
        self.score_ = SCORES[self.score] if isinstance(self.score, str) else self.score
        scores = self.score_(probabilities)
        named = range(scores.shape[1]) if self.classes is None else self.classes
        self.classes_ = np.asarray(named, dtype=object).tolist()
        self._check(scores)
        columns = inputs.column_of(labels, self.classes_)
        inputs.same_length(len(scores), columns, "labels")
        self.calibration_ = LabelCalibration.of(
            scores[np.arange(len(scores)), columns],
            columns,
            len(self.classes_),
            self.by_class,
            inputs.group_codes(groups, len(scores)),
        )
        if self.by_class and (absent := [self.classes_[i] for i in np.setdiff1d(range(len(self.classes_)), columns)]):
            warnings.warn(
                f"No calibration row is of class {listing(absent)}, so its p-value is always 1.",
                InputWarning,
                stacklevel=2,
            )
        return self

    def p_values(self, probabilities: ArrayLike) -> np.ndarray:
        """(n, k): (1 + the count of calibration scores >= the label's score) / (calibration rows + 1)."""
        scores = self._scores(probabilities)
        return self.calibration_.p_values(scores)

    def predict_set(self, probabilities: ArrayLike, coverage: float = 0.9) -> np.ndarray:
        """(n, k) booleans: the labels whose p-value exceeds 1 - coverage. A set may be empty."""
        scores = self._scores(probabilities)
        warn_if_short(self.calibration_, self.classes_, coverage)
        return self.calibration_.sets(scores, coverage)

    def _scores(self, probabilities: ArrayLike) -> np.ndarray:
        if not hasattr(self, "calibration_"):
            raise InputError("Call calibrate(probabilities, labels) first.")
        return self._check(self.score_(probabilities))

    def _check(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape[1] != len(self.classes_):
            raise InputError(f"There are {len(self.classes_)} classes but {scores.shape[1]} columns.")
        if np.isnan(scores).any():
            raise InputError(f"The score of row {np.argwhere(np.isnan(scores))[0, 0]} is NaN.")
        return scores
