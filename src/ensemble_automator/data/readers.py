"""Reads CSV, TSV, Excel and Parquet files, and DataFrames, into a Table."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from ensemble_automator.data.delimited import read_text
from ensemble_automator.data.header import count_wanted, named
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.workbooks import read_excel
from ensemble_automator.errors import InputError, suggestion

Source: TypeAlias = str | PathLike[str] | pd.DataFrame


def read_table(source: Source, wanted: Sequence[str], options: ReadOptions) -> Table:
    """`wanted` are the names of columns that the caller expects; they point out the sheet and the header row."""
    if isinstance(source, pd.DataFrame):
        levels = [level for level in source.index.names if _is_wanted(level, wanted) and level not in source.columns]
        frame = source.assign(**{level: source.index.get_level_values(level) for level in levels})
        return named(Table("the DataFrame", frame, options), list(frame.columns))
    if not isinstance(source, str | PathLike):
        raise InputError(f"The data must be a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob(f"*{path.suffix}")] if path.suffix else []
        raise InputError(f"There is no file {path}. {suggestion(path.name, siblings) if siblings else ''}".strip())
    reader = _READERS.get(path.suffix.lower(), read_text)
    if path.is_dir() and reader is not _read_parquet:
        raise InputError(f"{path} is a folder. Name a CSV, TSV, Parquet or Excel file.")
    try:
        return replace(reader(path, wanted, options), folder=path.parent)
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def image_folder(source: object) -> Path | None:
    """The folder that a source names, unless it is a Parquet data set."""
    if not isinstance(source, str | PathLike) or not (path := Path(source).expanduser()).is_dir():
        return None
    return None if _READERS.get(path.suffix.lower()) is _read_parquet else path


def _is_wanted(level: object, wanted: Sequence[str]) -> bool:
    return isinstance(level, str) and count_wanted([level], wanted) > 0


def _read_parquet(path: Path, wanted: Sequence[str], options: ReadOptions) -> Table:
    frame = pd.read_parquet(path)
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame.columns])
    return named(Table(path.name, frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), options), list(frame.columns))


_READERS: dict[str, Callable[[Path, Sequence[str], ReadOptions], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
}
