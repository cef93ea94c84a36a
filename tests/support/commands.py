"""Runs the command as a user would: in its own process, with none of Ray's or MLflow's switches set."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import psutil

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
