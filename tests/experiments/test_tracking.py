"""What reaches a real MLflow store."""

import socket
from pathlib import Path

import pytest
from stores import logged
from tables import customers

import ensemble_automator as ea
from ensemble_automator.platform.tracking import Entry, Tracker


def log(tracker, entry):
    return tracker.log([entry], Path(), "key", 1.0, write_model=None)


def test_a_parent_run_and_a_child_for_each_trial(classified):
    client, parent, children = logged(classified)
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert parent.data.metrics["accuracy"] == classified.metrics["accuracy"]
    assert (parent.data.params["target"], parent.data.params["by_class"]) == ("churn", "True")
    steps = sorted(client.get_metric_history(parent.info.run_id, "bins/accuracy"), key=lambda metric: metric.step)
    assert [metric.value for metric in steps] == classified.bins["accuracy"].tolist()
    assert sorted(child.data.params["trial"] for child in children) == list("01234")
    assert {len(client.get_metric_history(child.info.run_id, "bins/accuracy")) for child in children} == {10}
    names = {artifact.path for artifact in client.list_artifacts(parent.info.run_id)}
    assert {
        "bins.csv",
        "bins.json",
        "leaderboard.csv",
        "equations.json",
        "config.yaml",
        "report.html",
        "figures",
    } <= names


def test_no_input_row_is_logged(classified, regressed, workspace):
    store = [workspace / "automator-runs/mlflow.db", *(workspace / "automator-runs/mlflow-artifacts").rglob("*.*")]
    everything = b"".join(path.read_bytes() for path in store)
    assert b"churn" in everything
    assert not [name for name in customers()["customer_id"] if name.encode() in everything]
    assert not {"predictions.csv", "splits.csv"} & {path.name for path in store}


def test_a_deleted_experiment_and_a_callers_active_run_are_left_alone(tmp_path, monkeypatch):
    import mlflow

    uri = f"sqlite:///{tmp_path}/m.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    deleted = Tracker(uri, "mine").experiment_id
    mlflow.MlflowClient(uri).delete_experiment(deleted)
    with mlflow.start_run() as active:
        tracker = Tracker(uri, "mine")
        run_id = log(tracker, Entry("run", {}, {"odd <name>": 1.0, "undefined": float("nan")}))
        assert mlflow.active_run() is active
    assert tracker.experiment_id != deleted
    assert mlflow.MlflowClient(uri).get_run(run_id).data.metrics == {"odd _name_": 1.0}


def test_a_moved_store_writes_nothing_to_its_old_place(tmp_path):
    Tracker(f"sqlite:///{tmp_path}/old/m.db", "mine")
    (tmp_path / "old").rename(tmp_path / "new")
    log(Tracker(f"sqlite:///{tmp_path}/new/m.db", "mine"), Entry("run", {}, {}, files=[__file__]))
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.py")] == ["new"]


def test_a_dead_server_is_reported_before_training_and_without_its_password(churn_file, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ea.InputError, match="MLFLOW_TRACKING_URI") as raised:
            ea.run(churn_file, "churn", out=tmp_path / "run", quiet=True)
    assert "secret" not in str(raised.value)
    assert not (tmp_path / "run").exists()
