"""Adaptive conformal inference (Gibbs and Candès): coverage in the long run, for rows that drift in any way."""

from typing import Any

import numpy as np

from ensemble_automator.compiled import kernel
from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import TOLERANCE
from ensemble_automator.conformal.classifier import ConformalClassifier
from ensemble_automator.conformal.labels import column_of
from ensemble_automator.conformal.metrics import of_truth
from ensemble_automator.conformal.regressor import ConformalRegressor
from ensemble_automator.errors import InputError

STEP = 0.01


@kernel("f8[:] f8 f8 f8 i8 f8[:]!")
def _follow(
    p_values: np.ndarray, rate: float, step: float, start: float, every: int, out: np.ndarray
) -> tuple[int, float]:
    """Writes the miss rate that each row meets, which moves after `every` rows. Returns the misses and the rate."""
    misses, current, moved = 0, start, start
    for row in range(len(p_values)):
        current = moved if row % every == 0 else current
        out[row] = current + TOLERANCE
        missed = p_values[row] <= out[row]
        misses, moved = misses + missed, moved + step / every * (rate - missed)
    return misses, moved


class Level:
    """A miss rate that falls after each miss, and creeps up after each hit: rate += step × (1 - coverage - missed).

    It cannot fall below -step, since nothing is missed at 0. So after T updates, whatever the data, the share missed is
    at most 1 - coverage + (1 - coverage + step) / (step × T). A batch is one update, by its share of misses.
    """

    def __init__(self, coverage: float, step: float = STEP) -> None:
        self.coverage, self.step = inputs.share(coverage, "coverage"), inputs.share(step, "step")
        self._rate = 1 - self.coverage
        self.rows = self.misses = self.updates = 0

    @property
    def miss(self) -> float:
        """What a p-value must now exceed."""
        return self._rate + TOLERANCE

    @property
    def promised(self) -> float:
        """The least mean coverage that the updates so far can have had."""
        return max(0.0, self.coverage - (1 - self.coverage + self.step) / (self.step * max(self.updates, 1e-9)))

    def follow(self, p_values: np.ndarray, together: bool) -> np.ndarray:
        """Learns from the true answers' p-values (n,), as a batch or in turn. Returns the `miss` that each met."""
        out, every = np.empty(len(p_values)), max(len(p_values), 1) if together else 1
        misses, self._rate = _follow(inputs.doubles(p_values), 1 - self.coverage, self.step, self._rate, every, out)
        self.rows, self.misses, self.updates = (
            self.rows + len(out),
            self.misses + misses,
            self.updates + len(out) // every,
        )
        return out


class AdaptiveConformal:
    """Sets or intervals from a calibrated `ConformalClassifier` or `ConformalRegressor`, at a `Level` that adapts.

    Call `predict`, then `update` with the same rows once their answers are known, then `predict` again. After a run of
    misses, sets may hold every label and intervals may be infinite. Keywords, such as `difficulty`, are passed on.

    >>> online = AdaptiveConformal(ConformalRegressor().calibrate([0] * 99, range(1, 100)), coverage=0.9, step=0.05)
    >>> online.predict([0])
    array([[-90.,  90.]])
    >>> online.update([0], [500])
    >>> online.predict([0])
    array([[-95.,  95.]])
    """

    def __init__(
        self, conformal: ConformalClassifier | ConformalRegressor, coverage: float = 0.9, step: float = STEP
    ) -> None:
        if not isinstance(conformal, ConformalClassifier | ConformalRegressor):
            raise InputError(f"Pass a ConformalClassifier or a ConformalRegressor, not {type(conformal).__name__}.")
        self.conformal = conformal
        self.level = Level(coverage, step)

    def predict(self, outputs: Any, **extras: Any) -> np.ndarray:
        """Sets (n, k) or intervals (n, 2), at the present level."""
        return self._answers(outputs, np.array([self.level.miss]), extras)

    def update(self, outputs: Any, truth: Any, **extras: Any) -> None:
        """Learn from the rows that were last predicted."""
        self.level.follow(self._true_p_values(outputs, truth, extras), together=True)

    def replay(self, outputs: Any, truth: Any, **extras: Any) -> np.ndarray:
        """What `predict` and `update` would give, one row after another."""
        return self._answers(outputs, self.level.follow(self._true_p_values(outputs, truth, extras), False), extras)

    def _true_p_values(self, outputs: Any, truth: Any, extras: dict[str, Any]) -> np.ndarray:
        if isinstance(self.conformal, ConformalRegressor):
            return self.conformal.p_values(outputs, truth, **extras)
        p = self.conformal.p_values(outputs, **extras)
        return of_truth(p, column_of(truth, self.conformal.classes_, len(p)))

    def _answers(self, outputs: Any, misses: np.ndarray, extras: dict[str, Any]) -> np.ndarray:
        if isinstance(self.conformal, ConformalRegressor):
            return self.conformal.intervals_at(outputs, misses, **extras)
        return self.conformal.p_values(outputs, **extras) > misses[:, None]
