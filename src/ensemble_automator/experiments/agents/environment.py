"""Finds a Gymnasium environment, checks it, and gives it the one form that training and roll-outs use."""

import importlib
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from ensemble_automator.errors import InputError, failure, suggestion
from ensemble_automator.experiments.agents.carrying import Carried, import_users
from ensemble_automator.experiments.agents.spaces import RESERVED, actions_in, checked_names, known_names, variables_in
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.models.agent import Variable
from ensemble_automator.serving.guard import running_normalisers

EPISODE_STEPS = 2_000  # where the environment registers no limit
TRIAL_STEPS = 200


@dataclass(frozen=True)
class Environment:
    name: str
    spec: Carried[EnvSpec]
    module: str  # that registers it, if one was named
    space: gym.Space  # of its own observations
    variables: list[Variable]
    actions: list[int]
    action_names: list[str]
    threshold: float | None
    step_seconds: float
    notes: list[str]


class Flat(gym.Wrapper):
    """An environment with all its own wrappers, its observations flattened and its actions counted from 0.

    It takes an env_config, as RLlib asks: `spec`, and the `module` that registers it.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        with _hushed():
            if config["module"]:
                importlib.import_module(config["module"])
            super().__init__(gym.make(config["spec"].value, disable_env_checker=True))
        _freeze(self.env)
        space, actions = self.env.observation_space, self.env.action_space
        assert isinstance(actions, gym.spaces.Discrete)
        self._space, self._first = space, int(actions.start)
        self._is_flat = isinstance(space, gym.spaces.Box) and len(space.shape) == 1
        self.observation_space = gym.spaces.flatten_space(space)
        self.action_space = gym.spaces.Discrete(int(actions.n))

    @classmethod
    def config_for(cls, environment: Environment) -> dict[str, Any]:
        return {"spec": environment.spec, "module": environment.module}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        try:
            observation, info = self.env.reset(seed=seed, options=options)
            return gym.spaces.flatten(self._space, observation), info
        except Exception as error:
            raise InputError(f"The environment failed in reset: {failure(error)}") from error

    def step(self, action: Any) -> Any:
        try:
            result = self.env.step(action + self._first)
            return result if self._is_flat else (gym.spaces.flatten(self._space, result[0]), *result[1:])
        except Exception as error:
            raise InputError(f"The environment failed in step: {failure(error)}") from error


def _freeze(made: gym.Env) -> list[str]:
    """Each copy would learn statistics of its own, and no two would then mean the same by a state."""
    wrappers = running_normalisers(made)
    for wrapper in wrappers:
        wrapper.update_running_mean = False
    return [type(wrapper).__name__ for wrapper in wrappers]


@contextmanager
def _hushed() -> Iterator[None]:
    """Box2D's bindings warn as they load, and crash the process if warnings are errors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def open_environment(name: str, config: RunConfig) -> Environment:
    """`name` is an id, or `module:id`. Every fault that a few random steps can show is raised here."""
    module, _, identifier = name.rpartition(":")
    spec, notes = _spec(module, identifier), []
    if not (config.episode_steps or spec.max_episode_steps):
        notes.append(f"Its id has no time limit, so any episode is cut at {EPISODE_STEPS:,} steps (--episode-steps).")
    spec = replace(
        spec,
        max_episode_steps=config.episode_steps or spec.max_episode_steps or EPISODE_STEPS,
        kwargs={key: value for key, value in spec.kwargs.items() if key != "render_mode" or value != "human"},
    )
    with _faults_of(spec.id), _hushed(), closing(gym.make(spec, disable_env_checker=False)) as made:
        actions, variables = actions_in(made.action_space, spec.id), variables_in(made.observation_space, spec.id)
        notes += [
            f"{name} keeps the statistics that it starts with; the run finds its own scales." for name in _freeze(made)
        ]
        step_seconds = _try_out(made, spec.id)
        # A wrapper that changes a space may also change what its entries mean.
        states, moves = known_names(type(made.unwrapped))
        states = states if made.observation_space == made.unwrapped.observation_space else []
        moves = moves if made.action_space == made.unwrapped.action_space else []
    states = config.state_names or states or [variable.name for variable in variables]
    states = checked_names(states, len(variables), "--state-names", RESERVED)
    moves = checked_names(config.action_names or moves or list(map(str, actions)), len(actions), "--action-names")
    entries = [spec.entry_point, *(wrapper.entry_point for wrapper in spec.additional_wrappers)]
    return Environment(
        spec.id,
        Carried(spec, spec.id, entries),
        module,
        made.observation_space,
        [replace(variable, name=state) for variable, state in zip(variables, states, strict=True)],
        actions,
        moves,
        spec.reward_threshold if config.reward_threshold is None else config.reward_threshold,
        step_seconds,
        notes,
    )


def _spec(module: str, identifier: str) -> EnvSpec:
    if module:
        import_users(module)
    if identifier in gym.registry:
        return gym.registry[identifier]
    stem = re.sub(r"-v\d+$", "", identifier, flags=re.IGNORECASE).casefold()
    versions = [spec.id for spec in gym.registry.values() if re.sub(r"-v\d+$", "", spec.id).casefold() == stem]
    if versions and not re.search(r"-v\d+$", identifier, flags=re.IGNORECASE):
        return max((gym.registry[known] for known in versions), key=lambda spec: spec.version or 0)
    hint = suggestion(identifier, versions or [known for known in gym.registry if "/" not in known])
    raise InputError(
        f"Gymnasium has no environment {identifier!r}. {hint} For one of your own, name the module that registers it: "
        "gym:MODULE:ID."
    )


@contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except gym.error.DependencyNotInstalled as error:
        if re.search("box2d|pygame", str(error), flags=re.IGNORECASE):
            # Gymnasium's own advice needs swig and a compiler.
            raise InputError(
                f"{name} needs the box2d extra. In the project's folder, run `make setup`; or install SWIG and a C++ "
                "compiler, then: pip install '.[box2d]'"
            ) from None
        raise InputError(f"{name} cannot start: {error}") from None
    except Exception as error:
        raise InputError(f"{name} failed its check: {failure(error)}") from error


def _try_out(made: gym.Env, name: str) -> float:
    """Random steps. Returns the seconds that one takes."""
    space, ended, started = made.observation_space, False, time.perf_counter()
    made.action_space.seed(0)
    made.reset(seed=0)
    for step in range(TRIAL_STEPS):
        if step == 1:  # the first is slowed by Gymnasium's own checks
            started = time.perf_counter()
        if ended:
            made.reset()
        observation, reward, terminated, truncated, _ = made.step(made.action_space.sample())
        flat, ended = np.asarray(gym.spaces.flatten(space, observation)), terminated or truncated
        if flat.shape != (gym.spaces.flatdim(space),):
            raise InputError(
                f"{name} gave an observation of {flat.size} numbers, but its observation_space is {space}."
            )
        if (paid := np.asarray(reward)).ndim or not (np.isfinite(flat).all() and np.isfinite(paid)):
            raise InputError(f"{name} must give finite observations, and one finite number as each reward.")
        if step and time.perf_counter() - started > 1:
            break
    return (time.perf_counter() - started) / step
