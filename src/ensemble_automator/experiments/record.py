"""Writes a run's results into its folder, and logs to MLflow those that hold none of the user's rows."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator.data.writers import write_table
from ensemble_automator.experiments.config import Settings, as_yaml
from ensemble_automator.experiments.figures import draw_figures
from ensemble_automator.experiments.folder import FORMAT_VERSION, write_json
from ensemble_automator.experiments.report import render_report
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.platform.tracking import Entry, Tracker
from ensemble_automator.serving.storage import save_predictor

# Named one by one, so that a file added to the folder does not reach MLflow unnoticed.
_LOGGED = (
    "config.yaml", "metrics.json", "bins.csv", "classes.csv", "kept.csv", "drift.csv", "leaderboard.csv",
    "equations.json", "report.html", "figures",
)  # fmt: skip


def _repeatable(config: Settings, standings: Standings | None) -> Settings:
    """The settings that give this ensemble again, with what the clock decided written in."""
    if not standings:
        return config.model_copy(update={"out": None})
    cuts = {str(number): trial.stopped_at for number, trial in standings.trials.items() if any(trial.stopped_at)}
    return config.model_copy(
        update={"trials": len(standings.trials), "time_limit": None, "cut_short": cuts, "out": None}
    )


def write_results(folder: Path, source: str | None, results: Results) -> None:
    data, evaluation = results.data, results.evaluation
    save_predictor(results.predictor, folder / "predictor")
    (folder / "config.yaml").write_text(as_yaml(source, _repeatable(results.config, results.standings)), "utf-8")
    tables = {
        "bins": evaluation.bins,
        "classes": evaluation.classes,
        "kept": evaluation.kept,
        "drift": results.drift and results.drift.table,
        "leaderboard": results.standings and results.standings.leaderboard(),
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
        "written_by": version("ensemble-automator"),
        "task": data.target.task,
        "classes": data.target.classes,
        "rows": {
            "read": data.rows_read,
            "without_target": data.rows_without_target,
            **{part: len(rows) for part, rows in data.parts.items()},
        },
        "columns": {column.name: column.kind for column in data.schema.features},
        "left_out": data.omitted,
        "conformal": results.predictor.trust.method,
        "certificate": results.certificate and asdict(results.certificate),
        "time_limit": getattr(results.config, "time_limit", None),
    }


def _by_step(prefix: str, table: pd.DataFrame) -> dict[str, list[float]]:
    return {f"{prefix}/{name}": column.tolist() for name, column in table.items()}


def log_results(tracker: Tracker, folder: Path, source: str | None, results: Results, seconds: dict[str, float]) -> str:
    evaluation, standings = results.evaluation, results.standings
    first = results.explained and results.explained.accounts[0]
    parent = Entry(
        name=folder.name,
        params={
            "source": source or "DataFrame",
            **results.config.model_dump(mode="json", exclude={"cut_short"}),
            **({"trials": len(standings.trials)} if standings else {}),
            "out": folder,
            **({"equation": f"{first.output} = {first.equation}"} if first else {}),
            **results.predictor.trust.method,
        },
        metrics={
            **results.metrics,
            **_by_step("bins", evaluation.bins),
            **_by_step("kept", evaluation.kept),
            **{f"seconds/{stage}": value for stage, value in seconds.items()},
        },
        seconds=seconds["total"],
        files=[folder / name for name in _LOGGED if (folder / name).exists()],
        tables={"bins.json": evaluation.bins.to_dict("list")},
    )
    return tracker.log(parent, _children(standings) if standings else [])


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
