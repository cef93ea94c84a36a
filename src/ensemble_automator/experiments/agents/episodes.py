"""Plays whole episodes, several side by side so that a policy answers for all of them at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from ensemble_automator.errors import InputError
from ensemble_automator.experiments.agents.environment import Environment, Flat
from ensemble_automator.models.dense import Dense

SIDE_BY_SIDE = 32
MOST_JOBS = 16
_PURPOSES = ("validation", "rows", "guard")


class Policy(Protocol):
    @property
    def side_by_side(self) -> int:
        """How many episodes it can follow at once."""

    def __call__(self, states: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        """From flat states (n, d), and each one's episode by its place among the seeds, to actions counted from 0."""


@dataclass(frozen=True)
class Greedy:
    network: Dense
    side_by_side = SIDE_BY_SIDE

    def __call__(self, states: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        return self.network.forward(states)[1].argmax(axis=1)


@dataclass
class Episode:
    total: float = 0.0  # its return
    length: int = 0
    kept: list[tuple[int, np.ndarray, int]] = field(default_factory=list)  # steps, with their states and actions

    def keep(self, state: np.ndarray, action: int, most: int, rng: np.random.Generator) -> None:
        """Reservoir sampling: each of its steps is as likely to be among the `most` kept."""
        if self.length < most:
            self.kept.append((self.length, state.copy(), action))
        elif (place := int(rng.random() * (self.length + 1))) < most:
            self.kept[place] = self.length, state.copy(), action


def fresh_seeds(seed: int, purpose: Literal["validation", "rows", "guard"], count: int, draw: int = 0) -> list[int]:
    """Each purpose and draw has its own. Some environments take only 32 bits."""
    return np.random.default_rng([seed, 1 + _PURPOSES.index(purpose), draw, 1]).choice(2**32, count, False).tolist()


def in_jobs(seeds: list[int]) -> list[list[int]]:
    """The same jobs for any number of workers, since a batch's size can change how its products round."""
    size = max(SIDE_BY_SIDE, len(seeds) // MOST_JOBS)
    return [seeds[start : start + size] for start in range(0, len(seeds), size)]


class Arena:
    """Copies of an environment, made as they are needed and kept for later episodes."""

    def __init__(self, environment: Environment, side_by_side: int = SIDE_BY_SIDE) -> None:
        self._environment, self._most, self._copies = environment, side_by_side, list[Flat]()

    def close(self) -> None:
        for made in self._copies:
            made.close()

    def play(
        self, policy: Callable[[np.ndarray, np.ndarray], np.ndarray], seeds: Sequence[int], keep: int = 0
    ) -> list[Episode]:
        """One episode for each seed, each with at most `keep` of its steps."""
        count, rng = min(len(seeds), self._most), np.random.default_rng(seeds[0])
        self._copies += [Flat(Flat.config_for(self._environment)) for _ in range(count - len(self._copies))]
        episodes, waiting = [Episode() for _ in seeds], iter(range(count, len(seeds)))
        copies, playing = self._copies[:count], np.arange(count)
        states = np.array([made.reset(seed=seed)[0] for made, seed in zip(copies, seeds, strict=False)], np.float64)
        while copies:
            actions = policy(states, playing).tolist()
            for at, (made, number, action) in enumerate(zip(copies, playing.tolist(), actions, strict=True)):
                episode = episodes[number]
                if keep:
                    episode.keep(states[at], action, keep, rng)
                states[at], reward, terminated, truncated, _ = made.step(action)
                episode.total += float(reward)
                episode.length += 1
                if terminated or truncated:
                    playing[at] = following = next(waiting, -1)
                    if following >= 0:
                        states[at] = made.reset(seed=seeds[following])[0]
            if not (going := playing >= 0).all():
                copies = [made for made, goes in zip(copies, going, strict=True) if goes]
                states, playing = states[going], playing[going]
            _check_finite(states, self._environment.name)
        _check_finite(np.array([episode.total for episode in episodes]), self._environment.name)
        for episode in episodes:
            episode.kept.sort(key=lambda kept: kept[0])
        return episodes


def _check_finite(values: np.ndarray, name: str) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"{name} gave an observation or a reward that is NaN or infinite.")
