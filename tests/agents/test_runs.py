"""Whole runs on environments."""

import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
import worlds
from mlflow import MlflowClient
from pages import opened
from ray.rllib.algorithms.algorithm import Algorithm

import ensemble_automator as ea
from ensemble_automator.experiments.agents import training

SMALL = {"episodes": 60, "guard_episodes": 8}
STATE = ["cart_position", "cart_speed", "pole_angle", "pole_spin"]


@pytest.fixture(scope="module")
def pole(cluster, workspace):
    names = "<img src=x>,push right"
    return ea.run("gym:CartPole-v1", episodes=100, action_names=names, checkpoint=workspace / "checkpoint", quiet=True)


@pytest.fixture(scope="module")
def corridor(cluster):
    return ea.run("gym:worlds:Corridor-v0", reward_threshold=900, state_names="place,signal,noise", quiet=True, **SMALL)


def played(env, policy, seed):
    (observation, _), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, ended = total + reward, terminated or truncated
    return total


def test_cartpole_is_solved_and_confidence_picks_out_agreement(pole):
    m = pole.metrics
    assert (m["expert_converged"], m["expert_return"] >= 475, m["seconds"]["train"] > 0) == (1, True, True)
    assert m["accuracy_confident_half"] > m["accuracy"] + 0.05
    assert m["coverage"] > 0.85
    assert 0 <= m["value_lost_per_state_confident_half"] < m["value_lost_per_state"] < m["value_lost"]
    assert list(pole.leaderboard["agent"]) == ["at-50", "at-25"]
    np.testing.assert_allclose(pole.leaderboard["agent_steps"] / m["expert_steps"], [0.5, 0.25], atol=0.15)
    assert any(name in pole.equations.query("pick")["equation"].item() for name in STATE)


def test_no_episode_spans_two_parts_and_coverage_is_by_episode(pole):
    parts, test = pd.read_csv(pole.path / "splits.csv"), pd.read_csv(pole.path / "predictions.csv")
    assert sorted(set(test["episode"])) == list(range(60, 100))
    assert list(parts["part"].drop_duplicates()) == ["train", "calibration", "test"]
    assert list(parts.query("part == 'test'")["row"]) == list(test["row"])
    held = pd.Series([str(action) in found for action, found in zip(test["action"], test["set"], strict=True)])
    assert held.groupby(test["episode"]).mean().mean() == pytest.approx(pole.metrics["coverage"])
    np.testing.assert_allclose(ea.load(pole.path).trust.for_sets.units, 40)


def test_the_stored_q_values_are_the_trained_module_s(pole, workspace):
    states = np.random.default_rng(0).normal(0, 0.2, (200, 4)).astype(np.float32)
    algorithm = Algorithm.from_checkpoint(workspace / "checkpoint")
    try:
        expected = algorithm.get_module().compute_q_values({"obs": torch.as_tensor(states)})["qf_preds"].detach()
    finally:
        algorithm.stop()
    np.testing.assert_allclose(ea.load(pole.path).model.expert.forward(states)[1], expected, rtol=1e-4, atol=1e-3)


def test_an_agent_s_q_values_are_its_module_s_at_the_step_where_it_stopped(corridor):
    from ensemble_automator.experiments.agents.plan import plan_agents

    plan, env = plan_agents("gym:worlds:Corridor-v0", {}), gym.make("Corridor-v0")
    algorithm = training.algorithm_config(plan.environment, plan.config, 0).build_algo()
    try:
        while algorithm.steps < corridor.metrics["agent_steps"]:
            algorithm.train()
        seen = [env.reset(seed=seed)[0] for seed in range(30)]
        flat = torch.as_tensor(np.array([gym.spaces.flatten(env.observation_space, one) for one in seen]))
        expected = algorithm.module.compute_q_values({"obs": flat})["qf_preds"].detach().numpy()
    finally:
        algorithm.stop()
    frame = pd.DataFrame(
        [(place, signal, noise[0]) for place, signal, noise in seen], columns=["place", "signal", "noise"]
    )
    predictor = ea.load(corridor.path)
    np.testing.assert_allclose(predictor.q_values(frame), expected, atol=0.1)
    assert list(predictor.predict(frame)["prediction"]) == list(expected.argmax(axis=1) - 1)
    with pytest.raises(ea.InputError, match=r"'place' holds 4.*from -3 to 3"):
        predictor.predict(frame.assign(place=4))


