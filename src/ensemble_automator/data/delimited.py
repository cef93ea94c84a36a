"""Reads CSV and its kin."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ensemble_automator.data.header import (
    HEADER_WITHIN,
    below_header,
    check_width,
    count_wanted,
    filled,
    header_row,
)
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError

SEPARATORS = [",", ";", "\t", "|"]
MAX_ROW_BYTES = 1 << 24


def _decoded(path: Path) -> str:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # what it warns of is refused below
    # A byte-order mark decides, else the first of these that fits. Guessing by statistics misreads valid UTF-8.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if not text or text.isspace():
        raise InputError(f"{path.name} is empty.")
    if decoded.contains_replacement_characters or "\0" in text[:20]:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return text


def read_text(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    text = _decoded(path)
    opening, content = text[:1_000_000], text.encode()
    del text  # a large file is held once while it is parsed
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    tops = {
        separator: list(islice(csv.reader(io.StringIO(opening, newline=""), delimiter=separator), 2 * HEADER_WITHIN))
        for separator in SEPARATORS
    }
    separator, top = max(tops.items(), key=lambda item: _fit(item[1], wanted))
    header = header_row(top[:HEADER_WITHIN], wanted)
    widths = Counter(len(row) for row in top[header + 1 :] if filled(row))
    width = widths.most_common(1)[0][0] if widths else len(top[header])
    if filled(top[header][width:]) or any(filled(row[len(top[header]) :]) for row in top[header + 1 :]):
        width = len(top[header])  # only empty cells may set the rows apart from their header
    check_width(path.name, width)
    cells = _parse_rows(path.name, content, separator, width, first=header + 2)
    return below_header(Table(path.name, cells, options, separator), top, header)


def _fit(top: list[list[str]], wanted: Sequence[str]) -> tuple[int, bool, float]:
    """How well a separator cut these rows: wanted names found, more than one column, rows as wide as the header."""
    header = top[header_row(top[:HEADER_WITHIN], wanted)]
    return count_wanted(header, wanted), len(header) > 1, sum(len(row) == len(header) for row in top) / len(top)


def _parse_rows(name: str, utf8: bytes, separator: str, width: int, first: int) -> pd.DataFrame:
    """Every cell as text, from row number `first` on."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number)
        content = row.text.strip(f'{separator} \t"\x1a')
        if not ragged and row.number >= first and content and not content.startswith("# "):
            ragged.append(row)
        return "skip"

    names = [str(at) for at in range(width)]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(utf8),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_ROW_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    if len(parsed) + len(skipped) < utf8.count(b"\n", 0, -1) + 1:  # some cell spans lines
        _check_quotes(name, utf8.decode(), separator)
    if ragged:
        raise InputError(
            f"{name}, row {ragged[0].number}: {ragged[0].actual_columns} cells where the header has {width}. "
            f"Complete or remove the row, and put double quotes around any cell that holds {separator!r}."
        )
    numbers = np.setdiff1d(np.arange(1, len(parsed) + len(skipped) + 1), skipped, assume_unique=True)
    return parsed.to_pandas().set_axis(numbers).loc[first:]


def _check_quotes(name: str, text: str, separator: str) -> None:
    """A stray quote swallows the rows after it, and pyarrow does not object."""
    number = 1
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True):
            number += 1
    except csv.Error:
        raise InputError(f"{name}, row {number}: a double quote is not closed. Remove it, or close it.") from None
