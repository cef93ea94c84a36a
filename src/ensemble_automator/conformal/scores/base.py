"""What every score offers, and a user's own function as one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_automator.compiled import kernel
from ensemble_automator.conformal import inputs
from ensemble_automator.errors import InputError

STRIDE = 160  # cells: so few that several passes over them overlap with loading the next


def repeated(limits: np.ndarray) -> np.ndarray:
    """Limits (k,) for a stride of whole rows, so that rows of any width are compared with vector instructions."""
    return np.tile(limits, max(1, STRIDE // len(limits) // 16 * 16 or STRIDE // len(limits)))


@kernel("f8[:] f8[:] b1[:]!")
def _within(scores: np.ndarray, limits: np.ndarray, out: np.ndarray) -> None:
    for start in range(np.uint64(0), np.uint64(len(scores)), np.uint64(len(limits))):
        for at in range(np.uint64(min(len(limits), len(scores) - int(np.int64(start))))):
            out[start + at] = scores[start + at] <= limits[at]


class Score(ABC):
    """Works on blocks of float64 rows. `first` is a block's place in the input, for messages."""

    @abstractmethod
    def read(self, data: Any) -> tuple[np.ndarray, int]:
        """The caller's input as a matrix, and the number of classes."""

    @abstractmethod
    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        """Checks the rows, and writes their scores. A row's scores depend on that row and the seed alone."""

    def fill_sets(self, block: np.ndarray, limits: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        """Writes scores <= the `repeated` limits. A score overrides this where it can tell without the scores."""
        scores = np.empty(out.shape)
        self.fill(block, scores, first, seed)
        _within(scores.reshape(-1), limits, out.reshape(-1))

    def sets(self, rows: np.ndarray, limits: np.ndarray, out: np.ndarray, seed: int) -> None:
        """`fill_sets` for all that `read` gave."""
        for block in inputs.blocks(len(rows), max(rows.shape[1], out.shape[1])):
            self.fill_sets(inputs.doubles(rows[block]), limits, out[block], block.start, seed)

    def labels(self) -> list[Any] | None:
        """Those of its columns, if it knows them."""
        return None

    def __call__(self, data: Any, seed: int = 0) -> np.ndarray:
        """(n, k) scores."""
        rows, classes = self.read(data)
        out = np.empty((len(rows), classes))
        for block in inputs.blocks(len(rows), max(rows.shape[1], classes)):
            self.fill(inputs.doubles(rows[block]), out[block], block.start, seed)
        return out


@dataclass(frozen=True)
class Function(Score):
    """It is handed the caller's input whole and untouched."""

    function: Callable[[Any], Any]

    def read(self, data: Any) -> tuple[np.ndarray, int]:
        scores = inputs.matrix(self.function(data), "The score function's result")
        inputs.same_length(inputs.length(data), scores, "rows of scores")
        return scores, scores.shape[1]

    def fill(self, block: np.ndarray, out: np.ndarray, first: int, seed: int) -> None:
        if np.isnan(block).any():
            raise InputError(f"The score of row {first + np.argwhere(np.isnan(block))[0, 0]} is NaN.")
        out[:] = block
