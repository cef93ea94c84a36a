"""Ranks a new score among calibration scores. Sees only scores, so any model and any score fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ensemble_automator.conformal import inputs, lookup
from ensemble_automator.conformal.labels import factorise

# p-values and 1 - coverage are often equal on paper and a rounding error apart in floating point.
TOLERANCE = 1e-12
_NO_SEGMENTS, _NO_NUMBERS = np.empty(0, np.int64), np.empty(0)


def miss_rate(coverage: float) -> float:
    """What a p-value must exceed."""
    return min(1 - inputs.share(coverage, "coverage") + TOLERANCE, 1 - 1e-16)


def rows_needed(coverage: float) -> int:
    """The fewest calibration rows (or groups) that can rule anything out at this coverage.

    >>> rows_needed(0.9), rows_needed(0.95)
    (9, 19)
    """
    return max(1, math.ceil(1 / miss_rate(coverage)) - 1)


def row_weights(groups: np.ndarray) -> np.ndarray:
    """1 / the size of each row's group, so that every group counts once."""
    group = factorise(groups, "groups")[1]
    return (1 / np.bincount(group))[group]


def members(parts: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """The rows of each part, 0..count-1."""
    order = np.argsort(parts.astype(np.min_scalar_type(count)), kind="stable")  # a radix sort, on small integers
    yield from np.split(order, np.cumsum(np.bincount(parts, minlength=count))[:-1])


def _tally(scores: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct scores in order, then NaN; and the weight of the scores from each upwards."""
    ordered = np.append(scores, np.nan)
    if weights is None:
        ordered[:-1].sort()
        above = np.arange(len(scores), -1, -1, dtype=np.float64)
    else:
        order = np.argsort(scores)
        ordered[:-1], above, carried = scores[order], np.zeros(len(ordered)), np.longdouble(0)
        for rows in reversed(list(inputs.blocks(len(order), 1))):
            sums = carried + np.cumsum(weights[order[rows]][::-1], dtype=np.longdouble)
            above[rows], carried = sums[::-1], sums[-1]
    first = np.append(True, ordered[1:] != ordered[:-1])
    return (ordered, above) if first.all() else (ordered[first], above[first])


@dataclass(frozen=True)
class Calibration:
    """Calibration scores, in parts that are ranked separately: one for each segment and, by class, each label.

    p(s) = (w + weight of the part's scores >= s) / (w + the part's weight), where w is the new row's weight. Each unit
    weighs 1 unless weights are given. A unit is a row or, with groups, a group whose rows share its weight. If the
    units and a new one are exchangeable, P(p <= 1 - coverage) <= 1 - coverage.
    """

    scores: np.ndarray  # of each part in turn: its distinct scores in order, then NaN
    weight_above: np.ndarray  # from each of them upwards, within the part
    starts: np.ndarray  # (parts + 1,)
    units: np.ndarray  # (parts,)
    columns: int  # parts in a segment: the classes, or 1 if they share one
    grouped: bool

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        *,
        labels: np.ndarray | None = None,
        columns: int = 1,
        segments: np.ndarray | None = None,
        n_segments: int = 1,
    ) -> Self:
        """From (n,) arrays. `labels`, 0..columns-1, are used if columns > 1. `segments` are 0..n_segments-1."""
        parts = labels if columns > 1 else None
        if segments is not None:
            parts = segments if parts is None else segments * columns + parts
        tallies, units = [], []
        for rows in [slice(None)] if parts is None else members(parts, n_segments * columns):
            own, weight = scores[rows], inputs.part(weights, rows)
            shares = None if groups is None else row_weights(groups[rows])
            units.append(len(own) if shares is None else round(shares.sum()))
            tallies.append(_tally(own, shares if weight is None else weight if shares is None else weight * shares))
        ordered, above = tallies[0] if len(tallies) == 1 else map(np.concatenate, zip(*tallies, strict=True))
        starts = np.cumsum([0, *(len(distinct) for distinct, _ in tallies)])
        return cls(ordered, above, starts, np.array(units), columns, groups is not None)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
        """With a table of buckets, which replaces most of each binary search."""
        wanted = min(lookup.BUCKETS_PER_SCORE * len(self.scores), max(lookup.MOST_BUCKETS, len(self.scores)))
        buckets = max(2, wanted // len(self.units))
        grids, table = np.empty((len(self.units), 2)), np.empty(len(self.units) * (buckets + 1), np.uint32)
        lookup.fill_table(self.scores, self.starts, buckets, grids, table)
        return self.scores, self.weight_above, grids, table, self.columns

    def to_p_values(
        self,
        cells: np.ndarray,
        segments: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        draws: np.ndarray | None = None,
    ) -> None:
        """Replaces scores (n, k) by their p-values. With `draws` in (0, 1], ties count for that share: smoothing."""
        lookup.to_p_values(
            cells,
            *self._index,
            _NO_SEGMENTS if segments is None else segments,
            _NO_NUMBERS if weights is None else weights,
            _NO_NUMBERS if draws is None else draws,
            self.grouped,
        )

    def p_values(self, scores: np.ndarray) -> np.ndarray:
        """Of scores (n, k) or (n,), in the first segment."""
        cells = np.array(scores, np.float64, order="C")
        self.to_p_values(cells if cells.ndim == 2 else cells[:, None])
        return cells

    def thresholds(
        self, miss: float | np.ndarray, parts: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The largest score whose p-value exceeds `miss`, or infinity where every score's does.

        One for each part; or one for each row, if any argument has an entry for each row.
        """
        parts = np.arange(len(self.units)) if parts is None else parts
        weights, misses = np.ones(1) if weights is None else weights, np.atleast_1d(miss)
        out = np.empty(np.broadcast_shapes(parts.shape, weights.shape, misses.shape))
        lookup.fill_thresholds(self.scores, self.weight_above, self.starts, parts, weights, misses, out)
        return out

    def pooled_thresholds(self, miss: float, shifts: np.ndarray) -> np.ndarray:
        """(n,): the threshold among the scores of all parts together, each part's moved by `shifts` (n, parts)."""
        out, total = np.empty(len(shifts)), float(self.units.sum())
        lookup.fill_pooled_thresholds(self.scores, self.weight_above, self.starts, shifts, total, miss, out)
        return out
