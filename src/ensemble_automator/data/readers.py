"""Reads CSV, TSV, Excel and Parquet files, and DataFrames, into a Table."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ensemble_automator.data.delimited import read_text
from ensemble_automator.data.header import count_wanted, named
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.workbooks import read_excel
from ensemble_automator.errors import InputError, suggestion

type Source = str | PathLike[str] | pd.DataFrame

_NULLABLE = {
    pa.from_numpy_dtype(name.lower()): pd.api.types.pandas_dtype(name) for name in ("Int32", "Int64", "UInt64")
}


def read_table(source: Source, wanted: Sequence[str], options: ReadOptions) -> Table:
    """`wanted` are the names of columns that the caller expects; they point out the sheet and the header row."""
    if isinstance(source, pd.DataFrame):
        levels = [level for level in source.index.names if _is_wanted(level, wanted) and level not in source.columns]
        frame = source.assign(**{level: source.index.get_level_values(level) for level in levels}) if levels else source
        return named(Table("the DataFrame", frame, options), frame.columns.tolist())
    if not isinstance(source, str | PathLike):
        raise InputError(f"The data must be a file's path or a pandas DataFrame, not {type(source).__name__}.")
    (table,) = read_file(Path(source).expanduser(), wanted, options, -1)
    return table


def read_file(path: Path, wanted: Sequence[str], options: ReadOptions, size: int) -> Iterator[Table]:
    """In pieces of about `size` bytes, or at -1 in one."""
    if not path.exists():
        siblings = [entry.name for entry in path.parent.glob(f"*{path.suffix}")] if path.suffix else []
        raise InputError(f"There is no file {path}. {suggestion(path.name, siblings) if siblings else ''}".strip())
    reader = _READERS.get(path.suffix.lower(), read_text)
    if path.is_dir() and reader is not _read_parquet:
        raise InputError(f"{path} is a folder. Name a CSV, TSV, Parquet or Excel file.")
    try:
        yield from (replace(table, folder=path.parent) for table in reader(path, wanted, options, size))
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def image_folder(source: object) -> Path | None:
    """The folder that a source names, unless it is a Parquet data set."""
    if not isinstance(source, str | PathLike) or not (path := Path(source).expanduser()).is_dir():
        return None
    return None if _READERS.get(path.suffix.lower()) is _read_parquet else path


def _is_wanted(level: object, wanted: Sequence[str]) -> bool:
    return isinstance(level, str) and count_wanted([level], wanted) > 0


def _parquet_frames(path: Path, size: int) -> Iterator[pd.DataFrame]:
    import pyarrow.dataset as ds

    data = ds.dataset(path, partitioning=ds.HivePartitioning.discover(infer_dictionary=True))
    if size < 0 or not data.count_rows():
        yield pd.read_parquet(path)
        return
    index = (data.schema.pandas_metadata or {}).get("index_columns", [])
    counters, done = [own for own in index if isinstance(own, dict) and own["name"]], 0  # stored as a range alone
    for file in data.get_fragments():
        shared = ds.get_partition_keys(file.partition_expression)
        with pq.ParquetFile(file.path, buffer_size=size) as opened:
            rows = max(size // (8 * len(data.schema) + _row_bytes(opened.metadata)), 1)
            for batch in opened.iter_batches(rows, use_threads=False):
                # A whole number must not become a float in just those pieces that have a blank.
                frame = batch.to_pandas(types_mapper=_NULLABLE.get).assign(**shared)
                for own in counters:
                    places = pd.RangeIndex(done, done := done + len(frame), name=own["name"])
                    frame.index = own["start"] + own["step"] * places
                yield frame


def _row_bytes(metadata: pq.FileMetaData) -> int:
    return metadata.num_rows and metadata.row_group(0).total_byte_size // max(metadata.row_group(0).num_rows, 1)


def _read_parquet(path: Path, wanted: Sequence[str], options: ReadOptions, size: int) -> Iterator[Table]:
    start = 1
    for frame in _parquet_frames(path, size):
        frame = frame.reset_index([level for level in frame.index.names if level and level not in frame.columns])
        rows = pd.RangeIndex(start, start := start + len(frame))
        yield named(Table(path.name, frame.set_axis(rows), options, is_partial=size > 0), list(frame.columns))


_READERS: dict[str, Callable[[Path, Sequence[str], ReadOptions, int], Iterator[Table]]] = {
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
}
