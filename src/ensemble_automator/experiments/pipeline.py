"""A run, stage by stage."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ensemble_automator.data.dataset import Dataset
from ensemble_automator.data.readers import Source
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.choice import choose
from ensemble_automator.experiments.config import (
    CalibrateConfig,
    RunConfig,
    Settings,
    as_yaml,
    in_force,
    out_of,
    source_of,
)
from ensemble_automator.experiments.examples import beside_own_model, near_training_rows
from ensemble_automator.experiments.explanation import search_for
from ensemble_automator.experiments.folder import Run, write_json
from ensemble_automator.experiments.kept import KeptTrials
from ensemble_automator.experiments.ledger import open_tracker, settle, write_ledger
from ensemble_automator.experiments.plan import Plan, make_plan, plan_calibration
from ensemble_automator.experiments.pretrained import NONE, backbone_seconds, sized
from ensemble_automator.experiments.recipes import environment_in
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.scoring import in_batches, outputs_of
from ensemble_automator.experiments.showcase import OCCLUDED_IMAGES, showcase
from ensemble_automator.experiments.stages import calibrate_and_test, start_ray
from ensemble_automator.experiments.terminal import Terminal
from ensemble_automator.experiments.warming import compiling
from ensemble_automator.experiments.workspace import (
    MAY_CHANGE,
    Workspace,
    check_free,
    earlier_run,
    identity,
    latest_like,
    working,
)
from ensemble_automator.platform.files import absolute
from ensemble_automator.platform.store import lasting_folder
from ensemble_automator.platform.tracking import Tracker

if TYPE_CHECKING:
    from ensemble_automator.experiments.agents.plan import AgentPlan
    from ensemble_automator.experiments.tasks import Trained
    from ensemble_automator.platform.cluster import Cluster

LOADING_SECONDS = 4  # of a backbone, in an actor
SHARD_ROWS = 2_000  # fewer rows than this are not worth another actor's start-up, beyond the first two
MOST_SEARCHERS = 16  # actors that are started for the equation search alone


class _Planned(Protocol):
    @property
    def source(self) -> str | None: ...
    @property
    def config(self) -> Settings: ...
    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def facts(self) -> list[tuple[str, str]]: ...


class Finished(NamedTuple):
    run: Run
    results: Results | None  # none where --resume found them already written


type Experiment[Planned] = Callable[[Planned, Workspace, Terminal, float, Callable[[], object]], Results]


def run(
    source: Source, settings: dict[str, Any], *, started: float, dry_run: bool, quiet: bool, resume: bool = False
) -> Finished | None:
    """`started` is when the command began, as time.time() counts."""
    terminal = Terminal(quiet)
    if folder := _run_folder(source) if resume else None:
        source, settings = folder / "config.yaml", settings | {"out": folder}
    out = out_of(source, settings)
    earlier = earlier_run(out) if out and resume else None
    if folder and earlier and earlier.has_results and settings.keys() <= MAY_CHANGE and not dry_run:
        return _take_up(earlier, terminal)  # with no need of the data
    if environment_in(source_of(source)):
        from ensemble_automator.experiments.agents.plan import plan_agents

        plan = _read(lambda: plan_agents(source, settings), out, earlier, terminal)
        return _conduct(plan, _train_agents, terminal, started, dry_run, earlier, resume)
    table = _read(lambda: make_plan(source, settings), out, earlier, terminal)
    return _conduct(table, _train, terminal, started, dry_run, earlier, resume)


def calibrate(
    source: Source, settings: dict[str, Any], model: Any, *, started: float, dry_run: bool, quiet: bool
) -> Finished | None:
    """As `run`, for the user's own model or its outputs, with no Ray."""
    terminal = Terminal(quiet)
    plan = _read(lambda: plan_calibration(source, settings, model), out_of(source, settings), None, terminal)
    return _conduct(plan, _take_as_given, terminal, started, dry_run, None, False)


def _run_folder(source: Source) -> Path | None:
    """If the source is a run's folder, or the config in one."""
    if not isinstance(source, str | PathLike):
        return None
    path = Path(source).expanduser()
    folder = path.parent if path.name == "config.yaml" else path
    return folder.resolve() if earlier_run(absolute(folder)) else None


