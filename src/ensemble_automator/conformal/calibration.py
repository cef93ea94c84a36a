"""Ranks a new score among calibration scores. Sees only scores, so any model and any score fit."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from ensemble_automator.errors import InputError

# p-values and 1 - coverage are often equal on paper and a rounding error apart in floating point.
TOLERANCE = 1e-12


def _miss_rate(coverage: float) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
    return 1 - coverage + TOLERANCE


def rows_needed(coverage: float) -> int:
    """The fewest calibration rows (or groups) that can rule anything out at this coverage.

    >>> rows_needed(0.9), rows_needed(0.95)
    (9, 19)
    """
    return max(1, math.ceil(1 / _miss_rate(coverage)) - 1)


def row_weights(groups: np.ndarray) -> np.ndarray:
    """1 / the size of each row's group, so that every group counts once."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[group]


@dataclass(frozen=True)
class Calibration:
    """Sorted calibration scores (n,), and the weight of those from each position upwards (n + 1,).

    p(s) = (1 + weight of scores >= s) / (units + 1). A unit is a row or, with groups, a group whose rows share a
    weight of 1. If the units and a new one are exchangeable, P(p <= 1 - coverage) <= 1 - coverage.
    """

    scores: np.ndarray
    weight_above: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, groups: np.ndarray | None = None) -> Self:
        order = np.argsort(scores, kind="stable")
        weights = np.ones(len(scores)) if groups is None else row_weights(groups)[order]
        above = np.append(np.cumsum(weights[::-1], dtype=np.longdouble)[::-1], 0)
        return cls(scores[order], above.astype(np.float64))

    @property
    def units(self) -> int:
        return round(self.weight_above[0])

    def _p(self, weight: np.ndarray) -> np.ndarray:
        return np.minimum((1 + weight) / (self.units + 1), 1)

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        return self._p(self.weight_above[np.searchsorted(self.scores, scores)])

    def threshold(self, coverage: float) -> float:
        """The largest score whose p-value exceeds 1 - coverage; infinite where every score's does."""
        passing = max(1, int(np.count_nonzero(self._p(self.weight_above) > _miss_rate(coverage))))
        return float(self.scores[passing - 1]) if passing <= len(self.scores) else math.inf


@dataclass(frozen=True)
class LabelCalibration:
    """One calibration that all classes share, or one for each class. Its methods take (n, k) scores."""

    parts: list[Calibration]

    @classmethod
    def of(
        cls, scores: np.ndarray, labels: np.ndarray, n_classes: int, by_class: bool, groups: np.ndarray | None = None
    ) -> Self:
        """From the score of each calibration row's true label (n,) and that label's column (n,)."""
        masks = (labels == label for label in range(n_classes)) if by_class else [np.ones(len(labels), bool)]
        return cls([Calibration.of(scores[mask], None if groups is None else groups[mask]) for mask in masks])

    @property
    def by_class(self) -> bool:
        return len(self.parts) > 1

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        if not self.by_class:
            return self.parts[0].p_values(scores)
        return np.column_stack([part.p_values(column) for part, column in zip(self.parts, scores.T, strict=True)])

    def sets(self, scores: np.ndarray, coverage: float) -> np.ndarray:
        return scores <= np.array([part.threshold(coverage) for part in self.parts])

    def short(self, coverage: float) -> list[int]:
        """The parts with too few units for this coverage, whose labels are in every set."""
        return [index for index, part in enumerate(self.parts) if part.units < rows_needed(coverage)]
