"""Writes a run's results into its folder, and says which go to MLflow: those that hold none of the user's rows."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator import __version__
from ensemble_automator.data.whole import write_whole
from ensemble_automator.data.writers import write_table
from ensemble_automator.experiments.agents.outcome import Outcome
from ensemble_automator.experiments.agents.progress import Attempt
from ensemble_automator.experiments.config import Settings, as_yaml, in_force
from ensemble_automator.experiments.figures import draw_figures
from ensemble_automator.experiments.folder import FORMAT_VERSION, SUMMARY_TABLES, UNFINISHED, write_json
from ensemble_automator.experiments.report import render_report
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.models.supplied import FromModel
from ensemble_automator.platform.tracking import Entry
from ensemble_automator.serving.storage import save_predictor

# Named one by one, so that a file added to the folder does not reach MLflow unnoticed.
_LOGGED = ("config.yaml", "metrics.json", *SUMMARY_TABLES, "equations.json", "report.html", "figures")


def _repeatable(results: Results) -> Settings:
    """The settings that give this model again, with what the clock decided written in."""
    decided: dict[str, Any] = {}
    if standings := results.standings:
        cuts = {str(number): trial.stopped_at for number, trial in standings.trials.items() if any(trial.stopped_at)}
        decided = {"trials": len(standings.trials), "time_limit": None, "cut_short": cuts}
    elif results.outcome:
        training = results.outcome.training
        steps = training.steps if training.is_cut_short else None
        decided = {"trials": len(training.attempts), "time_limit": None, "steps": steps, "checkpoint": None}
    return results.config.model_copy(update=decided | {"out": None})


def write_results(folder: Path, source: str | None, results: Results) -> None:
    data, evaluation, outcome = results.data, results.evaluation, results.outcome
    folder.mkdir(parents=True, exist_ok=True)
    save_predictor(results.predictor, folder / "predictor")
    (folder / "config.yaml").write_text(as_yaml(source, _repeatable(results), bool(outcome)), "utf-8")
    tables = {
        "bins": evaluation.bins,
        "classes": evaluation.classes,
        "kept": evaluation.kept,
        "drift": results.drift and results.drift.table,
        "leaderboard": _agents(results) if outcome else results.standings and results.standings.leaderboard(),
        "curves": outcome and outcome.training.curves,
        "guard": outcome and outcome.guard,
        "predictions": results.predictions,
        "splits": pd.concat(
            pd.DataFrame({"row": list(r.features.index), "part": part}) for part, r in data.parts.items()
        ),
    }
    for name, table in tables.items():
        if table is not None and not table.empty:
            write_table(table, folder / f"{name}.csv")
    write_json(folder / "equations.json", results.explained.records if results.explained else [])
    figures = draw_figures(results)
    (folder / "figures").mkdir()
    for name, svg in figures.items():
        (folder / "figures" / f"{name}.svg").write_text(svg, "utf-8")
    (folder / "report.html").write_text(render_report(results, figures), "utf-8")


def run_info(results: Results) -> dict[str, Any]:
    data = results.data
    return {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "task": data.target.task,
        "classes": data.target.classes,
        "rows": {
            "read": data.rows_read,
            "without_target": data.rows_without_target,
            **{part: len(rows) for part, rows in data.parts.items()},
        },
        "columns": {column.name: column.kind for column in data.schema.features},
        "left_out": data.omitted,
        "notes": data.notes,
        "audit": list(data.audit),
        "conformal": results.predictor.trust.method,
        "certificate": results.certificate and asdict(results.certificate),
        "time_limit": getattr(results.config, "time_limit", None),
    }


def _by_step(prefix: str, table: pd.DataFrame) -> dict[str, list[float]]:
    return {f"{prefix}/{name}": column.tolist() for name, column in table.items()}


def _agents(results: Results) -> pd.DataFrame:
    return pd.DataFrame({"agent": own.outcome.name, **own.metrics} for own in (results, *results.others) if own.outcome)


def entries_for(
    staged: Path, folder: Path, source: str | None, results: Results, seconds: dict[str, float]
) -> list[Entry]:
    """For results that are written in `staged`, and are about to move to `folder`. The first is the others' parent."""
    standings, outcome, main = results.standings, results.outcome, _entry(staged, staged, results)
    settings = {name: value for name, value in in_force(results.config, bool(outcome)).items() if name != "cut_short"}
    parent = replace(
        main,
        name=folder.name,
        files=[_shareable(name, staged, folder, results) for name in main.files],
        params={
            "source": source or "DataFrame",
            **settings,
            **({"trials": len(standings.trials)} if standings else {}),
            "out": folder,
            **main.params,
        },
        metrics={**main.metrics, **{f"seconds/{stage}": value for stage, value in seconds.items()}},
        seconds=seconds["total"],
    )
    if not outcome:
        return [parent, *(_children(standings) if standings else [])]
    agents = [_agent_entry(place, staged, own, own.outcome) for place, own in results.folders(staged) if own.outcome]
    parent = replace(parent, metrics={**parent.metrics, **_curves(outcome.training.best)})
    return [parent, *map(_attempt_entry, outcome.training.attempts), replace(agents[0], model=None), *agents[1:]]


