"""Reads CSV, TSV, Excel and Parquet files, and DataFrames, into a Table."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ensemble_automator.data.table import UNNAMED, ReadOptions, Table
from ensemble_automator.data.text import as_text, name_key, spell
from ensemble_automator.errors import InputError, listing, suggestion

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

MAX_COLUMNS = 20_000
HEADER_WITHIN = 50  # rows
SEPARATORS = [",", ";", "\t", "|"]
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def read_table(source: Source, wanted: Sequence[str], options: ReadOptions) -> Table:
    """`wanted` are the names of columns that the caller expects; they point out the sheet and the header row."""
    if isinstance(source, pd.DataFrame):
        levels = [level for level in source.index.names if level in wanted and level not in source.columns]
        frame = source.assign(**{level: source.index.get_level_values(level) for level in levels})
        return _named(Table("the DataFrame", frame, options), list(frame.columns))
    if not isinstance(source, str | PathLike):
        raise InputError(f"The data must be a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob(f"*{path.suffix}")] if path.suffix else []
        raise InputError(f"There is no file {path}. {suggestion(path.name, siblings) if siblings else ''}".strip())
    reader = _READERS.get(path.suffix.lower(), _read_text)
    if path.is_dir() and reader is not _read_parquet:
        raise InputError(f"{path} is a folder. Name a CSV, TSV, Parquet or Excel file.")
    try:
        return reader(path, wanted, options)
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _read_parquet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    frame = pd.read_parquet(path)
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame.columns])
    return _named(Table(path.name, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), options), list(frame.columns))


def _read_excel(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet is not None and options.sheet not in book.sheet_names:
                raise InputError(
                    f"{path.name} has no sheet {options.sheet!r}. {suggestion(options.sheet, book.sheet_names)}"
                )
            names = book.sheet_names if options.sheet is None else [options.sheet]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None
    tops = {name: [[spell(cell) for cell in row] for row in rows[:HEADER_WITHIN]] for name, rows in sheets.items()}
    fit = {name: max(_count_wanted(row, wanted) for row in top) for name, top in tops.items() if top}
    if not fit:
        raise InputError(f"{path.name} is empty.")
    best = [name for name in fit if fit[name] == max(fit.values())]
    if len(best) > 1 and fit[best[0]]:
        # A sheet of notes may name the columns too, but not in a wide header.
        width = {name: _filled(tops[name][_header_row(tops[name], wanted)]) for name in best}
        best = [name for name in best if width[name] > max(width.values()) / 2]
        if len(best) > 1:
            raise InputError(f"In {path.name}, the sheets {listing(best)} all have the columns. Pass --sheet.")
    rows, header = sheets[best[0]], _header_row(tops[best[0]], wanted)
    columns = zip(*rows[header + 1 :], strict=True) if rows[header + 1 :] else [()] * len(rows[header])
    cells = pd.DataFrame({at: _excel_column(column) for at, column in enumerate(columns)})
    table = Table(path.name, cells.set_axis(pd.RangeIndex(header + 2, len(rows) + 1)), options)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {best[0]!r}.")
    return _below_header(table, tops[best[0]], header)


def _excel_column(cells: Sequence[object]) -> pd.Series:
    """Numbers where the workbook holds numbers, since 1.234 is then in no doubt; text otherwise."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pd.Series([np.nan if cell == "" else cell for cell in cells], dtype="float64")
    return pd.Series([spell(cell) for cell in cells], dtype="str")


