"""P-values, prediction sets, confidence and credibility for a classifier."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import miss_rate
from ensemble_automator.conformal.labels import class_list, column_of, in_order, name_columns
from ensemble_automator.conformal.scheme import Scheme
from ensemble_automator.conformal.scores import Score, as_score
from ensemble_automator.conformal.scores.base import repeated
from ensemble_automator.conformal.scores.probability import OfProbabilities
from ensemble_automator.errors import InputError, InputWarning, listing


def confidence(p_values: Any, predicted: Any) -> np.ndarray:
    """1 - the largest p-value (n, k) among the labels other than the predicted column (n,)."""
    others = np.array(inputs.matrix(p_values, "p_values"), dtype=np.float64)
    others[np.arange(len(others)), column_of(predicted, range(others.shape[1]), len(others))] = 0
    return 1 - others.max(axis=1)


def credibility(p_values: Any) -> np.ndarray:
    """The largest p-value of each row (n, k). It is low where no label fits as labels fitted the calibration rows."""
    return inputs.matrix(p_values, "p_values").max(axis=1)


class ConformalClassifier:
    """Sets that hold the true label at a chosen rate, if calibration rows and new rows are exchangeable.

    `score` is "lac", "margin", "aps", "raps" or "saps"; an object such as `RAPS(penalty=0.1)` or a `NearestCentroid`,
    whose inputs are features; or a function from the inputs to (n, k) scores. `by_class` makes the rate hold for each
    class. `classes` names the columns: by default a frame's own names if they are the labels, else 0..k-1. `seed` is
    for randomised scores and smoothing.

    >>> c = ConformalClassifier().calibrate([[0.9, 0.1], [0.3, 0.7], [0.6, 0.4], [0.2, 0.8]], [0, 1, 0, 1])
    >>> c.p_values([[0.75, 0.25]])
    array([[0.6, 0.2]])
    >>> c.predict_set([[0.75, 0.25]], coverage=0.8)
    array([[ True, False]])
    """

    _scheme: Scheme | None = None

    def __init__(
        self,
        score: str | Score | Callable[[Any], Any] = "lac",
        by_class: bool = False,
        classes: Sequence[Any] | None = None,
        seed: int = 0,
    ) -> None:
        self.score = score
        self.by_class = by_class
        self.classes = classes
        self.seed = seed

    def calibrate(
        self, probabilities: Any, labels: Any, groups: Any = None, *, segments: Any = None, weights: Any = None
    ) -> Self:
        """Learn from rows that the model has not seen. The other arguments have an entry for each row.

        With `groups`, the rate holds for a row of a new group. With `segments`, it holds within each. With `weights`,
        each row's density among new rows over its density among these, it holds under covariate shift.
        """
        self._scheme, self._seed = None, inputs.whole(self.seed, "seed", 0)
        self.score_ = as_score(self.score)
        self._by_name = isinstance(self.score_, OfProbabilities)
        classes, self._names = self._classes(probabilities, labels)
        rows, width = self.score_.read(in_order(probabilities, self._names))
        self.classes_ = classes or list(range(width))
        self._check_width(width)
        columns = column_of(labels, self.classes_, len(rows))
        scheme = Scheme(len(rows), groups, segments, weights)
        self.calibration_ = scheme.calibration(self._true_scores(rows, columns), columns, width if self.by_class else 1)
        self._scheme, self._rng = scheme, np.random.default_rng(self._seed)
        self._limits: tuple[float, tuple[np.ndarray, np.ndarray, bool] | None] = 0, None  # at the last coverage
        counts = np.bincount(columns, minlength=width)
        if self.by_class and (absent := [self.classes_[i] for i in np.flatnonzero(counts == 0)]):
            message = f"No calibration row is of class {listing(absent)}, so its p-value is always 1."
            warnings.warn(message, InputWarning, stacklevel=2)
        return self

    def p_values(
        self, probabilities: Any, *, segments: Any = None, weights: Any = None, smoothed: bool = False
    ) -> np.ndarray:
        """(n, k): (1 + the count of calibration scores >= the label's score) / (calibration rows + 1).

        `smoothed` counts the 1 and the ties for a random share, which makes the true label's p-value exactly uniform.
        Those draws are fresh for every row and call.
        """
        rows, segments, weights = self._read(probabilities, segments, weights)
        out = np.empty((len(rows), len(self.classes_)))
        if rows.size <= inputs.BLOCK_CELLS:  # slicing would take longer than the work on one row
            self._fill_p_values(rows, out, 0, segments, weights, smoothed)
            return out
        for block in inputs.blocks(len(rows), max(rows.shape[1], out.shape[1])):
            extras = inputs.part(segments, block), inputs.part(weights, block)
            self._fill_p_values(rows[block], out[block], block.start, *extras, smoothed)
        return out

    def predict_set(
        self, probabilities: Any, coverage: float = 0.9, *, segments: Any = None, weights: Any = None
    ) -> np.ndarray:
        """(n, k) booleans: the labels whose p-value exceeds 1 - coverage. A set may be empty."""
        rows, segments, weights = self._read(probabilities, segments, weights)
        limits, stride, short = self._limits_at(coverage)
        if self._scheme and (short or weights is not None):
            self._scheme.warn_if_short(self.calibration_, coverage, segments, weights, self.classes_)
        out = np.empty((len(rows), len(self.classes_)), bool)
        if segments is None and weights is None:
            self.score_.sets(rows, stride, out, self._seed)
            return out
        for block in inputs.blocks(len(rows), max(rows.shape[1], out.shape[1])):
            if weights is None:
                np.less_equal(self._block_scores(rows, block), limits.take(segments[block], axis=0), out=out[block])
            else:
                p = np.empty(out[block].shape)
                self._fill_p_values(rows[block], p, block.start, inputs.part(segments, block), weights[block], False)
                np.greater(p, miss_rate(coverage), out=out[block])
        return out

    def nonconformity(self, probabilities: Any, labels: Any) -> np.ndarray:
        """(n,): the score of each row's true label."""
        rows = self._rows(probabilities)
        return self._true_scores(rows, column_of(labels, self.classes_, len(rows)))

    def _classes(self, probabilities: Any, labels: Any) -> tuple[list[Any] | None, list[Any] | None]:
        if self._by_name:
            return name_columns(probabilities, labels, self.classes)
        known = self.score_.labels()
        classes = known if self.classes is None else class_list(self.classes)
        if classes and known and known not in (classes, list(range(len(known)))):
            raise InputError(f"classes is {listing(classes)}, but the score's columns are {listing(known)}.")
        return classes, None

    def _check_width(self, width: int) -> None:
        if width != len(self.classes_):
            raise InputError(
                f"There are {width} columns for the {len(self.classes_)} classes {listing(self.classes_)}."
            )

    def _rows(self, probabilities: Any) -> np.ndarray:
        if self._scheme is None:
            raise InputError("Call calibrate(probabilities, labels) first.")
        rows, width = self.score_.read(
            in_order(probabilities, self._names, self.classes_) if self._by_name else probabilities
        )
        self._check_width(width)
        return rows

    def _read(self, probabilities: Any, segments: Any, weights: Any) -> tuple[np.ndarray, Any, Any]:
        rows = self._rows(probabilities)
        assert self._scheme
        return rows, *self._scheme.of_new(len(rows), segments, weights)

    def _limits_at(self, coverage: float) -> tuple[np.ndarray, np.ndarray, bool]:
        """The thresholds (segments, k), the first segment's `repeated`, and whether any part has too few rows."""
        known, found = self._limits
        if found is None or type(coverage) is not float or coverage != known:
            parts = self.calibration_.thresholds(miss_rate(coverage)).reshape(-1, self.calibration_.columns)
            limits = np.broadcast_to(parts, (len(parts), len(self.classes_))).copy()
            found = (
                limits,
                repeated(limits[0]),
                bool(self._scheme and self._scheme.is_short(self.calibration_, coverage)),
            )
            self._limits = inputs.share(coverage, "coverage"), found
        return found

    def _block_scores(self, rows: np.ndarray, block: slice) -> np.ndarray:
        scores = np.empty((block.stop - block.start, len(self.classes_)))
        self.score_.fill(inputs.doubles(rows[block]), scores, block.start, self._seed)
        return scores

    def _true_scores(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        out, width = np.empty(len(rows)), len(self.classes_)
        for block in inputs.blocks(len(rows), max(rows.shape[1], width)):
            scores = self._block_scores(rows, block)
            out[block] = scores.take(np.arange(0, scores.size, width) + columns[block])
        return out

    def _fill_p_values(
        self, rows: np.ndarray, out: np.ndarray, first: int, segments: Any, weights: Any, smoothed: bool
    ) -> None:
        self.score_.fill(inputs.doubles(rows), out, first, self._seed)
        self.calibration_.to_p_values(out, segments, weights, 1 - self._rng.random(len(out)) if smoothed else None)
