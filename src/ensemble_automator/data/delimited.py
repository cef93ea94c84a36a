"""Reads CSV and its kin."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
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
_OPENING = 1_000_000


def _decoded(name: str, content: bytes) -> str:
    from bs4 import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # what it warns of is refused below
    # A byte-order mark decides, else the first of these that fits. Guessing by statistics misreads valid UTF-8.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if decoded.contains_replacement_characters or "\0" in text[:20]:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 CSV.")
    return text


def _lines(name: str, file: io.BufferedReader, size: int) -> str:
    """About `size` bytes, or at -1 all. So is UTF-16, which cannot be cut at a byte."""
    is_wide = not file.tell() and b"\0" in file.peek()
    content = file.read(-1 if is_wide else size) + file.readline()
    return _decoded(name, content) if content else ""


def _rest_of_row(name: str, text: str, file: io.BufferedReader, separator: str) -> str:
    """What completes a text that was cut within a quoted cell."""
    if not file.peek() or '"' not in text:
        return ""
    own, more = list(io.StringIO(text, newline="")), list[str]()

    def following() -> Iterator[str]:
        for line in file:
            more.extend(parts := list(io.StringIO(_decoded(name, line), newline="")))
            yield from parts

    rows = csv.reader(chain(own, following()), delimiter=separator)
    next(row for row in rows if rows.line_num >= len(own))
    return "".join(more)


def read_text(path: Path, wanted: Sequence[str], options: ReadOptions, size: int) -> Iterator[Table]:
    """In pieces of about `size` bytes, or at -1 in one."""
    with path.open("rb") as file:
        opening = _lines(path.name, file, _OPENING)[:_OPENING]
    if not opening or opening.isspace():
        raise InputError(f"{path.name} is empty.")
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

    def pieces() -> Iterator[Table]:
        with path.open("rb") as file:
            before = 0
            while text := _lines(path.name, file, size):
                content = (text + _rest_of_row(path.name, text, file, separator)).encode()
                del text  # a large file is held once while it is parsed
                cells, count = _parse_rows(path.name, content, separator, width, before, first=header + 2)
                del content
                yield Table(path.name, cells, options, separator, is_partial=bool(before or file.peek()))
                before += count

    return below_header(pieces, top, header)


def _fit(top: list[list[str]], wanted: Sequence[str]) -> tuple[int, bool, float]:
    """How well a separator cut these rows: wanted names found, more than one column, rows as wide as the header."""
    header = top[header_row(top[:HEADER_WITHIN], wanted)]
    return count_wanted(header, wanted), len(header) > 1, sum(len(row) == len(header) for row in top) / len(top)


def _parse_rows(
    name: str, utf8: bytes, separator: str, width: int, before: int, first: int
) -> tuple[pd.DataFrame, int]:
    """Every cell as text from row number `first` on, and how many rows there were. `before` rows precede these."""
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number)
        content = row.text.strip(f'{separator} \t"\x1a')
        if not ragged and before + row.number >= first and content and not content.startswith("# "):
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
        _check_quotes(name, utf8.decode(), separator, before + 1)
    if ragged:
        raise InputError(
            f"{name}, row {before + ragged[0].number}: {ragged[0].actual_columns} cells where the header has {width}. "
            f"Complete or remove the row, and put double quotes around any cell that holds {separator!r}."
        )
    numbers = np.setdiff1d(np.arange(1, len(parsed) + len(skipped) + 1), skipped, assume_unique=True)
    return parsed.to_pandas().set_axis(before + numbers).loc[first:], len(parsed) + len(skipped)


def _check_quotes(name: str, text: str, separator: str, number: int) -> None:
    """A stray quote swallows the rows after it, and pyarrow does not object."""
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True):
            number += 1
    except csv.Error:
        raise InputError(f"{name}, row {number}: a double quote is not closed. Remove it, or close it.") from None
