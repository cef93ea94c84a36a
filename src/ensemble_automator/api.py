"""The Python interface."""

import time
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

if TYPE_CHECKING:
    from ensemble_automator.data.readers import Source
    from ensemble_automator.experiments.folder import Run
    from ensemble_automator.serving.predictor import Predictor


@overload
def run(
    source: "Source", target: str | None = ..., *, dry_run: Literal[False] = ..., quiet: bool = ..., **settings: Any
) -> "Run": ...
@overload
def run(
    source: "Source", target: str | None = ..., *, dry_run: bool, quiet: bool = ..., **settings: Any
) -> "Run | None": ...
def run(
    source: "Source", target: str | None = None, *, dry_run: bool = False, quiet: bool = False, **settings: Any
) -> "Run | None":
    """Train, calibrate, explain and log a model of `target`.

    `source` is a DataFrame, a CSV, TSV, Parquet or Excel file, a folder of images, "gym:ENV_ID", a YAML config, or
    a recipe such as "demo".
    `settings` are the options of `automator run` with underscores: test, groups, time, ignore, coverage, time_limit,
    trials, seed, out and so on. An environment takes no target, and its `expert` may be a function.
    `dry_run` only reads and checks, and returns None. `quiet` prints nothing. A mistake raises InputError.
    """
    started = time.time()
    from ensemble_automator.experiments import pipeline

    given = settings if target is None else {"target": target, **settings}
    finished = pipeline.run(source, given, started=started, dry_run=dry_run, quiet=quiet)
    return finished.run if finished else None


@overload
def calibrate(
    source: "Source",
    target: str | None = ...,
    model: Any = ...,
    *,
    dry_run: Literal[False] = ...,
    quiet: bool = ...,
    **settings: Any,
) -> "Run": ...
@overload
def calibrate(
    source: "Source", target: str | None = ..., model: Any = ..., *, dry_run: bool, quiet: bool = ..., **settings: Any
) -> "Run | None": ...
def calibrate(
    source: "Source",
    target: str | None = None,
    model: Any = None,
    *,
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> "Run | None":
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


def load(path: str | PathLike[str], model: Any = None) -> "Predictor":
    """The predictor of a run folder, or of a copy of its `predictor` folder. Needs neither Ray nor MLflow.

    A model given to `calibrate` is never stored, so hand the same one back as `model`.
    """
    from ensemble_automator.serving.storage import load_predictor

    return load_predictor(Path(path).expanduser()).holding(model)


def open_run(path: str | PathLike[str]) -> "Run":
    """A finished run's metrics, bins, leaderboard and equations."""
    from ensemble_automator.experiments.folder import Run

    return Run(Path(path).expanduser().resolve())
