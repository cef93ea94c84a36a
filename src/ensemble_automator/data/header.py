"""Finds a table's header among titles and empty rows, and names its columns."""

import re
from collections import Counter
from collections.abc import Sequence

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


def below_header(table: Table, top: list[list[str]], header: int) -> Table:
    """Name the columns, and drop what is not data: empty rows, empty nameless columns and a closing total."""
    cells, width = table.cells, table.cells.shape[1]
    names = [cell.strip(' "') for cell in (top[header] + [""] * width)[:width]]
    holds = pd.DataFrame(
        {
            at: column.notna() & (column.str.strip() != "" if column.dtype == "str" else True)
            for at, column in cells.items()
        }
    )
    kept = [bool(name) or used for name, used in zip(names, holds.any(), strict=True)]
    cells = cells.loc[holds.any(axis=1), kept]
    if titles := sum(filled(row) > 0 for row in top[:header]):
        table.notes.append(f"Took row {header + 1} as the header, and passed over {titles} above it.")
    if _ends_in_total(cells):
        table.notes.append(f"Left out row {cells.index[-1]}, which is a total.")
        cells = cells.iloc[:-1]
    table.cells = cells
    return named(table, [name for name, keep in zip(names, kept, strict=True) if keep])


def _ends_in_total(cells: pd.DataFrame) -> bool:
    """The last row opens with a word such as "Total", and has either nothing else or some column's sum."""
    last = as_text(cells.iloc[-1]).dropna() if len(cells) > 2 else pd.Series()
    if last.empty or not _TOTAL.fullmatch(last.iloc[0]):
        return False
    columns = (parse_numbers(quantities(cells[at]), mark) for at in last.index[1:] for mark in ".,")
    return len(last) == 1 or any(len(v) and np.isclose(v.iloc[-1], v.iloc[:-1].sum(), 1e-3) for v in columns)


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
    table.cells = table.cells.set_axis(names, axis=1)
    table.repeated = frozenset(name for name, count in seen.items() if count > 1)
    return table


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
