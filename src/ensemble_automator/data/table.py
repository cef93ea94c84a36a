"""A table as it was read, and its columns as numbers or dates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype, is_timedelta64_dtype

from ensemble_automator.data.dates import DateOrder, date_orders, parse_dates
from ensemble_automator.data.numbers import decimal_marks, parse_numbers, plain_numbers, quantities
from ensemble_automator.data.text import name_key
from ensemble_automator.errors import InputError, listing, suggestion

LARGEST = 1e100  # beyond this, squares and cubes overflow
UNNAMED = "Unnamed: "  # pandas names such columns so, and files carry the name on


@dataclass(frozen=True)
class ReadOptions:
    """Answers to what a file can leave open."""

    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None


def holds_numbers(cells: pd.Series) -> bool:
    return is_numeric_dtype(cells) or is_timedelta64_dtype(cells)


@dataclass
class Table:
    """Cells under unique text names. A file's rows are indexed by their row number in it; a frame keeps its index."""

    name: str
    cells: pd.DataFrame
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None
    repeated: frozenset[str] = frozenset()  # names that the header gave more than once
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.cells.columns:
            names.setdefault(name_key(column), []).append(column)
        return names

    def matches(self, name: str) -> list[str]:
        return [name] if name in self.cells.columns else self._by_key.get(name_key(name), [])

    def find(self, name: str) -> str:
        """The column of this name, whatever its case and spacing."""
        found = self.matches(name)
        if not found:
            raise InputError(f"{self.name} has no column {name!r}. {suggestion(name, self.cells.columns)}")
        if len(found) > 1:
            raise InputError(f"In {self.name}, {name!r} could be any of {listing(found)}. Use the exact name.")
        return found[0]

    def refuse(self, column: str, position: int, problem: str) -> NoReturn:
        value = self.cells[column].iloc[[position]].tolist()[0]
        raise InputError(f"{self.name}, row {self.cells.index[position]}, column {column!r}: {value!r} {problem}")

    def numbers(self, column: str, advice: str = "Correct the cell or leave it empty.") -> pd.Series:
        """Floats, with NaN for blanks. Any other cell is refused."""
        cells = self.cells[column]
        written = np.zeros(len(cells), bool)  # text that must turn out to be a number
        if holds_numbers(cells):
            cells = cells.dt.total_seconds() if is_timedelta64_dtype(cells) else cells
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        elif (plain := self.plain_numbers(column)) is not None:
            values = plain
        else:
            text = quantities(cells)
            values = np.full(len(cells), np.nan)
            values[text.index], written[text.index] = parse_numbers(text, self._decimal(column, text)), True
        if (wrong := (written & np.isnan(values)) | (np.abs(values) > LARGEST)).any():
            self.refuse(column, int(wrong.argmax()), f"is not a finite number. {advice}")
        return pd.Series(values, index=self.cells.index)

    def plain_numbers(self, column: str) -> np.ndarray | None:
        return None if self.options.decimal == "," else plain_numbers(self.cells[column])

    def _decimal(self, column: str, text: pd.Series) -> str:
        if self.options.decimal:
            return self.options.decimal
        marks = decimal_marks(text)
        if len(marks) > 1 and len(self._decimal_marks) == 1:
            marks = self._decimal_marks
        if len(marks) > 1:
            # Nothing in the file settles it. Commas between cells suggest the point, and semicolons leave it open.
            doubtful = text.str.contains("[.,]" if self.separator == ";" else ",")
            if self.separator != "," and doubtful.any():
                self.refuse(
                    column, doubtful.idxmax(), "could be a decimal or thousands. Pass --decimal . or --decimal ,"
                )
            return "."
        return next(iter(marks), ".")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that any column settles on."""
        each = (decimal_marks(quantities(cells)) for _, cells in self.cells.items() if not holds_numbers(cells))
        return {mark for marks in each if len(marks) == 1 for mark in marks}

    def date_order(self, column: str, usual: DateOrder | None = None) -> DateOrder | None:
        """The order of day and month: as told, as the column or the file shows, or else the `usual` one."""
        if self.options.date_order or is_datetime64_any_dtype(self.cells[column]):
            return self.options.date_order
        text = quantities(self.cells[column])
        orders = date_orders(text)
        if len(orders) > 1 and len(self._date_orders) == 1:
            orders = self._date_orders
        if len(orders) > 1 and not usual:
            position = next(at for at, cell in text.items() if date_orders(pd.Series([cell], dtype="str")))
            self.refuse(column, position, "could be read two ways. Pass --date-order day-first or month-first.")
        return next(iter(orders)) if len(orders) == 1 else usual

    @cached_property
    def _date_orders(self) -> set[DateOrder]:
        each = (date_orders(quantities(cells)) for _, cells in self.cells.items() if not holds_numbers(cells))
        return {order for orders in each if len(orders) == 1 for order in orders}

    def dates(self, column: str, usual: DateOrder | None = None) -> pd.Series:
        """UTC times, with NaT for blanks. Any other cell is refused."""
        cells = self.cells[column]
        if is_datetime64_any_dtype(cells):
            return pd.to_datetime(cells, utc=True).dt.tz_localize(None).astype("datetime64[us]")
        times = parse_dates(quantities(cells), self.date_order(column, usual))
        if times.isna().any():
            self.refuse(column, times.isna().idxmax(), "is not a date. Write it as 2024-12-31 or leave it empty.")
        return times.reindex(pd.RangeIndex(len(cells))).set_axis(cells.index)
