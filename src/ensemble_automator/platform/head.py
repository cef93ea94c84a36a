"""`automator up`: a Ray head and an MLflow server on this machine's loopback, until they are stopped."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._common.utils import get_ray_address_file
from ray._private.node import Node
from ray._private.utils import read_ray_address, write_ray_address

from ensemble_automator.data.whole import whole
from ensemble_automator.errors import InputError
from ensemble_automator.platform.cluster import answers, private_ray
from ensemble_automator.platform.environment import environment
from ensemble_automator.platform.store import QUIET_MLFLOW, runs_link, tracking_uri, without_password
from ensemble_automator.platform.tracking import latest_experiment
from ensemble_automator.platform.ui import HOST, free_port, serving_store

USUAL_PORT = 8265


def _token() -> dict[str, str]:
    """The variable that names the user's token, which is made where Ray's own commands look if there is none."""
    if given := {name: os.environ[name] for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH") if os.environ.get(name)}:
        return given
    if not (file := Path.home() / ".ray" / "auth_token").exists():
        file.parent.mkdir(0o700, exist_ok=True)
        with whole(file) as partial:
            partial.touch(0o600)
            partial.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(file)}


@contextmanager
def _quiet_dashboard() -> Iterator[None]:
    """It asks cloud metadata addresses for its provider, unless a file in its home names one. So it gets its own."""
    start = Node.start_api_server
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")

        def start_at_home(node: Node, **options: Any) -> None:
            with environment({"HOME": home, "USERPROFILE": home}):
                start(node, **options)

        with mock.patch.object(Node, "start_api_server", start_at_home):
            yield


@contextmanager
def _announced(address: str, session: str) -> Iterator[None]:
    """As `ray start` does, so that runs on this machine and the head's own jobs find it."""
    file = Path(get_ray_address_file(None))
    file.parent.mkdir(parents=True, exist_ok=True)
    write_ray_address(address)
    write_ray_address(address, str(Path(session).parent))
    try:
        yield
    finally:
        if read_ray_address() == address:
            file.unlink()


def up(ray_port: int | None, mlflow_port: int | None, workers: int | None, say: Callable[[str], None]) -> None:
    if (running := read_ray_address()) and answers(running):
        raise InputError(f"A Ray head is already running here, at {running}. Use it, or stop it first.")
    ray_port, uri = free_port(ray_port, USUAL_PORT, "--ray-port"), tracking_uri()
    experiment = latest_experiment(uri)
    with ExitStack() as stack:
        server = None
        if not uri.startswith("http"):
            uri, server = stack.enter_context(serving_store(uri, mlflow_port, "--mlflow-port"))
        reports = {"RAY_USAGE_STATS_REPORT_URL": f"http://{HOST}:9/", "RAY_AUTH_MODE": "token", **_token()}
        stack.enter_context(_quiet_dashboard())
        options = {"num_cpus": workers, "include_dashboard": True, "dashboard_host": HOST, "dashboard_port": ray_port}
        info = stack.enter_context(private_ray(QUIET_MLFLOW | reports | {"MLFLOW_TRACKING_URI": uri}, **options))
        stack.enter_context(_announced(info["gcs_address"], info["session_dir"]))
        dashboard = f"http://{HOST}:{ray_port}"
        say(
            f"MLflow  {runs_link(without_password(uri), experiment)}\n"
            f"Ray     {dashboard}, with {ray.cluster_resources().get('CPU', 0):g} CPUs. "
            "`ray get-auth-token` prints its token.\n"
            f"Submit  automator submit SOURCE{f' --address {dashboard}' * (ray_port != USUAL_PORT)}\n"
            "Press Ctrl-C to stop."
        )
        while answers(info["gcs_address"]) and not (server and server.poll() is not None):
            time.sleep(2)
        raise InputError("Ray or the MLflow server has ended, so the other is stopped too.")