def _read_text(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # what it warns of is refused below
    # A byte-order mark decides, else the first of these that fits. Guessing by statistics misreads valid UTF-8.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if not text or text.isspace():
        raise InputError(f"{path.name} is empty.")
    if decoded.contains_replacement_characters or "\0" in text[:20]:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    opening = text[:1_000_000]
    csv.field_size_limit(max(csv.field_size_limit(), len(opening)))
    tops = {
        separator: list(islice(csv.reader(io.StringIO(opening, newline=""), delimiter=separator), 2 * HEADER_WITHIN))
        for separator in SEPARATORS
    }
    separator, top = max(tops.items(), key=lambda item: _fit(item[1], wanted))
    header = _header_row(top[:HEADER_WITHIN], wanted)
    widths = Counter(len(row) for row in top[header + 1 :] if _filled(row))
    width = widths.most_common(1)[0][0] if widths else len(top[header])
    if _filled(top[header][width:]) or any(_filled(row[len(top[header]) :]) for row in top[header + 1 :]):
        width = len(top[header])  # only empty cells may set the rows apart from their header
    _check_width(path.name, width)
    cells = _parse_rows(path.name, text, separator, width, first=header + 2)
    return _below_header(Table(path.name, cells, options, separator), top, header)


def _fit(top: list[list[str]], wanted: Sequence[str]) -> tuple[int, bool, float]:
    """How well a separator cut these rows: wanted names found, more than one column, rows as wide as the header."""
    header = top[_header_row(top[:HEADER_WITHIN], wanted)]
    return _count_wanted(header, wanted), len(header) > 1, sum(len(row) == len(header) for row in top) / len(top)


def _parse_rows(name: str, text: str, separator: str, width: int, first: int) -> pd.DataFrame:
    """Every cell as text, from row number `first` on."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number)
        if not ragged and row.number >= first and row.text.strip(f'{separator} \t"\x1a')[:1] not in ("", "#"):
            ragged.append(row)
        return "skip"

    names = [str(at) for at in range(width)]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    if ragged:
        raise InputError(
            f"{name}, row {ragged[0].number}: {ragged[0].actual_columns} cells where the header has {width}. "
            f"Complete or remove the row, and put double quotes around any cell that holds {separator!r}."
        )
    numbers = np.setdiff1d(np.arange(1, len(parsed) + len(skipped) + 1), skipped, assume_unique=True)
    return parsed.to_pandas().set_axis(numbers).loc[first:]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _count_wanted(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({name_key(cell.strip(' "')) for cell in row} & {name_key(name) for name in wanted})


def _header_row(top: list[list[str]], wanted: Sequence[str]) -> int:
    """The first row that names the most wanted columns, among those too wide to be a title."""
    widest = max(map(_filled, top))
    wide = [at for at, row in enumerate(top) if _filled(row) > widest / 2]
    return max(wide or [0], key=lambda at: _count_wanted(top[at], wanted))


def _below_header(table: Table, top: list[list[str]], header: int) -> Table:
    """Name the columns, and drop what is not data: empty rows, empty nameless columns and a closing total."""
    cells, width = table.cells, table.cells.shape[1]
    names = [cell.strip(' "') for cell in (top[header] + [""] * width)[:width]]
    filled = pd.DataFrame(
        {
            at: column.notna() & (column.str.strip() != "" if column.dtype == "str" else True)
            for at, column in cells.items()
        }
    )
    kept = [bool(name) or used for name, used in zip(names, filled.any(), strict=True)]
    cells = cells.loc[filled.any(axis=1), kept]
    if titles := sum(_filled(row) > 0 for row in top[:header]):
        table.notes.append(f"Took row {header + 1} as the header, and passed over {titles} above it.")
    if _ends_in_total(cells):
        table.notes.append(f"Left out row {cells.index[-1]}, which is a total.")
        cells = cells.iloc[:-1]
    table.cells = cells
    return _named(table, [name for name, keep in zip(names, kept, strict=True) if keep])


def _ends_in_total(cells: pd.DataFrame) -> bool:
    """The last row opens with a word such as "Total", which no other row has in that column."""
    last = as_text(cells.iloc[-1]).dropna() if len(cells) > 1 else pd.Series()
    if last.empty or not _TOTAL.fullmatch(last.iloc[0]):
        return False
    return (as_text(cells[last.index[0]]) == last.iloc[0]).sum() == 1


def _named(table: Table, header: Sequence[object]) -> Table:
    """Give every column a name of its own."""
    _check_width(table.name, len(header))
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


def _check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


_READERS: dict[str, Callable[[Path, Sequence[str], ReadOptions], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_excel),
}