def test_a_copied_predictor_needs_no_rllib_and_each_agent_has_a_run_folder(pole, tmp_path):
    shutil.copytree(pole.path / "agents/at-25/predictor", tmp_path / "copy")
    code = (
        "import sys, pandas, ensemble_automator as ea;"
        f"print(ea.load('copy').predict(pandas.DataFrame([[0, 0, .1, 1]], columns={STATE}))['reason'][0]);"
        "print([name for name in ('ray', 'torch', 'mlflow', 'gymnasium') if name in sys.modules])"
    )
    reason, loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).splitlines()
    assert ("pole_" in reason, loaded) == (True, "[]")
    other = ea.open_run(pole.path / "agents/at-25")
    assert other.metrics["accuracy"] == pytest.approx(pole.leaderboard["accuracy"][1])
    assert len(other.bins) == 10


def test_the_guarded_policy_hands_over_below_its_cut_and_repeats_the_measured_return(pole):
    from ensemble_automator.experiments.agents.episodes import fresh_seeds

    table, env, predictor = pd.read_csv(pole.path / "guard.csv"), gym.make("CartPole-v1"), ea.load(pole.path)
    assert list(table["rule"]) == ["agent", *["confidence"] * 3, *["random"] * 3, "expert"]
    shares = list(table["handed_over"])
    assert 0 == shares[0] < shares[1] < shares[2] < shares[3] < shares[-1] == 1
    np.testing.assert_allclose(shares[4:7], shares[1:4], atol=0.03)
    policy = predictor.policy(env, table["confidence"][2])
    returns = [played(env, policy, seed) for seed in fresh_seeds(0, "guard", table["episodes"][2])]
    assert np.mean(returns) == pytest.approx(pole.metrics["guarded_return"])
    assert policy.handed_over / policy.steps == pytest.approx(pole.metrics["guarded_handed_over"], abs=0.01)
    states = np.random.default_rng(0).normal(0, 0.1, (50, 4)).astype(np.float32)
    answers, own = predictor.predict(states), predictor.policy(env, 0.8, lambda _: 1)
    assert list(map(own, states)) == list(answers["prediction"].mask(answers["confidence"] < 0.8, 1))
    assert own.handed_over == (answers["confidence"] < 0.8).sum() > 0


def test_a_policy_refuses_another_environment_and_what_is_no_observation(corridor, pole):
    predictor, env = ea.load(corridor.path), gym.make("Corridor-v0")
    policy, noise = predictor.policy(env), np.array([1e3])
    assert policy((2, 1, noise)) in (-1, 0, 1)
    for wrong in (env.reset(), (4, 1, noise), (-4, 1, noise), (2, 1), (2, 1, noise * np.nan), (2, 1, np.ones(2))):
        with pytest.raises(ea.InputError, match="one finite observation"):
            policy(wrong)
    for other, message in (
        ("CartPole-v1", "environment first"),
        (gym.wrappers.FrameStackObservation(gym.make("MountainCar-v0"), 2), "other actions or observations"),
        (gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), "statistics"),
    ):
        with pytest.raises(ea.InputError, match=message):
            ea.load(pole.path).policy(other)


def test_mlflow_has_each_agent_and_the_learning_curves_but_no_state(pole):
    place = pole.info["mlflow"]
    client = MlflowClient(place["uri"])
    children = client.search_runs([place["experiment_id"]], f"tags.mlflow.parentRunId = '{place['run_id']}'")
    runs = {run.info.run_name: run.info.run_id for run in children} | {"parent": place["run_id"]}
    assert set(runs) == {"parent", "training attempt 1", "agent at-50", "agent at-25"}
    curve = pd.read_csv(pole.path / "curves.csv").dropna(subset="training_return")
    logged = client.get_metric_history(runs["parent"], "training_return")
    assert {m.step: m.value for m in logged} == pytest.approx(dict(curve[["steps", "training_return"]].to_numpy()))
    early = client.get_metric_history(runs["agent at-25"], "training_return")
    assert max(metric.step for metric in early) == pole.leaderboard["agent_steps"][1]
    for name in ("parent", "agent at-25"):
        files = {file.path for file in client.list_artifacts(runs[name])}
        assert {"bins.csv", "equations.json", "guard.csv", "report.html"} <= files
        assert not files & {"predictions.csv", "predictor", "agents"}


