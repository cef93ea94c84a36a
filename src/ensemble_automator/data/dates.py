"""Dates as people write them: ISO 8601, 31/12/2024, 12/31/24 and 31 Dec 2024, with or without a time."""

from typing import Literal

import pandas as pd

DateOrder = Literal["day-first", "month-first"]

_TIME = r"(?:,?[T ]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])? ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = rf"(?:[12]\d{{3}}|9999)(?:[-/.]\d{{1,2}}[-/.]\d{{1,2}}{_TIME}|-(?:0[1-9]|1[0-2]))"
_NAMED = rf"(?:[A-Za-z]+,? )?(?:{_DAY}[ -]?{_MONTH},?[ -]?|{_MONTH}-)(?:\d\d){{1,2}}{_TIME}"
_NAME_FIRST = rf"(?:[A-Za-z]+,? )?{_MONTH} (?:{_DAY},? )?\d{{4}}{_TIME}"
_YEAR_LAST = rf"\d{{1,2}}[-/.]\d{{1,2}}[-/.](?:\d\d){{1,2}}{_TIME}"
_MONTH_ONLY = r"(?:0[1-9]|1[0-2])/[12]\d{3}"
_BEFORE_YEAR = r"^((?:[A-Za-z]+,? )?(?:\d\d?[-/.]\d\d?[-/.]|\d\d?[a-z.]{0,2}[ -]?[A-Za-z]{3,9}\.?,?[ -]?|[A-Za-z]{3}-))"


def look_like_dates(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(f"(?:{_YEAR_FIRST}|{_NAMED}|{_NAME_FIRST}|{_YEAR_LAST}|{_MONTH_ONLY})")


def _day_and_month(text: pd.Series) -> pd.DataFrame:
    """The first two numbers of the cells that end in a year."""
    return text[text.str.fullmatch(_YEAR_LAST)].str.extract(r"^(\d+)\D(\d+)").astype(int)


def date_orders(text: pd.Series) -> set[DateOrder]:
    """The orders that fit a column's cells best: both for 01/02/2024, none where the order makes no difference."""
    parts = _day_and_month(text.drop_duplicates())
    if (parts[0] == parts[1]).all():
        return set()
    fits: dict[DateOrder, int] = {"day-first": (parts[1] <= 12).sum(), "month-first": (parts[0] <= 12).sum()}
    return {order for order, count in fits.items() if count == max(fits.values())}


def parse_dates(text: pd.Series, order: DateOrder | None) -> pd.Series:
    """UTC times from text with no blanks. A cell that is no date in this order becomes NaT."""
    codes, distinct = pd.factorize(text)
    written = pd.Series(distinct)
    written = written.where(look_like_dates(written))
    for century, decades in (("20", "0-3"), ("19", "4-9")):  # fixed, where the parser's rule moves with today's date
        written = written.str.replace(rf"{_BEFORE_YEAR}([{decades}]\d)([ ,T]|$)", rf"\g<1>{century}\2\3", regex=True)
    # Year first, since the parser would otherwise quietly swap a day and month that do not fit the order.
    month, day = (2, 1) if order == "day-first" else (1, 2)
    written = written.str.replace(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", rf"\3-\{month}-\{day}", regex=True)
    times = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    rest = written[times.isna() & ~written.str.match(r"\d{4}\D(?:1[3-9]|[2-9]\d)")].dropna()
    if len(rest):
        times = times.fillna(pd.to_datetime(rest, format="mixed", utc=True, errors="coerce").dt.as_unit("us"))
    return pd.Series(times.dt.tz_localize(None).to_numpy()[codes], index=text.index)
