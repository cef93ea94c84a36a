"""The buffer and its n-step returns, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_automator.experiments.dqn.replay import LEAST_ERROR, ArrayReplay, Steps, Transitions, n_step_transitions


def plain_transitions(steps, n, gamma):
    for time in range(len(steps.actions) - n + 1):
        for env in range(steps.actions.shape[1]):
            total, discount = 0, 1
            for later in range(time, time + n):
                total += discount * steps.rewards[later, env]
                discount *= gamma
                if steps.terminated[later, env] or steps.truncated[later, env]:
                    break
            discount = 0 if steps.terminated[later, env] else discount
            yield steps.observations[time, env], steps.actions[time, env], total, steps.reached[later, env], discount


@given(st.integers(0, 10**6), st.integers(1, 20), st.integers(1, 9), st.floats(0.5, 1))
def test_n_step_returns_stop_at_an_end_and_only_termination_stops_the_bootstrap(seed, length, n, gamma):
    rng, shape = np.random.default_rng(seed), (length, 3)
    before, after = rng.normal(size=(2, *shape, 2))
    steps = Steps(before, rng.integers(4, size=shape), rng.normal(size=shape), after, *rng.random((2, *shape)) < 0.15)
    found, expected = n_step_transitions(steps, n, gamma), list(plain_transitions(steps, n, gamma))
    assert len(found.actions) == len(expected)
    for values, plain in zip(found, zip(*expected, strict=True), strict=False):
        np.testing.assert_allclose(values, plain, atol=1e-12)


def numbered(first, last):
    numbers = np.arange(first, last)
    return Transitions(numbers[:, None] * 1.0, numbers, numbers * 2.0, numbers[:, None] * 3.0, numbers * 4.0)


def test_the_ring_keeps_the_latest_and_draws_whole_transitions():
    replay = ArrayReplay(10, 0.5, 0.4, seed=0)
    for first, last in ((0, 0), (0, 7), (7, 13), (13, 38)):
        replay.add(numbered(first, last))
        assert sorted(replay.held.actions) == list(range(max(last - 10, 0), last))
    drawn, _, _ = replay.sample(50)
    assert set(drawn.actions) == set(range(28, 38))
    np.testing.assert_array_equal(np.column_stack(drawn), drawn.actions[:, None] * [1, 1, 2, 3, 4])


@pytest.mark.parametrize(("alpha", "beta"), [(0, 1), (0.5, 0.4), (1, 1)])
def test_draws_follow_the_priorities_and_weights_undo_them(alpha, beta):
    replay, errors = ArrayReplay(100, alpha, beta, seed=0), np.random.default_rng(0).standard_cauchy(40).clip(-9, 9)
    replay.add(numbered(0, 40))
    replay.update_priorities(errors, np.arange(40))
    replay.add(numbered(40, 41))
    priorities = [(abs(error) + LEAST_ERROR) ** alpha for error in errors]
    chances = np.array([*priorities, max(priorities)]) / (sum(priorities) + max(priorities))
    drawn, weights, places = replay.sample(20_000)
    np.testing.assert_array_equal(drawn.actions, places)
    np.testing.assert_allclose(np.bincount(places, minlength=41), 20_000 * chances, atol=2)  # as the draw is stratified
    plain = (41 * chances[places]) ** -beta
    np.testing.assert_allclose(weights, plain / plain.mean())
    assert abs(np.corrcoef(places, np.arange(20_000))[0, 1]) < 0.03  # so each minibatch is a fair draw
