"""The expert's episodes as a table: a state is a row, the action is its label, and the episode is its group."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.data.schema import Column, Schema
from ensemble_automator.data.target import Target
from ensemble_automator.experiments.agents.environment import Environment
from ensemble_automator.experiments.agents.episodes import Arena, Policy, fresh_seeds, in_jobs
from ensemble_automator.experiments.agents.plan import HELD_OUT
from ensemble_automator.models.agent import as_frame

MOST_ROWS, MOST_CELLS = 100_000, 10_000_000
FOLDS = 5


def _play(
    environment: Environment, policy: Policy, most: int, seeds: list[int]
) -> tuple[pd.DataFrame, list[np.ndarray], np.ndarray, list[float]]:
    """States, their steps by episode, their actions, and the returns. A long episode gives a random `most` states."""
    with closing(Arena(environment, policy.side_by_side)) as arena:
        episodes = arena.play(policy, seeds, most)
    states = np.array([state for episode in episodes for _, state, _ in episode.kept])
    steps = [np.array([step for step, _, _ in episode.kept]) for episode in episodes]
    actions = np.array([action for episode in episodes for _, _, action in episode.kept])
    return as_frame(states, environment.variables), steps, actions, [episode.total for episode in episodes]


def roll_out(
    environment: Environment, expert: Policy, count: int, seed: int, map: Callable[..., Any]
) -> tuple[Dataset, np.ndarray]:
    """The rows of `count` fresh episodes, and their returns."""
    width = sum(variable.width for variable in environment.variables)
    most = max(min(MOST_ROWS, MOST_CELLS // width) // count, 1)
    played = map(partial(_play, environment, expert, most), in_jobs(fresh_seeds(seed, "rows", count)))
    frames, steps, actions, returns = zip(*played, strict=True)
    by_episode = [kept for job in steps for kept in job]
    episodes = np.repeat(np.arange(count), [len(kept) for kept in by_episode])
    ids = pd.DataFrame({"episode": episodes, "step": np.concatenate(by_episode)})
    rows = Rows(pd.concat(frames, ignore_index=True), ids, np.concatenate(actions), episodes)
    held = round(HELD_OUT * count)  # episodes are independent, so their order is as good as a shuffle
    train, calibration, test = (
        rows.take(part)
        for part in np.split(ids.index.to_numpy(), episodes.searchsorted([count - 2 * held, count - held]))
    )
    columns = [Column(v.name, "category" if v.is_category else "number") for v in environment.variables]
    assert train.groups is not None
    data = Dataset(
        name=environment.name,
        schema=Schema("action", columns, list(ids), []),
        target=Target(Column("action", "number"), list(environment.actions)),
        train=train,
        calibration=calibration,
        test=test,
        folds=train.groups % FOLDS,
        rows_read=len(rows),
        rows_without_target=0,
        omitted={},
        split_by="by episode",
        notes=[f"An episode of over {most:,} steps gave that many, at random."] * bool(ids["step"].max() >= most),
        groups_column="episode",
        class_names=environment.action_names,
    )
    return data, np.concatenate(returns)
