"""APS, RAPS and SAPS: scores made of the count and the mass of the labels that are more probable than this one.

Both are packed into one integer, with the mass in fixed point. Integer sums are exact, so the three ways of finding
them here give the same bits: comparing all pairs, sorting, and selecting only the edge of a set.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_automator.compiled import inline, kernel
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.scores.probability import OfProbabilities, check_probabilities
from ensemble_automator.errors import InputError

_MASS_BITS = 43
_UNITS = 2.0 ** (_MASS_BITS - 1)  # in a probability of 1; a row may sum to a little more
MOST_CLASSES = 2 ** (63 - _MASS_BITS) - 1
_MOST_BY_PAIRS = 64  # classes; with more, sorting is quicker
_MOST_ROUGHLY = 2_047  # with more, mending a rough order of nearly level probabilities could take long
_LEAST_TO_SELECT = 32
_TILE = 64  # rows compared at once

# What the kernels are told of a score: whether it is SAPS, the weight of a rank, and the ranks that cost nothing.
Formula = tuple[bool, float, int]


# Adding 2 ** 52 to a smaller float leaves its whole part in the low bits. Unlike a cast, that has a vector instruction.
_SHIFT, _SHIFT_BITS = 2.0**52, 0x433 << 52


@inline
def _packed(probability: float) -> Any:
    return (1 << _MASS_BITS) + np.float64(probability * _UNITS + _SHIFT).view(np.int64) - _SHIFT_BITS


@inline
def _real(whole: int) -> Any:
    return np.int64(whole | _SHIFT_BITS).view(np.float64) - _SHIFT


@inline
def _score(above: int, own: int, top: float, draw: float, saps: bool, weight: float, free: int) -> float:
    ahead, mask = _real(above >> _MASS_BITS), (1 << _MASS_BITS) - 1
    if saps:
        return draw * top if ahead == 0 else top + weight * (ahead - 1 + draw)
    return (_real(above & mask) + draw * _real(own & mask)) * (1 / _UNITS) + weight * max(0.0, ahead + 1 - free)


@inline
def _mix(bits: Any) -> Any:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel("f8[:,:] u8 f8[:,:]!")
def _tops_and_draws(rows: np.ndarray, seed: Any, out: np.ndarray) -> None:
    """(2, n): each row's largest probability, and a uniform number that is a hash of the seed and the row."""
    cells, golden = rows.view(np.uint64), np.uint64(0x9E3779B97F4A7C15)
    key = _mix(seed + golden)
    for row in range(rows.shape[0]):
        top, total, place = np.uint64(0), key, key
        for column in range(rows.shape[1]):
            bits = cells[row, column] & np.uint64(2**63 - 1)  # floats with no sign are ordered as their bits are
            top, place = max(top, bits), place + golden
            folded = (bits ^ (bits >> np.uint64(32))) + place
            total += (folded & np.uint64(2**32 - 1)) * (folded >> np.uint64(32)) + folded
        out[0, row], out[1, row] = np.uint64(top).view(np.float64), np.int64(_mix(total) >> np.uint64(11)) * 2.0**-53


@kernel("f8[:,:] f8[:,:] b1 f8 i8 f8[:,:]!")
def _by_pairs(rows: np.ndarray, facts: np.ndarray, saps: bool, weight: float, free: int, out: np.ndarray) -> None:
    k = rows.shape[1]
    fours = (k + 3) // 4 * 4  # padded with zeros, which are above nothing
    # Turned on its side, so that each vector instruction makes one comparison for several rows.
    tile, packed = np.zeros(fours * _TILE), np.zeros(fours * _TILE, np.int64)
    above, scores = np.empty(_TILE, np.int64), np.empty(k * _TILE)
    for start in range(0, len(rows), _TILE):
        count = min(_TILE, len(rows) - start)
        for row in range(count):
            for column in range(k):
                tile[column * _TILE + row] = rows[np.uint64(start + row), column]
        for at in range(k * _TILE):
            packed[at] = _packed(tile[at])
        for own in range(0, k * _TILE, _TILE):
            for row in range(_TILE):
                above[row] = 0
            for others in range(0, fours * _TILE, 4 * _TILE):
                for row in range(_TILE):
                    total = 0
                    for step in range(4):
                        other = np.uint64(others + step * _TILE + row)
                        total += packed[other] * (tile[other] > tile[np.uint64(own + row)])
                    above[row] += total
            for row in range(count):
                cell, place = np.uint64(own + row), np.uint64(start + row)
                scores[cell] = _score(above[row], packed[cell], facts[0, place], facts[1, place], saps, weight, free)
        for row in range(count):
            for column in range(k):
                out[np.uint64(start + row), column] = scores[column * _TILE + row]


def _rough_order(block: np.ndarray) -> np.ndarray:
    """Each row's columns by probability, but for its last bits, which hold the column: quicker than an argsort."""
    if block.shape[1] > _MOST_ROUGHLY:
        return np.argsort(block, axis=1)
    column_bits = (1 << block.shape[1].bit_length()) - 1
    keys = block.view(np.int64) & ~column_bits
    keys |= np.arange(block.shape[1])
    keys.sort(axis=1)
    keys &= column_bits
    return keys


