"""Draws a run's figures as SVG. They show summaries only, never a row."""

import io
import warnings
from collections.abc import Callable

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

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


def _bin_points(axes: Axes, bins: pd.DataFrame, ticks: list[str]) -> None:
    places = np.arange(len(bins))
    axes.errorbar(places, bins["accuracy"], _spread(bins, "accuracy"), fmt="o", color=BLUE, capsize=3, clip_on=False)
    axes.set_xticks(
        places, [f"{tick}\nn={count:,}" for tick, count in zip(ticks, bins["count"], strict=True)], size=8.5
    )
    axes.set_ylim(top=1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", visible=False)


def _confidence_bins(axes: Axes, results: Results) -> None:
    bins = results.evaluation.bins
    _reference(axes.axhline, results.metrics["accuracy"], "accuracy on all rows")
    _bin_points(axes, bins, [f"{low:.3f}" for low in bins["low"]])
    axes.set(xlabel="Lowest confidence in the bin, and its rows", ylabel="Accuracy")
    _legend(axes)


def _value_bins(axes: Axes, results: Results) -> None:
    bins = results.evaluation.bins
    _reference(axes.axhline, results.config.coverage, f"{level(results.config.coverage)} asked")
    _bin_points(axes, bins, [amount(low, 3) for low in bins["low"]])
    axes.set(xlabel="Lowest prediction in the bin, and its rows", ylabel="True value inside the range")
    _legend(axes)


def _errors(axes: Axes, results: Results) -> None:
    bins = results.evaluation.bins
    axes.bar(range(len(bins)), bins["mae"], color=BLUE, tick_label=[amount(low, 3) for low in bins["low"]])
    axes.set(xlabel="Lowest prediction in the bin", ylabel="Mean error")
    axes.grid(axis="x", visible=False)


def _kept(axes: Axes, results: Results) -> None:
    kept, chosen = results.evaluation.kept, results.predictor.trust.method["confidence_score"]
    for score, name in SCORE_NAMES.items():
        label, colour, width = (f"{name}, in use", BLUE, 2.2) if score == chosen else (name, ORANGE, 1.0)
        axes.plot(
            kept["share"], kept[f"accuracy_{score}"], label=label, color=colour, linewidth=width, zorder=2 + width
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


def _fidelity(axes: Axes, results: Results) -> None:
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
    "classification": {"bins": _confidence_bins, "kept": _kept, "classes": _classes, "fidelity": _fidelity},
    "regression": {"bins": _value_bins, "errors": _errors, "fidelity": _fidelity},
}


def draw_figures(results: Results) -> dict[str, str]:
    figures = {}
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, draw in _FIGURES[results.data.target.task].items():
            figure = Figure(figsize=(7.6, 3.3), layout="constrained")
            draw(figure.subplots(), results)
            svg = io.StringIO()
            figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            figures[name] = svg.getvalue()[svg.getvalue().index("<svg") :]
    return figures
