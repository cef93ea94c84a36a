import numpy as np
import torch

from ensemble_automator.experiments.actor.episodes import play
from ensemble_automator.experiments.actor.ppo import ActorCritic
from ensemble_automator.explain.policies import actor_logits, shipped_weights
from ensemble_automator.explain.walk import ACTIONS


def test_training_makes_the_rewarded_action_likelier_and_gives_weights_like_those_shipped():
    torch.manual_seed(0)
    agent = ActorCritic()
    assert {k: v.shape for k, v in agent.weights().items()} == {k: v.shape for k, v in shipped_weights().items()}
    episode = play(agent.weights(), [0])
    assert all(len(step.tried) == len(step.rewards) == len(step.works) for step in episode)
    assert sum(sum(step.rewards) for step in episode) > 1
    favourite = np.bincount(np.concatenate([step.tried for step in episode]) % len(ACTIONS)).argmax()
    for step in episode:
        step.rewards = [float(place % len(ACTIONS) == favourite) for place in step.tried]
    for _ in range(3):
        agent.learn([episode], 4e-3, np.random.default_rng(0))
    step = episode[-1]
    logits = actor_logits(agent.weights(), step.sites, step.actions).mean(axis=0)
    assert logits[favourite] > np.quantile(logits, 0.9)


def test_the_shipped_actor_earns_more_than_an_untrained_one():
    earned = [
        sum(sum(step.rewards) for seed in range(5) for step in play(weights, [1_000, seed]))
        for weights in (shipped_weights(), ActorCritic().weights())
    ]
    assert earned[0] > 1.1 * earned[1]