@pytest.mark.parametrize("width", [900, 380])
def test_the_report_shows_the_baseline_the_curves_and_the_limit_of_the_guarantee(pole, browser, width):
    page = opened(browser, pole, width)
    assert f"{pole.metrics['accuracy_baseline']:.1%}" in page.locator(".finding", has_text="commonest").inner_text()
    assert "only the states that the expert visits" in page.locator(".cautions").inner_text()
    counts = [page.locator(part).count() for part in ("figure svg", "#agent-table tr", "#guard-table tr", "img")]
    assert counts == [7, 3, 9, 0]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_own_environment_keeps_its_wrapper_and_its_config_repeats_the_run(corridor):
    assert (corridor.metrics["expert_return"] > 900, corridor.info["classes"]) == (True, [-1, 0, 1])
    again = ea.run(corridor.path / "config.yaml", workers=1, quiet=True)
    for name in ("predictions.csv", "guard.csv", "curves.csv"):
        assert (again.path / name).read_text() == (corridor.path / name).read_text()


class Hall(worlds.Corridor):
    pass


class Policy:
    def predict(self, observation, deterministic):
        return np.array(worlds.walk(observation)), None


def test_an_own_expert_gives_the_labels_and_is_not_stored(cluster):
    gym.register("Hall-v0", f"{__name__}:Hall", max_episode_steps=20)  # no worker can import this module
    run = ea.run("gym:Hall-v0", expert=Policy(), steps=9000, stages=[0.01], accuracy=0.6, quiet=True, **SMALL)
    assert set(pd.read_csv(run.path / "predictions.csv")["action"]) == {-1, 1}
    alone, expert = (row for _, row in pd.read_csv(run.path / "guard.csv").iloc[[0, -1]].iterrows())
    assert run.metrics["value_lost"] == pytest.approx((expert["return"] - alone["return"]) / alone["disagreements"])
    assert "did not converge" not in (run.path / "report.html").read_text()
    with pytest.raises(ea.InputError, match="Hand it back"):
        ea.load(run.path).policy(gym.make("Corridor-v0"), 0.5)
    with pytest.raises(ea.InputError, match="Give it again"):
        ea.run(run.path / "config.yaml")
    with pytest.raises(ea.InputError, match="holds no expert"):
        ea.run("gym:Corridor-v0", expert=run.path, dry_run=True)


def test_an_earlier_run_lends_its_expert_to_the_same_environment_only(corridor):
    from ensemble_automator.experiments.agents.plan import plan_agents

    lent = plan_agents("gym:Corridor-v0", {"expert": corridor.path}).expert.network
    np.testing.assert_array_equal(lent.weights[0], ea.load(corridor.path).model.expert.weights[0])
    with pytest.raises(ea.InputError, match="other observations or actions"):
        plan_agents("gym:CartPole-v1", {"expert": corridor.path})


def test_with_no_threshold_training_ends_when_it_stops_improving(cluster, monkeypatch, capsys):
    monkeypatch.setattr(training, "PATIENCE", 8_000)
    run = ea.run("gym:Corridor-v0", stages=[0.1], **SMALL)
    assert (run.metrics["expert_converged"], run.metrics["expert_return"] > 900) == (1, True)
    assert "stopped improving" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("limit", "attempts", "cause"),
    [({"trials": 2}, 2, "all 2 attempts stalled"), ({"time_limit": 1}, 1, "out of time")],
)
def test_a_stalled_run_restarts_and_an_expert_that_never_passes_is_owned_up_to(
    cluster, monkeypatch, capsys, limit, attempts, cause
):
    monkeypatch.setattr(training, "PATIENCE", 8_000)
    run = ea.run("gym:Hopeless-v0", stages=[0.5], **limit, **SMALL)
    assert (run.metrics["expert_converged"], pd.read_csv(run.path / "curves.csv")["attempt"].max()) == (0, attempts)
    for text in (capsys.readouterr().out, (run.path / "report.html").read_text()):
        assert all(words in " ".join(text.split()) for words in ("The expert did not converge", cause))
    assert ("steps: null" in (run.path / "config.yaml").read_text().splitlines()) == ("trials" in limit)


@pytest.mark.parametrize("runners", [0, 1])
def test_a_reward_that_goes_bad_in_training_is_named_and_leaves_no_folder(cluster, tmp_path, runners):
    with pytest.raises(ea.InputError, match="NaN or infinite"):
        ea.run("gym:SpoiltLater-v0", env_runners=runners, out=tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()
