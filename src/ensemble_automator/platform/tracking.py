"""Logs finished runs to MLflow: from the driver, in batches and by run id, so a caller's active run is untouched."""

import logging
import math
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from ensemble_automator.errors import InputError
from ensemble_automator.platform.environment import environment
from ensemble_automator.platform.store import QUIET_MLFLOW, sqlite_file, without_password

_ARTIFACTS = "mlflow-artifacts"
_MADE_BY = "ensemble_automator.version"


class TrackingError(Exception):
    """MLflow would not take a run."""


@dataclass(frozen=True)
class Entry:
    """One MLflow run. A metric that is a sequence is logged by step, from 1. A mapping has its own steps."""

    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float | Sequence[float] | Mapping[int, float]]
    seconds: float = 0.0  # how long it took
    files: Sequence[Path] = ()
    tables: Mapping[str, dict[str, list[Any]]] = field(default_factory=dict)
    failed: bool = False


def _by_step(values: float | Sequence[float] | Mapping[int, float]) -> Iterable[tuple[int, float]]:
    if isinstance(values, Mapping):
        return values.items()
    return enumerate(values, 1) if isinstance(values, Sequence) else [(0, values)]


@contextmanager
def _quiet_mlflow() -> Iterator[None]:
    # By default, MLflow retries a dead server for about four minutes.
    retries = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": os.environ.get("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")}
    no_links = {"MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with environment(QUIET_MLFLOW | retries | no_links):
            yield
    finally:
        logging.disable(silenced)


@contextmanager
def _opening(uri: str) -> Iterator[Any]:
    """A client, for the first calls to a store, whose failure means that the store cannot be used."""
    with _quiet_mlflow():
        from mlflow import MlflowClient

        try:
            if database := sqlite_file(uri):
                database.parent.mkdir(parents=True, exist_ok=True)
            # Two processes that create one SQLite store both crash.
            with FileLock(f"{database}.lock") if database else nullcontext():
                yield MlflowClient(uri)
        except Exception as error:  # MLflow passes on the errors of each of its back ends
            cause = str(error).replace(uri, without_password(uri))[:300]
            raise InputError(
                f"Cannot use the MLflow store {without_password(uri)}. Set MLFLOW_TRACKING_URI to a running server "
                f"or to sqlite:///FILE, or unset it. MLflow said: {cause}"
            ) from None


def latest_experiment(uri: str) -> str:
    """The id of the experiment that this package last logged to; with no runs, of the default one."""
    with _opening(uri) as client:
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        runs = client.search_runs(experiments, f"tags.`{_MADE_BY}` != ''", max_results=1)
        return runs[0].info.experiment_id if runs else "0"


class Tracker:
    """An experiment in a store. Both are created if need be."""

    def __init__(self, uri: str, experiment: str) -> None:
        database = sqlite_file(uri)
        with _opening(uri) as self._client:
            self.experiment_id = self._open(experiment, (database.parent / _ARTIFACTS).as_uri() if database else None)

    def _open(self, name: str, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            return self._client.create_experiment(
                name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        # A deleted experiment keeps its name, and restoring it would bring back runs that the user threw away.
        # One whose folder has been moved or copied would go on writing artifacts to the old place.
        moved = (
            artifacts and found.artifact_location.endswith(f"/{_ARTIFACTS}") and found.artifact_location != artifacts
        )
        return self._open(f"{name}+", artifacts) if moved or found.lifecycle_stage != "active" else found.experiment_id

    def log(self, parent: Entry, children: Sequence[Entry]) -> str:
        """Returns the parent's run id."""
        with _quiet_mlflow():
            try:
                with self._run(parent, {_MADE_BY: version("ensemble-automator")}) as parent_id:
                    for child in children:
                        with self._run(child, {"mlflow.parentRunId": parent_id}):
                            pass
            except Exception as error:
                raise TrackingError(str(error)[:300]) from error
        return parent_id

    @contextmanager
    def _run(self, entry: Entry, tags: dict[str, str]) -> Iterator[str]:
        from mlflow.entities import Metric, Param

        status, now = "FAILED", int(time.time() * 1000)
        run_id = self._client.create_run(
            self.experiment_id, now - int(1000 * entry.seconds), tags, entry.name
        ).info.run_id
        try:
            metrics = [
                Metric(re.sub(r"[^\w/ .:-]", "_", name)[:250], float(value), now, step)
                for name, values in entry.metrics.items()
                for step, value in _by_step(values)
                if math.isfinite(value)
            ]
            params = [Param(name, str(value)[:6000]) for name, value in entry.params.items()]
            self._client.log_batch(run_id, metrics, params, synchronous=True)
            for path in entry.files:
                if path.is_dir():
                    self._client.log_artifacts(run_id, str(path), path.name)
                else:
                    self._client.log_artifact(run_id, str(path))
            for name, table in entry.tables.items():
                self._client.log_table(run_id, table, name)
            yield run_id
            status = "FAILED" if entry.failed else "FINISHED"
        finally:
            self._client.set_terminated(run_id, status)
