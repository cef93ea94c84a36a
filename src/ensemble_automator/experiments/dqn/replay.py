"""N-step transitions, and the prioritised buffer that holds them."""

from typing import Any, NamedTuple

import numpy as np
from ray.rllib.utils.replay_buffers.episode_replay_buffer import EpisodeReplayBuffer

LEAST_ERROR = 1e-3  # in reward units, so that no transition is forgotten


class Steps(NamedTuple):
    """What several environments did, each array (time, environment, ...)."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    reached: np.ndarray  # the observation that the step gave, before any reset
    terminated: np.ndarray
    truncated: np.ndarray


class Transitions(NamedTuple):
    """Each array (n, ...). The target of one is `returns + discounts * Q(reached)`."""

    observations: np.ndarray
    actions: np.ndarray
    returns: np.ndarray
    reached: np.ndarray
    discounts: np.ndarray


def n_step_transitions(steps: Steps, n: int, gamma: float) -> Transitions:
    """One for each step but the last n - 1. Returns stop at an episode's end, and only termination zeroes Q."""
    count = max(len(steps.actions) - n + 1, 0)
    going = np.ones_like(steps.terminated[:count])
    returns, taken = np.zeros(going.shape), np.zeros(going.shape, dtype=np.intp)
    for ahead in range(n):
        window = slice(ahead, ahead + count)
        returns += gamma**ahead * steps.rewards[window] * going
        taken += going
        going &= ~(steps.terminated[window] | steps.truncated[window])
    last = np.arange(count)[:, None] + taken - 1, np.arange(going.shape[1])
    discounts = gamma**taken * ~steps.terminated[last]
    by_time = steps.observations[:count], steps.actions[:count], returns, steps.reached[last], discounts
    return Transitions(*(values.reshape(-1, *values.shape[2:]) for values in by_time))


class ArrayReplay(EpisodeReplayBuffer):
    """A ring of transitions, each drawn in proportion to its last TD error to the power `alpha` (Schaul et al., 2016).

    A whole round's minibatches are drawn at once, so one running sum serves where a sum tree is usual.
    """

    def __init__(self, capacity: int, alpha: float, beta: float, seed: int) -> None:
        super().__init__(capacity)
        self.alpha, self.beta, self.rng = alpha, beta, np.random.default_rng(seed)
        self._arrays: list[np.ndarray] = []
        self._priorities, self._added = np.zeros(capacity), 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def get_num_timesteps(self) -> int:
        return len(self)

    @property
    def held(self) -> Transitions:
        return Transitions(*(values[: len(self)] for values in self._arrays))

    def add(self, new: Transitions) -> None:
        """With the highest priority, so that each is soon tried."""
        self._arrays = self._arrays or [np.zeros((self.capacity, *values.shape[1:]), values.dtype) for values in new]
        places = (self._added + np.arange(len(new.actions))) % self.capacity
        for held, values in zip(self._arrays, new, strict=True):
            held[places] = values
        self._priorities[places] = self._priorities.max() or 1.0
        self._added += len(places)

    def sample(self, count: int) -> tuple[Transitions, np.ndarray, np.ndarray]:
        """A stratified draw in random order, its importance weights, and its places for `update_priorities`."""
        sums = self._priorities[: len(self)].cumsum()
        points = (np.arange(count) + self.rng.random(count)) * (sums[-1] / count)
        places = self.rng.permutation(sums[:-1].searchsorted(points, side="right"))
        weights = self._priorities[places] ** -self.beta
        return Transitions(*(values.take(places, axis=0) for values in self._arrays)), weights / weights.mean(), places

    def update_priorities(self, errors: np.ndarray, places: np.ndarray) -> None:
        self._priorities[places] = (np.abs(errors) + LEAST_ERROR) ** self.alpha

    def get_state(self) -> dict[str, Any]:
        arrays = [values.copy() for values in self._arrays]
        return {"arrays": arrays, "priorities": self._priorities.copy(), "added": self._added}

    def set_state(self, state: dict[str, Any]) -> None:
        self._arrays = [values.copy() for values in state["arrays"]]
        self._priorities, self._added = state["priorities"].copy(), state["added"]
