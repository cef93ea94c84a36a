"""Decides, on fresh episodes, whether a network is an expert."""

import itertools

import numpy as np

from ensemble_automator.experiments.agents.episodes import Arena, Greedy, fresh_seeds
from ensemble_automator.experiments.agents.progress import Attempt, Ending, Snapshot

# After this many episodes, how far their mean must exceed the threshold to go on, and to pass at once: in standard
# deviations of one episode's return. The last is 2.8 standard errors of the gap to another 100 episodes, which allows
# for repeated tries. The first are higher, since training on is cheaper than a long check that fails.
HURDLES = {8: (0.5, np.inf), 24: (0.5, np.inf), 56: (0.45, 1.0), 100: (0.4, 0.4)}
NEARLY = 0.9  # of the way from the first training return to the threshold
SPARE_STEPS = 0.05  # of those spent training, for validation when the training return is not that near
FINAL_EPISODES = {"stalled": 32, "cut short": 8}
LONG_CHECK_STEPS, MOST_EPISODES = 60_000, 2_000


class Judge:
    def __init__(self, arena: Arena, threshold: float | None, seed: int, attempt: int) -> None:
        self._arena, self._threshold, self._seed = arena, threshold, seed
        self._draws = itertools.count(attempt << 32)
        self._spent = self._resting_until = 0

    def _returns(self, snapshot: Snapshot, count: int, draw: int | None = None) -> np.ndarray:
        assert snapshot.network
        seeds = fresh_seeds(self._seed, "validation", count, next(self._draws) if draw is None else draw)
        episodes = self._arena.play(Greedy(snapshot.network), seeds)
        self._spent += (steps := sum(episode.length for episode in episodes))
        snapshot.episode_length = steps / count
        return np.array([episode.total for episode in episodes])

    def is_due(self, attempt: Attempt) -> bool:
        """Exploration lowers the training return, at times by far, so some checks do not wait for it."""
        if attempt.steps < self._resting_until:
            return False
        if self._spent < SPARE_STEPS * attempt.steps:
            return True
        if self._threshold is None:
            return False
        gap = max(self._threshold - attempt.first_return, 0)
        return attempt.snapshots[-1].training_return >= self._threshold - (1 - NEARLY) * gap

    def passes(self, snapshot: Snapshot) -> bool:
        returns, before = np.empty(0), self._spent
        for count, (least, enough) in HURDLES.items():
            returns = np.append(returns, self._returns(snapshot, count - len(returns)))
            snapshot.validation_return = mean = float(returns.mean())
            if self._threshold is None or mean - least * returns.std() < self._threshold:
                break
            if enough < np.inf and mean - enough * returns.std() >= self._threshold:
                return True
        self._resting_until = snapshot.steps + (self._spent - before) // 2
        return False

    def settle(self, attempt: Attempt, cause: Ending) -> Ending:
        """Makes the best of its finalists the attempt's expert. A stall may then turn out to be convergence."""
        draw = next(self._draws)
        returns = {snapshot: self._returns(snapshot, FINAL_EPISODES[cause], draw) for snapshot in attempt.finalists}
        attempt.expert = expert = max(returns, key=lambda snapshot: returns[snapshot].mean())
        expert.validation_return = float(returns[expert].mean())
        goal = attempt.first_return if self._threshold is None else self._threshold
        if cause != "stalled" or expert.validation_return + _error(returns[expert]) < goal:
            return cause
        # Where the best policy is only just above the threshold, no margin is met, but many episodes can tell.
        count = np.clip(LONG_CHECK_STEPS / expert.episode_length, max(HURDLES), MOST_EPISODES)
        more = self._returns(expert, int(count))
        expert.validation_return = float(more.mean())
        if self._threshold is None:
            return "levelled off" if more.mean() - 2 * _error(more) > goal else cause
        return "passed" if more.mean() - 2 * _error(more) >= goal else cause


def _error(returns: np.ndarray) -> float:
    return float(returns.std() / np.sqrt(len(returns)))