def _read[Planned: _Planned](
    read: Callable[[], Planned], out: str | None, earlier: Workspace | None, terminal: Terminal
) -> Planned:
    if out and not earlier:
        check_free(out)
    with terminal.stage("read", "Read"):
        plan = read()
        terminal.detail(plan.title)
    terminal.grid(plan.facts)
    return replace(plan, config=plan.config.model_copy(update={"out": out}))  # type: ignore[type-var]


def _take_up(space: Workspace, terminal: Terminal) -> Finished:
    """A run that has its results may still owe them to MLflow."""
    terminal.say(f"The run in {space} has its results, so nothing is trained.")
    with space.held():
        mlflow = settle(space.folder)
    space.sync()
    terminal.show_places(space.folder, mlflow)
    return Finished(Run(space.folder), None)


def _conduct[Planned: _Planned](
    plan: Planned,
    experiment: Experiment[Planned],
    terminal: Terminal,
    started: float,
    dry_run: bool,
    earlier: Workspace | None,
    resume: bool,
) -> Finished | None:
    config, data = plan.config, plan.data if isinstance(plan, Plan) else None
    config_yaml = as_yaml(plan.source, config, environment=not data)
    if dry_run:
        terminal.say(f"\nNothing was trained or written. The settings:\n\n{config_yaml}")
        return None
    this = identity(plan.source or "", in_force(config, environment=not data), data)
    earlier = latest_like(this) if resume and not config.out else earlier
    if earlier and earlier.has_results:
        earlier.check_is(this)
        return _take_up(earlier, terminal)
    if resume:
        terminal.say(
            f"Going on with the run in {earlier}." if earlier else "There is no run to resume, so this is a new one."
        )
    with lasting_folder(), working(config.out, plan.name, config_yaml, this, earlier) as space:
        with compiling(plan.task) as compiled:
            with terminal.stage("mlflow", "Open MLflow"):
                tracker = open_tracker(config.experiment)
            results = experiment(plan, space, terminal, started, compiled)
        mlflow = _record(plan, results, space, tracker, terminal, started)
    terminal.show_summary(results, space.folder, mlflow)
    if space.mirror:
        terminal.say(f"Stored   {space}")
    return Finished(Run(space.folder), results)


def _closing_seconds(data: Dataset) -> float:
    """Roughly what follows the sweep, apart from the equation search and the models' forward pass."""
    classes, width = max(len(data.target.classes), 1), len(data.schema.features)
    media = 4 + 1e-3 * len(data.train) if data.schema.media else 0
    return 9 + media + 0.06 * classes + 0.002 * width + 6e-5 * len(data.test) + 5e-8 * len(data.train) * width


