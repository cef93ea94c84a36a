"""Draws a run's figures as SVG. They show summaries only, never a row."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ensemble_automator.experiments.drift import FALSE_ALARMS
from ensemble_automator.experiments.findings import SCORE_NAMES, level
from ensemble_automator.experiments.results import Results
from ensemble_automator.explain.reasons import amount

BLUE, ORANGE, GREY = "#1f5fa8", "#c8611a", "#667085"
MOST_CLASSES = 30
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "ensemble-automator",
    "text.parse_math": False,  # a label with two dollar signs is not a formula
    "text.usetex": False,
    "font.size": 10,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e7eaee",
    "legend.frameon": False,
}


def _reference(draw: Callable[..., object], value: float, label: str) -> None:
    draw(value, color=GREY, linestyle="--", linewidth=1, label=label)


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0.2)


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
    _legend(axes)


def _confidence_bins(axes: Axes, results: Results) -> None:
    bins, chosen = results.evaluation.bins, results.predictor.trust.method["confidence_score"]
    _reference(axes.axhline, results.metrics["accuracy"], "all rows")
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
    _reference(axes.axhline, results.config.coverage, f"{level(results.config.coverage)} asked")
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
        label, colour, width = (f"{name}, in use", BLUE, 2.2) if score == chosen else (name, ORANGE, 1.0)
        axes.plot(
            kept["share"], kept[f"accuracy_{score}"], label=label, color=colour, linewidth=width, zorder=2 + width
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
    _legend(axes)


def _classes(axes: Axes, results: Results) -> None:
    classes = results.evaluation.classes.dropna().nsmallest(MOST_CLASSES, "coverage")
    places = np.arange(len(classes))
    _reference(axes.axvline, results.config.coverage, f"{level(results.config.coverage)} asked")
    axes.errorbar(
        classes["coverage"], places, xerr=_spread(classes, "coverage"), fmt="o", color=BLUE, capsize=3, clip_on=False
    )
    names = ["".join(filter(str.isprintable, str(label)))[:30] for label in classes["class"]]
    axes.set_yticks(places, [f"{name} (n={count:,})" for name, count in zip(names, classes["count"], strict=True)])
    axes.set(xlabel="Sets that hold the true class", ylim=(len(classes) - 0.4, -0.6))
    axes.set_xlim(right=1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.set_size_inches(7.6, 1.4 + 0.22 * len(classes))  # type: ignore[union-attr]
    _legend(axes)


def _martingale(axes: Axes, results: Results) -> None:
    assert results.drift
    table = results.drift.table
    _reference(axes.axhline, -np.log10(FALSE_ALARMS), "alarm")
    for part, colour in (("calibration", ORANGE), ("test", BLUE)):
        rows = table[table["part"] == part]
        axes.plot(rows["row"], rows["log10_martingale"], color=colour, label=f"{part} rows")
    axes.set(xlabel="Rows, in time order", ylabel="Evidence of drift, in powers of ten")
    _legend(axes)


def _online(axes: Axes, results: Results) -> None:
    assert results.drift
    rows = results.drift.table.dropna()
    rows = rows.iloc[len(rows) // 10 :]  # the first few swing too widely to read
    _reference(axes.axhline, results.config.coverage, f"{level(results.config.coverage)} asked")
    for column, label, colour, width in (
        ("coverage_adaptive", "adapting", BLUE, 2.2),
        ("coverage", "fixed", ORANGE, 1),
    ):
        axes.plot(rows["row"] - len(results.data.calibration), rows[column], color=colour, label=label, linewidth=width)
    axes.set(xlabel="Test rows, in time order", ylabel="Coverage so far", ylim=(None, min(1.002, axes.get_ylim()[1])))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes)


def _fidelity(axes: Axes, results: Results) -> None:
    assert results.explained
    records = pd.DataFrame(results.explained.records).assign(fidelity=lambda table: table["fidelity"].clip(lower=0))
    ladders = records.groupby("output", sort=False)
    for _, ladder in list(ladders)[:MOST_CLASSES]:
        axes.plot(ladder["terms"], ladder["fidelity"], color=BLUE, alpha=1 if len(ladders) == 1 else 0.4)
    picks = records[records["pick"]][:MOST_CLASSES]
    axes.plot(picks["terms"], picks["fidelity"], "o", color=ORANGE, label="the equation in use", clip_on=False)
    axes.set(xlabel="Terms in the equation", ylabel="Fidelity (R² against the model)", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(axes)


_FIGURES = {
    "classification": {"bins": _confidence_bins, "kept": _kept, "classes": _classes},
    "regression": {"errors": _errors, "bins": _width_bins},
}


def draw_figures(results: Results) -> dict[str, str]:
    figures, wanted = {}, dict(_FIGURES[results.data.target.task])
    wanted |= {"drift": _martingale, "online": _online} if results.drift else {}
    wanted |= {"fidelity": _fidelity} if results.explained else {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, draw in wanted.items():
            figure = Figure(figsize=(7.6, 3.3), layout="constrained")
            draw(figure.subplots(), results)
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            figures[name] = svg.getvalue()[svg.getvalue().index("<svg") :]
    return figures
