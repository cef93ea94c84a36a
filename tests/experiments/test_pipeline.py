"""Whole runs, on real Ray."""

import json
import os
import re
import signal
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import ray
from tables import customers

import ensemble_automator as ea
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.kept import KeptTrials
from ensemble_automator.experiments.plan import make_plan
from ensemble_automator.experiments.scoring import assess_test_rows, score_calibration_rows
from ensemble_automator.experiments.sweep import sweep
from ensemble_automator.experiments.trial import TrainingRows
from ensemble_automator.models.encoding import Encoded
from ensemble_automator.platform.cluster import connect
from ensemble_automator.platform.shards import shard_actors

pytestmark = pytest.mark.usefixtures("cluster")


def stored(run, part):
    return json.loads((run.path / "predictor" / "predictor.json").read_bytes())["predictor"][part]


def test_the_run_folder(classified):
    files = {"config.yaml", "metrics.json", "bins.csv", "leaderboard.csv", "predictions.csv", "equations.json"}
    assert files | {"report.html", "predictor"} <= {entry.name for entry in classified.path.iterdir()}
    assert set(classified.leaderboard["family"]) == {"linear", "lightgbm", "mlp"}
    assert classified.leaderboard["weight"].sum() == pytest.approx(1)
    assert classified.bins["count"].tolist() == [8] * 10
    assert classified.bins["low"].is_monotonic_increasing
    assert classified.info["conformal"]["by_class"]
    assert {"read", "sweep", "score", "explain", "total"} <= set(classified.metrics["seconds"])


def test_metrics_follow_from_the_test_rows(classified, regressed):
    rows = pd.read_csv(classified.path / "predictions.csv", converters={"set": json.loads})
    right, metrics = rows["prediction"] == rows["churn"], classified.metrics
    assert metrics["accuracy"] == pytest.approx(right.mean()) == pytest.approx(classified.bins["accuracy"].mean())
    assert metrics["accuracy_confident_half"] == pytest.approx(classified.bins["accuracy"][5:].mean())
    assert metrics["accuracy_confident_half_centroid"] == pytest.approx(classified.bins["centroid_accuracy"][5:].mean())
    assert metrics["coverage"] == pytest.approx(np.mean([row.churn in row.set for row in rows.itertuples()]))
    assert metrics["set_size"] == pytest.approx(rows["set"].map(len).mean())
    for point in pd.read_csv(classified.path / "kept.csv").itertuples():
        assert point.accuracy_from_confidence == pytest.approx(right[rows["confidence"] >= point.confidence].mean())
    rows = pd.read_csv(regressed.path / "predictions.csv")
    assert regressed.metrics["r2"] == pytest.approx(
        1 - ((rows.spend - rows.prediction) ** 2).mean() / rows.spend.var(ddof=0)
    )
    assert regressed.metrics["coverage"] == pytest.approx(rows.spend.between(rows.lower, rows.upper).mean())
    widest = rows.assign(width=rows.upper - rows.lower).sort_values("width", kind="stable")[-8:]
    assert regressed.bins["high"].iloc[-1] == pytest.approx(widest.width.max())
    assert regressed.bins["low"][0] < widest.width.min()


def test_the_equation_finds_the_rule_in_the_users_units(regressed):
    (pick,) = regressed.equations.query("pick").itertuples()
    assert pick.fidelity == regressed.metrics["fidelity"] > 0.9
    assert "[city = Zürich]" in pick.equation
    assert re.match(r"As age goes from \d+ to \d+, spend rises by \d+", pick.summary[0])
    assert max(pick.stability.values()) == 1
    equation, row = ea.load(regressed.path).explanation.equations[0], customers()[:1]
    young, old = (
        equation(ea.load(regressed.path).model(row.assign(age=age).astype({"joined": "M8[s]"})).readable)
        for age in (30, 60)
    )
    assert (old - young) / 30 == pytest.approx(10, rel=0.15)
    m = regressed.metrics
    assert m["equation_r2"] == pytest.approx(m["r2"], abs=0.05)
    assert m["equation_bound"] < m["mae_baseline"] / 2
    assert m["equation_bound_coverage"] > 0.75


