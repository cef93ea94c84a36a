"""Finds a table's header among titles and empty rows, and names its columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from ensemble_automator.data.numbers import parse_numbers, quantities
from ensemble_automator.data.table import UNNAMED, Table
from ensemble_automator.data.text import as_text, name_key
from ensemble_automator.errors import InputError

MAX_COLUMNS = 20_000
HEADER_WITHIN = 50  # rows
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def count_wanted(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({name_key(cell.strip(' "')) for cell in row} & {name_key(name) for name in wanted})


def header_row(top: list[list[str]], wanted: Sequence[str]) -> int:
    """The first row that names the most wanted columns, among those too wide to be a title."""
    widest = max(map(filled, top))
    wide = [at for at, row in enumerate(top) if filled(row) > widest / 2]
    return max(wide or [0], key=lambda at: count_wanted(top[at], wanted))


def below_header(read: Callable[[], Iterable[Table]], top: list[list[str]], header: int) -> Iterator[Table]:
    """Names the columns, and drops what is not data: empty rows, empty nameless columns and a closing total.

    `read` gives the rows under the header, in one table or in pieces.
    """
    held, kept = None, list[bool]()
    for table in read():
        holds = _holds(table.cells)
        if not held:
            names = [cell.strip(' "') for cell in (top[header] + [""] * holds.shape[1])[: holds.shape[1]]]
            kept = [bool(name) or used for name, used in zip(names, holds.any(), strict=True)]
            names = list(compress(names, kept))
            if titles := sum(filled(row) > 0 for row in top[:header]):
                table.notes.append(f"Took row {header + 1} as the header, and passed over {titles} above it.")
        table = replace(table, cells=table.cells.loc[holds.any(axis=1), kept])
        if held and len(table.cells):
            yield named(held, names)
        held = table if not held or len(table.cells) else held
    assert held
    if len(held.cells) > (0 if held.is_partial else 2) and _is_total(held.cells.iloc[-1], read):
        held.notes.append(f"Left out row {held.cells.index[-1]}, which is a total.")
        held.cells = held.cells.iloc[:-1]
    yield named(held, names)


def _holds(cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {at: own.notna() & (own.str.strip() != "" if own.dtype == "str" else True) for at, own in cells.items()}
    )


def _is_total(last: pd.Series, read: Callable[[], Iterable[Table]]) -> bool:
    """The last row opens with a word such as "Total", and has either nothing else or some column's sum."""
    last = as_text(last).dropna()
    if last.empty or not _TOTAL.fullmatch(last.iloc[0]):
        return False

    def sums(cells: pd.DataFrame) -> np.ndarray:
        columns = (parse_numbers(quantities(cells[at]), mark) for at in last.index[1:] for mark in ".,")
        return np.array([own.sum() for own in columns])

    own = sums(last.to_frame().T)
    return len(last) == 1 or bool(
        (np.isclose(own, sum(sums(table.cells) for table in read()) - own, 1e-3) & (own != 0)).any()
    )


def named(table: Table, header: Sequence[object]) -> Table:
    """Give every column a name of its own."""
    check_width(table.name, len(header))
    given = [str(name).strip() or f"{UNNAMED}{at}" for at, name in enumerate(header)]
    taken, seen, names = set(given), Counter[str](), []
    for name in given:
        seen[name] += 1
        unique = name
        if seen[name] > 1:
            while (unique := f"{name} ({seen[name]})") in taken:
                seen[name] += 1
        names.append(unique)
    if names != table.cells.columns.tolist():
        table.cells = table.cells.set_axis(names, axis=1)
    table.repeated = frozenset(name for name, count in seen.items() if count > 1)
    return table


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
