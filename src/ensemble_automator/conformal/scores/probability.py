"""The check on probabilities, and the scores that need no ranking of them."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ensemble_automator.compiled import inline, inline_sum, kernel, prefetch
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.scores.base import Score
from ensemble_automator.errors import InputError

_AHEAD = 256  # cells


@inline_sum
def _sums_stray(cells: np.ndarray, start: int, rows: int, k: int) -> bool:
    slack, stray = min(0.1, 0.005 * k + 1e-9), False  # admits probabilities that were saved to two decimals
    for row in range(rows):
        total = cells.dtype.type(0)
        for column in range(k):
            total += cells[np.uint64(start + row * k + column)]
        stray |= not abs(total - 1) <= slack
    return stray


@inline
def _malformed(cells: np.ndarray, start: int, rows: int, k: int) -> bool:
    signs, negative = np.int64(0), False
    for at in range(np.uint64(start), np.uint64(start + rows * k)):
        signs |= np.float64(cells[at]).view(np.int64)
    if signs < 0:  # which may be only a -0.0
        for at in range(np.uint64(start), np.uint64(start + rows * k)):
            negative |= cells[at] < 0
    # Naming the commonest width lets the compiler unroll its loop.
    return negative | (_sums_stray(cells, start, rows, 2) if k == 2 else _sums_stray(cells, start, rows, k))


@kernel("f8[:,:]")
def _first_malformed(rows: np.ndarray) -> int:
    cells, k = rows.reshape(-1), rows.shape[1]
    if _malformed(cells, 0, len(rows), k):
        for row in range(len(rows)):
            if _malformed(cells, row * k, 1, k):
                return row
    return -1


def malformed_row(probabilities: np.ndarray) -> int | None:
    """The first row that has a NaN or a negative number, or does not sum to 1."""
    return row if (row := _first_malformed(inputs.doubles(probabilities))) >= 0 else None


def _refuse(block: np.ndarray, first: int) -> NoReturn:
    row = _first_malformed(block)
    inputs.finite(block[row : row + 1], "probabilities", first + row)
    raise InputError(
        f"Row {first + row} of probabilities does not lie in [0, 1] and sum to 1. Apply softmax to logits first."
    )


def check_probabilities(block: np.ndarray, first: int) -> None:
    if _first_malformed(block) >= 0:
        _refuse(block, first)


class OfProbabilities(Score):
    def read(self, data: Any) -> tuple[np.ndarray, int]:
        rows = inputs.matrix(data, "probabilities")
        if rows.shape[1] < 2:
            raise InputError(f"probabilities must have a column for each class, not the shape {rows.shape}.")
        return rows, rows.shape[1]


@inline
def _lac(probability: float) -> float:
    return 1 - np.float64(probability)


@kernel("f8[:,:] f8[:,:]!")
def _lac_scores(rows: np.ndarray, out: np.ndarray) -> bool:
    cells, scores = rows.reshape(-1), out.reshape(-1)
    for at in range(len(cells)):
        scores[at] = _lac(cells[at])
    return _malformed(cells, 0, len(rows), rows.shape[1])


def _lac_sets(rows: np.ndarray, limits: np.ndarray, out: np.ndarray) -> bool:
    cells, sets, k = rows.reshape(-1), out.reshape(-1), rows.shape[1]
    step, malformed = len(limits) // k, False
    for row in range(0, len(rows), step):
        count, start = min(step, len(rows) - row), np.uint64(row * k)
        if k <= _AHEAD:
            for at in range(0, len(limits) * cells.itemsize, 64):
                prefetch(np.int64(cells.ctypes.data) + (row * k + _AHEAD) * cells.itemsize + at)
        for at in range(np.uint64(count * k)):
            sets[start + at] = _lac(cells[start + at]) <= limits[at]
        malformed |= _malformed(cells, row * k, count, k)
    return malformed


_LAC_SETS = {np.dtype(kind): kernel(f"{kind}[:,:] f8[:] b1[:,:]!")(_lac_sets) for kind in ("f8", "f4")}


@dataclass(frozen=True)
class LAC(OfProbabilities):
    """1 - the label's probability. With true probabilities, no score has smaller sets (Sadinle, Lei and Wasserman)."""

    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        if _lac_scores(block, out):
            _refuse(block, first)

    def fill_sets(self, block: np.ndarray, limits: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        if _LAC_SETS[block.dtype](block, limits, out):
            _refuse(block, first)

    def sets(self, rows: np.ndarray, limits: np.ndarray, out: np.ndarray, seed: int) -> None:
        # In one call where nothing needs converting. A fault is looked for again by blocks, to name its row.
        whole = _LAC_SETS.get(rows.dtype) if rows.flags.c_contiguous else None
        if whole is None or whole(rows, limits, out):
            super().sets(rows, limits, out, seed)


@kernel("f8[:,:] f8[:,:]!")
def _margins(rows: np.ndarray, out: np.ndarray) -> None:
    for row in range(rows.shape[0]):
        best = second = 0.0
        for column in range(rows.shape[1]):
            best, second = max(best, rows[row, column]), max(second, min(best, rows[row, column]))
        for column in range(rows.shape[1]):
            out[row, column] = (second if rows[row, column] == best else best) - rows[row, column]


@dataclass(frozen=True)
class Margin(OfProbabilities):
    """The largest probability among the other labels, less the label's own.

    >>> Margin()([[0.5, 0.375, 0.125]])
    array([[-0.125,  0.125,  0.375]])
    """

    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        check_probabilities(block, first)
        _margins(block, out)
