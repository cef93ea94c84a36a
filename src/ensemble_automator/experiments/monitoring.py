"""`automator monitor`: the verdict on new rows in the terminal, in a folder and in MLflow."""

import secrets
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ensemble_automator.data.folders import with_folder_labels
from ensemble_automator.data.pieces import read_pieces
from ensemble_automator.data.readers import Source, image_folder
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.whole import write_whole
from ensemble_automator.data.writers import write_table
from ensemble_automator.errors import InputError, InputWarning, listing
from ensemble_automator.experiments.config import MonitorConfig, as_yaml
from ensemble_automator.experiments.drawing import BLUE, GREY, ORANGE, label, svg
from ensemble_automator.experiments.finding import Finding, level, percent
from ensemble_automator.experiments.folder import check_unused, claim, write_json
from ensemble_automator.experiments.ledger import NOT_LOGGED, link_to, log_entries
from ensemble_automator.experiments.report import render
from ensemble_automator.experiments.sources import at_hand
from ensemble_automator.experiments.terminal import Terminal, short_path
from ensemble_automator.platform.files import absolute, is_uri, last_name
from ensemble_automator.platform.store import tracking_uri
from ensemble_automator.platform.tracking import Entry, Tracker, TrackingError
from ensemble_automator.serving.monitor import Promise, Verdict, recalibrated, watch
from ensemble_automator.serving.predictor import Predictor
from ensemble_automator.serving.storage import save_predictor

MOST_SHOWN = 10
_FILES = ["config.yaml", "metrics.json", "columns.csv", "report.html"]
_PROMISES = {"coverage": ("Coverage", "labelled rows"), "accuracy": ("Certified accuracy", "accepted rows")}


@dataclass(frozen=True)
class Monitored:
    """What `monitor` found. `moved` are the columns that have, clearest first, and `columns` has every test."""

    path: Path
    alarm: bool
    moved: list[str]
    metrics: dict[str, Any]
    columns: pd.DataFrame


def _metrics(verdict: Verdict) -> dict[str, float]:
    metrics = {"alarm": int(verdict.alarm), "rows": verdict.rows, "false_alarms": verdict.false_alarms}
    if len(verdict.columns):
        drift = {"drift_alarm": int(verdict.drift), "drift_p_value": float(verdict.columns["p_value"].min())}
        metrics |= drift | {"columns_moved": len(verdict.moved)}
    for name, own in verdict.promises.items():
        measures = {"": own.measured, "_rows": own.rows, "_p_value": own.p_value, "_alarm": int(name in verdict.broken)}
        metrics |= {
            f"{'accuracy_accepted' if name == 'accuracy' else name}{end}": value for end, value in measures.items()
        }
    return metrics


def _drift(verdict: Verdict) -> Finding:
    if not verdict.drift:
        said = "No column has moved by more than chance allows, nor have the model's answers."
        return Finding("Drift", "no", "no column has moved by more than chance allows", said)
    which = (
        f"{listing(verdict.moved)} moved" if verdict.moved else "the model's answers moved, though no one column did"
    )
    return Finding("Drift", "yes", which, f"{which[0].upper()}{which[1:]}. Coverage is not promised for such rows.")


def _promise(name: str, own: Promise, is_broken: bool) -> Finding:
    title, rows = _PROMISES[name]
    kept = "which is within chance of" if own.measured < own.promised else "which keeps"
    if is_broken:
        kept = "which falls short of" if own.measured < own.promised else "but one class falls short of"
    brief = f"on {own.rows:,} {rows}, {kept} the promised {level(own.promised)}"
    return Finding(title, percent(own.measured), brief, f"Measured {brief}.")


def _sentence(change: Any, units: int) -> str:
    rows = "the new rows" if change.rows == units else f"the last {change.rows:,} rows"
    return f"{change.what} in {change.now:.0%} of {rows}, against {change.before:.0%} before"


def _draw(shown: pd.DataFrame, figure: Figure) -> None:
    figure.set_figheight(1.1 + 0.32 * len(shown))
    axes, places, moved = figure.subplots(), np.arange(len(shown)), shown["moved"].to_numpy()
    axes.hlines(places, shown["before"], shown["now"], color=np.where(moved, ORANGE, BLUE), linewidth=1.5)
    axes.plot(shown["before"], places, "o", color=GREY, markerfacecolor="white", label="before", clip_on=False)
    for rows, colour, name in ((moved, ORANGE, "now, moved"), (~moved, BLUE, "now, within chance")):
        if rows.any():
            axes.plot(shown["now"][rows], places[rows], "o", color=colour, label=name, clip_on=False)
    axes.set_yticks(places, [f"{label(own.column, 24)}: {label(own.what, 20)}" for own in shown.itertuples()])
    axes.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5), xlabel="Share of rows")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper center", ncols=3)