def test_the_config_repeats_the_run_on_any_number_of_workers(classified):
    again = ea.run(classified.path / "config.yaml", workers=1, quiet=True)
    assert again.path != classified.path
    assert (again.path / "predictions.csv").read_text() == (classified.path / "predictions.csv").read_text()


def test_a_run_that_the_clock_ended_repeats_too(churn_file):
    timed = ea.run(churn_file, "churn", time_limit=13, quiet=True)
    assert (timed.leaderboard["status"] == "cut short").any() or len(timed.leaderboard) < 10
    again = ea.run(timed.path / "config.yaml", quiet=True)
    assert (again.path / "predictions.csv").read_text() == (timed.path / "predictions.csv").read_text()


def test_no_calibration_or_test_row_reaches_training():
    """Replace every cell of the held-out rows, target included: what was learnt or chosen must not change."""
    frame = customers().drop(columns="spend").assign(day=np.arange(400))
    other = customers(seed=9).drop(columns="spend").assign(day=np.arange(400), income=1e9, city="Atlantis")
    frames = [frame, *(pd.concat([frame[:start], other[start:]]) for start in (240, 320))]
    clean, both_changed, test_changed = (ea.run(f, "churn", time="day", trials=2, quiet=True) for f in frames)
    assert (
        pd.read_csv(clean.path / "splits.csv")["part"].tolist()
        == ["train"] * 240 + ["calibration"] * 80 + ["test"] * 80
    )
    original, changed = (ea.load(run.path).predict(frame, details=True) for run in (clean, both_changed))
    assert original["probability(yes)"].equals(changed["probability(yes)"])
    assert not original["p_value(yes)"].equals(changed["p_value(yes)"])
    assert clean.info["conformal"] == both_changed.info["conformal"]
    assert stored(clean, "model") == stored(both_changed, "model")
    assert stored(clean, "explanation")["equations"] == stored(both_changed, "explanation")["equations"]
    assert ea.load(test_changed.path).predict(frame).drop(columns="reason").equals(original.loc[:, :"credibility"])
    assert clean.metrics["drift_alarm"] == 0
    assert clean.metrics["coverage_adaptive"] >= clean.metrics["coverage_adaptive_promised"] > 0.75


@pytest.mark.parametrize(("fixture", "target"), [("classified", "churn"), ("regressed", "spend")])
def test_sharded_scores_equal_unsharded_ones(request, fixture, target, monkeypatch):
    predictor = ea.load(request.getfixturevalue(fixture).path)
    rows = make_plan(customers(1000, seed=3), {"target": target}).data.train
    monkeypatch.setattr("ensemble_automator.platform.shards.MAX_SHARD_ROWS", 47)
    with shard_actors(predictor.model, 2) as shards:
        for function, shared in ((score_calibration_rows, ()), (assess_test_rows, (0.9,))):
            sharded = shards.map(function, rows, predictor.trust, *shared)
            whole = function(predictor.model, rows, predictor.trust, *shared)
            assert sharded.keys() == whole.keys()
            assert all(np.array_equal(sharded[name], whole[name]) for name in whole)


def test_shards_run_in_separate_actors_and_one_that_dies_in_a_call_is_replaced(tmp_path):
    def work(state, rows):
        if rows[0] == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return {"sum": state + rows, "pid": np.full(len(rows), os.getpid())}

    with shard_actors(100, 2) as shards:
        done = shards.map(work, np.arange(10))
    assert done["sum"].tolist() == list(range(100, 110))
    assert done["pid"][-1] not in (os.getpid(), int((tmp_path / "died").read_text()))


def test_an_actor_that_gets_no_cpu_holds_nothing_up(capfd):
    with shard_actors(1, 3) as shards:
        assert shards.map(lambda state, rows: {"sum": state + rows}, np.arange(6))["sum"].tolist() == [1, 2, 3, 4, 5, 6]
    time.sleep(1)
    assert capfd.readouterr() == ("", "")


def test_a_busy_cluster_is_waited_for():
    busy, waits = ray.remote(num_cpus=2)(lambda: time.sleep(4)).remote(), []
    time.sleep(2)
    with connect(on_wait=lambda: waits.append(True)) as cluster:
        assert (waits, cluster.workers) == ([True], 2)
        assert ray.wait([busy], timeout=0)[0]


