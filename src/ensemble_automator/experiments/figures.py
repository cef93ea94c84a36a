"""Draws a run's figures as SVG. They show summaries only, never a row."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ensemble_automator.experiments.agents.figures import AGENT_FIGURES
from ensemble_automator.experiments.drawing import BLUE, ORANGE, WIDTH, label, legend, reference, svg
from ensemble_automator.experiments.drift import FALSE_ALARMS
from ensemble_automator.experiments.equation_figures import draw_equations
from ensemble_automator.experiments.finding import level
from ensemble_automator.experiments.findings import SCORE_NAMES
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.notation import amount

MOST_CLASSES = 30


def _spread(table: pd.DataFrame, column: str) -> list[pd.Series]:
    return [table[column] - table[f"{column}_low"], table[f"{column}_high"] - table[column]]


def _dots(axes: Axes, bins: pd.DataFrame, column: str, shift: float = 0, **style: Any) -> None:
    places = np.arange(len(bins)) + shift
    axes.errorbar(places, bins[column], _spread(bins, column), fmt="o", capsize=3, clip_on=False, **style)


def _bin_axes(axes: Axes, bins: pd.DataFrame, ticks: list[str]) -> None:
    labels = [f"{tick}\nn={count:,}" for tick, count in zip(ticks, bins["count"], strict=True)]
    axes.set_xticks(range(len(bins)), labels, size=8.5)
    axes.set_ylim(top=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", visible=False)
    legend(axes)


def _confidence_bins(axes: Axes, results: Results) -> None:
    bins, chosen = results.evaluation.bins, results.predictor.trust.method["confidence_score"]
    reference(axes.axhline, results.metrics["accuracy"], "all rows")
    _dots(
        axes, bins, "accuracy", 0 if chosen == "centroid" else -0.1, color=BLUE, label=f"{SCORE_NAMES[chosen]}, in use"
    )
    if chosen != "centroid":
        _dots(
            axes,
            bins,
            "centroid_accuracy",
            0.1,
            color=ORANGE,
            label=SCORE_NAMES["centroid"],
            markersize=4,
            linewidth=0.8,
        )
    _bin_axes(axes, bins, [f"{low:.3f}" for low in bins["low"]])
    axes.set(xlabel="Lowest confidence in the bin, by the score in use, and its rows", ylabel="Accuracy")


def _width_bins(axes: Axes, results: Results) -> None:
    bins = results.evaluation.bins
    reference(axes.axhline, results.config.coverage, f"{level(results.config.coverage)} asked")
    _dots(axes, bins, "accuracy", color=BLUE)
    _bin_axes(axes, bins, [amount(low, 3) for low in bins["low"]])
    axes.set(xlabel="Width of the narrowest range in the bin, and its rows", ylabel="True value inside the range")


def _errors(axes: Axes, results: Results) -> None:
    bins = results.evaluation.bins
    axes.bar(range(len(bins)), bins["mae"], color=BLUE, tick_label=[amount(low, 3) for low in bins["low"]])
    axes.set(xlabel="Width of the narrowest range in the bin", ylabel="Mean error")
    axes.grid(axis="x", visible=False)


def _kept(axes: Axes, results: Results) -> None:
    kept, chosen = results.evaluation.kept, results.predictor.trust.method["confidence_score"]
    for score in (chosen, "lac" if chosen == "centroid" else "centroid"):
        name = SCORE_NAMES[score]
        title, colour, width = (f"{name}, in use", BLUE, 2.2) if score == chosen else (name, ORANGE, 1.0)
        axes.plot(
            kept["share"], kept[f"accuracy_{score}"], label=title, color=colour, linewidth=width, zorder=2 + width
        )
    if "accuracy_accepted" in (m := results.metrics):
        axes.plot(
            m["accepted_share"], m["accuracy_accepted"], "D", color="black", label="accepted", zorder=9, clip_on=False
        )
    axes.set(xlabel="Share of rows kept, most confident first", ylabel="Accuracy on the rows kept", xlim=(0, 1))
    axes.set_yticks(
        [tick for tick in axes.get_yticks() if axes.get_ylim()[0] <= tick <= min(1 + 1e-9, axes.get_ylim()[1])]
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(axes)


def _classes(axes: Axes, results: Results) -> None:
    classes = results.evaluation.classes.dropna().nsmallest(MOST_CLASSES, "coverage")
    places = np.arange(len(classes))
    reference(axes.axvline, results.config.coverage, f"{level(results.config.coverage)} asked")
    axes.errorbar(
        classes["coverage"], places, xerr=_spread(classes, "coverage"), fmt="o", color=BLUE, capsize=3, clip_on=False
    )
    names = [label(name, 30) for name in classes["class"]]
    axes.set_yticks(places, [f"{name} (n={count:,})" for name, count in zip(names, classes["count"], strict=True)])
    axes.set(xlabel="Sets that hold the true class", ylim=(len(classes) - 0.4, -0.6))
    axes.set_xlim(right=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.set_size_inches(WIDTH, 1.4 + 0.22 * len(classes))  # type: ignore[union-attr]
    legend(axes)


def _martingale(axes: Axes, results: Results) -> None:
    assert results.drift
    table = results.drift.table
    reference(axes.axhline, -np.log10(FALSE_ALARMS), "alarm")
    for part, colour in (("calibration", ORANGE), ("test", BLUE)):
        rows = table[table["part"] == part]
        axes.plot(rows["row"], rows["log10_martingale"], color=colour, label=f"{part} rows")
    axes.set(xlabel="Rows, in time order", ylabel="Evidence of drift, in powers of ten")
    legend(axes)


def _online(axes: Axes, results: Results) -> None:
    assert results.drift
    rows = results.drift.table.dropna()
    rows = rows.iloc[len(rows) // 10 :]  # the first few swing too widely to read
    reference(axes.axhline, results.config.coverage, f"{level(results.config.coverage)} asked")
    for column, name, colour, width in (
        ("coverage_adaptive", "adapting", BLUE, 2.2),
        ("coverage", "fixed", ORANGE, 1),
    ):
        axes.plot(rows["row"] - len(results.data.calibration), rows[column], color=colour, label=name, linewidth=width)
    axes.set(xlabel="Test rows, in time order", ylabel="Coverage so far", ylim=(None, min(1.002, axes.get_ylim()[1])))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)


_OF_SETS = {"bins": _confidence_bins, "kept": _kept, "classes": _classes}
_FIGURES = {
    "classification": _OF_SETS,
    "agent": _OF_SETS | AGENT_FIGURES,
    "regression": {"errors": _errors, "bins": _width_bins},
}


def draw_figures(results: Results) -> dict[str, str]:
    wanted = _FIGURES[results.kind] | ({"drift": _martingale, "online": _online} if results.drift else {})
    figures = {name: svg(lambda figure: draw(figure.subplots(), results)) for name, draw in wanted.items()}  # noqa: B023
    found = results.explained
    return figures | (draw_equations(found.accounts, "Fidelity (R² against the model)") if found else {})
