"""Serves the MLflow UI on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from ensemble_automator.errors import InputError
from ensemble_automator.platform.store import (
    QUIET_MLFLOW,
    artifacts_of,
    runs_link,
    sqlite_file,
    tracking_uri,
    without_password,
)
from ensemble_automator.platform.tracking import latest_experiment

HOST = "127.0.0.1"
USUAL_PORT = 5000
START_SECONDS = 120


def show_runs(port: int | None, announce: Callable[[str], None]) -> None:
    """Announce a link to the runs. A store that has no server of its own is served until the process is stopped."""
    uri = tracking_uri()
    if (database := sqlite_file(uri)) and not database.exists():
        raise InputError(f"There are no runs in {database}. Change to the folder where you ran `automator run`.")
    if uri.startswith("http"):
        announce(runs_link(without_password(uri), latest_experiment(uri)))
        return
    experiment = latest_experiment(uri)
    with serving_store(uri, port, "--port") as (address, server):
        announce(f"{runs_link(address, experiment)}\nPress Ctrl-C to stop.")
        server.wait()


def free_port(wanted: int | None, usual: int, option: str) -> int:
    for port in [usual, 0] if wanted is None else [wanted]:
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is not free. Choose another with {option}.")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving_store(uri: str, port: int | None, option: str) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The server's address and process, once it answers. It is stopped when the block ends."""
    port = free_port(port, USUAL_PORT, option)
    # One worker and no job runner take a sixth of the default's memory. The URI may hold a password: not in argv.
    variables = QUIET_MLFLOW | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": uri}
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port), "--workers", "1"]
    if artifacts := artifacts_of(uri):  # as files, so that an experiment is the same with and without the server
        command += ["--no-serve-artifacts", "--default-artifact-root", artifacts]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise InputError(f"The MLflow server did not start: {log.read()[-1000:].decode(errors='replace')}")
                time.sleep(0.1)
            yield f"http://{HOST}:{port}", server
        finally:
            with suppress(psutil.Error):
                family = [psutil.Process(server.pid), *psutil.Process(server.pid).children(recursive=True)]
                for process in family:
                    with suppress(psutil.Error):
                        process.terminate()
                for process in psutil.wait_procs(family, timeout=5)[1]:
                    process.kill()
