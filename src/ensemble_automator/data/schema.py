"""What each column is, and how a later table is read as the first one was."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype

from ensemble_automator.columns import Columns
from ensemble_automator.data.dates import DateOrder, look_like_dates
from ensemble_automator.data.numbers import CODE, decimal_marks, parse_numbers, quantities
from ensemble_automator.data.pictures import read_pictures
from ensemble_automator.data.table import ADVICE, Table
from ensemble_automator.data.text import BLANKS, as_categories, as_text, cased_codes
from ensemble_automator.errors import InputError, listing, suggestion

Kind = Literal["number", "category", "date", "text", "image"]
PLURALS = {"number": "Numbers", "category": "Categories", "date": "Dates", "text": "Texts", "image": "Images"}
_SAMPLE = 10_000
_BLANKS_BESIDE_CODES = tuple(blank for blank in BLANKS if blank != "na")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    # How the training file wrote it, for later files that leave that open or differ:
    decimal: str | None = None
    unit: str = ""
    date_order: DateOrder | None = None
    keep_case: bool = False
    keep_na: bool = False  # "NA" is a code here, as it is beside "EU"

    def read(self, table: Table, advice: str = ADVICE) -> pd.Series:
        dtype = {"category": "str", "image": object}.get(self.kind)
        return pd.Series(self.values(table, advice), table.cells.index, dtype, self.name, copy=False)

    def values(self, table: Table, advice: str = ADVICE) -> Any:
        """An array of floats, times or text, with blanks missing; or of the paths of images."""
        name = table.find(self.name)
        if self.kind == "image":
            return table.files(name).to_numpy()
        if self.kind == "text":
            return as_text(table.cells[name], ("",)).array
        if self.kind == "number":
            return self._in_unit(table, name, table.floats(name, advice, self.decimal))
        if self.kind == "date":
            return table.dates(name, self.date_order).to_numpy()
        return as_categories(table.objects(name), _BLANKS_BESIDE_CODES if self.keep_na else BLANKS)

    def decoded(self, values: pd.Series) -> pd.Series:
        """What `read` gave, with a Picture for each path."""
        return pd.Series(read_pictures(values.tolist()), values.index) if self.kind == "image" else values

    def _in_unit(self, table: Table, name: str, values: np.ndarray) -> np.ndarray:
        unit = table.unit(name)
        if unit != self.unit and (unit == "%" or (unit and self.unit)):
            trained = f"in {self.unit!r}" if self.unit else "without it"
            raise InputError(
                f"In {table.name}, {name!r} is in {unit!r}, but the model learnt it {trained}. Convert it."
            )
        if self.unit == "%" and not unit and (whole := np.abs(values) > 1).any():
            table.refuse(name, int(whole.argmax()), "has no percent sign, as it had at training. Write 12% or 0.12.")
        return values


def kind_of(table: Table, name: str) -> Kind:
    """A column with nine numbers or dates in ten is of that kind, so that a stray cell is reported, not absorbed."""
    cells = table.cells[name]
    if is_datetime64_any_dtype(cells):
        return "date"
    if is_bool_dtype(cells) or isinstance(cells.dtype, pd.CategoricalDtype):
        return "category"
    if table.is_plain(name):
        return "number"
    text = quantities(cells)
    text = text.iloc[:: len(text) // _SAMPLE + 1]
    distinct = text.drop_duplicates()
    if text.empty:
        return "category"
    if look_like_dates(text).mean() >= 0.9:
        return "date"
    is_number = parse_numbers(distinct, max(decimal_marks(distinct), default=".")).notna()
    is_code = distinct.str.fullmatch(CODE).any()
    # A stray among few values, such as 0, 1 and "yes", shows in the rows but not among the distinct values.
    mostly = is_number.mean() >= 0.9 or text.isin(distinct[is_number]).mean() >= 0.99
    return "number" if mostly and not is_code else "category"


def infer_column(table: Table, name: str, kind: Kind | None = None, keep_case: bool | None = None) -> Column:
    kind = kind or kind_of(table, name)
    if kind == "date":
        return Column(name, kind, date_order=table.date_order(name))
    if kind == "number":
        decimal = table.options.decimal or ("," if not table.is_plain(name) and table.decimal(name) == "," else None)
        return Column(name, kind, decimal, table.unit(name))
    text = as_text(table.cells[name], ("",)).dropna()
    distinct = text.drop_duplicates()
    codes = distinct[distinct.str.fullmatch("[A-Z]{2}") & ~distinct.isin(["NO", "OK"])]
    return Column(
        name,
        kind,
        keep_case=bool(cased_codes(text)) if keep_case is None else keep_case,
        keep_na=len(codes) > 1 and "NA" in set(codes),
    )


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, and the ID columns that are handed back beside its predictions."""

    target: str
    features: list[Column]
    ids: list[str]
    repeated: list[str]  # names that the training file had more than once

    @property
    def media(self) -> list[Column]:
        return [column for column in self.features if column.kind in ("text", "image")]

    @property
    def image(self) -> Column | None:
        return next((column for column in self.features if column.kind == "image"), None)

    def decoded(self, rows: Columns) -> Columns:
        """What `read` gave, with a Picture for each path. It is a step of its own, so that it can go by batches."""
        if not (image := self.image):
            return rows
        return Columns(rows.arrays | {image.name: read_pictures(rows[image.name].tolist())}, len(rows))

    def frame(self, table: Table) -> pd.DataFrame:
        """The features as training holds them."""
        self._check(table)
        return pd.DataFrame({own.name: own.decoded(own.read(table)).array for own in self.features}, table.cells.index)

    def read(self, table: Table) -> Columns:
        """The features, typed, under their names at training."""
        self._check(table)
        return Columns({column.name: column.values(table) for column in self.features}, len(table.cells))

    def _check(self, table: Table) -> None:
        missing = [column.name for column in self.features if not table.matches(column.name)]
        if missing:
            spare = set(table.cells.columns) - {name for f in self.features for name in table.matches(f.name)}
            hint = (
                suggestion(missing[0], sorted(spare)) if spare else "Cells may be empty, but not whole columns absent."
            )
            raise InputError(f"{table.name} lacks {listing(missing)}, which the model needs. {hint}")
        for column in self.features if table.repeated else ():
            if table.find(column.name) in table.repeated and column.name not in self.repeated:
                raise InputError(f"{table.name} has more than one column called {column.name!r}. Keep only one.")

    def read_ids(self, table: Table) -> Columns:
        """Those of the ID columns that the table has, untouched."""
        found = {name: matches[0] for name in self.ids if (matches := table.matches(name))}
        cells = {
            name: table.column(own).map(str) if table.holds_files(own) else table.column(own)
            for name, own in found.items()
        }
        return Columns({name: own.array.copy() for name, own in cells.items()}, len(table.cells))
