"""Cells as text: what counts as blank, and which spellings are the same value."""

import re
import unicodedata
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from ensemble_automator.columns import each

BLANKS = ("", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "nat", "null", "?", "#div/0!", "#value!", "#ref!", "#num!")
# These can be real categories, but never numbers or dates.
NO_QUANTITY = (*BLANKS, "none", "missing", "unknown", "-", "--", "–", "—", ".")
_WHOLE = re.compile(r"([-+]?)0*(\d+?)(?:[.,]0{1,2})?")
_NOT_BLANK = ["Na", "Nan"]  # sodium, and a name
_TRUTHS = {"true": "1", "false": "0"}


def by_distinct(cells: pd.Series, convert: Callable[[object], str]) -> pd.Series:
    """Convert each distinct value once. Missing values stay missing."""
    try:
        codes, distinct = pd.factorize(cells)
    except TypeError:  # lists and dicts cannot be hashed
        codes, distinct = pd.factorize(cells.map(str, na_action="ignore"))
    converted = pd.array([convert(value) for value in distinct.tolist()], dtype="str")
    return pd.Series(converted.take(codes, allow_fill=True), index=cells.index, name=cells.name)


def spell(value: object) -> str:
    """A value as a spreadsheet shows it, so 3.0 is "3"."""
    return str(int(value)) if isinstance(value, float | np.floating) and float(value).is_integer() else str(value)


def as_text(cells: pd.Series, blanks: tuple[str, ...] = BLANKS) -> pd.Series:
    """Cells of any type as stripped text, with blanks missing."""
    text = (cells if cells.dtype == "str" else by_distinct(cells, spell)).str.strip()
    return text.mask(text.str.lower().isin(blanks) & ~text.isin(_NOT_BLANK))


def as_categories(cells: list[object], blanks: tuple[str, ...]) -> np.ndarray:
    """As `as_text`, into objects with None for blanks. It is much the quicker where the distinct values are few."""

    def convert(cell: object) -> str | None:
        text = "" if cell is None else spell(cell).strip()
        return None if text.lower() in blanks and text not in _NOT_BLANK else text

    try:
        return each(convert, cells)
    except TypeError:  # lists and dicts cannot be hashed
        return each(convert, [own if isinstance(own, Hashable) else str(own) for own in cells])


def key(value: object, keep_case: bool = False) -> str:
    """What spellings of one category share, whatever their case, spacing, Unicode form, or zeros as in 01 and 1.0."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1] + whole[2]
    return _TRUTHS.get(text.casefold(), text if keep_case else text.casefold())


def keys(text: pd.Series, keep_case: bool = False) -> pd.Series:
    return by_distinct(text, lambda value: key(value, keep_case))


def spellings(text: pd.Series, keep_case: bool = False) -> pd.DataFrame:
    """By key, commonest first: each category's usual `spelling`, its `count`, and its number of `forms`."""
    counts = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    table = pd.DataFrame({"spelling": counts.index, "count": counts.to_numpy()})
    merged = table.groupby(keys(table["spelling"], keep_case).rename("key")).agg(
        spelling=("spelling", "first"), count=("count", "sum"), forms=("count", "size")
    )
    return merged.sort_values("count", ascending=False, kind="stable")


def cased_codes(text: pd.Series) -> list[str]:
    """Short codes that differ only in case and are both common, as "Aa" and "AA" may be on purpose."""
    short = text[text.str.len() <= 2]
    counts = spellings(short, keep_case=True)
    for _, same in counts.groupby(counts.index.str.casefold()):
        if len(same) > 1 and same["count"].iloc[1] >= max(5, same["count"].iloc[0] / 3):
            return list(same["spelling"])
    return []


def name_key(name: object) -> str:
    """What spellings of one column name share, so that "Loan Status" finds "loan_status"."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name))).casefold()
