"""Writes the reproduction's tables and figures."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ensemble_automator.conformal.metrics import BINS, wilson
from ensemble_automator.data.whole import write_whole
from ensemble_automator.data.writers import write_table
from ensemble_automator.experiments.drawing import BLUE, GREY, ORANGE, svg
from ensemble_automator.experiments.report import render
from ensemble_automator.experiments.reproduction.measures import LITERAL, OURS, Measured
from ensemble_automator.experiments.reproduction.studies import STUDIES

CLAIMED = "as the report has it"
_MAIN = {"all": "All rows", "half": "Confident half", "coverage": "Coverage"}
_RULES = {"all": "All rows", "half_literal": "Centroid, 1 − p", "half_centroid": "Centroid, ours", "half": "In use"}


def _figures(measured: list[Measured]) -> pd.DataFrame:
    return pd.DataFrame(
        {"study": m.study, "model": m.model, "seed": m.seed, "rows": m.rows, **m.figures} for m in measured
    )


def _tenths(measured: list[Measured]) -> pd.DataFrame:
    """Summed over the seeds."""
    keys = ["study", "model", "rule", "confidence"]
    tables = [
        table.reset_index().assign(study=m.study, model=m.model, rule=rule)
        for m in measured
        for rule, table in m.tenths.items()
    ]
    return pd.concat(tables).groupby(keys, sort=False).sum().reset_index() if tables else pd.DataFrame(columns=keys)


def _spread(values: pd.Series) -> str:
    if values.isna().all():
        return ""
    return f"{100 * values.mean():.1f}" + (f" ± {100 * values.std():.1f}" if len(values) > 1 else "") + "%"


def _table(figures: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """The mean and standard deviation over the seeds, as text."""
    by_model = figures.reindex(columns=["study", "model", "rows", *columns]).groupby(["study", "model"], sort=False)
    rows = [
        {"Experiment": STUDIES[study].title, "Model": model, "Test rows": f"{own['rows'].mean():,.0f}"}
        | {title: _spread(own[name]) for name, title in columns.items()}
        for (study, model), own in by_model
    ]
    return pd.DataFrame(rows)


def main_table(figures: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for name, own in figures.groupby("study", sort=False):
        study = STUDIES[name]
        half = f"{study.claimed_confident:.0%}" if study.claimed_confident else ""
        claim = {"Experiment": study.title, "Model": CLAIMED, _MAIN["all"]: f"{study.claimed:.0%}", _MAIN["half"]: half}
        table = _table(own, _MAIN)
        parts += [pd.DataFrame([claim], columns=table.columns), table]
    return pd.concat(parts).fillna("")


def summary(measured: list[Measured]) -> list[tuple[str, str]]:
    table = main_table(_figures(measured))
    model, whole = (table[name].str.len().max() for name in ("Model", _MAIN["all"]))
    return [
        (
            row["Experiment"] * (row["Model"] == CLAIMED),
            f"{row['Model']:{model}}  {row[_MAIN['all']]:{whole}}  {row[_MAIN['half']]}",
        )
        for row in table.to_dict("records")
    ]


def _markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _draw(tenths: pd.DataFrame, figure: Figure) -> None:
    accuracy, counts = figure.subplots(1, 2)
    first, last = tenths["model"].iloc[[0, -1]]
    series = tenths[(tenths["model"] == first) | ((tenths["rule"] == OURS) & (tenths["model"] == last))].groupby(
        ["model", "rule"], sort=False
    )
    width = 0.8 / BINS / series.ngroups
    for at, (((model, rule), own), colour) in enumerate(zip(series, (GREY, ORANGE, BLUE), strict=False)):
        places, has_rows = own["confidence"] + 0.1 / BINS + (at + 0.5) * width, own["count"] > 0
        counts.bar(places, own["count"], width, color=colour, label=model + f", by {LITERAL}" * (rule == LITERAL))
        share = (own["right"] / own["count"])[has_rows].to_numpy()
        gaps = np.abs(np.array(wilson(share, own["count"][has_rows].to_numpy())) - share)
        accuracy.errorbar(places[has_rows], share, gaps, fmt="o", color=colour, ms=4, linewidth=0.8, clip_on=False)
    accuracy.set(ylabel="Accuracy", ylim=(None, 1))
    accuracy.locator_params("y", steps=[1, 2, 5, 10])
    accuracy.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    counts.set(ylabel="Test rows")
    for axes in (accuracy, counts):
        axes.set(xlabel="Confidence, in tenths", xlim=(0, 1))
        axes.set_xticks(np.arange(BINS + 1) / BINS, [f"{at / BINS:g}" * (at % 2 == 0) for at in range(BINS + 1)])
    figure.legend(loc="outside upper center", ncols=3, fontsize=9)


def write_page(folder: Path, measured: list[Measured]) -> None:
    figures, tenths = _figures(measured), _tenths(measured)
    tables = {"main": main_table(figures)}
    if "half_literal" in figures:
        tables["rules"] = _table(figures.dropna(subset="half_literal"), _RULES).drop(columns="Test rows")
    drawn = {name: svg(partial(_draw, own)) for name, own in tenths.groupby("study", sort=False)}
    for name, text in drawn.items():
        write_whole(folder / "figures" / f"{name}.svg", text)
    write_table(figures, folder / "results.csv")
    write_table(tenths, folder / "tenths.csv")
    write_whole(folder / "results.md", "\n".join(map(_markdown, tables.values())))
    values = {"tables": tables, "studies": STUDIES, "claimed": CLAIMED, "results": figures}
    write_whole(folder / "report.html", render("reproduction.html", drawn, [], **values))
