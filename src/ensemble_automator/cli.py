"""The `automator` command. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
import time
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from pydantic import ValidationError

from ensemble_automator import api
from ensemble_automator.errors import InputError, InputWarning, printable
from ensemble_automator.experiments.config import CalibrateConfig, ExplainConfig, ReproduceConfig, RunConfig, describe
from ensemble_automator.platform.signals import stop_signals

app = App(
    name="automator",
    help="Train on a table, texts, images or an environment, say how far to trust each prediction, and explain it.",
    default_parameter=Parameter(negative_iterable=()),
    help_format="plaintext",  # Markdown would add a fifth to the time that --help takes
)
Flag = Annotated[bool, Parameter(negative=())]


@app.command(sort_key=0)
def run(
    source: str,
    /,
    *,
    config: Annotated[RunConfig | None, Parameter(name="*")] = None,
    dry_run: Flag = False,
    quiet: Flag = False,
) -> None:
    """Train, calibrate, explain and log a model.

    Parameters
    ----------
    source
        A CSV, TSV, Parquet or Excel file, a folder of images by class, gym:ENV_ID, a YAML config, or a recipe: demo,
        digits, loans, spam, covid-ct, soccer or lunar-lander.
    dry_run
        Read and check everything, print the settings, and stop.
    quiet
        Print only errors and warnings.
    """
    api.run(source, dry_run=dry_run, quiet=quiet, **(config.model_dump(exclude_unset=True) if config else {}))


@app.command(sort_key=1)
def predict(
    run: Path,
    data: Path,
    /,
    *,
    coverage: float | None = None,
    out: Path | None = None,
    details: Flag = False,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["day-first", "month-first"] | None = None,
) -> None:
    """Predict on new rows, with the trust in each prediction and its reason.

    Parameters
    ----------
    run
        A run folder, or a copy of its predictor folder.
    data
        A CSV, TSV, Parquet or Excel file; or an image, or a folder of them.
    coverage
        The share of true answers that sets and intervals must hold: by default the run's.
    out
        A .csv, .tsv or .parquet file to write. By default, CSV goes to standard output.
    details
        Add each class's probability and p-value, and the chance that the prediction is right.
    sheet
        The sheet to read, where a workbook leaves it open.
    decimal
        The decimal mark, where a file leaves it open.
    date_order
        How to read 01/02/2024: by default as at training.
    """
    from ensemble_automator.data.writers import check_destination, to_csv, write_table
    from ensemble_automator.experiments.folder import RUN_TABLES

    # LightGBM loads scikit-learn if it can, for wrappers that are not used here. That would double the time taken.
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    if out:
        check_destination(out)
        if out.exists() and data.exists() and out.samefile(data):
            raise InputError(f"--out would overwrite {data}, the data itself. Name another file.")
        if out.name in RUN_TABLES and (out.parent / "run.json").exists():
            raise InputError(f"--out would overwrite {out}, which is part of a run. Name another file.")
    answers = api.load(run).predict(
        data, coverage, details=details, sheet=sheet, decimal=decimal, date_order=date_order
    )
    if out:
        write_table(answers, out)
        print(printable(f"Wrote {len(answers):,} predictions to {out}"))
    elif sys.stdout.isatty():
        print(printable(to_csv(answers)), end="")
    else:
        sys.stdout.buffer.write(to_csv(answers).encode())
        sys.stdout.flush()


@app.command(sort_key=2)
def calibrate(
    file: str,
    /,
    *,
    config: Annotated[CalibrateConfig | None, Parameter(name="*")] = None,
    dry_run: Flag = False,
    quiet: Flag = False,
) -> None:
    """Say how far your own model can be trusted, from a file of its outputs and the true answers.

    Parameters
    ----------
    file
        Rows that the model was not trained on, with a column for each class's probability, or one of predictions.
    dry_run
        Read and check everything, print the settings, and stop.
    quiet
        Print only errors and warnings.
    """
    api.calibrate(file, dry_run=dry_run, quiet=quiet, **(config.model_dump(exclude_unset=True) if config else {}))


@app.command(sort_key=3)
def explain(file: Path, /, *, config: Annotated[ExplainConfig | None, Parameter(name="*")] = None) -> None:
    """Find readable equations for one column, and say how well they hold.

    Parameters
    ----------
    file
        A CSV, TSV, Parquet or Excel file.
    """
    from ensemble_automator.experiments.column import explain_column

    explain_column(file, config or ExplainConfig.model_validate({}))


@app.command(sort_key=4)
def reproduce(*, config: Annotated[ReproduceConfig | None, Parameter(name="*")] = None) -> None:
    """Run the experiments of the Ensemble Automator report, and set its figures beside ours."""
    from ensemble_automator.experiments import reproduction

    reproduction.reproduce(config or ReproduceConfig.model_validate({}))


@app.command(sort_key=5)
def ui(*, port: int | None = None) -> None:
    """Serve the MLflow UI on the runs made in this folder.

    Parameters
    ----------
    port
        By default 5000, or any free port if that is taken.
    """
    from ensemble_automator.platform.ui import show_runs

    show_runs(port, lambda link: print(f"Your runs: {link}", flush=True))


def _fail(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **how: Any) -> None:
    if issubclass(category, InputWarning):
        print(printable(f"Warning: {message}"), file=sys.stderr)


def _stop_on_signals() -> list[tuple[int, float]]:
    """Unwind on Ctrl-C, `kill` or a closed terminal, so that child processes are ended. Returns the signals so far."""
    received: list[tuple[int, float]] = []

    def stop(number: int, frame: object) -> None:
        if not received or time.monotonic() - received[-1][1] > 5:  # an impatient repeat would cut the clean-up short
            received.append((number, time.monotonic()))
            raise KeyboardInterrupt

    for number in stop_signals():
        signal.signal(number, stop)
    return received


def _dispatch() -> None:
    try:
        command, bound, _ = app.parse_args(exit_on_error=False, print_error=False)
        command(*bound.args, **bound.kwargs)
    except UnusedCliTokensError as error:
        _fail(f"Error: {error} Quote a name that has spaces, and repeat an option for each of several columns.", 2)
    except CycloptsError as error:
        cause = error.__cause__
        _fail(f"Error: {describe(cause) if isinstance(cause, ValidationError) else error}", 2)
    except InputError as error:
        _fail(f"Error: {error}", 2)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def main() -> None:
    # Loading the libraries makes millions of objects and little garbage; collecting as usual costs a run seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    warnings.showwarning = _show_warning
    received = _stop_on_signals()
    try:
        _dispatch()
    except BaseException:  # Ray may turn the interruption into an error of its own
        if not received:
            raise
        _fail("Stopped.", 128 + received[0][0])
