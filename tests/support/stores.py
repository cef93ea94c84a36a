"""What a run left in its folder and in MLflow."""

import time

import pandas as pd


def logged(run):
    from mlflow import MlflowClient

    place = run.info["mlflow"]
    client = MlflowClient(place["uri"])
    children = client.search_runs([place["experiment_id"]], f"tags.mlflow.parentRunId = '{place['run_id']}'")
    return client, client.get_run(place["run_id"]), children


def assert_same_result(run, unbroken):
    """But for the reasons, since the tests' own process spends less effort on an equation than a command does."""
    for name, varying in (("predictions", "reason"), ("leaderboard", "seconds")):
        ours, theirs = (pd.read_csv(own.path / f"{name}.csv").drop(columns=varying) for own in (run, unbroken))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert not (run.path / "unfinished").exists()


def assert_logged_once(run):
    client, parent, children = logged(run)
    everything = client.search_runs([parent.info.experiment_id])
    assert len(everything) == 1 + len(children) == 1 + len(run.leaderboard)
    assert {own.info.status for own in everything} == {"FINISHED"}
    assert {len(client.get_metric_history(own.info.run_id, "bins/accuracy")) for own in everything} == {10}
    assert len(client.search_logged_models([parent.info.experiment_id])) == 1


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
