"""The expert whose actions are the labels: a trained network, or the user's own policy."""

import operator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ensemble_automator.errors import InputError
from ensemble_automator.experiments.agents.carrying import Carried, import_users
from ensemble_automator.experiments.agents.environment import Environment, Flat
from ensemble_automator.experiments.agents.episodes import Greedy, Policy
from ensemble_automator.models.agent import Agent
from ensemble_automator.models.dense import Dense
from ensemble_automator.serving.guard import ask
from ensemble_automator.serving.storage import load_predictor

IN_PYTHON = "a Python object"


@dataclass(frozen=True)
class Expert:
    policy: Policy
    network: Dense | None  # if it has Q-values
    description: str
    source: str | None = None  # as a config names it


@dataclass
class _Asked:
    """Asks a user's policy in the environment's own terms. It may have a memory, so it sees one episode at a time."""

    expert: Carried[Any]
    space: gym.Space
    actions: list[int]
    side_by_side = 1
    _following: np.ndarray | None = None  # the array of episodes, which is new with each call to `play`
    _episode: int = -1

    def __call__(self, states: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        expert, (state,), (episode,) = self.expert.value, states, episodes
        if (episodes is not self._following or episode != self._episode) and hasattr(expert, "reset"):
            expert.reset()
        self._following, self._episode = episodes, episode
        return np.array([ask(expert, gym.spaces.unflatten(self.space, state.copy()), self.actions) - self.actions[0]])


def own_expert(given: Any, environment: Environment) -> Expert:
    """From an object, `module:name`, or a run folder."""
    source = given if isinstance(given, str) else None
    if source == IN_PYTHON:
        raise InputError(
            "This run's expert was a Python object, which a config cannot hold. Give it again as --expert."
        )
    if source and (":" not in source or Path(source).expanduser().exists()):
        return _of_run(Path(source).expanduser().resolve(), environment)
    if source:
        module, _, name = source.partition(":")
        try:
            given = operator.attrgetter(name)(import_users(module))
        except AttributeError:
            raise InputError(f"--expert names {name!r}, which the module {module!r} does not have.") from None
    policy = _Asked(Carried(given, "the expert"), environment.space, environment.actions)
    with closing(Flat(Flat.config_for(environment))) as made:
        policy(np.array([made.reset(seed=0)[0]], dtype=np.float64), np.zeros(1))
    return Expert(
        policy, None, f"your own, {source or getattr(given, '__name__', type(given).__name__)}", source or IN_PYTHON
    )


def _of_run(folder: Path, environment: Environment) -> Expert:
    if not folder.is_dir():
        raise InputError(f"--expert is MODULE:NAME or a run folder, and there is no folder {folder}.")
    predictor = load_predictor(folder)
    if not (isinstance(model := predictor.model, Agent) and model.expert):
        raise InputError(f"{folder} holds no expert. Only a run that trained one on an environment does.")
    levels = ([variable.levels for variable in variables] for variables in (model.variables, environment.variables))
    if operator.ne(*levels) or predictor.target.classes != environment.actions:
        raise InputError(f"The expert in {folder} has other observations or actions than {environment.name}.")
    return Expert(Greedy(model.expert), model.expert, f"that of the run {folder.name}", str(folder))