def test_a_sweep_ends_when_it_stops_improving_and_outlives_a_failed_trial(cluster, tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 1)).astype(np.float32)
    broken_for_trees = Encoded(x[:, :0], x, [])
    rows = TrainingRows(
        broken_for_trees, x[:, 0].astype(float) + np.resize([1, -1], 60), np.arange(60) // 20, 1, 0, 1, 9, 0.9
    )
    kept, empty = (KeptTrials(tmp_path / name, lambda: None) for name in "ab")
    standings, ending = sweep(rows, RunConfig(), cluster, time.time() + 600, kept, lambda standings: None)
    assert ending == "stopped improving"
    board = standings.leaderboard()
    assert board["status"].str.startswith("failed").tolist() == (board["family"] == "lightgbm").tolist()
    assert {trial.number for trial, fit in kept if fit} == standings.wanted.keys()
    with pytest.raises(RuntimeError, match="Every trial failed"):
        sweep(
            replace(rows, target=rows.target * np.nan),
            RunConfig(trials=1),
            cluster,
            None,
            empty,
            lambda standings: None,
        )


def test_groups_a_test_file_and_a_rare_class(capsys):
    frame = customers().assign(clinic=np.arange(400) // 8, churn=lambda f: np.where(f.age > 77, 7, f.churn == "yes"))
    run = ea.run(frame[:320], "churn", groups="clinic", test=frame[320:], trials=1)
    assert (run.info["classes"], run.info["rows"]["test"]) == ([0, 1, 7], 80)
    assert not run.info["conformal"]["by_class"]
    assert ea.load(run.path).trust.for_sets.units.tolist() == [10]
    assert "not for each class" in " ".join(capsys.readouterr().out.split())


def test_a_run_certifies_an_accuracy_on_more_calibration_rows():
    run = ea.run(customers(1000).drop(columns="spend"), "churn", accuracy=0.95, trials=1, quiet=True)
    assert [run.info["rows"][part] for part in ("train", "calibration", "test")] == [400, 400, 200]
    rows = pd.read_csv(run.path / "predictions.csv").query("accept")
    assert run.metrics["accepted_share"] == len(rows) / 200
    assert run.metrics["accuracy_accepted"] == pytest.approx((rows["prediction"] == rows["churn"]).mean())
    new = customers(5000, seed=1)
    answers = ea.load(run.path).predict(new)
    right = answers["prediction"] == new["churn"]
    assert right[answers["accept"]].mean() > 0.94 > 0.92 > right.mean()
    assert answers["accept"].mean() > 0.5


def test_a_run_never_overwrites_a_folder(classified, churn_file):
    before = (classified.path / "metrics.json").read_bytes()
    with pytest.raises(ea.InputError, match="never overwrites"):
        ea.run(churn_file, "churn", out=classified.path)
    assert (classified.path / "metrics.json").read_bytes() == before


@pytest.mark.parametrize(
    ("file", "target", "trials", "floors"),
    [
        ("loans/train.csv", "Loan_Status", 2, {"accuracy": 0.76, "coverage_worst_class": 0.8, "fidelity": 0.8}),
        (
            "credit_default/credit_default.csv",
            "default_payment_next_month",
            2,
            {"accuracy": 0.81, "coverage_worst_class": 0.87},
        ),
        ("letters/letters.csv", "letter", 1, {"accuracy": 0.68, "coverage": 0.85}),
        ("concrete/concrete.csv", "strength", 2, {"r2": 0.88, "coverage": 0.84, "fidelity": 0.8}),
    ],
    ids=["loans", "credit_default", "letters", "concrete"],
)
def test_real_data(real_data, file, target, trials, floors):
    source = (
        pd.read_csv(real_data / file, nrows=2_500) if target == "letter" else real_data / file
    )  # 26 classes are slow
    run = ea.run(source, target, trials=trials, quiet=True)
    assert {name: run.metrics[name] for name, floor in floors.items() if run.metrics[name] < floor} == {}
    assert not {"ID", "Loan_ID"} & set(run.info["columns"])
