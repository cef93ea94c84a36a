"""A run, stage by stage."""

import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.data.readers import Source
from ensemble_automator.errors import InputWarning
from ensemble_automator.experiments.choice import choose_trust
from ensemble_automator.experiments.config import as_yaml
from ensemble_automator.experiments.evaluation import evaluate
from ensemble_automator.experiments.explanation import explain
from ensemble_automator.experiments.folder import Run, claim, write_json
from ensemble_automator.experiments.plan import Plan, make_plan
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.scoring import assess_test_rows, score_calibration_rows
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.platform.store import runs_link, tracking_uri, without_password
from ensemble_automator.platform.tracking import Tracker, TrackingError
from ensemble_automator.serving.predictor import Predictor

SHARD_ROWS = 2_000  # fewer rows than this are not worth another actor's start-up, beyond the first two


def run(source: Source, settings: dict[str, Any], *, started: float, dry_run: bool, quiet: bool) -> Run | None:
    """`started` is when the command began, as time.time() counts."""
    terminal = Terminal(quiet)
    with terminal.stage("read", "Read"):
        plan = make_plan(source, settings)
        terminal.detail(plan.data.name)
    terminal.show_data(plan.data)
    config_yaml = as_yaml(plan.source, plan.config)
    if dry_run:
        terminal.say(f"\nNothing was trained or written. The settings:\n\n{config_yaml}")
        return None
    with claim(plan.config.out, plan.name, config_yaml) as folder:
        with terminal.stage("mlflow", "Open MLflow"):
            tracker = Tracker(tracking_uri(), plan.config.experiment)
        results = _experiment(plan, terminal, started)
        mlflow = _record(plan, results, folder, tracker, terminal, started)
    terminal.show_summary(results, folder, mlflow)
    return Run(folder)


def _closing_seconds(data: Dataset) -> float:
    """Roughly what follows the sweep, apart from the models' forward pass, which the trials measure."""
    classes, width = max(len(data.target.classes), 1), len(data.schema.features)
    return 8.5 + 0.06 * classes + 0.002 * width + 6e-5 * len(data.test) + 5e-8 * len(data.train) * width


def _experiment(plan: Plan, terminal: Terminal, started: float) -> Results:
    data, config = plan.data, plan.config
    with ExitStack() as stack:
        with terminal.stage("ray", "Start Ray"):
            # Here, so that a mistake in the input is reported without waiting for Ray to load.
            from ensemble_automator.experiments.tasks import train_on_table
            from ensemble_automator.platform.cluster import connect
            from ensemble_automator.platform.shards import shard_actors

            cluster = stack.enter_context(
                connect(config.workers, lambda: terminal.say("Waiting for a free CPU in the cluster."))
            )
            gpus = " with GPUs" if cluster.gpus_per_worker else ""
            terminal.detail(f"{cluster.workers} worker{'s' * (cluster.workers > 1)}{gpus} in {cluster.description}")
        with terminal.stage("sweep", "Sweep"):
            deadline = config.time_limit and started + cluster.waited + config.time_limit - _closing_seconds(data)
            trained = train_on_table(data, config, cluster, deadline, lambda s: terminal.detail(s.progress))
            terminal.detail(f"{trained.standings.progress} ({trained.ending})")
        with terminal.stage("score", "Calibrate and test"):
            actors = min(cluster.workers, max(2, len(data.test) // SHARD_ROWS))
            with shard_actors(trained.model, actors) as shards:
                trust = choose_trust(data, trained.out_of_fold, config.coverage)
                scores = shards.map(score_calibration_rows, data.calibration, trust)
                trust = trust.calibrated(scores, data.calibration.truth, data.calibration.groups)
                assessed = shards.map(assess_test_rows, data.test, trust, config.coverage)
            evaluation = evaluate(trust, assessed, data)
            terminal.detail(f"{actors} shard actor{'s' * (actors > 1)}")
    with terminal.stage("explain", "Find the equation"):
        readable = trained.model.encoder.readable(data.test.features)
        explained = explain(data.target, trained.out_of_fold, readable, assessed["values"])
        predictor = Predictor(data.schema, trained.model, trust, explained.explanation, config.coverage)
        predictions = predictor.answer(_known_about_test_rows(data, predictor), readable, assessed, details=True)
    return Results(config, data, trained.standings, predictor, evaluation, explained, predictions)


def _known_about_test_rows(data: Dataset, predictor: Predictor) -> pd.DataFrame:
    known = data.test.ids.assign(**{data.schema.target: predictor.trust.answers(data.test.truth)})
    known.insert(0, "source row" if "row" in known else "row", list(known.index))
    return known


def _record(plan: Plan, results: Results, folder: Path, tracker: Tracker, terminal: Terminal, started: float) -> str:
    """Returns what to tell the user about MLflow."""

    def write_metrics() -> dict[str, float]:
        seconds = terminal.seconds | {"total": round(time.time() - started, 2)}
        write_json(folder / "metrics.json", results.metrics | {"seconds": seconds})
        return seconds

    with terminal.stage("report", "Write the report"):
        from ensemble_automator.experiments.record import log_results, run_info, write_results

        write_results(folder, plan.source, results)
        write_json(folder / "run.json", run_info(results))
    with terminal.stage("log", "Log to MLflow"):
        try:
            run_id = log_results(tracker, folder, plan.source, results, write_metrics())
        except TrackingError as error:
            warnings.warn(f"The run folder is whole, but MLflow did not take it: {error}", InputWarning, stacklevel=2)
            return "not logged"
    place = {"uri": without_password(tracking_uri()), "experiment_id": tracker.experiment_id, "run_id": run_id}
    write_json(folder / "run.json", run_info(results) | {"mlflow": place})
    write_metrics()
    server = place["uri"]
    return runs_link(server, tracker.experiment_id) if server.startswith("http") else "automator ui"
