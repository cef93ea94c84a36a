"""What is settled or refused before Ray starts, and the playing of episodes."""

import sys
import threading
import time
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import worlds
from gymnasium import spaces

import ensemble_automator as ea
from ensemble_automator.experiments.agents.episodes import Arena, Greedy, fresh_seeds
from ensemble_automator.experiments.agents.plan import plan_agents
from ensemble_automator.experiments.agents.progress import Attempt, Snapshot, Training
from ensemble_automator.experiments.agents.rollouts import roll_out
from ensemble_automator.experiments.agents.spaces import variables_in
from ensemble_automator.models.agent import as_frame
from ensemble_automator.models.dense import Dense


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("gym:Pendulum-v1", {}, "continuous actions.*DiscretizeAction"),
        ("gym:Joystick-v0", {}, "one Discrete choice"),
        ("gym:Pixels-v0", {}, "27,648 numbers.*Images"),
        ("gym:Words-v0", {}, "hold Text"),
        ("gym:Misshapen-v0", {}, "observation of 2 numbers"),
        ("gym:SpoiltAtOnce-v0", {}, "finite"),
        ("gym:Broken-v0", {}, "failed its check: AttributeError"),
        ("gym:LunarLander-v2", {}, "Did you mean 'LunarLander-v3'"),
        ("gym:cartpol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("gym:", {}, "has no environment"),
        ("gym:nowhere:Thing-v0", {}, "Cannot import 'nowhere'"),
        ("gym:CartPole-v1", {"target": "y"}, "--target is for a table"),
        ("demo", {"stages": [0.3]}, "--stages is for an environment"),
        ("gym:CartPole-v1", {"stages": [0.5, 0.5]}, "must all differ"),
        ("gym:CartPole-v1", {"stages": [50]}, "stages cannot be 50"),
        ("gym:CartPole-v1", {"state_names": "a,b"}, "gives 2 names, and the environment has 4"),
        ("gym:CartPole-v1", {"state_names": "a,A,b,c"}, "must all differ"),
        ("gym:CartPole-v1", {"state_names": "a,b,c,action"}, "none may be 'action'"),
        ("gym:CartPole-v1", {"coverage": 0.99, "episodes": 100}, "--episodes 248"),
        ("gym:CartPole-v1", {"expert": lambda observation: 2}, "gave 2, and must give one action: 0, 1"),
        ("gym:CartPole-v1", {"expert": lambda observation: [0.5, 0.5]}, "must give one action"),
        ("gym:CartPole-v1", {"expert": lambda observation: observation[9]}, "expert failed.*IndexError"),
        ("gym:CartPole-v1", {"expert": 3}, "not 3"),
        ("gym:CartPole-v1", {"expert": lambda observation, lock=threading.Lock(): 0}, "Cannot send the expert"),  # noqa: B008
        ("gym:CartPole-v1", {"expert": "a Python object"}, "Give it again"),
        ("gym:CartPole-v1", {"checkpoint": f"{__file__}/below"}, "not a folder that you can write to"),
        ("gym:CartPole-v1", {"expert": "worlds:run"}, "does not have"),
        ("gym:CartPole-v1", {"expert": "model.zip"}, "MODULE:NAME or a run folder"),
    ],
)
def test_a_fault_is_named_before_anything_starts(source, settings, message):
    with pytest.raises(ea.InputError, match=message):
        ea.run(source, dry_run=True, quiet=True, **settings)


def test_a_missing_box2d_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(ea.InputError, match=r"needs the box2d extra.*\[box2d\]"):
        ea.run("lunar-lander", dry_run=True, quiet=True)


def test_a_dry_run_shows_the_names_and_only_the_settings_that_apply(capsys, tmp_path):
    (tmp_path / "c.yaml").write_text("source: gym:cliffwalking\nstages: [0.3, 0.1]\naction-names: [n, e, s, w]\n")
    ea.run(tmp_path / "c.yaml", dry_run=True)
    printed = " ".join(capsys.readouterr().out.split())
    assert all(part in printed for part in ("CliffWalking-v1", "State cell", "3 w", "cut at 2,000", "time_limit: 300"))
    assert "target" not in printed


def test_every_kind_of_space_becomes_named_columns_of_its_own_values():
    inner = spaces.Tuple((spaces.Discrete(4, start=2), spaces.MultiBinary(2)))
    grid = spaces.MultiDiscrete([3, 5], start=[-1, 0])
    space = spaces.Dict({"step": spaces.Box(0, 9, ()), "grid": grid, "pair": inner, "view": spaces.Box(0, 9, (1, 2))})
    observation = {"step": np.float32(7), "grid": np.array([-1, 4]), "pair": (5, np.array([0, 1])), "view": [[2.5, 3]]}
    frame = as_frame(spaces.flatten(space, observation)[None], variables_in(space, "it"))
    assert frame.iloc[0].to_dict() == {
        "grid_0": -1, "grid_1": 4, "pair_0": 5, "pair_1_0": 0, "pair_1_1": 1, "step_": 7, "view_0": 2.5, "view_1": 3,
    }  # fmt: skip


