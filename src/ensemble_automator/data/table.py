"""A table as it was read, and its columns as numbers or dates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import expanduser, isfile
from pathlib import Path
from typing import Any, Literal, NoReturn, Self, get_args

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from ensemble_automator.data.dates import DateOrder, date_orders, parse_dates
from ensemble_automator.data.numbers import decimal_marks, parse_numbers, plain_numbers, quantities, unit_of
from ensemble_automator.data.pictures import Sent
from ensemble_automator.data.text import as_text, name_key
from ensemble_automator.errors import InputError, listing, suggestion

ADVICE = "Correct the cell or leave it empty."
LARGEST = 1e100  # beyond this, squares and cubes overflow
_FEW_CELLS = 500
UNNAMED = "Unnamed: "  # pandas names such columns so, and files carry the name on


@dataclass(frozen=True)
class ReadOptions:
    """Answers to what a file can leave open."""

    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: DateOrder | None = None

    def __post_init__(self) -> None:
        for name, choices in (("decimal", (".", ",")), ("date_order", get_args(DateOrder))):
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {listing(choices)}, not {getattr(self, name)!r}.")


def _holds_numbers(cells: pd.Series) -> bool:
    return cells.dtype.kind in "fim" or is_numeric_dtype(cells)


def _located(folder: Path, path: str) -> str | None:
    spellings = (str(folder / expanduser(own)) for own in (path, path.replace("\\", "/")))  # noqa: PTH111
    return next(filter(isfile, spellings), None)  # unlike Path's, these two take any text without raising


@dataclass
class Table:
    """Cells under unique text names. A file's rows are indexed by their row number in it; a frame keeps its index."""

    name: str
    cells: pd.DataFrame
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None
    repeated: frozenset[str] = frozenset()  # names that the header gave more than once
    notes: list[str] = field(default_factory=list)
    folder: Path = field(default_factory=Path)  # that paths in its cells start from
    # By row, where the source says so:
    parts: pd.Series | None = None  # train, calibration or test
    kin: pd.Series | None = None  # what rows from one origin share, which keeps them in one fold
    # For a piece of a file:
    is_partial: bool = False
    settled: dict[str, Any] = field(default_factory=dict)  # by column, the whole file's decimal mark or date order
    _columns: dict[str, pd.Series] = field(default_factory=dict, init=False)
    _plain: dict[str, np.ndarray | None] = field(default_factory=dict, init=False)

    def where(self, kept: np.ndarray) -> Self:
        parts, kin = (None if marks is None else marks[kept] for marks in (self.parts, self.kin))
        return replace(self, cells=self.cells[kept], parts=parts, kin=kin)

    def column(self, name: str) -> pd.Series:
        """`cells[name]`, which pandas would build anew each time."""
        if name not in self._columns:
            self._columns[name] = self.cells[name]
        return self._columns[name]

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(self.cells.columns.tolist())

    @cached_property
    def _boxed(self) -> dict[str, list[Any]]:
        """A small table's cells. Taking them all at once costs less than taking a few columns."""
        if self.cells.size > _FEW_CELLS:
            return {}
        return dict(zip(self._names, self.cells.to_numpy(object).T.tolist(), strict=True))

    def objects(self, column: str) -> list[Any]:
        return self._boxed.get(column) or np.asarray(self.column(column), object).tolist()

    def _boxed_numbers(self, column: str) -> np.ndarray | None:
        """If the cells are Python's own numbers and None, as in JSON."""
        if column not in self._boxed and self.column(column).dtype != object:
            return None
        cells = self.objects(column)
        if all(cell is None or (type(cell) in (float, int, bool) and not abs(cell) > LARGEST) for cell in cells):
            return np.array(cells, np.float64)
        return None

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.cells.columns:
            names.setdefault(name_key(column), []).append(column)
        return names

    def matches(self, name: str) -> list[str]:
        return [name] if name in self._names else self._by_key.get(name_key(name), [])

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

    def folder_of(self, paths: pd.Series) -> Path | None:
        """The folder that relative paths start from: the table's own, else the working one. None if neither fits."""
        some = paths.iloc[:: len(paths) // 20 + 1].dropna()
        found = {folder: sum(_located(folder, path) is not None for path in some) for folder in (self.folder, Path())}
        return max(found, key=found.__getitem__) if any(found.values()) else None

    def holds_files(self, column: str) -> bool:
        cells = self.column(column)
        return cells.dtype == object and len(cells) > 0 and isinstance(cells.iloc[0], Sent)

    def files(self, column: str) -> pd.Series:
        """Absolute paths, or the files that were sent in their place. A cell that names no file is refused."""
        if self.holds_files(column):
            return self.cells[column]
        paths = as_text(self.cells[column], ("",))
        folder = (self.folder_of(paths) or self.folder).resolve()
        located = pd.Series([_located(folder, path) for path in paths.fillna("")], paths.index, dtype=object)
        if (lost := located.isna().to_numpy()).any():
            others = f", nor do {lost.sum() - 1:,} other cells" if lost.sum() > 1 else ""
            self.refuse(column, int(lost.argmax()), f"names no file from {folder}{others}. Correct or remove the row.")
        return located

    def numbers(self, column: str, advice: str = ADVICE) -> pd.Series:
        return pd.Series(self.floats(column, advice), index=self.cells.index, copy=False)

    def floats(self, column: str, advice: str = ADVICE, usual: str | None = None) -> np.ndarray:
        """With NaN for blanks. Any other cell is refused."""
        if (values := self._boxed_numbers(column)) is not None:
            return values
        cells = self.column(column)
        written = np.zeros(len(cells), bool)  # text that must turn out to be a number
        if _holds_numbers(cells):
            cells = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
            values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        elif (plain := self._plain_numbers(column)) is not None:
            values = plain
        else:
            text = quantities(cells)
            values = np.full(len(cells), np.nan)
            values[text.index], written[text.index] = parse_numbers(text, self.decimal(column, usual)), True
        if (wrong := (written & np.isnan(values)) | (np.abs(values) > LARGEST)).any():
            self.refuse(column, int(wrong.argmax()), f"is not a finite number. {advice}")
        return values

    def _plain_numbers(self, column: str) -> np.ndarray | None:
        if column not in self._plain:
            self._plain[column] = None if self.options.decimal == "," else plain_numbers(self.cells[column])
        return self._plain[column]

    def is_plain(self, column: str) -> bool:
        """Whether the column holds numbers with no unit or decimal mark to settle."""
        return _holds_numbers(self.column(column)) or self._plain_numbers(column) is not None

    def unit(self, column: str) -> str:
        is_bare = self._boxed_numbers(column) is not None or self.is_plain(column)
        return "" if is_bare else unit_of(quantities(self.cells[column]))

    def shown(self, column: str, kind: str, beside: bool = True) -> set[Any]:
        """The decimal marks or the date orders that fit a column. The columns `beside` it may settle between two."""
        cells, is_date = self.cells[column], kind == "date"
        if is_datetime64_any_dtype(cells) or (not is_date and self.is_plain(column)):
            return set()
        if self.settled.get(column):
            return {self.settled[column]}
        own: set[Any] = date_orders(quantities(cells)) if is_date else decimal_marks(quantities(cells))
        if beside and len(own) > 1 and len(others := self._date_orders if is_date else self._decimal_marks) == 1:
            return set(others)
        return own

    def decimal(self, column: str, usual: str | None = None) -> str:
        """The decimal mark of a column of text: as told, as the column or the file shows, or else the `usual` one."""
        if self.options.decimal:
            return self.options.decimal
        if len(marks := self.shown(column, "number")) < 2:
            return next(iter(marks), usual or ".")
        # Nothing in the file settles it. Commas between cells suggest the point, and semicolons leave it open.
        if usual and not (usual == self.separator == ","):
            return usual
        doubtful = quantities(self.cells[column]).str.contains("[.,]" if self.separator == ";" or usual else ",")
        if doubtful.any() and (self.separator != "," or usual):
            self.refuse(column, doubtful.idxmax(), "could be a decimal or thousands. Pass --decimal . or --decimal ,")
        return "."

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that any column settles on."""
        shown = (decimal_marks(quantities(cells)) for _, cells in self.cells.items() if not _holds_numbers(cells))
        return {mark for marks in shown if len(marks) == 1 for mark in marks}

    def date_order(self, column: str, usual: DateOrder | None = None) -> DateOrder | None:
        """The order of day and month: as told, as the column or the file shows, or else the `usual` one."""
        if self.options.date_order or is_datetime64_any_dtype(self.cells[column]):
            return self.options.date_order
        if len(orders := self.shown(column, "date")) > 1 and not usual:
            text = quantities(self.cells[column])
            position = next(at for at, cell in text.items() if date_orders(pd.Series([cell], dtype="str")))
            self.refuse(column, position, "could be read two ways. Pass --date-order day-first or month-first.")
        return next(iter(orders)) if len(orders) == 1 else usual

    @cached_property
    def _date_orders(self) -> set[DateOrder]:
        shown = (date_orders(quantities(cells)) for _, cells in self.cells.items() if not _holds_numbers(cells))
        return {order for orders in shown if len(orders) == 1 for order in orders}

    def dates(self, column: str, usual: DateOrder | None = None) -> pd.Series:
        """UTC times, with NaT for blanks. Any other cell is refused."""
        cells = self.cells[column]
        if is_datetime64_any_dtype(cells):
            return pd.to_datetime(cells, utc=True).dt.tz_localize(None).astype("datetime64[us]")
        order = self.date_order(column, usual)
        if usual and order != usual and not self.options.date_order:
            self.notes.append(f"{column!r} was {usual} at training, but is read as {order}, which some cells need.")
        times = parse_dates(quantities(cells), order)
        if times.isna().any():
            self.refuse(column, times.isna().idxmax(), "is not a date. Write it as 2024-12-31 or leave it empty.")
        return times.reindex(pd.RangeIndex(len(cells))).set_axis(cells.index)