def _train(
    plan: Plan[RunConfig], space: Workspace, terminal: Terminal, started: float, compiled: Callable[[], object]
) -> Results:
    data, config = plan.data, plan.config
    search, outputs = search_for(data, config)
    jobs = search.restarts * outputs
    with ExitStack() as stack:
        cluster = start_ray(stack, config, terminal)
        closing = _closing_seconds(data) + (search.effort * outputs + 0.1 * jobs) / min(cluster.workers, jobs)
        trained, config = _sweep(plan, space, cluster, terminal, started + cluster.waited - closing)
        with terminal.stage("score", "Calibrate and test"):
            from ensemble_automator.platform.shards import shard_actors

            compiled()
            model, wanted = trained.model, max(2, len(data.test) // SHARD_ROWS, min(jobs, MOST_SEARCHERS))
            actors = cluster.workers if model.backbone else min(cluster.workers, wanted)
            shards = stack.enter_context(shard_actors(model, actors, cluster.gpus_per_worker * bool(model.backbone)))
            choice = choose(data, trained.out_of_fold, config, out_of_fold=True)
            tested = calibrate_and_test(config, data, model, choice, shards.map)
            terminal.detail(f"{actors} shard actor{'s' * (actors > 1)}")
        with terminal.stage("explain", "Find the equation"):
            explained = tested.explained(near_training_rows(model, data, trained.out_of_fold, config), shards.each)
            shown = showcase(model, data, tested.trust, tested.assessed, shards.map) if data.schema.media else []
    return replace(tested.results(explained, trained.standings), showcase=shown)


def _sweep(
    plan: Plan[RunConfig], space: Workspace, cluster: Cluster, terminal: Terminal, start: float
) -> tuple[Trained, RunConfig]:
    """The time limit counts from `start`. The settings come back with what it decided about the backbone."""
    data, config, gpu = plan.data, plan.config, bool(cluster.gpus_per_worker)
    backbone, embedded = plan.pretrained.backbone, None
    if backbone and (backbone := sized(backbone, data, config, cluster.workers, gpu)):
        with terminal.stage("embed", "Embed the images"):
            from ensemble_automator.experiments.tasks import embed_training_images

            terminal.detail(f"{backbone.name} at {backbone.side} pixels")
            embedded = embed_training_images(backbone, data, cluster)
        config = config.model_copy(update={"backbone_size": backbone.side})
        later = len(data.calibration) + len(data.test) + OCCLUDED_IMAGES
        start -= LOADING_SECONDS + backbone_seconds(backbone, later, cluster.workers, gpu)
    elif plan.pretrained.backbone:
        config = config.model_copy(update={"backbone": NONE})
    with terminal.stage("sweep", "Sweep"):
        from ensemble_automator.experiments.tasks import train_ensemble

        deadline = config.time_limit and start + config.time_limit
        # Trials at one size of backbone are of no use at another.
        kept = KeptTrials(space.notes / f"trials{backbone.side if backbone else ''}", space.try_to_sync)
        trained = train_ensemble(
            data,
            config,
            plan.pretrained.embeddings,
            embedded,
            cluster,
            deadline,
            kept,
            lambda s: terminal.detail(s.progress),
        )
        terminal.detail(f"{trained.standings.progress} ({trained.ending})")
    return trained, config


def _train_agents(
    plan: AgentPlan, space: Workspace, terminal: Terminal, started: float, compiled: Callable[[], object]
) -> Results:
    from ensemble_automator.experiments.agents.study import study_agents

    return study_agents(plan, terminal, started, compiled)


def _take_as_given(
    plan: Plan[CalibrateConfig], space: Workspace, terminal: Terminal, started: float, compiled: Callable[[], object]
) -> Results:
    data, model = plan.data, plan.model
    assert model

    with terminal.stage("score", "Calibrate and test"):
        tuning = outputs_of(model, data.train)
        compiled()
        choice = choose(data, tuning, plan.config, out_of_fold=False)
        tested = calibrate_and_test(plan.config, data, model, choice, partial(in_batches, model))
    explained = None
    if data.schema.features:
        with terminal.stage("explain", "Find the equation"):
            examples, unseen = beside_own_model(model, data, tuning, plan.config)
            explained = tested.explained(examples, map, unseen)
    return tested.results(explained)


def _record(
    plan: _Planned, results: Results, space: Workspace, tracker: Tracker | None, terminal: Terminal, started: float
) -> str:
    """Returns what to tell the user about MLflow."""

    def write_metrics(folder: Path) -> dict[str, float]:
        seconds = terminal.seconds | {"total": round(time.time() - started, 2)}
        for place, own in results.folders(folder):
            write_json(place / "metrics.json", own.metrics | {"seconds": seconds})
        return seconds

    with space.publishing() as staged:
        with terminal.stage("report", "Write the report"):
            from ensemble_automator.experiments.record import entries_for, run_info, write_results

            for place, own in results.folders(staged):
                write_results(place, plan.source, own)
                write_json(place / "run.json", run_info(own) | {"identity": space.identity})
        entries = entries_for(staged, space.folder, plan.source, results, write_metrics(staged))
        write_ledger(space.folder, plan.config.experiment, entries)
    space.try_to_sync()
    with terminal.stage("log", "Log to MLflow"):
        mlflow = settle(space.folder, tracker)
    write_metrics(space.folder)
    try:
        space.sync()
    except InputError as error:
        raise InputError(f"{error} The whole run is in {space.folder}.") from None
    return mlflow