def test_episodes_side_by_side_are_those_that_a_plain_loop_plays_with_the_wrappers():
    plan, seeds = plan_agents("gym:worlds:Corridor-v0", {}), fresh_seeds(0, "rows", 70)
    env = gym.make("Corridor-v0")
    for seed, episode in zip(
        seeds, Arena(plan.environment).play(lambda states, _: 2 * states[:, 8].astype(int), seeds, keep=9), strict=True
    ):
        (observation, _), total, ended, states = env.reset(seed=seed), 0, False, []
        while not ended:
            states.append(spaces.flatten(env.observation_space, observation).tolist())
            observation, reward, ended, _, _ = env.step(worlds.walk(observation))
            total += reward
        assert (episode.total, [state.tolist() for _, state, _ in episode.kept]) == (total, states)
        assert total > 800


def test_a_long_episode_gives_each_step_the_same_chance():
    arena = Arena(plan_agents("gym:Counter-v0", {}).environment)
    episodes = arena.play(lambda states, _: np.zeros(len(states), int), fresh_seeds(0, "rows", 3000), keep=2)
    kept = [(step, state[1]) for episode in episodes if episode.length == 6 for step, state, _ in episode.kept]
    assert all(step == shown for step, shown in kept)
    assert Counter(step for step, _ in kept) == pytest.approx(dict.fromkeys(range(6), len(kept) / 6), rel=0.15)


def test_an_expert_with_a_memory_follows_one_episode_at_a_time():
    class Alternating:
        def reset(self):
            self.calls = 0

        def __call__(self, observation):
            self.calls += 1
            return self.calls % 2

    plan = plan_agents("gym:Counter-v0", {"expert": Alternating()})
    data, _ = roll_out(plan.environment, plan.expert.policy, 70, 0, map)
    np.testing.assert_array_equal(data.test.truth, 1 - data.test.ids["step"] % 2)


def test_running_statistics_are_frozen_so_that_a_state_means_the_same_in_every_copy():
    environment = plan_agents("gym:Scaled-v0", {}).environment
    assert "NormalizeObservation keeps" in " ".join(environment.notes)
    data, _ = roll_out(environment, Greedy(Dense([np.eye(2)], [np.zeros(2)])), 70, 0, map)
    np.testing.assert_array_equal(data.test.features["state_1"], data.test.ids["step"])


def test_a_slow_environment_is_warned_of_and_a_failing_one_is_placed(monkeypatch):
    step = worlds.Counter.step
    monkeypatch.setattr(worlds.Counter, "step", lambda self, action: time.sleep(0.002) or step(self, action))
    with pytest.warns(ea.InputWarning, match="likely to be overrun"):
        plan = plan_agents("gym:Counter-v0", {"time_limit": 15})
    monkeypatch.setattr(worlds.Counter, "step", lambda self, action: 1 / 0)
    with pytest.raises(ea.InputError, match=r"failed in step: ZeroDivisionError.*test_environments.py, line"):
        Arena(plan.environment).play(lambda states, _: np.zeros(1, int), [0])


@pytest.mark.parametrize(
    ("shares", "steps"),
    [([0.5, 0.25], [4096, 2048]), ([0.1, 0.05], [4096, 2048]), ([0.1, 0.9, 0.2], [2048, 4096, 2048])],
)
def test_stages_keep_their_order_and_are_never_untrained(shares, steps):
    attempt = Attempt(0, {}, [Snapshot(2048 * at, "network") for at in range(4)])
    attempt.expert, attempt.ending = attempt.snapshots[-1], "passed"
    assert [snapshot.steps for snapshot in Training([attempt], 0).stages(shares)] == steps


def test_the_stored_format_of_an_agent_still_opens():
    folder = Path(__file__).parents[1] / "fixtures" / "agent-format-3"
    run, predictor, stored = ea.open_run(folder), ea.load(folder), pd.read_csv(folder / "answers.csv")
    assert (run.metrics["expert_converged"], list(run.leaderboard["agent"])) == (1, ["at-50"])
    answers = predictor.predict(stored).join(predictor.q_values(stored).add_prefix("q_"))
    pd.testing.assert_frame_equal(answers.assign(set=answers["set"].map(str)), stored[answers.columns])
    assert predictor.policy(gym.make("Corridor-v0"), confidence=1)((0, 1, np.array([1e3]))) == 1
