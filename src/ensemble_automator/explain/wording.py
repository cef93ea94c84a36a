"""What an equation says overall: each column's average effect, as a curve and as a sentence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.inputs import read
from ensemble_automator.explain.notation import amount, word_in

MAX_ROWS = 300  # that an effect is averaged over
POINTS = 25
OTHERS = "any other"
_SLIGHT = 0.12  # of a curve's range: a smaller turn goes unmentioned
_DEPENDS = 0.3  # an effect that differs between rows by more than this share of itself is said to depend on others


@dataclass(frozen=True)
class Effect:
    """The equation's mean output if one column had each of some values in every row (its partial dependence)."""

    column: str
    values: np.ndarray | list[str]  # numbers, or the categories that the equation names and then OTHERS
    outputs: np.ndarray
    low: np.ndarray  # the band that holds the same curve for eight rows in ten, each centred on the mean curve
    high: np.ndarray
    blank: float | None  # the output for a blank number, where the equation has a term for it
    partners: list[str]  # the columns that change the effect

    @property
    def strength(self) -> float:
        return float(np.ptp([*self.outputs, *([] if self.blank is None else [self.blank])]))


def _partners(equation: Equation, column: str, ends: np.ndarray) -> list[str]:
    """The columns that do most to change the effect between the column's two `ends` (inputs, 2, rows)."""

    def gaps(values: np.ndarray) -> np.ndarray:
        return equation.at(values[:, 1]) - equation.at(values[:, 0])

    changes = {}
    for other in equation.columns:
        is_other = np.array([each.column == other != column for each in equation.inputs])[:, None, None]
        changes[other] = np.abs(gaps(np.where(is_other, ends[:, :, ::-1], ends)) - gaps(ends)).mean()
    return [other for other, change in changes.items() if change > _DEPENDS * max(changes.values())]


def _effect(equation: Equation, column: str, cells: pd.Series, values: np.ndarray) -> Effect:
    own = {at: each for at, each in enumerate(equation.inputs) if each.column == column}
    has_blank = any(each.kind == "blank" for each in own.values())
    if cells.dtype.kind == "f" and (domain := equation.domains.get(column)):
        known = domain.hold(cells.dropna().to_numpy() if cells.nunique() > 1 else np.array([-np.inf, np.inf]))
        grid = np.unique(np.quantile(known, np.linspace(0.05, 0.95, POINTS), method="nearest"))
        points: np.ndarray | list[str] = grid if len(grid) > 1 else np.unique([known.min(), known.max()])
        settings = pd.DataFrame({column: [*points, np.nan]})
    else:
        levels = [each.level for each in own.values() if each.kind == "equals"]
        rest = cells[cells.notna() & ~cells.isin(levels)].unique() if levels else [OTHERS, OTHERS]
        points = [*levels, *([str(rest[0]) if len(rest) == 1 else OTHERS] if len(rest) or len(levels) == 1 else [])]
        settings = pd.DataFrame({column: [*points, None] if cells.dtype.kind != "f" else [0.0, np.nan]})
    spread = np.tile(values, len(settings))
    for at, each in own.items():
        spread[at] = np.repeat(each(settings), values.shape[1])
    curves = equation.at(spread).reshape(len(settings), -1)
    mean, centred = curves.mean(axis=1), curves[:-1] - curves[:-1].mean(axis=0)
    low, high = np.quantile(centred, [0.1, 0.9], axis=1) + mean[:-1].mean()
    ends = spread.reshape(len(spread), len(settings), -1)[:, [mean[:-1].argmin(), mean[:-1].argmax()]]
    depends = (high - low).max() > _DEPENDS * np.ptp(mean[:-1])
    partners = _partners(equation, column, ends) if depends else []
    return Effect(column, points, mean[:-1], low, high, mean[-1] if has_blank else None, partners)


def effects(equation: Equation, rows: pd.DataFrame) -> list[Effect]:
    """Of each column, the strongest first."""
    values = read(equation.inputs, rows.iloc[:: len(rows) // MAX_ROWS + 1])
    found = [_effect(equation, column, rows[column], values) for column in equation.columns]
    return sorted(found, key=lambda effect: -effect.strength)


def _moves(change: float) -> str:
    return f"{'rises' if change > 0 else 'falls'} by {amount(abs(change), 3)}"


def _about_number(effect: Effect, output: str) -> str:
    x, y = np.asarray(effect.values), effect.outputs
    if (flag := word_in(effect.column)) and x.tolist() == [0, 1]:
        return f"Where {flag[0]} has '{flag[1]}', {output} is {_gap(y[1] - y[0])}"
    places = [amount(value, 4 + int(np.log10(max(np.abs(x).max() / (np.ptp(x) or np.inf), 1)))) for value in x]
    start = f"As {effect.column} goes from {places[0]} to {places[-1]}, {output}"
    least = _SLIGHT * np.ptp(y)
    turns = [
        at for at in sorted({int(y.argmax()), int(y.argmin())}) if min(abs(y[at] - y[0]), abs(y[at] - y[-1])) > least
    ]
    travel = np.abs(np.diff(y)).sum()
    if travel > (1 + 2 * _SLIGHT) * np.abs(np.diff(y[[0, *turns, -1]])).sum():
        return f"{start} rises and falls several times, over a range of {amount(np.ptp(y), 3)}"
    if turns:
        legs = [f"{_moves(y[b] - y[a])} up to {places[b]}" for a, b in zip([0, *turns], turns, strict=False)]
        return f"{start} {', then '.join(legs)}, then {_moves(y[-1] - y[turns[-1]])}"
    done, along = (y - y[0]) / (y[-1] - y[0]), (x - x[0]) / (x[-1] - x[0])
    early, late = int((done >= 0.8).argmax()), int((done > 0.2).argmax()) - 1
    if len(x) > 3 and along[early] < 0.5:
        return f"{start} {_moves(y[-1] - y[0])}, mostly up to {places[early]}"
    if len(x) > 3 and along[late] > 0.5:
        return f"{start} {_moves(y[-1] - y[0])}, mostly above {places[late]}"
    return f"{start} {_moves(y[-1] - y[0])}"


def _gap(change: float) -> str:
    return f"{amount(abs(change), 3)} {'higher' if change > 0 else 'lower'}"


def _about_category(effect: Effect, output: str) -> str:
    *named, last = effect.values
    gaps = [f"{_gap(y - effect.outputs[-1])} for {level}" for level, y in zip(named, effect.outputs, strict=False)]
    base = "the other rows" if last == OTHERS else last
    return f"By {effect.column}, {output} is {', and '.join(gaps)} than for {base}"


def sentence(effect: Effect, output: str) -> str:
    said = []
    if np.ptp(effect.outputs) > 0:
        about = _about_category if isinstance(effect.values, list) else _about_number
        said.append(
            about(effect, output) + (f"; how much depends on {', '.join(effect.partners)}" * bool(effect.partners))
        )
    if effect.blank is not None:
        said.append(
            f"Where {effect.column} is blank, {output} is {_gap(effect.blank - np.median(effect.outputs))} than usual"
        )
    return ". ".join(said or [f"{effect.column} matters only at its extremes"]) + "."


def describe(equation: Equation, rows: pd.DataFrame, output: str) -> list[str]:
    return [sentence(effect, output) for effect in effects(equation, rows)]
