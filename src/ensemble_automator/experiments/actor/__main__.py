"""The command that trains the actor from synthetic problems."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cyclopts
import numpy as np
import safetensors.numpy

from ensemble_automator.experiments.actor.episodes import play


def train(out: Path, *, rounds: int = 100, episodes: int = 24, seed: int = 0) -> None:
    """Train the equation search's actor, and write its weights.

    Parameters
    ----------
    out
        The safetensors file to write, after every round.
    rounds
        Each plays some episodes and then updates the actor and the critic.
    episodes
        In each round. Each is half a CPU second at most.
    seed
        Fixes the problems and the first weights.
    """
    import torch

    from ensemble_automator.experiments.actor.ppo import ActorCritic

    torch.manual_seed(seed)
    agent, rng = ActorCritic(), np.random.default_rng(seed)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for number in range(rounds):
            played = list(pool.map(partial(play, agent.weights()), [[seed, number, at] for at in range(episodes)]))
            agent.learn(played, 4e-3 * min(1, 2.2 - 2.1 * number / rounds), rng)
            safetensors.numpy.save_file(agent.weights(), out)
            reward = np.mean([sum(sum(step.rewards) for step in episode) for episode in played])
            print(f"round {number + 1}: reward {reward:.2f}", flush=True)


if __name__ == "__main__":
    cyclopts.run(train)