def _log(folder: Path, config: MonitorConfig, params: dict[str, Any], metrics: dict[str, float]) -> str:
    """An alarm must get out even while MLflow is down."""
    entry = Entry(folder.name, params, metrics, files=_FILES, model=config.recalibrate and absolute(config.recalibrate))
    try:
        return link_to(
            log_entries(Tracker(tracking_uri(), config.experiment), folder, [entry], secrets.token_hex(16), time.time())
        )
    except (InputError, TrackingError) as error:
        warnings.warn(f"The verdict stands, but MLflow did not take it: {error}", InputWarning, stacklevel=2)
        return NOT_LOGGED


def _judge(predictor: Predictor, data: Source, config: MonitorConfig) -> tuple[Verdict, Predictor | None]:
    options, wanted = ReadOptions(config.sheet, config.decimal, config.date_order), predictor.wanted
    frame = data if isinstance(data, pd.DataFrame) else None
    with at_hand(data, wanted, options) as local:

        def tables() -> Iterable[Table]:
            if frame is not None:
                return [predictor.table(frame, options)]
            pieces = read_pieces(Path(local).expanduser(), predictor.schema, wanted, options)
            return (
                (with_folder_labels(own, predictor.schema.target, predictor.target.labels) for own in pieces)
                if image_folder(local)
                else pieces
            )

        verdict = watch(predictor, tables(), frame, config.false_alarms, in_order=not image_folder(local))
        return verdict, recalibrated(predictor, tables(), frame) if config.recalibrate else None


def monitor(predictor: Predictor, run: str, data: Source, config: MonitorConfig, terminal: Terminal) -> Monitored:
    if is_uri(config.out) or is_uri(config.recalibrate):
        raise InputError("The monitor's --out and --recalibrate are folders on this machine, not URIs.")
    out, renewed_at = (Path(absolute(own)) if own else None for own in (config.out, config.recalibrate))
    for folder, option in ((out, "--out"), (renewed_at, "--recalibrate")):
        if folder:
            check_unused(folder, option)
    if out and renewed_at and out.is_relative_to(renewed_at):
        raise InputError("--recalibrate needs a folder of its own, without the report in it. Choose another --out.")
    source = None if isinstance(data, pd.DataFrame) else absolute(data)
    name = last_name(source) if source else "the DataFrame"
    verdict, renewed = _judge(predictor, data, config)
    findings = [_drift(verdict)] * bool(len(verdict.columns))
    findings += [_promise(key, own, key in verdict.broken) for key, own in verdict.promises.items()]
    if not verdict.promises:
        unchecked = f"not checked, since no row has a {predictor.schema.target!r}"
        findings.append(Finding("Coverage", "-", unchecked, f"It was {unchecked}."))
    changes = [(own, _sentence(own, verdict.units)) for own in verdict.columns.itertuples()]
    shown, metrics = verdict.columns[:MOST_SHOWN], _metrics(verdict)
    figures = {"changes": svg(partial(_draw, shown))} if len(shown) else {}
    values = {"verdict": verdict, "findings": findings, "changes": changes, "predictor": predictor, "name": name}
    with claim(out, f"monitor-{Path(name).stem if source else 'run'}", as_yaml(source, config)) as folder:
        write_table(verdict.columns, folder / "columns.csv")
        write_whole(folder / "report.html", render("monitor.html", figures, [], **values))
        write_json(folder / "metrics.json", metrics)
    if renewed and renewed_at:
        save_predictor(renewed, renewed_at)
    mlflow = _log(folder, config, {"monitored": run, "source": source or "DataFrame", "moved": verdict.moved}, metrics)
    terminal.say(
        f"{'ALARM' if verdict.alarm else 'No alarm'} on {verdict.rows:,} rows of {name}, "
        f"at a false-alarm rate of {level(config.false_alarms)}",
        "bold",
    )
    moves = [("Moved", f"{own.column}: {said}") for own, said in changes[:MOST_SHOWN] if own.moved]
    terminal.grid(
        [
            *((own.label, f"{own.value:<6}  {own.brief}") for own in findings),
            *moves,
            *(("Note", own) for own in verdict.notes),
        ]
    )
    terminal.say(f"\nReport   {short_path(folder / 'report.html')}\nMLflow   {mlflow}")
    if renewed and renewed_at:
        lost = (own := getattr(renewed.trust, "certificate", None)) and not own.certified
        terminal.say(
            f"Renewed  {short_path(renewed_at)}" + ", whose accuracy these rows could not certify" * bool(lost)
        )
    return Monitored(folder, verdict.alarm, verdict.moved, metrics, verdict.columns)
