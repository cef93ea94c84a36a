"""What every family of models is given to learn from."""

import time
from dataclasses import dataclass

import numpy as np

from ensemble_automator.models.encoding import Encoded


@dataclass(frozen=True)
class Fold:
    """Rows to fit, and rows that say when to stop. Targets are class positions or standardised values."""

    train: Encoded
    train_target: np.ndarray
    valid: Encoded
    valid_target: np.ndarray
    n_outputs: int  # the number of classes, or 1 for regression
    seed: int
    gpu: bool = False
    word_vectors: np.ndarray | None = None  # (words, d), that an LSTM starts from


@dataclass
class Allowance:
    """How long training may go on. It notes the step at which it ran out, so a repeat can stop there with no clock."""

    seconds: float | None = None
    steps: int | None = None
    stopped_at: int | None = None

    def __post_init__(self) -> None:
        self._start = time.monotonic()

    def spent(self, step: int, share: float = 1.0) -> bool:
        """Ask after each step, counting from 1. `share` is the part of the seconds that training may use."""
        out_of_time = self.seconds is not None and time.monotonic() - self._start >= share * self.seconds
        if out_of_time or step == self.steps:
            self.stopped_at = step
        return self.stopped_at is not None
