"""Puts features on one footing for distances, so that a long tail such as income's does not decide them all."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

MOST_ROWS = 20_000
_SHARES = [0, *(NormalDist().cdf(z) for z in np.linspace(-3, 3, 61)), 1]


@dataclass(frozen=True)
class NormalScores:
    """Maps each number, by its rank among training rows, to a normal variable of variance 1. Indicators stay 0 or 1.

    Beyond the training range the map goes on with a slope of 1, so a row that is far out stays far out.
    """

    knots: np.ndarray  # (d, points)
    scores: np.ndarray

    @classmethod
    def from_rows(cls, features: np.ndarray) -> Self:
        ordered = np.sort(features[:: len(features) // MOST_ROWS + 1].T.astype(np.float64), axis=1)
        rows = ordered.shape[1]
        knots = np.ascontiguousarray(ordered[:, np.round(np.multiply(_SHARES, rows - 1)).astype(int)])
        by_rank = np.array([NormalDist().inv_cdf((rank + 1) / (2 * rows + 2)) for rank in range(2 * rows + 1)])
        scores = knots.copy()
        for column, points, own in zip(ordered, knots, scores, strict=True):
            if column[0] < column[-1] and not np.isin(column, (0, 1)).all():
                own[:] = by_rank[np.searchsorted(column, points) + np.searchsorted(column, points, "right")]
                own /= np.interp(column, points, own).std()
        return cls(knots, scores)

    @cached_property
    def _bent(self) -> list[int]:
        """The columns that it changes."""
        return np.flatnonzero((self.knots != self.scores).any(axis=1)).tolist()

    def __call__(self, features: np.ndarray) -> np.ndarray:
        out = features.astype(np.float64)
        for at in self._bent:
            own, knots = out[:, at], self.knots[at]
            out[:, at] = own - np.minimum(np.maximum(own, knots[0]), knots[-1]) + np.interp(own, knots, self.scores[at])
        return out
