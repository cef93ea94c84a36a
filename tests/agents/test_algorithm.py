"""ArrayDQN, as RLlib runs it."""

import copy
import random
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import worlds  # noqa: F401
from gymnasium.spaces import Box
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.learner.training_data import TrainingData

from ensemble_automator.experiments.dqn import ArrayDQN, ArrayDQNConfig
from ensemble_automator.experiments.dqn.replay import Transitions
from ensemble_automator.experiments.dqn.scaling import scales

pytestmark = pytest.mark.usefixtures("cluster")


def configured(env="CartPole-v1", **settings):
    config = ArrayDQNConfig().environment(env).training(**settings)
    config.private_seed = 0
    return config


@contextmanager
def built(config):
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def q_values(module, observations):
    return module.compute_q_values({"obs": torch.as_tensor(observations)})["qf_preds"].detach().numpy()


def test_a_runner_gives_every_step_once_across_fragments_and_keeps_the_time_limit_wrapper():
    with built(configured("Counter-v0", n_step=4, gamma=0.9)) as algorithm:
        fragments = [algorithm.env_runner.collect(0.5) for _ in range(5)]
        taken = 5 * algorithm.config.rollout_fragment_length
    seen = Transitions(*map(np.concatenate, zip(*(transitions for transitions, _ in fragments), strict=True)))
    assert len(np.unique(seen.observations, axis=0)) == len(seen.actions) == 16 * (taken - 3)
    for (episode, step), total, reached, discount in zip(seen[0], *seen[2:], strict=True):
        natural_end = 3 + episode % 7
        last = min(step + 4, natural_end, 6)
        assert list(reached) == [episode, last]
        assert total == pytest.approx(sum(0.9**at * paid for at, paid in enumerate(np.arange(step + 1, last + 1))))
        assert discount == pytest.approx(0 if last == natural_end else 0.9 ** (last - step))
    assert {total for _, totals in fragments for total in totals} == {6, 10, 15, 21}


def test_an_update_is_double_q_learning_with_a_weighted_huber_loss_and_adam():
    with built(configured(tau=0.3, train_batch_size_per_learner=32)) as algorithm:
        algorithm.train()
        module, learner = algorithm.module, algorithm.learner_group._learner
        learner._set_optimizer_state({"adam": [0 * values for values in learner._get_optimizer_state()["adam"]]})
        for parameter in module.target.parameters():
            parameter.neg_()  # so that it would pick other actions
        net, target = copy.deepcopy(module.net), copy.deepcopy(module.target)
        batch, weights, _ = algorithm.local_replay_buffer.sample(96)
        (result,) = algorithm.learner_group.update(training_data=TrainingData(batch=(batch, weights)), lr=0.01)
    states, actions, returns, reached, discounts = map(torch.as_tensor, batch)
    states, reached = ((values - module.centre) / module.spread for values in (states, reached))
    later = target(reached)[range(96), net(reached).argmax(dim=1)]
    targets = (returns / module.reward_unit + discounts * later).float().detach()
    optimizer, errors = torch.optim.Adam(net.parameters(), lr=0.01), []
    for rows in torch.arange(96).split(32):
        values = net(states[rows])[range(32), actions[rows]]
        errors += (values - targets[rows]).tolist()
        losses = torch.nn.functional.huber_loss(values, targets[rows], reduction="none")
        optimizer.zero_grad()
        (losses * torch.as_tensor(weights)[rows]).mean().backward()
        optimizer.step()
    assert min(map(abs, errors)) < 1 < max(map(abs, errors))
    np.testing.assert_allclose(result["td_errors"], errors, atol=1e-3)
    for own, plain, own_target, old in zip(
        *(n.parameters() for n in (module.net, net, module.target, target)), strict=True
    ):
        torch.testing.assert_close(own, plain, atol=1e-4, rtol=0)
        torch.testing.assert_close(own_target, 0.7 * old + 0.3 * own)


@pytest.mark.parametrize(("discount", "unit"), [(0.5, 240), (0.99, 2400)])
def test_scales_come_from_the_data(discount, unit):
    rng = np.random.default_rng(0)
    tiny, offset, cornered = rng.normal([0, 1e4, 0.95], [1e-3, 5, 0.02], (500, 3)).T
    seen = np.column_stack([tiny, offset, cornered, rng.random(500) < 0.01, np.full(500, -7.0)])
    bounds = np.array([np.inf, 1e6, 1, 1, np.inf])
    transitions = Transitions(seen, None, np.full(500, -600.0), None, np.full(500, discount))
    centre, spread, found = scales(transitions, Box(-bounds, bounds, dtype=np.float64))
    standard = (seen - centre) / spread
    np.testing.assert_allclose(standard.std(axis=0)[:2], 1)
    assert np.abs(standard).max() < 5
    np.testing.assert_array_equal(standard[:, 2:4], seen[:, 2:4])
    assert found == pytest.approx(unit)


def test_one_seed_gives_one_network_and_the_global_generators_are_left_alone():
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before, found = state(), []
    for seed in (0, 0, 1):
        config = configured()
        config.private_seed = seed
        with built(config) as algorithm:
            algorithm.train()
            found.append(q_values(algorithm.module, np.eye(4)).tolist())
    assert found[0] == found[1] != found[2]
    assert state()[1:] == before[1:]


def test_a_checkpoint_restores_the_networks_the_optimiser_the_schedule_and_the_buffer(tmp_path):
    def next_update(algorithm):
        batch = algorithm.local_replay_buffer.held
        batch = Transitions(*(values[:512] for values in batch)), np.ones(512)
        algorithm.learner_group.update(training_data=TrainingData(batch=batch), lr=0.01)
        return algorithm.steps, algorithm.updates, q_values(algorithm.module, np.eye(4)).tolist()

    with built(configured(store_buffer_in_checkpoints=True).evaluation(evaluation_interval=1)) as algorithm:
        assert algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"] > 8
        algorithm.save_to_path(tmp_path)
        acting, expected = q_values(algorithm.module, np.eye(4)), next_update(algorithm)
    restored = Algorithm.from_checkpoint(tmp_path)
    try:
        np.testing.assert_array_equal(q_values(restored.get_module(), np.eye(4)), acting)
        assert next_update(restored) == expected
        assert restored.train()["num_env_steps_sampled_lifetime"] == 2 * expected[0]
    finally:
        restored.stop()


def test_it_learns_under_tune_with_a_remote_runner(tmp_path):
    stop = {"env_runners/episode_return_mean": 100, "training_iteration": 30}
    (result,) = tune.Tuner(
        ArrayDQN,
        param_space=configured().env_runners(num_env_runners=1),
        run_config=tune.RunConfig(stop=stop, storage_path=str(tmp_path), verbose=0),
    ).fit()
    assert result.metrics["env_runners"]["episode_return_mean"] >= 100
    assert result.metrics["fault_tolerance"]["num_healthy_workers"] == 1
    assert result.checkpoint


@pytest.mark.parametrize(
    ("config", "message"),
    [(lambda: configured(noisy=True), "noisy=False"), (lambda: configured("Blackjack-v1"), "FlattenObservation")],
)
def test_what_it_cannot_honour_is_refused(config, message):
    with pytest.raises(ValueError, match=message):
        config().build_algo()