def _shareable(name: str, staged: Path, folder: Path, results: Results) -> str:
    """The file itself, or for the report a copy without the user's pictures and texts."""
    if name != "report.html" or not results.showcase or getattr(results.config, "log_examples", False):
        return name
    figures = {figure.stem: figure.read_text("utf-8") for figure in (staged / "figures").iterdir()}
    write_whole(folder / UNFINISHED / name, render_report(replace(results, showcase=[]), figures))
    return f"{UNFINISHED}/{name}"


def _entry(folder: Path, root: Path, results: Results) -> Entry:
    place, is_stored = (
        folder.relative_to(root),
        not isinstance(getattr(results.predictor.model, "source", None), FromModel),
    )
    evaluation, first = results.evaluation, results.explained and results.explained.accounts[0]
    return Entry(
        name=folder.name,
        params={
            **({"equation": f"{first.output} = {first.equation}"} if first else {}),
            **results.predictor.trust.method,
        },
        metrics={**results.metrics, **_by_step("bins", evaluation.bins), **_by_step("kept", evaluation.kept)},
        files=[(place / name).as_posix() for name in _LOGGED if (folder / name).exists()],
        model=(place / "predictor").as_posix() if is_stored else None,
        tables={"bins.json": evaluation.bins.to_dict("list")},
    )


def _curves(attempt: Attempt, until: float = math.inf) -> dict[str, dict[int, float]]:
    snapshots = [snapshot for snapshot in attempt.snapshots if snapshot.steps <= until]
    return {name: {s.steps: getattr(s, name) for s in snapshots} for name in ("training_return", "validation_return")}


def _agent_entry(folder: Path, root: Path, results: Results, outcome: Outcome) -> Entry:
    entry = _entry(folder, root, results)
    metrics = {**entry.metrics, **_curves(outcome.training.best, outcome.steps)}
    return replace(
        entry, name=f"agent {outcome.name}", params={"stage": outcome.share, **entry.params}, metrics=metrics
    )


def _attempt_entry(attempt: Attempt) -> Entry:
    return Entry(
        name=f"training attempt {attempt.number + 1}",
        params={"ending": attempt.ending, **attempt.settings},
        metrics={"steps": attempt.steps, "updates": attempt.updates, **_curves(attempt)},
        seconds=attempt.seconds,
    )


def _children(standings: Standings) -> list[Entry]:
    return [
        Entry(
            name=f"trial {number}: {trial.candidate.name}",
            params={"trial": number, "family": trial.candidate.family, "gpu": trial.gpu, **trial.candidate.settings},
            metrics={
                **{f"validation_{name}": value for name, value in trial.metrics.items()},
                **_by_step("bins", trial.bins),
                "weight": standings.weights.get(number, 0.0),
            },
            seconds=trial.seconds,
            failed=trial.error is not None,
        )
        for number, trial in standings.trials.items()
    ]
