"""Measures the guarded policy: the return against the share of steps that an agent hands over to the expert."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemble_automator.experiments.agents.environment import Environment
from ensemble_automator.experiments.agents.episodes import Arena, Policy, fresh_seeds, in_jobs
from ensemble_automator.models.agent import Agent
from ensemble_automator.serving.guard import propose
from ensemble_automator.serving.trust import LabelSets

SHARES = (0.25, 0.5, 0.75)  # of the expert's states, that each setting would hand over


@dataclass(frozen=True)
class Guard:
    """One way to share the driving."""

    rule: Literal["agent", "confidence", "random", "expert"]
    aim: float
    agent: Agent | None = None
    trust: LabelSets | None = None
    confidence: float = np.nan  # the least with which the agent acts


def guards_for(agent: Agent, trust: LabelSets, states: np.ndarray) -> list[Guard]:
    """The cuts come from `states`, which neither calibrate nor test."""
    cuts = np.quantile(propose(agent, trust, states)[1], SHARES, method="higher")
    return [
        Guard("agent", 0, agent),
        *(Guard("confidence", share, agent, trust, float(cut)) for share, cut in zip(SHARES, cuts, strict=True)),
        *(Guard("random", share, agent) for share in SHARES),
    ]


def _play(environment: Environment, expert: Policy, job: tuple[Guard, list[int]]) -> np.ndarray:
    """For each episode: its return, its steps, those handed over, and those at which the expert was overruled."""
    guard, seeds = job
    rng, counts = np.random.default_rng(seeds), np.zeros((2, len(seeds)))

    def policy(states: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        advice = own = expert(states, episodes)
        if guard.agent and guard.trust:
            own, sure = propose(guard.agent, guard.trust, states)
            handed = sure < guard.confidence
        else:
            own = guard.agent.network.forward(states)[1].argmax(axis=1) if guard.agent else own
            handed = rng.random(len(states)) < guard.aim
        counts[:, episodes] += handed, ~handed & (own != advice)
        return np.where(handed, advice, own)

    with closing(Arena(environment)) as arena:
        episodes = arena.play(policy, seeds)
    return np.column_stack([[(episode.total, episode.length) for episode in episodes], counts.T])


def measure_guards(
    environment: Environment,
    expert: Policy,
    by_agent: list[list[Guard]],
    count: int,
    seed: int,
    map: Callable[..., Any],
) -> list[pd.DataFrame]:
    """A table for each agent, ending with the expert alone. Every row is measured from the same `count` starts."""
    guards, parts = [*(guard for own in by_agent for guard in own), Guard("expert", 1)], []
    batches = in_jobs(fresh_seeds(seed, "guard", count))
    played = iter(map(partial(_play, environment, expert), [(guard, seeds) for guard in guards for seeds in batches]))
    for guard in guards:
        returns, steps, handed, overruled = np.vstack([next(played) for _ in batches]).T
        parts.append(
            {
                "rule": guard.rule,
                "aim": guard.aim,
                "confidence": guard.confidence,
                "handed_over": handed.sum() / steps.sum(),
                "return": returns.mean(),
                "return_error": returns.std(ddof=1) / np.sqrt(count),
                "disagreements": overruled.mean(),
                "episodes": count,
            }
        )
    rows = iter(parts)
    return [pd.DataFrame([*(next(rows) for _ in own), parts[-1]]) for own in by_agent]
