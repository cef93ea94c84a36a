"""Logs finished runs to MLflow: from the driver, in batches and by run id, so a caller's active run is untouched."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from ensemble_automator import __version__
from ensemble_automator.errors import InputError
from ensemble_automator.platform.environment import environment
from ensemble_automator.platform.store import ARTIFACTS, QUIET_MLFLOW, artifacts_of, sqlite_file, without_password

_MADE_BY, _KEY, _PLACE = (f"ensemble_automator.{name}" for name in ("version", "key", "entry"))
MODEL = "model"
MOST_RUNS = 20_000  # under one key: more than there can be trials

WriteModel = Callable[
    [Path, Path, str, str], None
]  # from a predictor's folder into another, given a run and a model id


class TrackingError(Exception):
    """MLflow would not take a run."""


@dataclass(frozen=True)
class Entry:
    """One MLflow run. A metric that is a sequence is logged by step, from 1. A mapping has its own steps."""

    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float | Sequence[float] | Mapping[int, float]]
    seconds: float = 0.0  # how long it took
    files: Sequence[str] = ()  # from the run folder, as is the next
    model: str | None = None  # a stored predictor
    tables: Mapping[str, dict[str, list[Any]]] = field(default_factory=dict)
    failed: bool = False


def _by_step(values: float | Sequence[float] | Mapping[int, float]) -> Iterable[tuple[int, float]]:
    if isinstance(values, Mapping):
        return ((int(step), value) for step, value in values.items())  # JSON has made text of them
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
        self._uri = uri
        with _opening(uri) as self._client:
            self.experiment_id = self._open(experiment, artifacts_of(uri))

    def _open(self, name: str, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            try:
                return self._client.create_experiment(
                    name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
                )
            except Exception:
                if not (found := self._client.get_experiment_by_name(name)):  # else another run was first
                    raise
        # A deleted experiment keeps its name, and restoring it would bring back runs that the user threw away.
        # One whose folder has been moved or copied would go on writing artifacts to the old place.
        moved = artifacts and found.artifact_location.endswith(f"/{ARTIFACTS}") and found.artifact_location != artifacts
        return self._open(f"{name}+", artifacts) if moved or found.lifecycle_stage != "active" else found.experiment_id

    def log(self, entries: Sequence[Entry], folder: Path, key: str, ended: float, write_model: WriteModel) -> str:
        """Returns the run id of the first entry, which is the others' parent.

        Logging again under the same `key` completes what was cut off, and doubles nothing.
        """
        with _quiet_mlflow():
            try:
                begun, at = self._begun(key), int(1000 * ended)

                def run(place: int, tags: dict[str, str]) -> AbstractContextManager[str]:
                    tags = tags | {_KEY: key, _PLACE: str(place)}
                    return self._run(entries[place], begun.get(place), tags, folder, at, write_model)

                with run(0, {_MADE_BY: __version__}) as parent_id:
                    for place in range(1, len(entries)):
                        with run(place, {"mlflow.parentRunId": parent_id}):
                            pass
            except Exception as error:
                raise TrackingError(str(error).replace(self._uri, without_password(self._uri))[:300]) from error
        return parent_id

    def _begun(self, key: str) -> dict[int, Any]:
        runs = self._client.search_runs([self.experiment_id], f"tags.`{_KEY}` = '{key}'", max_results=MOST_RUNS)
        return {int(run.data.tags[_PLACE]): run.info for run in runs}

    @contextmanager
    def _run(
        self, entry: Entry, begun: Any, tags: dict[str, str], folder: Path, at: int, write_model: WriteModel
    ) -> Iterator[str]:
        if begun and begun.status == "FINISHED":
            yield begun.run_id
            return
        info = (
            begun or self._client.create_run(self.experiment_id, at - int(1000 * entry.seconds), tags, entry.name).info
        )
        status = "FAILED"
        try:
            self._fill(info.run_id, entry, folder, at, is_new=not begun)
            if entry.model:
                self._add_model(info.run_id, partial(write_model, folder / entry.model), is_new=not begun)
            yield info.run_id
            status = "FAILED" if entry.failed else "FINISHED"
        finally:
            self._client.set_terminated(info.run_id, status, at)

    def _fill(self, run_id: str, entry: Entry, folder: Path, at: int, is_new: bool) -> None:
        from mlflow.entities import Metric, Param

        metrics = [
            Metric(
                re.sub(r"[^\w/ .:-]", "_", name)[:250], float(value), at, step
            )  # a store passes over an exact repeat
            for name, values in entry.metrics.items()
            for step, value in _by_step(values)
            if math.isfinite(value)
        ]
        params = [Param(name, str(value)[:6000]) for name, value in entry.params.items()]
        self._client.log_batch(run_id, metrics, params, synchronous=True)
        for path in (folder / name for name in entry.files):
            if path.is_dir():
                self._client.log_artifacts(run_id, str(path), path.name)
            else:
                self._client.log_artifact(run_id, str(path))
        there = set() if is_new else {own.path for own in self._client.list_artifacts(run_id)}
        for name in entry.tables.keys() - there:  # a table that is logged again is appended to
            self._client.log_table(run_id, entry.tables[name], name)

    def _add_model(self, run_id: str, write: Callable[[Path, str, str], None], is_new: bool) -> None:
        from mlflow.entities import LoggedModelOutput

        client = self._client
        begun = [] if is_new else client.search_logged_models([self.experiment_id], f"source_run_id = '{run_id}'")
        model_id = (begun[0] if begun else client.create_logged_model(self.experiment_id, MODEL, run_id)).model_id
        with TemporaryDirectory() as scratch:
            write(Path(scratch), run_id, model_id)
            client.log_model_artifacts(model_id, scratch)
        client.finalize_logged_model(model_id, "READY")
        if is_new or not client.get_run(run_id).outputs.model_outputs:
            client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])


def download_model(uri: str, model: str, folder: Path) -> Path:
    """From the store at `uri`, the model that a runs:/ or models:/ URI names."""
    if (database := sqlite_file(uri)) and not database.exists():
        raise InputError(
            f"There is no MLflow store at {database}. Set MLFLOW_TRACKING_URI to the one that has {model}."
        )
    model = f"{model.rstrip('/')}/{MODEL}" if re.fullmatch("runs:/+[^/]+/*", model) else model
    with _quiet_mlflow(), environment({"MLFLOW_TRACKING_URI": uri, "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}):
        from mlflow.artifacts import download_artifacts

        try:
            return Path(download_artifacts(model, dst_path=str(folder), tracking_uri=uri))
        except Exception as error:
            cause = str(error).replace(uri, without_password(uri))[:300]
            raise InputError(f"Cannot get {model} from the MLflow store {without_password(uri)}: {cause}") from None
