"""A run, stage by stage."""

import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.data.readers import Source
from ensemble_automator.errors import InputWarning
from ensemble_automator.experiments.choice import Choice, choose
from ensemble_automator.experiments.config import CalibrateConfig, Config, RunConfig, as_yaml
from ensemble_automator.experiments.drift import follow
from ensemble_automator.experiments.evaluation import evaluate
from ensemble_automator.experiments.examples import beside_own_model, near_training_rows
from ensemble_automator.experiments.explanation import Explained, explain, search_for
from ensemble_automator.experiments.folder import Run, claim, write_json
from ensemble_automator.experiments.plan import Plan, make_plan, plan_calibration
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.scoring import assess_test_rows, outputs_of, score_calibration_rows
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.experiments.warming import compiling
from ensemble_automator.models.ensemble import Ensemble, Outputs
from ensemble_automator.models.supplied import Supplied
from ensemble_automator.platform.store import runs_link, tracking_uri, without_password
from ensemble_automator.platform.tracking import Tracker, TrackingError
from ensemble_automator.serving.predictor import BATCH_ROWS, Predictor
from ensemble_automator.serving.trust import Arrays, Trust

SHARD_ROWS = 2_000  # fewer rows than this are not worth another actor's start-up, beyond the first two
MOST_SEARCHERS = 16  # actors that are started for the equation search alone


@dataclass(frozen=True)
class _Tested:
    trust: Trust
    scored: Arrays  # the calibration rows
    assessed: Arrays  # the test rows


def run(source: Source, settings: dict[str, Any], *, started: float, dry_run: bool, quiet: bool) -> Run | None:
    """`started` is when the command began, as time.time() counts."""
    return _conduct(lambda: make_plan(source, settings), _train, started, dry_run, quiet)


def calibrate(
    source: Source, settings: dict[str, Any], model: Any, *, started: float, dry_run: bool, quiet: bool
) -> Run | None:
    """As `run`, for the user's own model or its outputs, with no Ray."""
    return _conduct(lambda: plan_calibration(source, settings, model), _take_as_given, started, dry_run, quiet)


def _conduct(
    read: Callable[[], Plan[Config]],
    experiment: Callable[[Plan[Config], Terminal, float, Callable[[], object]], Results],
    started: float,
    dry_run: bool,
    quiet: bool,
) -> Run | None:
    terminal = Terminal(quiet)
    with terminal.stage("read", "Read"):
        plan = read()
        terminal.detail(plan.data.name)
    terminal.show_data(plan.data, plan.model)
    config_yaml = as_yaml(plan.source, plan.config)
    if dry_run:
        terminal.say(f"\nNothing was trained or written. The settings:\n\n{config_yaml}")
        return None
    with claim(plan.config.out, plan.name, config_yaml) as folder, compiling(plan.data.target.task) as compiled:
        with terminal.stage("mlflow", "Open MLflow"):
            tracker = Tracker(tracking_uri(), plan.config.experiment)
        results = experiment(plan, terminal, started, compiled)
        mlflow = _record(plan, results, folder, tracker, terminal, started)
    terminal.show_summary(results, folder, mlflow)
    return Run(folder)


def _closing_seconds(data: Dataset) -> float:
    """Roughly what follows the sweep, apart from the equation search and the models' forward pass."""
    classes, width = max(len(data.target.classes), 1), len(data.schema.features)
    return 9 + 0.06 * classes + 0.002 * width + 6e-5 * len(data.test) + 5e-8 * len(data.train) * width


