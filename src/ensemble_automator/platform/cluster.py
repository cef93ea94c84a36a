"""Joins a running Ray cluster, or starts a private one that is quiet on the network and leaves nothing behind."""

import logging
import math
import os
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil
import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import read_ray_address
from ray._raylet import AuthenticationTokenLoader

from ensemble_automator.errors import InputError
from ensemble_automator.platform.environment import environment
from ensemble_automator.platform.signals import signals_held

MAX_DEFAULT_WORKERS = 16  # each holds torch and a copy of a fold
MAX_TRIALS_PER_GPU = 8

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this is what keeps Ray on loopback
    "RAY_worker_niceness": "0",  # by default, any other busy program would starve the workers
}


@dataclass(frozen=True)
class Cluster:
    description: str
    workers: int  # one CPU each
    gpus_per_worker: float
    waited: float  # seconds, for a CPU to come free


def running_address() -> str | None:
    """The cluster that RAY_ADDRESS names, or the one that `ray start` left running on this machine."""
    named = os.environ.get("RAY_ADDRESS", "")
    if named == "local":
        return None
    if named not in ("", "auto"):
        if named.startswith("http"):
            raise InputError(f"RAY_ADDRESS is {named}, a dashboard. Set it to the head's host:port, often port 6379.")
        if not answers(named):
            raise InputError(f"RAY_ADDRESS is {named}, where no Ray cluster answers. Start one or unset RAY_ADDRESS.")
        return named
    # Not Ray's own "auto", which would also join another run's private cluster and die with it.
    started = read_ray_address()
    if started and answers(started):
        return started
    if named:
        raise InputError("RAY_ADDRESS is auto, but no Ray cluster is running here. Start one or unset RAY_ADDRESS.")
    return None


def answers(address: str) -> bool:
    """Ray itself would retry a dead address for minutes."""
    with suppress(OSError, ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
        return True
    return False


@contextmanager
def connect(workers: int | None = None, on_wait: Callable[[], None] = lambda: None) -> Iterator[Cluster]:
    """Ray, for the length of the block. A connection that the caller already has is used and left open."""
    with ExitStack() as stack:
        if ray.is_initialized():
            description = "the caller's Ray session"
        else:
            # Under `uv run`, Ray would upload the working folder and build a new environment.
            stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
            address = running_address()
            stack.enter_context(_joined(address) if address else _embedded(workers))
            description = f"the Ray cluster at {address}" if address else "a private Ray on this machine"
        yield _share_out(description, workers, on_wait)


def _share_out(description: str, wanted: int | None, on_wait: Callable[[], None]) -> Cluster:
    asked = time.monotonic()
    free = ray.available_resources()
    if free.get("CPU", 0) < 1:
        on_wait()
        ray.get(ray.remote(num_cpus=1)(lambda: None).remote())  # a queued task also wakes an autoscaler
        time.sleep(1)  # for the count of free CPUs to catch up
        free = ray.available_resources()
    waited = time.monotonic() - asked
    workers, gpus = min(max(1, int(free.get("CPU", 0))), wanted or MAX_DEFAULT_WORKERS), int(free.get("GPU", 0))
    if not gpus:
        return Cluster(description, workers, 0, waited)
    workers = min(workers, gpus * MAX_TRIALS_PER_GPU)
    return Cluster(description, workers, math.floor(100 / math.ceil(workers / gpus)) / 100, waited)


def _init(**options: Any) -> dict[str, Any]:
    # Interrupted halfway, ray.init crashes the process at exit. Ray's own SIGTERM handler prints a stack dump.
    no_dump = mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)
    with signals_held(), no_dump, mock.patch("ray._private.utils.set_sigterm_handler"):
        return ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options).address_info


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        try:
            is_local = address.startswith("127.")  # then the driver keeps to loopback too
            with mock.patch.object(
                ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER and not is_local
            ):
                _init(address=address)
        except (ConnectionError, RuntimeError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        yield
    finally:
        ray.shutdown()


def _on_any_port(start_raylet: Callable[..., None]) -> Callable[..., None]:
    """Every Ray's job agent wants one fixed port, and a head whose agent does not get it can run no job."""

    def start(node: Node, *arguments: Any, **options: Any) -> None:
        node._ray_params.dashboard_agent_listen_port = 0
        start_raylet(node, *arguments, **options)

    return start


@contextmanager
def private_ray(variables: dict[str, str], **options: Any) -> Iterator[dict[str, Any]]:
    """A Ray on loopback that is gone with its files when the block ends. Yields its addresses."""
    # Ray's sockets live in here, and their paths must be short.
    parent = next((p for p in (get_default_system_temp_dir(), "/tmp") if len(p) <= 24 and Path(p).is_dir()), None)
    with ExitStack() as stack:
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.enter_context(environment(_PRIVATE | variables))
        AuthenticationTokenLoader.instance().reset_cache()
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read at Ray's import
        for starter in ("start_monitor", "start_log_monitor"):  # the autoscaler and the log forwarder only cost time
            stack.enter_context(mock.patch.object(Node, starter))
        stack.enter_context(mock.patch.object(Node, "start_raylet", _on_any_port(Node.start_raylet)))
        scratch = tempfile.mkdtemp(prefix="ea", dir=parent)
        stack.callback(_shut_down, scratch)
        yield _init(address="local", _temp_dir=scratch, **options)


@contextmanager
def _embedded(workers: int | None) -> Iterator[None]:
    # The dashboard asks cloud metadata addresses who its provider is, even with include_dashboard=False.
    # A token of its own keeps other local users out, and keeps Ray from writing one into the user's home.
    with (
        mock.patch.object(Node, "start_api_server"),
        private_ray({"RAY_AUTH_TOKEN": secrets.token_hex(32)}, num_cpus=workers, include_dashboard=False),
    ):
        yield


@signals_held()
def _shut_down(scratch: str) -> None:
    """End this Ray's processes, those of a start that was interrupted included, and no others. Remove its files."""
    ours = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(scratch in argument for argument in child.cmdline()):
                ours += [child, *child.children(recursive=True)]
    try:
        ray.shutdown(wait_for_processes=True)
    finally:
        for process in ours:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(ours, timeout=0.2)
        shutil.rmtree(scratch, ignore_errors=True)
