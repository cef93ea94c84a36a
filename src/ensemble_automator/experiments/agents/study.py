"""A run on an environment, stage by stage."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.agents.budget import budget
from ensemble_automator.experiments.agents.episodes import Greedy
from ensemble_automator.experiments.agents.experts import Expert
from ensemble_automator.experiments.agents.guarding import guards_for, measure_guards
from ensemble_automator.experiments.agents.outcome import Outcome, lost_by_q_values, lost_by_returns
from ensemble_automator.experiments.agents.plan import AgentPlan, stage_name
from ensemble_automator.experiments.agents.progress import Attempt, Training
from ensemble_automator.experiments.agents.rollouts import roll_out
from ensemble_automator.experiments.choice import choose
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.stages import Tested, calibrate_and_test, start_ray
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.explain.notation import amount
from ensemble_automator.models.agent import Agent
from ensemble_automator.platform.shards import Shards, shard_actors
from ensemble_automator.serving.trust import LabelSets

MOST_ACTORS = 16


def study_agents(plan: AgentPlan, terminal: Terminal, started: float, compiled: Callable[[], object]) -> Results:
    """The main agent's results, which hold the others'."""
    config, environment = plan.config, plan.environment
    with ExitStack() as stack:
        cluster = start_ray(stack, config, terminal)
        if config.env_runners > cluster.workers:
            raise InputError(f"--env-runners is {config.env_runners}, but only {cluster.workers} CPUs are to be had.")
        actors, limit = min(cluster.workers, MOST_ACTORS), config.time_limit or np.inf
        deadline = started + cluster.waited + limit

        def start_actors() -> Shards:
            return stack.enter_context(shard_actors(None, actors)).importing(__name__)

        def is_late(attempt: Attempt) -> bool:
            return time.time() + budget(plan, attempt.episode_length, actors, limit / 2).seconds > deadline

        with terminal.stage("train", "Train with RLlib"):
            early = None if config.env_runners else start_actors()  # they load while the driver trains
            from ensemble_automator.experiments.agents.training import train_expert

            training = train_expert(environment, config, is_late, terminal.detail)
            terminal.detail(training.summary)
        with terminal.stage("roll_out", "Roll out the expert"):
            shards, network = early or start_actors(), training.best.expert.network
            assert network
            expert = plan.expert or Expert(Greedy(network), network, "")
            allowed = budget(plan, training.best.expert.episode_length, actors, deadline - time.time())
            counts = {"episodes": allowed.episodes, "guard_episodes": allowed.guard_episodes}
            plan = replace(plan, config=config.model_copy(update=counts))
            data, returns = roll_out(environment, expert.policy, allowed.episodes, config.seed, shards.each)
            terminal.detail(f"{allowed.episodes:,} episodes, mean return {amount(returns.mean(), 3)}")
        compiled()
        return _judge_agents(plan, training, expert, data, returns, shards, terminal)


def _judge_agents(
    plan: AgentPlan,
    training: Training,
    expert: Expert,
    data: Dataset,
    returns: np.ndarray,
    shards: Shards,
    terminal: Terminal,
) -> Results:
    config, snapshots = plan.config, training.stages(plan.config.stages)
    with terminal.stage("score", "Calibrate and test"):
        tested, examples, guards = [], [], []
        for snapshot in snapshots:
            assert snapshot.network
            agent = Agent.from_rows(snapshot.network, expert.network, plan.environment.variables, data)
            examples.append(outputs := agent(data.train.features))
            choice = choose(data, outputs, config, out_of_fold=False)
            tested.append(own := calibrate_and_test(config, data, agent, choice, shards.holding(agent).map))
            assert isinstance(own.trust, LabelSets)
            guards.append(guards_for(agent, own.trust, outputs.features))
        terminal.detail(f"agents stopped at {' and '.join(f'{snapshot.steps:,}' for snapshot in snapshots)} steps")
    with terminal.stage("guard", "Try the guarded policy"):
        assert config.guard_episodes
        tables = measure_guards(
            plan.environment, expert.policy, guards, config.guard_episodes, config.seed, shards.each
        )
    with terminal.stage("explain", "Find the equations"):
        results = [own.results(own.explained(rows, shards.each)) for own, rows in zip(tested, examples, strict=True)]
    own_expert = plan.expert.description if plan.expert else None
    outcomes = [
        Outcome(stage_name(share), share, stop.steps, training, own_expert, returns, table, _lost(own, expert, table))
        for share, stop, own, table in zip(config.stages, snapshots, tested, tables, strict=True)
    ]
    main, *others = (replace(own, outcome=outcome) for own, outcome in zip(results, outcomes, strict=True))
    return replace(main, others=others)


def _lost(tested: Tested, expert: Expert, guard: pd.DataFrame) -> dict[str, float]:
    if not expert.network:
        return lost_by_returns(guard)
    agent, rows, assessed = tested.model, tested.data.test, tested.assessed
    assert isinstance(agent, Agent)
    rank = assessed[f"rank/{tested.trust.method['confidence_score']}"]
    _, q_values = expert.network.forward(agent.states(rows.features))
    return lost_by_q_values(q_values, rows.truth, assessed["values"].argmax(axis=1), rank)
