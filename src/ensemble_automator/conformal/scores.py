"""Nonconformity scores. Each gives an (n, k) matrix, in which a larger value means the label fits the row worse."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble_automator.conformal import inputs
from ensemble_automator.errors import InputError


def lac(probabilities: ArrayLike) -> np.ndarray:
    """1 - the probability of each label: the least ambiguous set-valued classifier."""
    return 1 - inputs.probabilities(probabilities)


@dataclass(frozen=True)
class NearestCentroid:
    """The distance to a label's centroid over the distance to the nearest other centroid.

    Distances are Euclidean, on features divided by their standard deviation. 0/0 is 1: the row is as near to one
    class as to the other. A class with no training rows is infinitely far away.

    >>> score = NearestCentroid.from_rows([[0.0], [4.0]], [0, 1], n_classes=2)
    >>> score([[1.0]]).round(2)
    array([[0.33, 3.  ]])
    """

    centroids: np.ndarray  # (k, d), in standard deviations; infinite for a class with no rows
    scale: np.ndarray  # (d,)

    @classmethod
    def from_rows(cls, features: ArrayLike, labels: ArrayLike, n_classes: int) -> Self:
        """From training rows (n, d) and their labels, 0..k-1. Calibration rows here would void the guarantee."""
        rows = inputs.finite(features, "features", 2)
        columns = inputs.column_of(labels, range(n_classes))
        inputs.same_length(len(rows), columns, "labels")
        scale = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
        centroids = np.full((n_classes, rows.shape[1]), np.inf)
        for label in np.unique(columns):
            centroids[label] = rows[columns == label].mean(axis=0) / scale
        return cls(centroids, scale)

    def __call__(self, features: ArrayLike) -> np.ndarray:
        rows = inputs.finite(features, "features", 2)
        if rows.shape[1] != len(self.scale):
            raise InputError(f"The centroids have {len(self.scale)} features, but the rows have {rows.shape[1]}.")
        rows = np.ascontiguousarray(rows / self.scale)
        # Row by row sums, not a matrix product, whose rounding would depend on the batch.
        distance = np.sqrt(np.column_stack([np.square(rows - centre).sum(axis=1) for centre in self.centroids]))
        nearest, second = np.partition(distance, 1, axis=1)[:, :2].T[:, :, None]
        other = np.where(distance == nearest, second, nearest)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(distance == other, 1.0, distance / other)


SCORES = {"lac": lac}
