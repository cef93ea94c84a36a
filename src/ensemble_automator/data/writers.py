"""Writes results as CSV, TSV or Parquet."""

import functools
import json
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype

from ensemble_automator.data.whole import whole
from ensemble_automator.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"\s*[=+\-@]"
_HARMLESS = r"[-+]|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _as_text(cells: pd.Series) -> pd.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    text = cells.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_HARMLESS), "'" + text)


def _as_json(lists: pd.Series) -> list[str]:
    written = functools.cache(lambda own: json.dumps(own, ensure_ascii=False))
    return [written(tuple(own)) for own in lists.tolist()]


def _lists_as_json(frame: pd.DataFrame) -> pd.DataFrame:
    lists = [name for name, cells in frame.items() if len(cells) and isinstance(cells.iloc[0], list)]
    return frame.assign(**{name: _as_json(frame[name]) for name in lists})


def to_csv(frame: pd.DataFrame, separator: str = ",", header: bool = True) -> str:
    frame = _lists_as_json(frame)
    frame = frame.assign(**{name: _as_text(cells) for name, cells in frame.items() if cells.dtype.kind == "O"})
    frame = frame.set_axis(_as_text(frame.columns.to_series()), axis=1)
    return frame.to_csv(index=False, sep=separator, lineterminator="\n", header=header)


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (*_SEPARATORS, ".parquet") or path.is_dir():
        raise InputError(f"Cannot write {path}: name a file that ends in .csv, .tsv or .parquet.")


class Part(NamedTuple):
    """Some rows, ready to be written: text under its header, or a table for Parquet."""

    rows: int
    content: Any
    header: bytes = b""


def as_part(frame: pd.DataFrame, suffix: str) -> Part:
    if separator := _SEPARATORS.get(suffix):
        return Part(len(frame), to_csv(frame, separator, header=False).encode(), to_csv(frame[:0], separator).encode())
    frame = _lists_as_json(frame)
    mixed = {name: cells.astype("str") for name, cells in frame.items() if infer_dtype(cells).startswith("mixed")}
    return Part(len(frame), pa.Table.from_pandas(frame.assign(**mixed), preserve_index=False).replace_schema_metadata())


def write_parts(parts: Iterable[Part], out: Path | Callable[[bytes], Any]) -> int:
    """To a file, which appears whole or not at all, or as text to a function. Returns the number of rows."""
    first, rows = next(parts := iter(parts)), 0
    with ExitStack() as stack:
        if callable(out):
            write = out
        elif isinstance(first.content, bytes):
            write = stack.enter_context(stack.enter_context(whole(out)).open("wb")).write
        else:
            write = stack.enter_context(pq.ParquetWriter(stack.enter_context(whole(out)), first.content.schema)).write
        if first.header:
            write(first.header)
        for part in chain([first], parts):
            write(part.content if isinstance(part.content, bytes) else part.content.cast(first.content.schema))
            rows += part.rows
    return rows


def write_table(frame: pd.DataFrame, path: Path) -> None:
    check_destination(path)
    write_parts([as_part(frame, path.suffix.lower())], path)
