"""The `automator` command. Each command imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Annotated, Any, NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError
from pydantic import BaseModel, PositiveInt, ValidationError

from ensemble_automator import api
from ensemble_automator.errors import InputError, InputWarning, printable
from ensemble_automator.experiments.config import (
    CalibrateConfig,
    ExplainConfig,
    MonitorConfig,
    ReadSettings,
    ReproduceConfig,
    RunConfig,
    describe,
)
from ensemble_automator.platform.signals import stop_signals

app = App(
    name="automator",
    help="Train on a table, texts, images or an environment, say how far to trust each prediction, and explain it.",
    default_parameter=Parameter(negative_iterable=()),
    help_format="plaintext",  # Markdown would add a fifth to the time that --help takes
)
Flag = Annotated[bool, Parameter(negative=())]


def _given(config: BaseModel | None) -> dict[str, Any]:
    return config.model_dump(exclude_unset=True) if config else {}


@app.command(sort_key=0)
def run(
    source: str,
    /,
    *,
    config: Annotated[RunConfig | None, Parameter(name="*")] = None,
    resume: Flag = False,
    dry_run: Flag = False,
    quiet: Flag = False,
) -> None:
    """Train, calibrate, explain and log a model.

    Parameters
    ----------
    source
        A CSV, TSV, Parquet or Excel file, a folder of images by class, gym:ENV_ID, a YAML config, or a recipe: demo,
        digits, loans, spam, covid-ct, soccer or lunar-lander. A file or folder may be a URI, such as s3://BUCKET/KEY.
    resume
        Go on with a run that was cut off, or log one that MLflow missed. SOURCE may then be its folder.
    dry_run
        Read and check everything, print the settings, and stop.
    quiet
        Print only errors and warnings.
    """
    api.run(source, resume=resume, dry_run=dry_run, quiet=quiet, **_given(config))


@app.command(sort_key=1)
def predict(
    run: str,
    data: str,
    /,
    *,
    coverage: float | None = None,
    out: str | None = None,
    details: Flag = False,
    workers: int | None = None,
    reading: Annotated[ReadSettings | None, Parameter(name="*")] = None,
) -> None:
    """Predict on new rows, with the trust in each prediction and its reason.

    Parameters
    ----------
    run
        A run folder or a copy of its predictor folder; or MLflow's runs:/ID or models:/NAME/VERSION.
    data
        A CSV, TSV, Parquet or Excel file; or an image, or a folder of them. It may be a URI, as may --out.
    coverage
        The share of true answers that sets and intervals must hold: by default the run's.
    out
        A .csv, .tsv or .parquet file to write. By default, CSV goes to standard output.
    details
        Add each class's probability and p-value, and the chance that the prediction is right.
    workers
        Ray actors for large data: by default one for each CPU.
    """

    def show(text: bytes, stdout: Any = sys.stdout) -> None:
        stdout.buffer.write(printable(text.decode()).encode() if stdout.isatty() else text)
        stdout.flush()

    rows = api.predict(run, data, out or show, coverage, details=details, workers=workers, **_given(reading))
    if out:
        print(printable(f"Wrote {rows:,} predictions to {out}"))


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
    api.calibrate(file, dry_run=dry_run, quiet=quiet, **_given(config))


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
def monitor(
    run: str, data: str, /, *, config: Annotated[MonitorConfig | None, Parameter(name="*")] = None, quiet: Flag = False
) -> None:
    """Test new rows for drift, and for coverage if they have the target. An alarm exits with status 1.

    Parameters
    ----------
    run
        As for predict.
    data
        As for predict, with the latest rows last.
    quiet
        Print only errors and warnings.
    """
    if api.monitor(run, data, quiet=quiet, **_given(config)).alarm:
        sys.exit(1)


@app.command(sort_key=5)
def serve(run: str, /, *, port: int = 5001, host: str = "127.0.0.1") -> None:
    """Answer over HTTP, in MLflow's scoring protocol.

    Parameters
    ----------
    run
        As for predict.
    port
        0 takes any free one.
    host
        The address to listen on. There is no login, so anyone who can reach it gets answers.
    """
    from ensemble_automator.serving import server

    server.serve(api.load(run), host, port, lambda link: print(f"Serving at {link}\nPress Ctrl-C to stop.", flush=True))


@app.command(sort_key=7)
def up(*, ray_port: int | None = None, mlflow_port: int | None = None, workers: PositiveInt | None = None) -> None:
    """Start a Ray head and an MLflow server on this machine, until Ctrl-C.

    Parameters
    ----------
    ray_port
        Of the dashboard and the Jobs API: by default 8265, or any free port if that is taken.
    mlflow_port
        By default 5000, or any free port if that is taken.
    workers
        The CPUs that Ray may use: by default all.
    """
    from ensemble_automator.platform import head

    head.up(ray_port, mlflow_port, workers, lambda text: print(text, flush=True))


@app.command(sort_key=8)
def submit(
    source: str,
    /,
    *,
    address: str | None = None,
    storage: str | None = None,
    wait: bool = True,
    config: Annotated[RunConfig | None, Parameter(name="*")] = None,
    resume: Flag = False,
    dry_run: Flag = False,
    quiet: Flag = False,
) -> None:
    """Send a run to a Ray cluster as a job, follow it, and bring its folder back.

    Parameters
    ----------
    source
        As for run. Local data goes with the job; give large data as a URI.
    address
        The cluster's dashboard: by default RAY_API_SERVER_ADDRESS, or http://127.0.0.1:8265.
    storage
        A URI that this machine and the nodes share, to keep the run under. By default it is kept on the head.
    wait
        With --no-wait, print the job's id and return. `automator fetch` takes it from there.
    resume
        Go on from the last job with this SOURCE and --out.
    dry_run
        Check the data and the cluster, and stop.
    quiet
        Print only errors and warnings.
    """
    from ensemble_automator.experiments import submission
    from ensemble_automator.experiments.terminal import Terminal

    terminal = Terminal(quiet or not (wait or dry_run))
    if job := submission.submit(source, _given(config), address, storage, resume, dry_run, terminal):
        if wait:
            terminal.say(f"Submitted {job}")
            submission.fetch(job, address, None, terminal)
        else:
            print(job)


@app.command(sort_key=9)
def fetch(job: str, /, *, address: str | None = None, out: str | None = None, quiet: Flag = False) -> None:
    """Follow a submitted job, and bring its run folder back.

    Parameters
    ----------
    job
        The id that submit printed.
    address
        As for submit.
    out
        The folder to create: by default the one given to submit.
    quiet
        Print only errors and warnings.
    """
    from ensemble_automator.experiments import submission
    from ensemble_automator.experiments.terminal import Terminal

    submission.fetch(job, address, out, Terminal(quiet))


@app.command(sort_key=10)
def reproduce(*, config: Annotated[ReproduceConfig | None, Parameter(name="*")] = None) -> None:
    """Run the experiments of the Ensemble Automator report, and set its figures beside ours."""
    from ensemble_automator.experiments import reproduction

    reproduction.reproduce(config or ReproduceConfig.model_validate({}))


@app.command(sort_key=6)
def ui(*, port: int | None = None) -> None:
    """Serve the MLflow UI on the runs made in this folder.

    Parameters
    ----------
    port
        By default 5000, or any free port if that is taken.
    """
    from ensemble_automator.platform.ui import show_runs

    show_runs(port, lambda link: print(f"Your runs: {link}", flush=True))


def _fail(message: str, status: int, error: BaseException | None = None) -> NoReturn:
    print(printable("\n".join([message, *getattr(error, "__notes__", [])])), file=sys.stderr)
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
            again = threading.Timer(6, signal.raise_signal, [number])  # a library may swallow the interruption
            again.daemon = True
            again.start()
            if len(received) == 1 or sys.exception() is None:  # else the clean-up is under way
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
        _fail(f"Error: {error}", 2, error)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would list its objects as leaks
        gc.freeze()


def main() -> None:
    # Loading the libraries makes millions of objects and little garbage; collecting as usual costs a run seconds.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    warnings.showwarning = _show_warning
    received = _stop_on_signals()
    try:
        _dispatch()
    except BaseException as error:  # Ray may turn the interruption into an error of its own
        if not received:
            raise
        for number in stop_signals():
            signal.signal(number, signal.SIG_IGN)
        _fail("Stopped.", 128 + received[0][0], error)