def _train(plan: Plan[RunConfig], terminal: Terminal, started: float, compiled: Callable[[], object]) -> Results:
    data, config = plan.data, plan.config
    search, outputs = search_for(data, config)
    jobs = search.restarts * outputs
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
            closing = _closing_seconds(data) + (search.effort * outputs + 0.1 * jobs) / min(cluster.workers, jobs)
            deadline = config.time_limit and started + cluster.waited + config.time_limit - closing
            trained = train_on_table(data, config, cluster, deadline, lambda s: terminal.detail(s.progress))
            terminal.detail(f"{trained.standings.progress} ({trained.ending})")
        with terminal.stage("score", "Calibrate and test"):
            compiled()
            actors = min(cluster.workers, max(2, len(data.test) // SHARD_ROWS, min(jobs, MOST_SEARCHERS)))
            shards = stack.enter_context(shard_actors(trained.model, actors))
            tested = _test(plan, choose(data, trained.out_of_fold, config, out_of_fold=True), shards.map)
            terminal.detail(f"{actors} shard actor{'s' * (actors > 1)}")
        with terminal.stage("explain", "Find the equation"):
            examples = near_training_rows(trained.model, data, trained.out_of_fold, config)
            explained = _explain(plan, trained.model, tested, examples, np.arange(len(data.calibration)), shards.each)
    return _conclude(plan, trained.model, trained.standings, tested, explained)


def _take_as_given(
    plan: Plan[CalibrateConfig], terminal: Terminal, started: float, compiled: Callable[[], object]
) -> Results:
    data, model = plan.data, plan.model
    assert model

    def in_batches(function: Callable[..., Arrays], rows: Rows, *shared: Any) -> Arrays:
        batches = np.array_split(np.arange(len(rows)), len(rows) // BATCH_ROWS + 1)
        results = [function(model, rows.take(batch), *shared) for batch in batches]
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    with terminal.stage("score", "Calibrate and test"):
        tuning = outputs_of(model, data.train)
        compiled()
        tested = _test(plan, choose(data, tuning, plan.config, out_of_fold=False), in_batches)
    explained = None
    if data.schema.features:
        with terminal.stage("explain", "Find the equation"):
            explained = _explain(plan, model, tested, *beside_own_model(model, data, tuning, plan.config), map)
    return _conclude(plan, model, None, tested, explained)


def _test(plan: Plan[Config], choice: Choice, spread: Callable[..., Arrays]) -> _Tested:
    """`spread(function, rows, *shared)` calls `function(model, part, *shared)` on parts of the rows."""
    scored = spread(score_calibration_rows, plan.data.calibration, choice.trust)
    trust = choice.calibrated(scored, plan.data, plan.config)
    return _Tested(trust, scored, spread(assess_test_rows, plan.data.test, trust, plan.config.coverage))


def _explain(
    plan: Plan[Config], model: Ensemble | Supplied, tested: _Tested, examples: Outputs, unseen: np.ndarray, map: Any
) -> Explained:
    """`unseen` are the positions of the calibration rows that are not among the examples."""
    data, rows = plan.data, plan.data.calibration.take(unseen)
    bounding = Outputs(tested.scored["values"][unseen], np.empty(0), model.encoder.readable(rows.features))
    test = Outputs(tested.assessed["values"], np.empty(0), model.encoder.readable(data.test.features))
    return explain(data, plan.config, examples, bounding, rows.groups, test, map)


def _conclude(
    plan: Plan[Config],
    model: Ensemble | Supplied,
    standings: Standings | None,
    tested: _Tested,
    explained: Explained | None,
) -> Results:
    data, config, trust, assessed = plan.data, plan.config, tested.trust, tested.assessed
    readable = model.encoder.readable(data.test.features)
    explanation = explained.explanation if explained else None
    predictor = Predictor(data.schema, data.target, model, trust, explanation, config.coverage)
    predictions = predictor.answer(_known_about_test_rows(data, predictor), readable, assessed, details=True)
    drift = follow(trust, tested.scored, assessed, data, config) if config.time else None
    return Results(config, data, standings, predictor, evaluate(trust, assessed, data), explained, drift, predictions)


def _known_about_test_rows(data: Dataset, predictor: Predictor) -> pd.DataFrame:
    known = data.test.ids.assign(**{data.schema.target: predictor.trust.answers(data.test.truth)})
    known.insert(0, "source row" if "row" in known else "row", list(known.index))
    return known


def _record(
    plan: Plan[Config], results: Results, folder: Path, tracker: Tracker, terminal: Terminal, started: float
) -> str:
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
