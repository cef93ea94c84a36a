"""Jobs on two real nodes with a token, beside a real MLflow server and an S3 server."""

import json
import os
import secrets
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import zipfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import requests
import yaml
from commands import automator, plain_environment, serving
from samples import class_folders
from stores import assert_logged_once, assert_same_result, wait_for

import ensemble_automator as ea
from ensemble_automator.experiments import parcel, preflight
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.plan import make_plan
from ensemble_automator.platform.files import Remote
from ensemble_automator.platform.store import QUIET_MLFLOW, home, lasting
from ensemble_automator.platform.ui import free_port

ROOT = Path(__file__).parents[2]
TOKEN, SECRET = secrets.token_hex(32), secrets.token_hex(16)
SETTINGS = ["--target", "churn", "--trials", "5", "--equation-effort", "0.1"]


@pytest.fixture(scope="module")
def mlflow_server(tmp_path_factory):
    """As deploy/mlflow.yaml starts it, but on loopback."""
    data = tmp_path_factory.mktemp("server")
    manifests = yaml.safe_load_all((ROOT / "deploy/mlflow.yaml").read_text())
    (container,) = next(own for own in manifests if own["kind"] == "Deployment")["spec"]["template"]["spec"][
        "containers"
    ]
    options = [own.replace("/data/", f"{data}/").replace("0.0.0.0", "127.0.0.1") for own in container["args"]]
    variables = QUIET_MLFLOW | {own["name"]: own["value"] for own in container["env"]}
    with serving(sys.executable, "-m", *container["command"], *options, "--port", **variables) as address:
        yield SimpleNamespace(address=address, data=data)


