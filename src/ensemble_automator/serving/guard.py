"""A policy that lets an agent act where it is confident, and hands over to an expert elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_automator.errors import InputError
from ensemble_automator.models.agent import Agent
from ensemble_automator.serving.trust import LabelSets


def propose(agent: Agent, trust: LabelSets, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For flat states (n, d): the agent's actions, as positions among the classes, and its confidence in each."""
    probabilities = agent.probabilities(states)
    return probabilities.argmax(axis=1), trust.confidence(probabilities, states)


def acting(expert: Any) -> Callable[[Any], Any]:
    """From an observation to an action, for a function or an object with Stable-Baselines3's `predict`."""
    if hasattr(expert, "predict"):
        return lambda observation: expert.predict(observation, deterministic=True)[0]
    if not callable(expert):
        raise InputError(f"An expert is a function from an observation to an action, not a {type(expert).__name__}.")
    return expert


@dataclass(repr=False)
class GuardedPolicy:
    """Call it with one of the environment's own observations. It counts its `steps`, and those `handed_over`."""

    agent: Agent
    trust: LabelSets
    space: Any
    confidence: float
    expert: Callable[[Any], Any] | None  # by default the one that the run trained
    steps: int = 0
    handed_over: int = 0

    def __post_init__(self) -> None:
        from gymnasium.spaces import flatdim

        if flatdim(self.space) != sum(variable.width for variable in self.agent.variables):
            raise InputError(f"The agent was not trained on observations like {self.space}. Add the run's wrappers.")
        if not 0 <= self.confidence <= 1:
            raise InputError(f"confidence cannot be {self.confidence}: it lies from 0 to 1.")
        if self.confidence and not (self.expert or self.agent.expert):
            raise InputError(
                "This run had your own expert, which is not stored. Hand it back: policy(..., expert=...)."
            )

    def __call__(self, observation: Any) -> Any:
        from gymnasium.spaces import flatten

        state = np.asarray(flatten(self.space, observation), dtype=np.float64)[None]
        if not np.isfinite(state).all():
            raise InputError("The observation holds NaN or infinity.")
        (action,), (sure,) = propose(self.agent, self.trust, state)
        self.steps += 1
        if sure < self.confidence:
            self.handed_over += 1
            if self.expert:
                return self.expert(observation)
            assert self.agent.expert
            action = self.agent.expert.forward(state)[1].argmax()
        return self.trust.classes[action]