@kernel("f8[:,:] i8[:,:]! f8[:,:] b1 f8 i8 f8[:,:]!")
def _by_order(
    rows: np.ndarray, order: np.ndarray, facts: np.ndarray, saps: bool, weight: float, free: int, out: np.ndarray
) -> None:
    k = rows.shape[1]
    ordered = np.empty(k)
    for row in range(rows.shape[0]):
        for place in range(k):  # an insertion sort, of what is all but sorted
            column, to = order[row, place], np.uint64(place)
            probability = rows[row, np.uint64(column)]
            while to > 0 and ordered[to - np.uint64(1)] > probability:
                ordered[to], order[row, to] = ordered[to - np.uint64(1)], order[row, to - np.uint64(1)]
                to -= np.uint64(1)
            ordered[to], order[row, to] = probability, column
        above, passed, last = 0, 0, np.inf
        for place in range(k):
            at = np.uint64(k - 1 - place)
            above, last, own = (passed if ordered[at] < last else above), ordered[at], _packed(ordered[at])
            out[row, np.uint64(order[row, at])] = _score(above, own, facts[0, row], facts[1, row], saps, weight, free)
            passed += own


@kernel("f8[:,:] f8[:,:] b1 f8 i8 f8 b1[:,:]!")
def _by_selection(
    rows: np.ndarray, facts: np.ndarray, saps: bool, weight: float, free: int, limit: float, out: np.ndarray
) -> None:
    """A score never falls as its probability does, so a set is all labels down to one, which quickselect finds."""
    k = rows.shape[1]
    pool, packed = np.empty(k), np.empty(k, np.int64)
    for row in range(rows.shape[0]):
        for column in range(k):
            pool[column], packed[column] = rows[row, column], _packed(rows[row, column])
        edge, inside, left, state = np.inf, 0, k, np.uint64(1)
        while left > 0:
            state = _mix(state)
            pick = ((state >> np.uint64(32)) * np.uint64(left)) >> np.uint64(32)
            pivot, above, reached = pool[pick], inside, inside
            for at in range(left):
                above += packed[at] * (pool[at] > pivot)
                reached += packed[at] * (pool[at] >= pivot)
            if _score(above, packed[pick], facts[0, row], facts[1, row], saps, weight, free) <= limit:
                edge, inside, side = pivot, reached, 1.0
            else:
                side = -1.0
            kept = np.uint64(0)
            for at in range(left):
                probability = pool[at]
                pool[kept], packed[kept] = probability, packed[at]
                kept += np.uint64(side * probability < side * pivot)
            left = np.int64(kept)
        for column in range(k):
            out[row, column] = rows[row, column] >= edge


@dataclass(frozen=True, kw_only=True)
class _Ranked(OfProbabilities):
    randomised: bool = True  # else the draw u is 1

    @abstractmethod
    def formula(self) -> Formula: ...

    def __post_init__(self) -> None:
        _, weight, free = self.formula()
        if not 0 <= weight < np.inf:
            raise InputError(f"The weight of a rank must be finite and 0 or more, not {weight!r}.")
        inputs.whole(free, "free", 0)

    def _facts(self, block: np.ndarray, first: int, seed: int) -> np.ndarray:
        if block.shape[1] > MOST_CLASSES:
            raise InputError(f"{type(self).__name__} takes up to {MOST_CLASSES:,} classes, not {block.shape[1]:,}.")
        check_probabilities(block, first)
        facts = np.empty((2, len(block)))
        _tops_and_draws(block, np.uint64(seed % 2**64), facts)
        if not self.randomised:
            facts[1] = 1
        return facts

    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        facts = self._facts(block, first, seed)
        if block.shape[1] <= _MOST_BY_PAIRS:
            _by_pairs(block, facts, *self.formula(), out)
        else:
            _by_order(block, _rough_order(block), facts, *self.formula(), out)

    def fill_sets(self, block: np.ndarray, limits: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        if block.shape[1] < _LEAST_TO_SELECT or (limits != limits[0]).any():
            super().fill_sets(block, limits, out, first, seed)
        else:
            _by_selection(block, self._facts(block, first, seed), *self.formula(), limits[0], out)


@dataclass(frozen=True)
class APS(_Ranked):
    """The mass of the more probable labels + u × the label's probability (Romano, Sesia and Candès).

    u is uniform, and drawn from the seed and the row. Labels of equal probability have equal scores.

    >>> APS(randomised=False)([[0.25, 0.625, 0.125]])
    array([[0.875, 0.625, 1.   ]])
    """

    def formula(self) -> Formula:
        return False, 0.0, 0


@dataclass(frozen=True)
class RAPS(_Ranked):
    """APS + `penalty` for each rank beyond the first `free` (Angelopoulos, Bates, Malik and Jordan)."""

    penalty: float = 0.01
    free: int = 1

    def formula(self) -> Formula:
        return False, self.penalty, self.free


@dataclass(frozen=True)
class SAPS(_Ranked):
    """u × the top probability for the top label, else that probability + `weight` × (rank - 2 + u) (Huang et al.)."""

    weight: float = 0.2

    def formula(self) -> Formula:
        return True, self.weight, 0