@pytest.fixture(scope="module")
def s3():
    with serving(sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port") as address:
        requests.put(f"{address}/bucket").raise_for_status()
        with pytest.MonkeyPatch.context() as patch:
            keys = {"ENDPOINT_URL": address, "ACCESS_KEY_ID": "me", "SECRET_ACCESS_KEY": SECRET}
            for name, value in (keys | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
                patch.setenv(f"AWS_{name}", value)
            yield address


@pytest.fixture(scope="module")
def site(s3):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        port, environment = free_port(0, 0, ""), plain_environment(HOME=short, RAY_TMPDIR=short, RAY_AUTH_TOKEN=TOKEN)
        command = [sys.executable, ROOT / "tests/support/two_nodes.py", str(port)]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as nodes:
            assert nodes.stdout.readline() == "ready\n"
            yield SimpleNamespace(address=f"http://127.0.0.1:{port}", nodes=nodes, folder=Path(short))


def ask(site, path):
    return requests.get(f"{site.address}/api/{path}", headers={"Authorization": f"Bearer {TOKEN}"}).json()


def submit(site, *arguments, cwd, command="submit", **environment):
    return automator(command, *arguments, "--address", site.address, cwd=cwd, **{"RAY_AUTH_TOKEN": TOKEN} | environment)


def test_a_job_runs_on_two_nodes_logs_to_the_server_and_comes_back(
    site, mlflow_server, classified, churn_file, tmp_path
):
    (tmp_path / ".gitignore").write_text("*.csv")
    (tmp_path / "my data; $HOME.csv").write_bytes(churn_file.read_bytes())
    variables = {"MLFLOW_TRACKING_URI": mlflow_server.address, "MLFLOW_TRACKING_TOKEN": SECRET}
    done = submit(site, "my data; $HOME.csv", *SETTINGS, "--out", "run", cwd=tmp_path, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(said in done.stdout for said in ("on 2 nodes", "Results on 80 test rows", "Report   run/report.html"))
    run = ea.open_run(tmp_path / "run")
    assert_same_result(run, classified)
    assert_logged_once(run)
    assert run.info["mlflow"]["uri"] == mlflow_server.address
    assert yaml.safe_load((run.path / "config.yaml").read_text())["source"] == str(tmp_path / "my data; $HOME.csv")
    actors = ask(site, "v0/actors?limit=1000")["data"]["result"]["result"]
    for kind in ("Trainable", "_Shard"):
        assert len({own["node_id"] for own in actors if kind in own["class_name"]}) == 2
    files = [
        file for folder in (tmp_path, mlflow_server.data, site.folder) for file in folder.rglob("*") if file.is_file()
    ]
    written = [done.stdout.encode(), json.dumps(ask(site, "jobs/")).encode(), *(file.read_bytes() for file in files)]
    assert not [own for own in written if TOKEN.encode() in own or SECRET.encode() in own]


def test_what_would_fail_on_the_cluster_is_refused_with_its_fix(site, churn_file, tmp_path):
    for options, variables, message in (
        ([], {"RAY_AUTH_TOKEN": "wrong"}, "refused the token. Put it in RAY_AUTH_TOKEN"),
        ([], {"MLFLOW_TRACKING_URI": "http://me:secret@127.0.0.1:9"}, "server http://127.0.0.1:9: no answer. Set"),
        (["--storage", "file:///proc/self/cwd/runs"], {}, "does not share the storage"),
        (["--storage", "s3://me:secret@bucket/runs"], {}, "may not hold a password"),
    ):
        done = submit(site, churn_file, *SETTINGS, *options, cwd=tmp_path, **variables)
        assert (done.returncode, message in done.stderr, "secret" in done.stderr) == (2, True, False), done.stderr


def test_a_job_on_s3_outlives_a_node_and_is_logged_by_its_submitter(site, classified, churn_file, tmp_path):
    Remote("s3://bucket/in/churn.csv").put(churn_file)
    options = ["--storage", "s3://bucket/runs", "--no-wait"]
    (job,) = submit(site, "s3://bucket/in/churn.csv", *SETTINGS, *options, cwd=tmp_path).stdout.split()
    wait_for(lambda: Remote(f"s3://bucket/runs/{job}").is_file("unfinished/trials/0.json"))
    print(file=site.nodes.stdin, flush=True)
    assert site.nodes.stdout.readline() == "killed\n"
    assert not Remote(f"s3://bucket/runs/{job}").is_file("metrics.json")
    done = submit(site, job, "--out", "run", cwd=tmp_path, command="fetch")
    assert (done.returncode, done.stderr) == (0, "")
    assert_same_result(run := ea.open_run(tmp_path / "run"), classified)
    assert_logged_once(run)
    assert ea.predict(f"s3://bucket/runs/{job}", "s3://bucket/in/churn.csv", "s3://bucket/out/answers.parquet") == 400
    Remote("s3://bucket/out/answers.parquet").download(tmp_path / "answers.parquet")
    expected = ea.load(classified.path).predict(churn_file)["confidence"]
    assert pd.read_parquet(tmp_path / "answers.parquet")["confidence"].equals(expected)


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes to the real server, and goes dead for good once it has passed the `last` that are named."""

    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as server:
            threading.Thread(target=self.back, args=(server,), daemon=True).start()
            while (sent := self.request.recv(1 << 16)) and not self.server.is_dead:
                self.server.is_dead = self.server.last in sent
                server.sendall(sent)

    def back(self, server):
        with suppress(OSError):
            while received := server.recv(1 << 16):
                self.request.sendall(received)
            self.request.shutdown(socket.SHUT_RDWR)


def test_a_run_outlives_mlflow_and_resume_logs_the_rest(
    cluster, mlflow_server, classified, churn_file, tmp_path, monkeypatch
):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.target, relay.daemon_threads = ("127.0.0.1", int(mlflow_server.address.rpartition(":")[2])), True
        relay.is_dead, relay.last = False, b"trial 2: "
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{relay.server_address[1]}")
        with pytest.warns(ea.InputWarning, match="MLflow did not take it.*--resume"):
            run = ea.run(churn_file, "churn", trials=5, experiment="outage", out=tmp_path / "run", quiet=True)
        assert "mlflow" not in run.info
        relay.is_dead, relay.last = False, b"never sent"
        assert_same_result(run := ea.run(run.path, resume=True, quiet=True), classified)
        assert_logged_once(run)
        assert ea.load(f"runs:/{run.info['mlflow']['run_id']}").schema.target == "churn"
        relay.shutdown()


def test_a_table_takes_its_images_into_a_job_and_down_from_a_bucket(s3, tmp_path):
    files = sorted(class_folders(tmp_path / "scans", 25).rglob("*.png"))
    frame = pd.DataFrame(
        {"file": [f"../scans/{f.parent.name}/{f.name}" for f in files], "y": [f.parent.name for f in files]}
    )
    (table := tmp_path / "lists/all.csv").parent.mkdir()
    frame.to_csv(table, index=False)
    for file in [table, *files]:
        Remote("s3://bucket/study").put(file, file.relative_to(tmp_path).as_posix())
    parcel.pack(str(table), RunConfig(target="y"), tmp_path / "job.zip", 1 << 20)
    zipfile.ZipFile(tmp_path / "job.zip").extractall(tmp_path / "job")
    sources = table, tmp_path / "job" / parcel.CONFIG, "s3://bucket/study/lists/all.csv"
    read = [[own.digest for own in make_plan(source, {"target": "y"}).data.test.features["file"]] for source in sources]
    assert read[0] == read[1] == read[2]
    assert make_plan("s3://bucket/study/scans", {}).data.rows_read == 50
    with pytest.raises(ea.InputError, match="no file or folder at s3://bucket/nothing"):
        make_plan("s3://bucket/nothing.csv", {})


def test_too_much_data_and_old_libraries_are_refused(tmp_path):
    (tmp_path / "big.csv").write_text("a\n" + secrets.token_hex(1 << 21))
    with pytest.raises(ea.InputError, match=r"over 1 MiB.*give its URI"):
        parcel.pack(str(tmp_path / "big.csv"), RunConfig(), tmp_path / "job.zip", 1 << 20)
    with pytest.raises(ea.InputError, match=r"runs Ray 2\.9\.0\. On each node, pip install"):
        preflight.inspect(SimpleNamespace(ray_version="2.9.0"), set(), [], None)
    for python, message in (("3.9.1", "has Python 3.9.1"), ("3.14.0", "no lightgbm.*numpy 1.0.*pip install")):
        found = {"nodes": [{"name": "n", "python": python, "versions": {"numpy": "1.0"}}]}
        with pytest.raises(ea.InputError, match=message):
            preflight.inspect(SimpleNamespace(ray_version="2.61.0", probe=lambda *_, own=found: own), {""}, [], None)


def test_a_plain_job_keeps_its_runs_out_of_its_temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1").mkdir(parents=True)
    monkeypatch.chdir(folder)
    assert (home(), lasting(Path("mine"))) == (Path.home() / "automator-runs", Path.home() / "automator-runs/mine")
    assert lasting(Path(os.sep, "shared")) == Path(os.sep, "shared")
