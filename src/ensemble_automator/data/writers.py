"""Writes results as CSV, TSV or Parquet."""

import json
import os
from pathlib import Path

import pandas as pd

from ensemble_automator.errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"\s*[=+\-@]"
_HARMLESS = r"[-+]|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _as_text(cells: pd.Series) -> pd.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    text = cells.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_HARMLESS), "'" + text)


def _lists_as_json(frame: pd.DataFrame) -> pd.DataFrame:
    lists = [name for name, cells in frame.items() if len(cells) and isinstance(cells.iloc[0], list)]
    return frame.assign(**{name: [json.dumps(cell, ensure_ascii=False) for cell in frame[name]] for name in lists})


def to_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    frame = _lists_as_json(frame)
    frame = frame.assign(**{name: _as_text(cells) for name, cells in frame.items() if cells.dtype.kind == "O"})
    frame = frame.set_axis(_as_text(frame.columns.to_series()), axis=1)
    return frame.to_csv(index=False, sep=separator, lineterminator="\n")


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in (*_SEPARATORS, ".parquet") or path.is_dir():
        raise InputError(f"Cannot write {path}: name a file that ends in .csv, .tsv or .parquet.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """The file appears whole or not at all."""
    check_destination(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if separator := _SEPARATORS.get(path.suffix.lower()):
                partial.write_bytes(to_csv(frame, separator).encode())
            else:
                _lists_as_json(frame).to_parquet(partial, index=False)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
