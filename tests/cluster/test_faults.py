"""Each fault is really caused, and the result is compared with an unbroken run's."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import ray
from commands import AUTOMATOR, automator, kill_first, namespace_command, plain_environment
from stores import assert_logged_once, assert_same_result, logged, wait_for
from tables import customers

import ensemble_automator as ea

SETTINGS = ["--target", "churn", "--trials", "5", "--equation-effort", "0.02"]


@pytest.fixture
def joining(cluster):
    """The environment of a command that uses the tests' own Ray."""
    return plain_environment(
        RAY_ADDRESS=ray.get_runtime_context().gcs_address, RAY_AUTH_TOKEN=os.environ["RAY_AUTH_TOKEN"]
    )


def test_a_killed_trial_and_a_killed_shard_actor_are_retried(classified, churn_file):
    with ThreadPoolExecutor() as pool:
        kills = [pool.submit(kill_first, title) for title in ("ray::_Worker", "Trainable.train", "ray::_Shard")]
        run = ea.run(churn_file, "churn", trials=5, quiet=True)
    assert [kill.result() for kill in kills] == [None] * 3
    assert_same_result(run, classified)


def test_resume_keeps_the_trials_of_a_killed_driver(joining, classified, churn_file, tmp_path, capsys):
    out, settings = tmp_path / "run", {"trials": 5, "equation_effort": 0.02, "experiment": "killed", "resume": True}
    command = [*AUTOMATOR, "run", churn_file, *SETTINGS, "--experiment", "killed", "--out", out, "--quiet"]
    with subprocess.Popen(command, env=joining) as driver:
        wait_for(lambda: (out / "unfinished/trials").exists())
        with pytest.raises(ea.InputError, match="still going"):
            ea.run(churn_file, "churn", out=out, **settings)
        wait_for(lambda: len(list(out.glob("unfinished/trials/*.json"))) >= 2)
        driver.kill()
    kept = {int(file.stem): json.loads(file.read_text())["seconds"] for file in out.glob("unfinished/trials/*.json")}
    for source, changed, message in (
        (churn_file, {"resume": False}, "holds an unfinished run. Add --resume"),
        (churn_file, {"trials": 6}, "trials was 5"),
        (customers().drop(columns="spend").assign(age=lambda f: f["age"] + 1), {}, "the data has changed"),
    ):
        with pytest.raises(ea.InputError, match=message):
            ea.run(source, "churn", out=out, **settings | changed)
    run = ea.run(out, resume=True)
    assert f"{len(kept)} from before" in capsys.readouterr().out
    assert run.leaderboard.set_index("trial")["seconds"][list(kept)].tolist() == [
        round(own, 2) for own in kept.values()
    ]
    assert_same_result(run, classified)
    assert ea.run(churn_file, "churn", out=out, **settings).info == run.info
    with pytest.raises(ea.InputError, match="target was 'churn'"):
        ea.run(churn_file, "age", out=out, **settings)
    assert_logged_once(run)


def test_resume_leaves_a_folder_alone_that_is_no_run(churn_file, tmp_path):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(ea.InputError, match="never overwrites"):
        ea.run(churn_file, "churn", out=tmp_path, resume=True)


def test_a_full_disk_leaves_whole_files_and_loses_no_trial(joining, classified, churn_file, tmp_path):
    if not (prefix := namespace_command()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs unshare, and leave to mount")
    script = """
        mkdir disk && mount -t tmpfs -o size=50m none disk
        "$@" 2>error.txt &
        while [ ! -e disk/run/unfinished/trials/0.json ] && kill -0 $!; do sleep 0.02; done
        cat /dev/zero >disk/filler 2>/dev/null
        wait $!; echo $? >status.txt; cp -r disk/run when-full
        rm disk/filler && "$@" --resume && cp -r disk/run run
    """
    run = [*AUTOMATOR, "run", churn_file, *SETTINGS, "--out", "disk/run", "--quiet"]
    mounting = [own.replace("--net", "--mount") for own in prefix]
    subprocess.run([*mounting, "sh", "-c", script, "sh", *run], cwd=tmp_path, env=joining, check=True)
    assert (tmp_path / "status.txt").read_text() == "2\n"
    assert all(said in (tmp_path / "error.txt").read_text() for said in ("No space left on device", "--resume"))
    assert {entry.name for entry in (tmp_path / "when-full").iterdir()} == {"config.yaml", "unfinished"}
    assert all(json.loads(file.read_text()) for file in (tmp_path / "when-full").rglob("*.json"))
    assert not list((tmp_path / "when-full").rglob("*.partial"))
    assert_same_result(ea.open_run(tmp_path / "run"), classified)


def test_two_runs_start_at_once_on_a_new_store(tmp_path):
    chance = np.random.default_rng(0).random(300)
    pd.DataFrame({"p_1": chance, "y": (chance > 0.4) * 1}).to_csv(tmp_path / "scores.csv", index=False)
    with ThreadPoolExecutor() as pool:
        done = pool.map(lambda _: automator("calibrate", "scores.csv", "--target", "y", cwd=tmp_path), range(2))
        assert [(own.returncode, own.stderr) for own in done] == [(0, "")] * 2
    first, second = map(ea.open_run, (tmp_path / "automator-runs").glob("scores-*"))
    assert first.bins.equals(second.bins)
    client, parent, _ = logged(first)
    assert [own.info.status for own in client.search_runs([parent.info.experiment_id])] == ["FINISHED"] * 2
