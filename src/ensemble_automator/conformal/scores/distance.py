"""Scores from features: how much nearer a row is to other classes than to the label's own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np

from ensemble_automator.compiled import inline, kernel
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import members
from ensemble_automator.conformal.labels import class_list, column_names, column_of, in_order, sorted_classes
from ensemble_automator.conformal.scores.base import Score
from ensemble_automator.errors import InputError, suggestion

Distance = Literal["euclidean", "cosine", "jaccard"]
_DISTANCES = get_args(Distance)
_TILE = 512  # points measured at once


@inline
def _apart(rows: np.ndarray, row: int, axes: np.ndarray, axis: int, point: Any, squared: bool) -> float:
    step = rows[row, np.uint64(axis)] - axes[np.uint64(axis), point]
    return step * step if squared else abs(step)


@inline
def _fill_gaps(rows: np.ndarray, row: int, axes: np.ndarray, start: int, squared: bool, gaps: np.ndarray) -> None:
    """Sums of squared or absolute differences, to a tile of the points (d, m)."""
    count, first, width = np.uint64(min(_TILE, axes.shape[1] - start)), np.uint64(start), len(axes)
    for at in range(count):
        gaps[first + at] = 0
    for axis in range(0, width - 3, 4):
        for at in range(count):
            total = gaps[first + at]
            for more in range(4):
                total += _apart(rows, row, axes, axis + more, first + at, squared)
            gaps[first + at] = total
    for axis in range(width - width % 4, width):
        for at in range(count):
            gaps[first + at] += _apart(rows, row, axes, axis, first + at, squared)


@inline
def _insert(values: np.ndarray, size: int, value: float) -> int:
    """Into `size` sorted values, in place of the largest. Returns where it went."""
    at = size - 1
    while at > 0 and values[at - 1] > value:
        values[at], at = values[at - 1], at - 1
    values[at] = value
    return at


@kernel("f8[:,:] f8[:,:] f8[:] i8[:] i8 i8 f8[:,:]!")
def _ratios(
    rows: np.ndarray, axes: np.ndarray, sums: np.ndarray, starts: np.ndarray, k: int, kind: int, out: np.ndarray
) -> None:
    """The mean distance to the k nearest of the label's points, over that to the k nearest of all other points.

    For the cosine, rows and points have length 1. `sums` are those of the points, for Jaccard.
    """
    own, nearest, owner, gaps = np.empty(k), np.empty(2 * k), np.empty(2 * k, np.int64), np.empty(len(sums))
    for row in range(len(rows)):
        for start in range(0, len(sums), _TILE):
            _fill_gaps(rows, row, axes, start, kind != 2, gaps)
        if kind == 2:  # 1 - the sum of minima / the sum of maxima
            mass = 0.0
            for axis in range(len(axes)):
                mass += rows[row, axis]
            for point in range(len(sums)):
                gaps[point] = 2 * gaps[point] / (mass + sums[point] + gaps[point]) if gaps[point] > 0 else 0.0
        for at in range(2 * k):
            nearest[at], owner[at] = np.inf, -1
        for label in range(out.shape[1]):
            for at in range(k):
                own[at] = np.inf
            furthest = np.inf
            for point in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                if gaps[point] < furthest:
                    _insert(own, k, gaps[point])
                    furthest = own[k - 1]
            total, count = 0.0, min(k, starts[label + 1] - starts[label])
            for at in range(count):
                # Parallel rows differ by rounding alone. The cosine's factor of 2 cancels in the ratio.
                distance = np.sqrt(own[at]) if kind == 0 else own[at] * (kind == 2 or own[at] > 1e-28)
                total += distance
                if distance < nearest[2 * k - 1]:  # the nearest 2k of all hold the nearest k outside any one class
                    place = _insert(nearest, 2 * k, distance)
                    for later in range(2 * k - 1, place, -1):
                        owner[later] = owner[later - 1]
                    owner[place] = label
            out[row, label] = total / count if count else np.inf
        for label in range(out.shape[1]):
            total, count = 0.0, 0
            for at in range(2 * k):
                if count < k and owner[at] != label and owner[at] >= 0:
                    total, count = total + nearest[at], count + 1
            other = total / count if count else np.inf
            out[row, label] = 1.0 if out[row, label] == other else out[row, label] / other


def _scaled(block: np.ndarray, scale: np.ndarray, distance: Distance, first: int) -> np.ndarray:
    rows = inputs.finite(block, "features", first) / scale
    if distance == "jaccard" and (rows < 0).any():
        row = first + np.argwhere(rows < 0)[0, 0]
        raise InputError(f"Row {row} of features is negative. Jaccard distance is for indicators and counts.")
    return rows


def _unit(rows: np.ndarray) -> np.ndarray:
    """Of length 1, with one more axis for rows of zeros, so that they are at right angles to all others."""
    length = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    return np.hstack([rows / np.where(length > 0, length, 1), length == 0])


@dataclass(frozen=True)
class _Nearest(Score):
    points: np.ndarray  # (m, d), in the order of their classes
    starts: np.ndarray  # (classes + 1,): where each class's points begin
    scale: np.ndarray  # (d,)
    k: int
    distance: Distance
    classes: list[Any] | None
    columns: list[Any] | None

    @classmethod
    def _learn(
        cls, features: Any, labels: Any, classes: Any, k: int, distance: Distance, standardise: bool | None, mean: bool
    ) -> Self:
        if distance not in _DISTANCES:
            raise InputError(f"There is no distance {distance!r}. {suggestion(str(distance), _DISTANCES)}")
        rows = inputs.finite(inputs.doubles(inputs.matrix(features, "features")), "features")
        if not rows.size:
            raise InputError(f"features must have rows and columns, not the shape {rows.shape}.")
        named = sorted_classes(labels) if classes is None else class_list(classes)
        by_class = list(members(column_of(labels, named, len(rows)), len(named)))
        scale = np.ones(rows.shape[1])
        if distance == "euclidean" if standardise is None else standardise:
            scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
        rows = _scaled(rows, scale, distance, 0)
        kept = [rows[own].mean(axis=0, keepdims=True) if mean and len(own) else rows[own] for own in by_class]
        points, starts = np.concatenate(kept), np.cumsum([0, *map(len, kept)])
        points = _unit(points) if distance == "cosine" else points
        return cls(points, starts, scale, min(k, len(points)), distance, named, column_names(features))

    @cached_property
    def _by_axis(self) -> tuple[np.ndarray, np.ndarray]:
        return inputs.doubles(self.points.T), self.points.sum(axis=1)

    def labels(self) -> list[Any] | None:
        return self.classes

    def read(self, data: Any) -> tuple[np.ndarray, int]:
        rows = inputs.matrix(in_order(data, self.columns), "features")
        if rows.shape[1] != len(self.scale):
            raise InputError(f"The training rows had {len(self.scale)} features, but these have {rows.shape[1]}.")
        return rows, len(self.starts) - 1

    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        rows = _scaled(block, self.scale, self.distance, first)
        rows = _unit(rows) if self.distance == "cosine" else rows
        _ratios(rows, *self._by_axis, self.starts, self.k, _DISTANCES.index(self.distance), out)


@dataclass(frozen=True)
class NearestCentroid(_Nearest):
    """The distance to the label's centroid over the distance to the nearest other centroid.

    0/0 is 1: the row is as near to one class as to the other. A class with no training rows is infinitely far away.

    >>> NearestCentroid.from_rows([[0.0], [4.0]], ["no", "yes"])([[1.0]]).round(2)
    array([[0.33, 3.  ]])
    """

    @classmethod
    def from_rows(
        cls,
        features: Any,
        labels: Any,
        n_classes: int | None = None,
        *,
        classes: Any = None,
        distance: Distance = "euclidean",
        standardise: bool | None = None,
    ) -> Self:
        """From training rows (n, d). Calibration rows here would void the guarantee.

        The classes are `classes`, or 0..n_classes-1, or else the sorted labels. `standardise` divides each feature by
        its standard deviation, and is the default for Euclidean distance only.
        """
        classes = range(n_classes) if classes is None and n_classes is not None else classes
        return cls._learn(features, labels, classes, 1, distance, standardise, mean=True)


@dataclass(frozen=True)
class NearestNeighbours(_Nearest):
    """The mean distance to the k nearest training rows of the label, over that to the k nearest of other labels.

    It keeps the training rows. Where there are fewer than k, all are used.

    >>> NearestNeighbours.from_rows([[0], [2], [5], [9]], [0, 0, 1, 1], k=2)([[1]]).round(2)
    array([[0.17, 6.  ]])
    """

    @classmethod
    def from_rows(
        cls,
        features: Any,
        labels: Any,
        *,
        k: int = 5,
        classes: Any = None,
        distance: Distance = "euclidean",
        standardise: bool | None = None,
    ) -> Self:
        """As `NearestCentroid.from_rows`."""
        return cls._learn(features, labels, classes, inputs.whole(k, "k", 1), distance, standardise, mean=False)
