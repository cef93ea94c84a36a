"""What an equation reads from a table: numbers held to a domain, and conditions that are 1 or 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Literal

import numpy as np
import pandas as pd

from ensemble_automator.columns import Columnar
from ensemble_automator.explain.expression import Span
from ensemble_automator.explain.notation import number, quoted, significant

MAX_LEVELS = 30  # of one column
MARGIN = 0.05  # of a column's range, on each side
_LARGEST = 1e300


def widened(low: float, high: float, margin: float = MARGIN) -> Span:
    """A range with room for new rows. It comes at most half way to zero, so that roots and ratios stay defined."""
    low, high = float(low), float(high)
    room = margin * high - margin * low
    return low - (min(room, low / 2) if low >= 0 else room), high + (min(room, -high / 2) if high <= 0 else room)


def _digits(low: float, high: float) -> int:
    """A few more than tell the two apart."""
    return 3 + int(np.clip(np.log10(max(-low, high) / (high / 2 - low / 2) / 2), 0, 14)) if low < high else 17


def rounded_outwards(low: float, high: float) -> Span:
    low, high = (float(np.clip(end, -_LARGEST, _LARGEST)) for end in (low, high))
    down, up = (Context(_digits(low, high), rounding).create_decimal for rounding in (ROUND_FLOOR, ROUND_CEILING))
    return float(down(repr(low))), float(up(repr(high)))


def as_levels(cells: pd.Series) -> pd.Series:
    """Categories as text, in which 2.0 is 2: pandas makes floats of whole numbers that have a blank among them."""
    if cells.dtype == "str":
        return cells
    codes, distinct = pd.factorize(cells)
    levels = [number(float(value)) if isinstance(value, float | np.floating) else str(value) for value in distinct]
    return pd.Series(pd.array(levels, dtype="str").take(codes, allow_fill=True), cells.index)


@dataclass(frozen=True)
class Domain:
    """A number is clipped to [low, high] before it is used, and a blank takes the value `blank`."""

    low: float
    high: float
    blank: float

    def hold(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(np.where(np.isnan(values), self.blank, values), self.low), self.high)

    def __str__(self) -> str:
        return f"{number(self.low)} to {number(self.high)}, blank = {number(self.blank)}"


@dataclass(frozen=True)
class Input:
    column: str
    kind: Literal["number", "equals", "blank"]
    mean: float  # on the rows that were fitted
    level: str = ""  # the category that it equals
    domain: Domain | None = None  # of a number

    def __call__(self, rows: Columnar) -> np.ndarray:
        cells = rows[self.column]
        if self.domain:
            return self.domain.hold(np.asarray(cells, np.float64))
        if self.kind == "blank":
            return np.asarray(pd.isna(cells), np.float64)
        return np.asarray((as_levels(cells) if isinstance(cells, pd.Series) else cells) == self.level, np.float64)

    @property
    def span(self) -> Span:
        return (self.domain.low, self.domain.high) if self.domain else (0.0, 1.0)

    @property
    def name(self) -> str:
        """Of its sympy symbol."""
        return self.column if self.domain else str(self)

    def __str__(self) -> str:
        name = quoted(self.column)
        return {"number": name, "equals": f"[{name} = {self.level}]", "blank": f"[{name} is blank]"}[self.kind]


def _of_column(name: str, cells: pd.Series) -> Iterator[Input]:
    least = max(min(3, len(cells) // 5), len(cells) // 500, 1)  # a condition must hold this often, and fail as often
    if least <= (blanks := int(cells.isna().sum())) <= len(cells) - least:
        yield Input(name, "blank", blanks / len(cells))
    if cells.dtype.kind != "f":
        counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        common = counts[counts.between(least, len(cells) - least)]
        # Of two values with no blanks, the rarer says it all.
        for level, count in common.iloc[int(len(counts) == 2 and not blanks) : MAX_LEVELS].items():
            yield Input(name, "equals", count / len(cells), level)
        return
    known = cells.dropna().to_numpy()
    if len(known) and (low := float(known.min())) < (high := float(known.max())):
        is_flag = ((known == low) | (known == high)).all()
        span = rounded_outwards(*widened(low, high, 0 if is_flag else MARGIN))
        domain = Domain(*span, significant(np.quantile(known, 0.5, method="lower"), _digits(*span) + 1))
        yield Input(name, "number", float((domain.hold(cells.to_numpy()) / len(cells)).sum()), domain=domain)


def inputs_of(rows: pd.DataFrame) -> list[Input]:
    """Float columns are numbers and all others are categories. Either may have blanks."""
    return [each for name, cells in rows.items() for each in _of_column(name, cells)]


def read(inputs: list[Input], rows: Columnar) -> np.ndarray:
    """(inputs, rows)"""
    return np.array([each(rows) for each in inputs]).reshape(len(inputs), len(rows))
