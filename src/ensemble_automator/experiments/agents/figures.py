"""The learning curve and the guarded policy."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from ensemble_automator.experiments.drawing import BLUE, GREY, ORANGE, legend, reference
from ensemble_automator.experiments.results import Results


def _curve(axes: Axes, results: Results) -> None:
    outcome = results.outcome
    assert outcome
    training, curves = outcome.training, outcome.training.curves
    if training.threshold is not None:
        reference(axes.axhline, training.threshold, "threshold")
    for number, curve in curves.groupby("attempt"):
        if number == training.best.number + 1:
            axes.plot(curve["steps"], curve["training_return"], color=BLUE, label="training episodes", zorder=3)
            axes.plot(
                curve["steps"], curve["validation_return"], "o", color=ORANGE, label="fresh episodes", ms=4, zorder=4
            )
        else:
            axes.plot(curve["steps"], curve["training_return"], color=GREY, linewidth=0.7, alpha=0.5)
    stops = {own.outcome.steps: own.outcome.name for own in (results, *results.others) if own.outcome}
    for steps, name in (stops | ({} if outcome.own_expert else {training.best.expert.steps: "expert"})).items():
        axes.axvline(steps, color=GREY, linewidth=0.8)
        place = {"xycoords": ("data", "axes fraction"), "xytext": (-3, 4), "textcoords": "offset points"}
        axes.annotate(name, (steps, 0), rotation=90, ha="right", va="bottom", size=9, color=GREY, **place)  # type: ignore[arg-type]
    axes.set(xlabel="Steps of training", ylabel="Mean return", xlim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(axis="x", visible=False)
    legend(axes)


def _guard(axes: Axes, results: Results) -> None:
    assert results.outcome
    table = results.outcome.guard
    for rule, name, colour, width in (("random", "at random", ORANGE, 1.0), ("confidence", "by confidence", BLUE, 2.2)):
        line = table[table["rule"].isin(["agent", rule, "expert"])].sort_values("handed_over", kind="stable")
        style = {"color": colour, "label": name, "linewidth": width, "elinewidth": 0.8, "capsize": 3, "clip_on": False}
        axes.errorbar(line["handed_over"], line["return"], line["return_error"], fmt="o-", **style)  # type: ignore[arg-type]
    axes.set(xlabel="Share of steps handed over to the expert", ylabel="Mean return", xlim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend(axes)


AGENT_FIGURES = {"curve": _curve, "guard": _guard}
