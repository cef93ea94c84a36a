"""Probabilities that are calibrated by construction (Vovk, Petej and Fedorova)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ensemble_automator.compiled import inline, kernel
from ensemble_automator.conformal import inputs, lookup
from ensemble_automator.conformal.labels import column_of, in_order, name_columns
from ensemble_automator.conformal.scores.probability import check_probabilities
from ensemble_automator.errors import InputError, listing


@inline
def _turn(x: np.ndarray, y: np.ndarray, a: int, b: int, c: int) -> int:
    """Positive if the path from point a through b to c turns left."""
    return (x[b] - x[a]) * (y[c] - y[b]) - (y[b] - y[a]) * (x[c] - x[b])


@kernel("i8[:]! i8[:]! f8[:]!")
def _fill_upper(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """The isotonic fit at a new positive row, for each gap between scores that it could fall in.

    The points are (-1, -1), then the running counts of rows and of positives. A fit is a slope of their lower hull.
    Moving the new row up one gap moves one point, so the hull is mended and not rebuilt.
    """
    hull, top = np.empty(len(x), np.int64), -1  # its leftmost corner is on top
    for point in range(len(x) - 1, -1, -1):
        while top > 0 and _turn(x, y, point, hull[top], hull[top - 1]) <= 0:
            top -= 1
        top += 1
        hull[top] = point
    for gap in range(len(out)):
        out[gap] = (y[hull[top - 1]] - y[hull[top]]) / (x[hull[top - 1]] - x[hull[top]])
        if gap == len(out) - 1:
            break
        x[gap + 1], y[gap + 1] = x[gap + 2] - 1, y[gap + 2] - 1
        if _turn(x, y, hull[top], hull[top - 1], gap + 1) < 0:
            top -= 1
            while top > 0 and _turn(x, y, gap + 1, hull[top], hull[top - 1]) <= 0:
                top -= 1
            top += 1
            hull[top] = gap + 1


def _upper(counts: np.ndarray, positives: np.ndarray) -> np.ndarray:
    out = np.empty(len(counts) + 1)
    _fill_upper(*(np.concatenate([[-1, 0], np.cumsum(steps)]) for steps in (counts, positives)), out)
    return out


@dataclass(frozen=True)
class Isotonic:
    """The isotonic regressions of outcomes on scores, with a new row counted as a failure and as a success.

    There are two for each column of scores. They are step functions, kept as the scores at which either steps.
    """

    steps: np.ndarray  # of each column in turn, then NaN
    starts: np.ndarray  # (columns + 1,)
    lower: np.ndarray  # just below each step
    upper: np.ndarray

    @classmethod
    def of(cls, columns: Iterable[tuple[np.ndarray, np.ndarray]]) -> Self:
        """From each column's scores (n,) and outcomes (n,)."""
        steps, lowers, uppers = [], [], []
        for scores, outcomes in columns:
            distinct, counts = np.unique(scores, return_counts=True)
            positives = np.diff(np.searchsorted(np.sort(scores[outcomes]), distinct, "right"), prepend=0)
            upper, lower = _upper(counts, positives), 1 - _upper(counts[::-1], (counts - positives)[::-1])[::-1]
            moves = (upper[1:] != upper[:-1]) | (lower[1:] != lower[:-1])
            steps.append(np.append(distinct[moves], np.nan))
            lowers.append(lower[np.append(True, moves)])
            uppers.append(upper[np.append(True, moves)])
        return cls(np.concatenate(steps), np.cumsum([0, *map(len, steps)]), *map(np.concatenate, (lowers, uppers)))

    def bounds(self, scores: np.ndarray) -> np.ndarray:
        """(n, columns, 2). A failure that ties with a score is pooled as if just above it, a success just below."""
        out = np.empty((*scores.shape, 2))
        lookup.fill_steps(inputs.doubles(scores), self.steps, self.starts, self.lower, self.upper, out)
        return out


class VennAbers:
    """Two probabilities for each label, one of which is perfectly calibrated if the rows are exchangeable.

    They are far apart where the calibration rows say little. Each class is calibrated against the rest.

    >>> v = VennAbers().calibrate([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]], [0, 0, 1, 1])
    >>> v.predict_bounds([[0.25, 0.75]])[0, 1]
    array([0.5, 1. ])
    """

    def __init__(self, classes: Sequence[Any] | None = None) -> None:
        self.classes = classes

    def calibrate(self, probabilities: Any, labels: Any) -> Self:
        """Learn from rows that the model has not seen. `classes` is as for `ConformalClassifier`."""
        vars(self).pop("isotonic_", None)
        classes, self._names = name_columns(probabilities, labels, self.classes)
        self.classes_ = classes or list(range(inputs.matrix(probabilities, "probabilities").shape[1]))
        width = len(self.classes_)
        rows = self._rows(probabilities)
        for block in inputs.blocks(len(rows), width):
            check_probabilities(inputs.doubles(rows[block]), block.start)
        columns = column_of(labels, self.classes_, len(rows))
        self.isotonic_ = Isotonic.of((inputs.doubles(rows[:, at]), columns == at) for at in range(width))
        return self

    def predict_bounds(self, probabilities: Any) -> np.ndarray:
        """(n, k, 2): the lower and upper probability of each label."""
        rows = self._new_rows(probabilities)
        out = np.empty((*rows.shape, 2))
        for block, bounds in self._bounds(rows):
            out[block] = bounds
        return out

    def predict_proba(self, probabilities: Any) -> np.ndarray:
        """(n, k): upper / (1 - lower + upper), which has the least worst-case log loss, scaled to sum to 1."""
        rows = self._new_rows(probabilities)
        out = np.empty(rows.shape)
        for block, bounds in self._bounds(rows):
            merged = bounds[..., 1] / (1 - bounds[..., 0] + bounds[..., 1])
            out[block] = merged / np.einsum("ij->i", merged)[:, None]
        return out

    def _rows(self, probabilities: Any) -> np.ndarray:
        rows = inputs.matrix(in_order(probabilities, self._names, self.classes_), "probabilities")
        if rows.shape[1] != len(self.classes_):
            raise InputError(f"There are {rows.shape[1]} columns for the classes {listing(self.classes_)}.")
        return rows

    def _new_rows(self, probabilities: Any) -> np.ndarray:
        if not hasattr(self, "isotonic_"):
            raise InputError("Call calibrate(probabilities, labels) first.")
        return self._rows(probabilities)

    def _bounds(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for block in inputs.blocks(len(rows), min(2 * rows.shape[1], 256)):
            check_probabilities(cells := inputs.doubles(rows[block]), block.start)
            yield block, self.isotonic_.bounds(cells)
