"""Turns typed columns into the matrices that models read. Everything here is learnt from training rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ensemble_automator.data.schema import Column
from ensemble_automator.data.text import key, keys, spellings

MAX_LEVELS = 1_000  # of a category, for trees; rarer values count as "other"
MAX_INDICATORS = 50  # of a category, for the dense matrix

_DATE_PARTS = {
    "year": lambda times: 1970 + (times - pd.Timestamp(0)).dt.total_seconds() / (365.2425 * 86_400),
    "month": lambda times: times.dt.month,
    "weekday": lambda times: times.dt.day_of_week + 1,
    "hour": lambda times: times.dt.hour,
}


@dataclass(frozen=True)
class Encoded:
    codes: np.ndarray  # (n, c) for trees: standardised numbers, blank flags, and one code for each category
    dense: np.ndarray  # (n, d) for everything else: categories spread into indicators
    categorical: list[int]  # the columns of `codes` that hold categories

    def take(self, rows: np.ndarray) -> "Encoded":
        return Encoded(self.codes[rows], self.dense[rows], self.categorical)


@dataclass(frozen=True)
class Number:
    """A numeric column, or one part of a date. A blank takes the median, and a flag if training had blanks."""

    name: str
    column: str
    part: str | None
    median: float
    scale: float
    low: float
    high: float
    flag_blanks: bool

    def encode(self, values: np.ndarray) -> Iterator[np.ndarray]:
        # A model may follow a trend a little way beyond the training range, but not to absurdity.
        reach = (self.high - self.low) * (2 if self.part == "year" else 0.5)  # new rows are later by their nature
        held = np.clip(np.where(np.isnan(values), self.median, values), self.low - reach, self.high + reach)
        yield (held - self.median) / self.scale
        if self.flag_blanks:
            yield np.isnan(values)


@dataclass(frozen=True)
class Category:
    name: str
    levels: list[str]  # commonest first
    keep_case: bool
    flag_blanks: bool
    complete: bool  # the levels are all the values that training had

    def respell(self, text: pd.Series) -> pd.Series:
        """Known values in their usual spelling, others as they are."""
        usual = {key(level, self.keep_case): level for level in self.levels}
        return keys(text, self.keep_case).map(usual).astype("str").fillna(text)

    def encode(self, text: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Codes (n,), with NaN for other values, and indicators (n, levels). A blank is a level if training had any."""
        codes = pd.Index(self.levels, dtype="str").get_indexer(text)
        if self.flag_blanks:
            codes = np.where(text.isna(), 0, np.where(codes < 0, -1, codes + 1))
        width = min(len(self.levels) + self.flag_blanks, MAX_INDICATORS)
        return np.where(codes < 0, np.nan, codes), codes[:, None] == np.arange(width)


def _numbers(values: pd.Series, part: str | None) -> np.ndarray:
    return (_DATE_PARTS[part](values) if part else values).to_numpy(dtype=np.float64, na_value=np.nan)


@dataclass(frozen=True)
class Encoder:
    numbers: list[Number]
    categories: list[Category]

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, columns: list[Column]) -> Self:
        numbers, categories = [], []
        for column in columns:
            values, blanks = rows[column.name], bool(rows[column.name].isna().any())
            if column.kind == "category":
                seen = spellings(values, column.keep_case)
                levels = list(seen["spelling"][:MAX_LEVELS])
                categories.append(Category(column.name, levels, column.keep_case, blanks, len(levels) == len(seen)))
                continue
            for part in _DATE_PARTS if column.kind == "date" else [None]:
                known = _numbers(values.dropna(), part) if values.notna().any() else np.zeros(1)
                leading = part in (None, "year")
                if leading or np.ptp(known) > 0:
                    name = f"{part}({column.name})" if part else column.name
                    name += "" if name == column.name or name not in rows.columns else " "
                    scale = known.std() if np.ptp(known) > 0 else 1
                    summary = map(float, (np.median(known), scale, known.min(), known.max()))
                    median, scale, low, high = summary
                    numbers.append(Number(name, column.name, part, median, scale, low, high, blanks and leading))
        return cls(numbers, categories)

    def readable(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The features in the user's units, blanks still blank: floats for numbers and date parts, else text."""
        columns = {number.name: _numbers(rows[number.column], number.part) for number in self.numbers}
        columns |= {category.name: category.respell(rows[category.name]).array for category in self.categories}
        return pd.DataFrame(columns, index=rows.index)

    def encode(self, readable: pd.DataFrame) -> Encoded:
        numeric = [
            part.astype(np.float32)
            for number in self.numbers
            for part in number.encode(readable[number.name].to_numpy())
        ]
        coded = [category.encode(readable[category.name]) for category in self.categories]
        return Encoded(
            codes=np.column_stack(numeric + [codes.astype(np.float32) for codes, _ in coded]),
            dense=np.column_stack(numeric + [indicators.astype(np.float32) for _, indicators in coded]),
            categorical=list(range(len(numeric), len(numeric) + len(coded))),
        )

    def unseen(self, readable: pd.DataFrame) -> dict[str, pd.Series]:
        """By column, the cells that hold a category which training never had."""
        cells = {c.name: readable[c.name].dropna().pipe(lambda v, c=c: v[~v.isin(c.levels)]) for c in self.categories}
        return {c.name: cells[c.name] for c in self.categories if c.complete and len(cells[c.name])}
