"""The command's own Ray: quiet, private and gone afterwards. And a cluster, where there is one."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from commands import AUTOMATOR, automator, descendants, names, namespace_command, plain_environment, survivors

SUPPORT = Path(__file__).parents[1] / "support"


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Ray's socket paths must be short
        yield Path(short)


@pytest.fixture
def isolated(tmp_path, scratch):
    """Runs `automator` under a script from support/, in a network and a home of its own."""
    if not (prefix := namespace_command()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs unshare and ip, and leave to make a network")
    (tmp_path / "home").mkdir()
    environment = plain_environment(HOME=tmp_path / "home", RAY_TMPDIR=scratch)

    def run(script, *arguments):
        command = [*prefix, sys.executable, SUPPORT / script, *AUTOMATOR, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def quietly(isolated, *arguments):
    seen = json.loads(isolated("watch_network.py", *arguments))
    assert seen["counter_works"]
    assert (seen["packets"], seen["proxied"], seen["left"]) == (0, [], [])
    assert set(seen["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    return seen


def test_lunar_lander_is_solved_quietly(isolated, tmp_path, scratch):
    briefly = "--seed 1 --stages 0.5 --episodes 100 --guard-episodes 2 --equation-effort 0.1"
    run = quietly(isolated, "run", "lunar-lander", *briefly.split(), "--trials", "3", "--out", "run")
    assert (run["status"], run["stderr"]) == (0, "")
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["expert_return"] >= 200
    assert metrics["coverage"] > 0.87
    assert not list(scratch.iterdir())
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", ".config"}


def test_an_environment_in_the_user_s_script_reaches_remote_runners_and_shards(tmp_path):
    script = (SUPPORT / "worlds.py").read_text().replace("worlds:", "__main__:") + (
        "import ensemble_automator as ea\n"
        "settings = dict(reward_threshold=900, stages=[0.5], equation_effort=0.1, env_runners=1, workers=1)\n"
        "print(ea.run('gym:Corridor-v0', expert=walk, quiet=True, **settings).metrics['expert_return'])"
    )
    (tmp_path / "script.py").write_text(script)
    environment = plain_environment(RAY_ADDRESS="local")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    assert float(done.stdout) > 900


def test_a_run_is_quiet(isolated, tmp_path, scratch):
    run = quietly(isolated, "run", "demo", "--trials", "3", "--equation-effort", "0.1")
    assert (run["status"], run["stderr"]) == (0, "")
    assert run["processes"] >= 4
    summary = run["stdout"][run["stdout"].index("Results on") :]
    assert len(summary.splitlines()) <= 24
    assert all(word in summary for word in ("Accuracy", "Coverage", "Confident half", "log-odds", "report.html"))
    assert not any(noise in run["stdout"] for noise in ("INFO", "WARN", "pid=", "Trial "))
    assert not list(scratch.iterdir())
    assert {path.name for path in (tmp_path / "home").iterdir()} <= {".cache", ".config"}


def test_up_is_quiet_has_a_token_and_stops_cleanly(isolated, tmp_path, scratch):
    up = quietly(isolated, "up")
    assert (up["page"], up["status"], up["stderr"]) == (200, 143, "Stopped.\n")
    token = tmp_path / "home/.ray/auth_token"
    assert (token.stat().st_mode & 0o077, token.read_text().strip() in up["stdout"]) == (0, False)
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    assert not (tmp_path / "home/ray_bootstrap_config.yaml").exists()


def test_a_running_head_is_used_and_left_running_and_its_gpu_goes_to_the_trials(isolated, tmp_path):
    from mlflow import MlflowClient

    printed = isolated("with_head.py", "run", "demo", "--trials", "1", "--equation-effort", "0.1", "--out", "run")
    assert "2 workers with GPUs in the Ray cluster at" in printed
    place = json.loads((tmp_path / "run" / "run.json").read_text())["mlflow"]
    assert len(MlflowClient(place["uri"]).search_runs([place["experiment_id"]], "params.gpu = 'True'")) == 1


@pytest.mark.parametrize(
    ("moment", "stop", "status"),
    [
        ("ray::_Worker", signal.SIGINT, 130),
        ("ray::IDLE", signal.SIGTERM, 143),
        ("raylet", signal.SIGHUP, 129),
    ],
)
def test_stopping_a_run_leaves_nothing_behind(tmp_path, scratch, moment, stop, status):
    with subprocess.Popen(
        [*AUTOMATOR, "run", "demo", "--trials", "500", "--out", "run"],
        cwd=tmp_path,
        env=plain_environment(RAY_TMPDIR=scratch),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # a background job may inherit it ignored
    ) as run:
        try:
            family, deadline = set(), time.monotonic() + 120
            while not any(moment in name for name in names(family)):
                family |= descendants(run.pid)
                assert run.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            os.killpg(run.pid, stop) if stop == signal.SIGINT else run.send_signal(stop)  # Ctrl-C reaches the group
            while run.poll() is None and time.monotonic() < deadline:
                family |= descendants(run.pid)
                time.sleep(0.05)
        finally:
            run.kill()
        assert (run.wait(), run.stderr.read().strip()) == (status, "Stopped.")
    assert survivors(family) == []
    assert not (tmp_path / "run").exists()
    assert not list(scratch.iterdir())


def test_a_dead_cluster_is_reported_if_named_and_passed_over_if_merely_stale(tmp_path, scratch, monkeypatch):
    from ensemble_automator.platform.cluster import running_address

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = automator("run", "demo", cwd=tmp_path, RAY_ADDRESS=address)
        assert (done.returncode, "no Ray cluster answers" in done.stderr) == (2, True)
        (scratch / "ray").mkdir()
        (scratch / "ray" / "ray_current_cluster").write_text(address)
        monkeypatch.setenv("RAY_TMPDIR", str(scratch))
        monkeypatch.delenv("RAY_ADDRESS")
        assert running_address() is None
