"""Runs the command as a user would: in its own process, with none of Ray's or MLflow's switches set."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
from stores import wait_for

from ensemble_automator.platform.ui import free_port, is_listening

AUTOMATOR = [sys.executable, "-m", "ensemble_automator"]


def plain_environment(**extra):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "MLFLOW_", "TUNE_", "DO_NOT_TRACK"))}
    return kept | {"COLUMNS": "120"} | {name: str(value) for name, value in extra.items()}


def automator(*arguments, cwd=None, **environment):
    command = [*AUTOMATOR, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=plain_environment(**environment), capture_output=True, text=True)


def descendants(pid):
    with suppress(psutil.Error):
        return set(psutil.Process(pid).children(recursive=True))
    return set()


def survivors(processes):
    def running(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if running(process)]


def namespace_command():
    """A prefix that runs a command in a network of its own, or None where this system allows none."""
    if not (shutil.which("unshare") and shutil.which("ip")):
        return None
    prefix = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    return prefix if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0 else None


def names(processes):
    for process in processes:
        with suppress(psutil.Error):
            yield process.name()


def kill_first(title):
    """Kills the first of this process's own descendants to take this title, as Ray's workers do while they work."""

    def find():
        for process in descendants(os.getpid()):
            with suppress(psutil.Error):
                if title in "".join(process.cmdline()):
                    return process
        return None

    wait_for(find).kill()


@contextmanager
def serving(*command, **environment):
    """Yields the address of a server, which is given a free port as its last argument."""
    port = free_port(0, 0, "")
    options = {"env": plain_environment(**environment), "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), str(port)], **options) as server:
        try:
            wait_for(lambda: server.poll() is not None or is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*descendants(server.pid), server]:
                with suppress(psutil.Error):
                    process.kill()
