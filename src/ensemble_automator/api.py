"""The Python interface."""

from __future__ import annotations  # or inspect.signature would need the names that are imported only for typing

import time
from collections.abc import Callable
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, overload

if TYPE_CHECKING:
    from ensemble_automator.data.readers import Source
    from ensemble_automator.experiments.folder import Run
    from ensemble_automator.experiments.monitoring import Monitored
    from ensemble_automator.serving.predictor import Predictor


@overload
def run(
    source: Source, target: str | None = ..., *, dry_run: Literal[False] = ..., quiet: bool = ..., **settings: Any
) -> Run: ...
@overload
def run(
    source: Source, target: str | None = ..., *, dry_run: bool, quiet: bool = ..., **settings: Any
) -> Run | None: ...
def run(
    source: Source, target: str | None = None, *, dry_run: bool = False, quiet: bool = False, **settings: Any
) -> Run | None:
    """Train, calibrate, explain and log a model of `target`.

    `source` is a DataFrame, a CSV, TSV, Parquet or Excel file, a folder of images, "gym:ENV_ID", a YAML config, or
    a recipe such as "demo".
    `settings` are the options of `automator run` with underscores: test, groups, time, ignore, coverage, time_limit,
    trials, seed, out and so on. An environment takes no target, and its `expert` may be a function.
    `resume=True` goes on with a run that was cut off. `dry_run` only reads and checks, and returns None. `quiet` prints
    nothing. A mistake raises InputError.
    """
    started = time.time()
    from ensemble_automator.experiments import pipeline

    given = settings if target is None else {"target": target, **settings}
    resume = bool(given.pop("resume", False))
    finished = pipeline.run(source, given, started=started, dry_run=dry_run, quiet=quiet, resume=resume)
    return finished.run if finished else None


@overload
def calibrate(
    source: Source,
    target: str | None = ...,
    model: Any = ...,
    *,
    dry_run: Literal[False] = ...,
    quiet: bool = ...,
    **settings: Any,
) -> Run: ...
@overload
def calibrate(
    source: Source, target: str | None = ..., model: Any = ..., *, dry_run: bool, quiet: bool = ..., **settings: Any
) -> Run | None: ...
def calibrate(
    source: Source,
    target: str | None = None,
    model: Any = None,
    *,
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Run | None:
    """Calibrate, explain and log your own model, on rows that it was not trained on. Starts no Ray.

    `model` is a fitted scikit-learn estimator or pipeline, a torch module or a function, and is handed the DataFrame
    `source` without its target. With no model, `source` is a DataFrame or file that holds the model's probabilities or
    predictions. `settings` are the options of `automator calibrate` with underscores. The rest is as for `run`.
    """
    started = time.time()
    from ensemble_automator.experiments import pipeline

    given = settings if target is None else {"target": target, **settings}
    finished = pipeline.calibrate(source, given, model, started=started, dry_run=dry_run, quiet=quiet)
    return finished.run if finished else None


def load(path: str | PathLike[str], model: Any = None) -> Predictor:
    """The predictor of a run folder, or of a copy of its `predictor` folder. That needs neither Ray nor MLflow.

    `path` may also be MLflow's runs:/ID or models:/NAME/VERSION, or a URI such as s3://BUCKET/RUN.
    A model given to `calibrate` is never stored, so hand the same one back as `model`.
    """
    from ensemble_automator.serving.storage import load_predictor

    with TemporaryDirectory() as scratch:
        return load_predictor(_folder_of(fspath(path), Path(scratch))).holding(model)


def _folder_of(place: str, scratch: Path) -> Path:
    from ensemble_automator.platform.files import Remote, is_uri, within

    if place.startswith(("runs:/", "models:/")):
        from ensemble_automator.platform.store import tracking_uri
        from ensemble_automator.platform.tracking import download_model

        return download_model(tracking_uri(), place, scratch)
    if not is_uri(place):
        return Path(place).expanduser()
    inner = Remote(within(place, "predictor"))
    (inner if inner.is_file("predictor.json") else Remote(place)).download(scratch)
    return scratch


def predict(
    run: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str] | Callable[[bytes], Any],
    coverage: float | None = None,
    *,
    details: bool = False,
    workers: int | None = None,
    **reading: Any,
) -> int:
    """Predict from a file or URI of any size into another, and return the number of rows.

    Large data goes through `workers` Ray actors, in order and in bounded memory. `out` ends in .csv, .tsv or .parquet,
    or is a function that is handed CSV as it comes. `reading` are sheet, decimal and date_order.
    """
    from ensemble_automator.data.table import ReadOptions
    from ensemble_automator.experiments.batch import check_out, predict_file

    to = out if callable(out) else fspath(out)
    if isinstance(to, str):
        check_out(to, fspath(data))
    return predict_file(load(run), fspath(data), to, coverage, details, ReadOptions(**reading), workers)


def monitor(
    run: str | PathLike[str], data: Source, model: Any = None, *, quiet: bool = False, **settings: Any
) -> Monitored:
    """Test new rows for drift and, where they have the target, for coverage and certified accuracy.

    `run` and `model` are as for `load`. `settings` are the options of `automator monitor` with underscores.
    """
    from ensemble_automator.experiments import monitoring
    from ensemble_automator.experiments.config import MonitorConfig, check_settings
    from ensemble_automator.experiments.terminal import Terminal

    config = check_settings(settings, MonitorConfig)
    return monitoring.monitor(load(run, model), fspath(run), data, config, Terminal(quiet))


def open_run(path: str | PathLike[str]) -> Run:
    """A finished run's metrics, bins, leaderboard and equations."""
    from ensemble_automator.experiments.folder import Run

    return Run(Path(path).expanduser().resolve())
