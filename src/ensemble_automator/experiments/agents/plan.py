"""Everything about a run on an environment that can be settled, or refused, before Ray starts."""

import math
import warnings
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ensemble_automator.conformal import rows_needed
from ensemble_automator.errors import InputError, InputWarning
from ensemble_automator.experiments.agents.environment import Environment, open_environment
from ensemble_automator.experiments.agents.experts import Expert, own_expert
from ensemble_automator.experiments.agents.progress import FEWEST_STEPS
from ensemble_automator.experiments.config import ENVIRONMENT_TIME_LIMIT, RunConfig, resolve
from ensemble_automator.experiments.folder import check_unused
from ensemble_automator.experiments.recipes import environment_in
from ensemble_automator.explain.notation import amount

HELD_OUT = 0.4  # of the expert's episodes, to calibrate; as many again test


@dataclass(frozen=True)
class AgentPlan:
    source: str
    config: RunConfig
    environment: Environment
    expert: Expert | None  # the user's own
    task = "classification"

    @property
    def name(self) -> str:
        return self.environment.name

    @property
    def title(self) -> str:
        return self.environment.name

    @property
    def facts(self) -> list[tuple[str, str]]:
        environment, threshold = self.environment, self.environment.threshold
        actions = zip(environment.actions, environment.action_names, strict=True)
        goal = "stops improving" if threshold is None else f"averages {amount(threshold, 6)} on fresh episodes"
        return [
            ("State", ", ".join(variable.name for variable in environment.variables)),
            ("Actions", ", ".join(name if name == str(action) else f"{action} {name}" for action, name in actions)),
            ("Expert", self.expert.description if self.expert else f"a DQN, trained until it {goal}"),
            *(("Note", note) for note in environment.notes),
        ]


def episodes_needed(coverage: float) -> int:
    return math.ceil(rows_needed(coverage) / HELD_OUT)


def plan_agents(source: Any, settings: dict[str, Any]) -> AgentPlan:
    given = settings.get("expert")
    is_object = not isinstance(given, str | PathLike | None)
    source, config = resolve(source, settings | {"expert": None} if is_object else settings, RunConfig)
    config.check_suits(environment=True)
    if checkpoint := config.checkpoint and config.checkpoint.expanduser().resolve():
        check_unused(checkpoint, "--checkpoint")
    if len({stage_name(share) for share in config.stages}) < len(config.stages):
        raise InputError(f"--stages must all differ: {config.stages}.")
    if (config.episodes or math.inf) < (needed := episodes_needed(config.coverage)):
        raise InputError(f"Coverage {config.coverage} needs --episodes {needed} or more: each calibrates as one.")
    environment = open_environment(environment_in(source) or "", config)
    expert = own_expert(given if is_object else config.expert, environment) if is_object or config.expert else None
    limit = config.time_limit or (None if config.trials or config.steps else ENVIRONMENT_TIME_LIMIT)
    resolved = {"checkpoint": checkpoint, "time_limit": limit} | ({"expert": expert.source} if expert else {})
    if limit and (least := FEWEST_STEPS * environment.step_seconds) > max(limit / 2, 5):
        message = (
            f"A step of {environment.name} takes {amount(1000 * environment.step_seconds, 2)} ms, so the least "
            f"training alone takes {least:,.0f} s. The time limit of {limit:g} s is likely to be overrun."
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    return AgentPlan(source, config.model_copy(update=resolved), environment, expert)


def stage_name(share: float) -> str:
    return f"at-{100 * share:g}"
