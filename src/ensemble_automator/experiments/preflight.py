"""What is checked on a cluster before a run is sent to it. Each refusal names its fix."""

import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ensemble_automator.errors import InputError
from ensemble_automator.platform.files import S3_SETTINGS, Remote, within
from ensemble_automator.platform.jobs import Jobs
from ensemble_automator.platform.store import without_password

_IMAGE = "or run the nodes from the image in deploy/"


@dataclass(frozen=True)
class Site:
    """A cluster that has passed."""

    python: str  # on the node that runs jobs, as are the next two
    home: str
    logs: str
    nodes: int
    mlflow: str | None  # the store that the job logs to; with none, the submitter logs the run
    variables: dict[str, str]


def _needs(extras: set[str]) -> list[Requirement]:
    listed = map(Requirement, metadata("ensemble-automator").get_all("Requires-Dist") or [])
    return [own for own in listed if not own.marker or any(own.marker.evaluate({"extra": extra}) for extra in extras)]


def _check_versions(nodes: list[dict[str, Any]], needs: list[Requirement]) -> None:
    pythons = SpecifierSet(metadata("ensemble-automator")["Requires-Python"])
    for node in nodes:
        if not pythons.contains(node["python"], prereleases=True):
            raise InputError(
                f"The node {node['name']} has Python {node['python']}. Start Ray under Python {pythons}, {_IMAGE}."
            )
        has = node["versions"]
        if short := [own for own in needs if not (own.name in has and own.specifier.contains(has[own.name], True))]:
            names = ", ".join(f"{own.name} {has[own.name]}" if own.name in has else f"no {own.name}" for own in short)
            wanted = shlex.join(f"{own.name}{own.specifier}" for own in short)
            raise InputError(f"The node {node['name']} has {names}. On each node, pip install {wanted}; {_IMAGE}.")


def _check_mlflow(uri: str, fault: str, is_ours: bool) -> None:
    if not fault:
        return
    if fault == "status 401":
        fix = (
            "Credentials are never sent with a job: set MLFLOW_TRACKING_TOKEN, or _USERNAME and _PASSWORD, on the head."
        )
    elif fault == "status 403":
        fix = "Start the server with --allowed-hosts and that name, and check the head's credentials."
    elif is_ours:
        fix = "Set MLFLOW_TRACKING_URI to the server's address as the cluster sees it, or unset it."
    else:
        fix = "Start that server, or correct MLFLOW_TRACKING_URI on the head."
    raise InputError(f"The cluster cannot use the MLflow server {uri}: {fault}. {fix}")


@contextmanager
def _marked(storage: str | None) -> Iterator[list[str]]:
    """A new file in the storage, which only a node that truly shares it can see."""
    if not storage:
        yield []
        return
    marker = Remote(within(storage, f".probe-{secrets.token_hex(4)}"))
    with TemporaryDirectory() as scratch:
        (file := Path(scratch, "marker")).write_text("shared")
        marker.put(file)
    try:
        yield [marker.uri]
    finally:
        marker.remove()


def inspect(jobs: Jobs, extras: set[str], data: list[str], storage: str | None) -> Site:
    """`data` are the URIs that the run reads."""
    needs = _needs(extras)
    if not (ray := next(own for own in needs if own.name == "ray")).specifier.contains(jobs.ray_version, True):
        raise InputError(f"The cluster runs Ray {jobs.ray_version}. On each node, pip install '{ray}'; {_IMAGE}.")
    ours = without_password(os.environ.get("MLFLOW_TRACKING_URI", ""))
    server = ours if ours.startswith("http") else ""
    variables = {name: os.environ[name] for name in S3_SETTINGS if name in os.environ}
    with _marked(storage) as markers:
        found = jobs.probe([own.name for own in needs], data + markers, server, variables)
    _check_versions(found["nodes"], needs)
    mlflow = server if ours else found["mlflow"]
    _check_mlflow(mlflow, found["mlflow_fault"] if mlflow else "", bool(server))
    for at, node in enumerate(found["nodes"]):
        for uri, why in node["unseen"].items():
            if uri in markers:
                raise InputError(
                    f"The node {node['name']} does not share the storage {storage}: {why} Give a bucket, or a folder "
                    "that every node mounts, with credentials set on the nodes. Or drop --storage: a run needs none."
                )
            if not at:
                raise InputError(f"The head cannot read {uri}: {why} Jobs carry no credentials: set them there.")
    variables |= {"MLFLOW_TRACKING_URI": server} if server else {}
    return Site(
        found["nodes"][0]["executable"], found["home"], found["logs"], len(found["nodes"]), mlflow or None, variables
    )
