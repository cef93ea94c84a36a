"""The trials so far and their best ensemble. Neither depends on the order in which trials finished."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ensemble_automator.experiments.portfolio import Candidate
from ensemble_automator.experiments.trial import Fit, Trial
from ensemble_automator.models.ensemble import Member, choose_weights
from ensemble_automator.models.network import Network

CONTENDERS = 8  # the best trials that may join the ensemble, beside the best of each family
PATIENCE = 10  # trials in a row with no gain, after which a sweep has stopped improving
LEAST_GAIN = 0.005  # of the ensemble's loss


class Standings:
    def __init__(self, target: np.ndarray, compared: Sequence[Candidate] = ()) -> None:
        self._target, self._compared = target, compared
        self.compared: dict[int, tuple[Trial, Fit]] = {}  # by their place in `compared`; kept however they do
        self._fits: dict[int, Fit] = {}
        self._losses: list[float] = []  # of the ensemble, after each trial
        self.trials: dict[int, Trial] = {}
        self.weights: dict[int, float] = {}

    def add(self, trial: Trial, fit: Fit | None) -> None:
        self.trials = dict(sorted((self.trials | {trial.number: trial}).items()))
        if fit is None:
            return
        self._fits[trial.number] = fit
        if trial.candidate in self._compared:
            self.compared.setdefault(self._compared.index(trial.candidate), (trial, fit))
        ranked = sorted(self._fits, key=lambda number: (self.trials[number].loss, number))
        best_of_family = {self.trials[number].candidate.family: number for number in reversed(ranked)}
        self._fits = {
            n: self._fits[n] for at, n in enumerate(ranked) if at < CONTENDERS or n in best_of_family.values()
        }
        weights, loss = choose_weights([kept.out_of_fold for kept in self._fits.values()], self._target)
        self.weights = {number: float(w) for number, w in sorted(zip(self._fits, weights, strict=True)) if w}
        self._losses.append(loss)

    @property
    def stalled(self) -> bool:
        before, since = self._losses[:-PATIENCE], self._losses[-PATIENCE:]
        return bool(before) and min(since) >= min(before) * (1 - LEAST_GAIN)

    @property
    def progress(self) -> str:
        return f"{len(self.trials)} trial{'s' * (len(self.trials) > 1)}, {len(self.weights)} in the ensemble"

    @property
    def scoring_seconds(self) -> float:
        return sum(self.trials[number].scoring_seconds for number in self.weights)

    @property
    def wanted(self) -> dict[int, Fit]:
        """By trial, the fits that are still of use."""
        return self._fits | {trial.number: fit for trial, fit in self.compared.values()}

    def members(self) -> list[Member]:
        return [Member(number, weight, self._fits[number].models) for number, weight in self.weights.items()]

    def best_network(self) -> Network | None:
        """The first fold's, of the best trial that is an LSTM or a CNN."""
        return next((fit.models[0] for fit in self._fits.values() if isinstance(fit.models[0], Network)), None)

    def out_of_fold(self) -> np.ndarray:
        return np.sum([w * self._fits[n].out_of_fold.astype(np.float64) for n, w in self.weights.items()], axis=0)

    def leaderboard(self) -> pd.DataFrame:
        """The trials, best first, with their out-of-fold scores."""
        rows = [
            {
                "trial": trial.number,
                "family": trial.candidate.family,
                "model": trial.candidate.name,
                "weight": self.weights.get(trial.number, 0.0),
                **trial.metrics,
                "seconds": round(trial.seconds, 2),
                "status": f"failed: {trial.error}" if trial.error else "cut short" if any(trial.stopped_at) else "done",
                "settings": " ".join(f"{name}={value}" for name, value in trial.candidate.settings.items()),
            }
            for trial in sorted(self.trials.values(), key=lambda trial: (trial.loss, trial.number))
        ]
        return pd.DataFrame(rows)
