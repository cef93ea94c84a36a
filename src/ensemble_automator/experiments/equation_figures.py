"""Draws how well the equations fit at each size, and each column's effect."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ensemble_automator.experiments.accounts import MOST_DESCRIBED, Account
from ensemble_automator.experiments.drawing import BLUE, GREY, ORANGE, WIDTH, label, legend, svg
from ensemble_automator.explain.wording import Effect

MOST_PANELS, MOST_COLUMNS = 9, 16


def _ladders(accounts: list[Account], measure: str, figure: Figure) -> None:
    axes, picks = figure.subplots(), []
    for account in accounts[:MOST_DESCRIBED]:
        sizes, scores = [equation.size for equation in account.ladder.equations], np.clip(account.scores, 0, 1)
        axes.plot(sizes, scores, ".-", color=BLUE, alpha=1 if len(accounts) == 1 else 0.3, clip_on=False)
        picks.append((sizes[account.ladder.pick], scores[account.ladder.pick]))
    axes.plot(*zip(*picks, strict=True), "o", color=ORANGE, label="the equation in use", clip_on=False)
    axes.set(xlabel="Size of the equation, in nodes", ylabel=measure, ylim=(0, 1), xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(axes)


def _effect(axes: Axes, effect: Effect) -> None:
    if isinstance(effect.values, list):
        places, spread = np.arange(len(effect.values)), np.abs([effect.low, effect.high] - effect.outputs)
        axes.errorbar(places, effect.outputs, spread, fmt="o", color=BLUE, elinewidth=6, ecolor=f"{BLUE}30")
        width = 14 if len(places) < 3 else 10
        axes.set_xticks(places, [label(each, width) for each in effect.values], rotation=30 * (len(places) > 3))
        axes.set_xlim(-0.6, len(places) - 0.4)
    else:
        axes.fill_between(effect.values, effect.low, effect.high, color=BLUE, alpha=0.18, linewidth=0)
        axes.plot(effect.values, effect.outputs, "o" if len(effect.values) < 3 else "-", color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=not np.any(effect.values % 1)))
    if effect.blank is not None:
        axes.axhline(effect.blank, color=ORANGE, linestyle="--", linewidth=1, label="if blank")
        axes.legend(fontsize=8)
    axes.set_title(label(effect.column, 26), size=10)
    axes.tick_params(labelsize=8.5)


def _curves(account: Account, figure: Figure) -> None:
    effects = account.effects[:MOST_PANELS]
    columns = 2 if len(effects) == 4 else min(len(effects), 3)
    rows = -(-len(effects) // columns)
    figure.set_size_inches(WIDTH, 0.5 + 2.1 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, effect in zip(panels, effects, strict=False):
        _effect(axes, effect)
    for axes in panels[len(effects) :]:
        axes.remove()
    figure.supylabel(label(account.output, 14 + 18 * rows), size=10)


def _strengths(accounts: list[Account], figure: Figure) -> None:
    table = pd.DataFrame([{effect.column: effect.strength for effect in a.effects} for a in accounts[:MOST_DESCRIBED]])
    table = table[table.sum().nlargest(MOST_COLUMNS).index]
    figure.set_size_inches(WIDTH, 1.8 + 0.24 * len(table))
    axes = figure.subplots()
    mesh = axes.pcolormesh(table.to_numpy(), cmap="Blues", vmin=0, edgecolors="#e7eaee", linewidth=0.5)
    names = [label(account.subject.split(" of ", 1)[1], 24) for account in accounts[: len(table)]]
    axes.set_yticks(np.arange(len(table)) + 0.5, names)
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, [label(name, 20) for name in table], rotation=40, ha="right")
    axes.invert_yaxis()
    axes.grid(visible=False)
    bar = figure.colorbar(mesh, label="Range of the effect")
    bar.outline.set_color(GREY)
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]


def draw_equations(accounts: list[Account], measure: str) -> dict[str, str]:
    figures = {"fidelity": svg(partial(_ladders, accounts, measure))}
    if any(account.effects for account in accounts):
        figures["effects"] = svg(partial(_curves, accounts[0]) if len(accounts) == 1 else partial(_strengths, accounts))
    return figures
