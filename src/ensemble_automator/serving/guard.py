"""A policy that lets an agent act where it is confident, and hands over to an expert elsewhere."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_automator.errors import InputError, failure, listing
from ensemble_automator.models.agent import Agent
from ensemble_automator.serving.trust import LabelSets


def propose(agent: Agent, trust: LabelSets, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For flat states (n, d): the agent's actions, as positions among the classes, and its confidence in each."""
    probabilities = agent.probabilities(states)
    return probabilities.argmax(axis=1), trust.confidence(probabilities, states)


def ask(expert: Any, observation: Any, actions: list[Any]) -> int:
    """The action of a function, or of an object with Stable-Baselines3's `predict`."""
    if not (hasattr(expert, "predict") or callable(expert)):
        raise InputError(f"An expert is a function from an observation to an action, not {expert!r:.80}.")
    try:
        answer = (
            expert.predict(observation, deterministic=True)[0] if hasattr(expert, "predict") else expert(observation)
        )
        answer = np.asarray(answer).tolist()
    except Exception as error:
        raise InputError(f"The expert failed on an observation: {failure(error)}") from error
    if answer not in actions:
        raise InputError(f"The expert gave {answer!r:.80}, and must give one action: {listing(actions)}.")
    return int(answer)


def running_normalisers(env: Any) -> list[Any]:
    """The wrappers, such as NormalizeObservation, whose statistics change as they go."""
    inner = running_normalisers(env.env) if env is not env.unwrapped else []
    return [env, *inner] if hasattr(type(env), "update_running_mean") and env.update_running_mean else inner


def _fits(space: Any, observation: Any) -> bool:
    """As `space.contains`, but for a Box's bounds and type, which environments often ignore."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return np.shape(observation) == space.shape and (hasattr(space, "low") or space.contains(observation))
    keys = parts if isinstance(parts, dict) else range(len(parts))
    return len(observation) == len(parts) and all(_fits(parts[key], observation[key]) for key in keys)


@dataclass(repr=False)
class GuardedPolicy:
    """Call it with one of `env`'s observations. It counts its `steps`, and those `handed_over`."""

    agent: Agent
    trust: LabelSets
    env: Any
    confidence: float
    expert: Any  # none for the one that the run trained
    steps: int = 0
    handed_over: int = 0

    def __post_init__(self) -> None:
        import gymnasium as gym

        if not isinstance(env := self.env, gym.Env):
            raise InputError(f"policy takes the environment first, as gym.make gives it, not {env!r:.80}.")
        actions: gym.Space = gym.spaces.Discrete(len(self.trust.classes), start=int(self.trust.classes[0]))
        widths = [variable.width for variable in self.agent.variables]
        if env.action_space != actions or gym.spaces.flatdim(env.observation_space) != sum(widths):
            raise InputError(f"The agent was trained on other actions or observations than those of {env}.")
        if any(hasattr(wrapper, "obs_rms") for wrapper in running_normalisers(env)):
            raise InputError(
                "The agent knows NormalizeObservation only with the statistics that it starts with. On a new "
                "environment, call env.set_wrapper_attr('update_running_mean', False)."
            )
        if not 0 <= self.confidence <= 1:
            raise InputError(f"confidence cannot be {self.confidence}: it lies from 0 to 1.")
        if self.confidence and self.expert is None and not self.agent.expert:
            raise InputError(
                "This run had your own expert, which is not stored. Hand it back: policy(..., expert=...)."
            )

    def _flat(self, observation: Any) -> np.ndarray:
        from gymnasium.spaces import flatten

        space = self.env.observation_space
        with suppress(ValueError, TypeError, IndexError, KeyError):
            state = np.asarray(flatten(space, observation), dtype=np.float64)
            if _fits(space, observation) and np.isfinite(state).all():
                return state[None]
        raise InputError(f"The policy takes one finite observation of {space}, not {observation!r:.200}.")

    def __call__(self, observation: Any) -> Any:
        (action,), (sure,) = propose(self.agent, self.trust, state := self._flat(observation))
        self.steps += 1
        if sure < self.confidence:
            self.handed_over += 1
            if self.expert is not None:
                return ask(self.expert, observation, self.trust.classes)
            assert self.agent.expert
            action = self.agent.expert.forward(state)[1].argmax()
        return self.trust.classes[action]
