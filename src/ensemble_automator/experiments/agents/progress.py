"""The record of training: each attempt, its learning curve, and the networks along it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemble_automator.explain.notation import amount
from ensemble_automator.models.dense import Dense

FEWEST_STEPS = 6_000  # three iterations, so that two stages come before any expert
MOST_NETWORKS = 128  # kept of an attempt, evenly spaced

Ending = Literal["passed", "levelled off", "stalled", "cut short"]


@dataclass(eq=False)
class Snapshot:
    steps: int
    network: Dense | None  # dropped as a long attempt is thinned out
    training_return: float = np.nan  # the mean of the latest episodes, with exploration
    validation_return: float = np.nan  # the mean of fresh greedy episodes, if it played any
    episode_length: float = np.nan  # of those


@dataclass(eq=False)
class Attempt:
    number: int
    settings: dict[str, Any]
    snapshots: list[Snapshot] = field(default_factory=list)
    expert: Snapshot = field(init=False)
    ending: Ending = field(init=False)
    updates: int = 0
    seconds: float = 0.0

    def add(self, snapshot: Snapshot) -> None:
        self.snapshots.append(snapshot)
        if len(self.snapshots) % MOST_NETWORKS == 0:
            spacing, kept = 2 ** int(np.log2(len(self.snapshots) // MOST_NETWORKS)), self.finalists
            for at, old in enumerate(self.snapshots):
                if at % spacing and old.steps >= FEWEST_STEPS and old not in kept:
                    old.network = None

    @property
    def converged(self) -> bool:
        return self.ending in ("passed", "levelled off")

    @property
    def steps(self) -> int:
        return self.snapshots[-1].steps

    @property
    def episode_length(self) -> float:
        """At the last validation."""
        return next((s.episode_length for s in reversed(self.snapshots) if not np.isnan(s.episode_length)), 1.0)

    @property
    def first_return(self) -> float:
        """While it still acted mostly at random."""
        return next((s.training_return for s in self.snapshots if not np.isnan(s.training_return)), np.nan)

    @property
    def peak(self) -> Snapshot:
        return _highest(self.snapshots, "training_return")

    @property
    def finalists(self) -> list[Snapshot]:
        """The latest, and the best by each measure."""
        held = [snapshot for snapshot in self.snapshots if snapshot.network and snapshot.steps >= FEWEST_STEPS]
        best = (_highest(held, measure) for measure in ("training_return", "validation_return"))
        return list(dict.fromkeys([held[-1], *best]))

    @property
    def progress(self) -> str:
        mean, attempt = self.snapshots[-1].training_return, f"attempt {self.number + 1}, " if self.number else ""
        return f"{attempt}{self.steps:,} steps" + ("" if np.isnan(mean) else f", return {amount(mean, 3)}")


def _highest(snapshots: list[Snapshot], measure: str) -> Snapshot:
    """The first of equals."""
    return snapshots[int(np.nan_to_num([getattr(snapshot, measure) for snapshot in snapshots], nan=-np.inf).argmax())]


@dataclass(frozen=True)
class Training:
    attempts: list[Attempt]
    threshold: float | None

    @property
    def best(self) -> Attempt:
        return max(self.attempts, key=lambda a: (a.converged, a.expert.validation_return))

    @property
    def converged(self) -> bool:
        return self.best.converged

    @property
    def is_cut_short(self) -> bool:
        return self.attempts[-1].ending == "cut short"

    @property
    def steps(self) -> int:
        return sum(attempt.steps for attempt in self.attempts)

    @property
    def summary(self) -> str:
        count, ending = len(self.attempts), self.attempts[-1].ending
        return f"{self.steps:,} steps{f' in {count} attempts' * (count > 1)} ({ending})"

    def stages(self, shares: Sequence[float]) -> list[Snapshot]:
        """The earlier networks nearest to these shares of the expert's steps: all different, if there are enough."""
        from scipy.optimize import linear_sum_assignment

        steps = self.best.expert.steps
        earlier = [snapshot for snapshot in self.best.snapshots if snapshot.network and 0 < snapshot.steps < steps]
        gaps = np.subtract.outer(shares, [snapshot.steps / steps for snapshot in earlier]) ** 2
        return [
            earlier[at]
            for at in (gaps.argmin(axis=1) if len(shares) > len(earlier) else linear_sum_assignment(gaps)[1])
        ]

    @property
    def curves(self) -> pd.DataFrame:
        names = "steps", "training_return", "validation_return"
        return pd.DataFrame(
            {"attempt": attempt.number + 1, **{name: getattr(snapshot, name) for name in names}}
            for attempt in self.attempts
            for snapshot in attempt.snapshots[1:]
        )
