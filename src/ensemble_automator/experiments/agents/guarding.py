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

# Of the expert's states, the share under each cut. An agent that drives strays, and so hands over more.
SHARES = (0.1, 0.3, 0.6)


@dataclass(frozen=True)
class Guard:
    """One way to share the driving."""

    rule: Literal["agent", "confidence", "random", "expert"]
    agent: Agent | None = None
    trust: LabelSets | None = None
    confidence: float = np.nan  # the least with which the agent acts
    chance: float = 0.0  # of handing over, where confidence does not decide


def guards_for(agent: Agent, trust: LabelSets, states: np.ndarray) -> list[Guard]:
    """The cuts come from `states`, which neither calibrate nor test."""
    cuts = np.quantile(propose(agent, trust, states)[1], SHARES, method="higher")
    return [Guard("confidence", agent, trust, float(cut)) for cut in cuts]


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
            handed = rng.random(len(states)) < guard.chance
        counts[:, episodes] += handed, ~handed & (own != advice)
        return np.where(handed, advice, own)

    with closing(Arena(environment, expert.side_by_side)) as arena:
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
    """A table for each agent: alone, by each guard, at random as often as each guard, and the expert alone.

    Every row is measured from the same `count` starts.
    """
    batches = in_jobs(fresh_seeds(seed, "guard", count))

    def measure(groups: list[list[Guard]]) -> list[list[dict[str, Any]]]:
        jobs = [(guard, seeds) for guards in groups for guard in guards for seeds in batches]
        played = iter(map(partial(_play, environment, expert), jobs))
        return [[_row(guard, np.vstack([next(played) for _ in batches])) for guard in guards] for guards in groups]

    guarded = measure([[Guard("agent", guards[0].agent), *guards] for guards in by_agent])
    matched = [
        [Guard("random", guards[0].agent, chance=row["handed_over"]) for row in rows[1:]]
        for guards, rows in zip(by_agent, guarded, strict=True)
    ]
    *at_random, alone = measure([*matched, [Guard("expert", chance=1)]])
    return [pd.DataFrame(own + random + alone) for own, random in zip(guarded, at_random, strict=True)]


def _row(guard: Guard, episodes: np.ndarray) -> dict[str, Any]:
    returns, steps, handed, overruled = episodes.T
    return {
        "rule": guard.rule,
        "confidence": guard.confidence,
        "handed_over": handed.sum() / steps.sum(),
        "return": returns.mean(),
        "return_error": returns.std(ddof=1) / np.sqrt(len(returns)),
        "disagreements": overruled.mean(),
        "episodes": len(returns),
    }
