"""Time to solve LunarLander-v3 beside Stable-Baselines3, and updates a second beside RLlib's own DQN.

Each job has one thread, and two run at a time. Every learner is validated by the same rule, which counts in its time.
Imports and Ray's start do not. It takes about 20 minutes, and needs peers.txt.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import gymnasium as gym
import numpy as np
import pandas as pd
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from ensemble_automator.experiments.agents.environment import open_environment
from ensemble_automator.experiments.agents.episodes import Arena, Greedy, fresh_seeds
from ensemble_automator.experiments.agents.judging import Judge
from ensemble_automator.experiments.agents.progress import FEWEST_STEPS, Attempt, Snapshot
from ensemble_automator.experiments.agents.training import RECENT_EPISODES, algorithm_config, train_expert
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.dqn import ArrayDQNConfig
from ensemble_automator.models.dense import Dense
from ensemble_automator.platform.cluster import connect

NAME = "LunarLander-v3"
FIRST_SEED = 100  # none from here up to 999 was used in tuning
MOST_STEPS = 300_000  # for Stable-Baselines3 with our settings
ITERATION_STEPS = ArrayDQNConfig().min_sample_timesteps_per_iteration
ZOO_STEPS = 100_000
ZOO = {  # hyperparams/dqn.yml of RL Baselines3 Zoo
    "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0, "gamma": 0.99,
    "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1, "exploration_fraction": 0.12,
    "exploration_final_eps": 0.1, "policy_kwargs": {"net_arch": [256, 256]},
}  # fmt: skip


def outcome(environment, network, seed, seconds, steps, passed):
    episodes = Arena(environment).play(Greedy(network), fresh_seeds(seed, "rows", 100))
    return {"seconds": seconds, "steps": steps, "passed": passed, "return": np.mean([e.total for e in episodes])}


def ours(seed, name=NAME):
    environment, started = open_environment(name, RunConfig()), time.perf_counter()
    training = train_expert(environment, RunConfig(seed=seed), lambda attempt: False, lambda text: None)
    seconds = time.perf_counter() - started
    return outcome(environment, training.best.expert.network, seed, seconds, training.steps, training.converged)


def baselines(seed, settings, steps, copies=1, centre=0.0, spread=1.0, unit=1.0):
    def scaled(env):
        env = gym.wrappers.TransformObservation(env, lambda observation: (observation - centre) / spread, None)
        return gym.wrappers.TransformReward(env, lambda reward: reward / unit)

    def network():
        arrays = [parameter.detach().double().numpy() for parameter in model.q_net.parameters()]
        first = arrays[0] / spread
        return Dense([first, *arrays[2::2]], [arrays[1] - (first * centre).sum(axis=1), *arrays[3::2]])

    def goes_on(*scopes):
        if model.num_timesteps % ITERATION_STEPS or not model.ep_info_buffer:
            return True
        recent = np.mean([episode["r"] for episode in model.ep_info_buffer])
        attempt.add(latest := Snapshot(model.num_timesteps, network(), recent))
        if latest.steps >= FEWEST_STEPS and judge.is_due(attempt) and judge.passes(latest):
            attempt.expert = latest
        return not hasattr(attempt, "expert")

    environment, attempt, started = open_environment(NAME, RunConfig()), Attempt(0, {}), time.perf_counter()
    judge, envs = Judge(Arena(environment), 200, seed, 0), make_vec_env(NAME, copies, seed, wrapper_class=scaled)
    model = DQN("MlpPolicy", envs, seed=seed, stats_window_size=RECENT_EPISODES, **settings)
    model.learn(steps, callback=goes_on)
    seconds, passed = time.perf_counter() - started, hasattr(attempt, "expert")
    if not passed:
        judge.settle(attempt, "cut short")
    return outcome(environment, attempt.expert.network, seed, seconds, model.num_timesteps, passed)


def baselines_with_zoo_settings(seed):
    return baselines(seed, ZOO, ZOO_STEPS)


def baselines_with_our_settings(seed):
    """Our scales as well. It has no double Q, dueling, priorities or averaging."""
    algorithm = algorithm_config(open_environment(NAME, RunConfig()), RunConfig(seed=seed), 0).build_algo()
    algorithm.train()
    algorithm.stop()
    own, module = algorithm.config, algorithm.module
    round_steps, start = own.num_envs_per_env_runner * own.rollout_fragment_length, 1_000
    settings = {
        "learning_rate": lambda left: np.interp((1 - left) * MOST_STEPS, *np.transpose(own.lr)),
        "batch_size": own.train_batch_size_per_learner,
        "buffer_size": own.replay_buffer_config["capacity"],
        "learning_starts": start,
        "train_freq": own.rollout_fragment_length,
        "gradient_steps": round_steps * own.training_intensity // own.train_batch_size_per_learner,
        "target_update_interval": round_steps,
        "exploration_fraction": (start + own.epsilon[1][0]) / MOST_STEPS,
        "exploration_final_eps": own.epsilon[1][1],
        "policy_kwargs": {"net_arch": own.hiddens},
    } | {"gamma": own.gamma, "n_steps": own.n_step, "tau": own.tau}
    scales = module.centre.numpy(), module.spread.numpy(), float(module.reward_unit)
    return baselines(seed, settings, MOST_STEPS, own.num_envs_per_env_runner, *scales)


def updates_a_second(stock, batch, intensity, seconds=12):
    """Of whole training iterations, stepping included."""
    own = ArrayDQNConfig()
    config = (DQNConfig() if stock else own).environment(NAME)
    config.env_runners(num_envs_per_env_runner=16, rollout_fragment_length=16)
    config.training(train_batch_size_per_learner=batch, training_intensity=intensity, n_step=own.n_step)
    if stock:
        sizes = DefaultModelConfig(fcnet_hiddens=own.hiddens, fcnet_activation="relu", head_fcnet_hiddens=[])
        config.rl_module(model_config=sizes).reporting(min_sample_timesteps_per_iteration=256)
    algorithm, calls = config.build_algo(), []
    update = algorithm.learner_group.update
    algorithm.learner_group.update = lambda **given: calls.append(1) or update(**given)
    while not calls:
        algorithm.train()

    def updates():
        return len(calls) if stock else algorithm.updates

    before, started = updates(), time.perf_counter()
    while (spent := time.perf_counter() - started) < seconds:
        algorithm.train()
    algorithm.stop()
    return (updates() - before) / spent


def _in_ray(jobs):
    with connect(workers=1):
        return [function(*arguments) for function, arguments in jobs]


if __name__ == "__main__":
    counts = {baselines_with_zoo_settings: 4, baselines_with_our_settings: 6, ours: 20}
    solving = [(function, (FIRST_SEED + at,)) for function, count in counts.items() for at in range(count)]
    solving += [(ours, (FIRST_SEED + at, name)) for name in ("CartPole-v1", "Acrobot-v1") for at in range(6)]
    rates = [(updates_a_second, (stock, *sizes)) for sizes in ((128, 8), (64, 16)) for stock in (False, True)]
    jobs, results = solving + rates, [None] * len(solving + rates)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        results[::2], results[1::2] = pool.map(_in_ray, [jobs[::2], jobs[1::2]])
    table = pd.DataFrame(
        {"learner": function.__name__, "on": (*arguments, NAME)[1], "seed": arguments[0], **result}
        for (function, arguments), result in zip(solving, results, strict=False)
    )
    print(table.round(1).to_string(index=False))
    print("\nMedians. A run that did not pass counts with the time that it had, which flatters it.")
    print(table.groupby(["on", "learner"])[["seconds", "steps", "return"]].median().round(1))
    for (_, (stock, batch, _)), rate in zip(rates, results[len(solving) :], strict=True):
        print(f"{'RLlib DQN' if stock else 'ArrayDQN':10} batch {batch:3}: {rate:,.0f} updates a second")
