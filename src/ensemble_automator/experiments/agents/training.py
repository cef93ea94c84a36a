"""Trains an expert with RLlib, restarting runs that stall, and keeps the networks that it passed through."""

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ensemble_automator.experiments.agents.environment import Environment, Flat
from ensemble_automator.experiments.agents.episodes import Arena
from ensemble_automator.experiments.agents.judging import Judge
from ensemble_automator.experiments.agents.progress import FEWEST_STEPS, Attempt, Ending, Snapshot, Training
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.dqn import ArrayDQN, ArrayDQNConfig

# Each attempt's changes to the defaults. A stall may be bad luck, or a sign that the task needs more exploration.
VARIANTS: list[dict[str, Any]] = [
    {},
    {
        "epsilon": [[0, 1.0], [10_000, 0.05], [60_000, 0.02]],
        "training_intensity": 16,
        "lr": [[0, 4e-3], [100_000, 8e-4]],
    },
    {"epsilon": [[0, 1.0], [60_000, 0.05]], "training_intensity": 16, "lr": 2e-3, "n_step": 2, "gamma": 0.98},
]
DEFAULT_ATTEMPTS = 6
PATIENCE = 50_000  # steps with no better return, at the least, before a first attempt has stalled
PATIENT_EPISODES = 32  # and the steps of this many, since 16 run side by side before the first return is known
RECENT_EPISODES = 12  # at the least, and all those of the last RECENT_ITERATIONS
RECENT_ITERATIONS = 2


def algorithm_config(environment: Environment, config: RunConfig, attempt: int) -> ArrayDQNConfig:
    built = ArrayDQNConfig().environment(Flat, env_config=Flat.config_for(environment))
    built.private_seed = int(np.random.SeedSequence([config.seed, attempt]).generate_state(1)[0])
    for name, value in VARIANTS[attempt % len(VARIANTS)].items():
        setattr(built, name, value)
    if runners := config.env_runners:
        each = max(built.num_envs_per_env_runner // runners, 1)
        built.fault_tolerance(restart_failed_env_runners=False)  # or an environment that crashes is tried for ever
        built.env_runners(num_env_runners=runners, num_envs_per_env_runner=each)
    return built


@contextmanager
def _alone_and_quiet() -> Iterator[None]:
    """The network is too small to gain from threads. RLlib logs notices that a user of ours can do nothing about."""
    threads, silenced = torch.get_num_threads(), logging.root.manager.disable
    with threadpool_limits(1), warnings.catch_warnings(), torch.enable_grad():
        warnings.filterwarnings("ignore", module=r"(ray|gymnasium)\.")
        torch.set_num_threads(1)
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            logging.disable(silenced)


def train_expert(
    environment: Environment, config: RunConfig, is_late: Callable[[Attempt], bool], report: Callable[[str], None]
) -> Training:
    """Ray must be connected. Only `is_late` looks at the clock, and `config.steps` stops at the same place."""
    attempts: list[Attempt] = []
    with _alone_and_quiet(), closing(Arena(environment)) as arena:
        for number in range(config.trials or DEFAULT_ATTEMPTS):
            spent, settings = sum(attempt.steps for attempt in attempts), algorithm_config(environment, config, number)
            attempts.append(attempt := Attempt(number, settings.described))

            def must_stop(attempt: Attempt = attempt, spent: int = spent) -> bool:
                return spent + attempt.steps >= (config.steps or np.inf) or is_late(attempt)

            algorithm = settings.build_algo()
            try:
                judge = Judge(arena, environment.threshold, config.seed, number)
                _attempt(algorithm, attempt, judge, must_stop, report)
                if config.checkpoint and attempt is Training(attempts, environment.threshold).best:
                    algorithm.save_to_path(config.checkpoint.expanduser().resolve())
            finally:
                algorithm.stop()
            if attempt.ending != "stalled":
                break
    return Training(attempts, environment.threshold)


def _has_stalled(attempt: Attempt) -> bool:
    peak, patience = attempt.peak.steps, PATIENCE * (1 + attempt.number / 2)
    return attempt.steps - peak >= max(patience, peak / 2, PATIENT_EPISODES * attempt.episode_length)


def _attempt(
    algorithm: ArrayDQN, attempt: Attempt, judge: Judge, must_stop: Callable[[], bool], report: Callable[[str], None]
) -> None:
    started, recent = time.monotonic(), deque[list[float]]()
    attempt.add(Snapshot(0, algorithm.module.export()))
    ending: Ending | None = None
    while not ending:
        algorithm.train()
        recent.append(algorithm.returns)
        while len(recent) > RECENT_ITERATIONS and sum(map(len, recent)) - len(recent[0]) >= RECENT_EPISODES:
            recent.popleft()
        returns = [value for values in recent for value in values]
        latest = Snapshot(algorithm.steps, algorithm.module.export(), float(np.mean(returns)) if returns else np.nan)
        attempt.add(latest)
        report(attempt.progress)
        if attempt.steps < FEWEST_STEPS:
            continue
        if judge.is_due(attempt) and judge.passes(latest):
            attempt.expert, ending = latest, "passed"
        elif _has_stalled(attempt):
            ending = judge.settle(attempt, "stalled")
            ending = "cut short" if ending == "stalled" and must_stop() else ending
        elif must_stop():
            ending = judge.settle(attempt, "cut short")
    attempt.ending, attempt.updates, attempt.seconds = ending, algorithm.updates, time.monotonic() - started
