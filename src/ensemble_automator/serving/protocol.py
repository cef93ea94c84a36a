"""MLflow's scoring protocol: a request as a table, and the answers as plain values."""

import base64
import binascii
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.data.header import check_width, named
from ensemble_automator.data.pictures import Sent
from ensemble_automator.data.readers import read_table
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError, listing, suggestion
from ensemble_automator.serving.predictor import Predictor

NAME = "the request"
FORMATS = ("dataframe_split", "dataframe_records", "instances", "inputs")
FILE_TYPES = {"text/csv": ".csv", "application/vnd.apache.parquet": ".parquet"}
MAX_CELLS = 20_000_000


def _from_records(field: str, records: list[Any]) -> tuple[list[Any], list[Any]]:
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'Each entry of {field} must be an object of columns and values, such as {{"age": 41}}.')
    names = list({name: None for record in records for name in record})
    _check_size(len(records), len(names))
    return names, [[record.get(name) for name in names] for record in records]


def _check_size(rows: int, columns: int) -> None:
    check_width(NAME, columns)
    if rows * columns > MAX_CELLS:
        raise InputError(f"The request has {rows * columns:,} cells, and the limit is {MAX_CELLS:,}. Send it in parts.")


def _from_columns(field: str, columns: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    lists = {name: own if isinstance(own, list) else [own] for name, own in columns.items()}
    for name, own in lists.items():
        if len(own) != len(first := next(iter(lists.values()))):
            raise InputError(f"In {field}, {name!r} has {len(own)} values, and the first column has {len(first)}.")
    return list(lists), list(zip(*lists.values(), strict=True))


def _from_split(split: Any, wanted: list[str]) -> tuple[list[Any], list[Any]]:
    if not isinstance(split, dict) or not isinstance(split.get("data"), list):
        raise InputError('dataframe_split must be an object such as {"columns": ["age"], "data": [[41]]}.')
    if not isinstance(names := split.get("columns"), list):
        raise InputError(f"dataframe_split needs columns, a list that names the values: {listing(wanted)}.")
    for at, row in enumerate(split["data"]):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(
                f"In dataframe_split, row {at} of data must be a list of {len(names)} values, one a column."
            )
    return names, split["data"]


def from_json(body: bytes, predictor: Predictor) -> tuple[Table, Any]:
    """The rows, and the request's params."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}") from None
    if not isinstance(request, dict) or len(fields := [name for name in FORMATS if name in request]) != 1:
        raise InputError(f"The body must be a JSON object with exactly one of {listing(FORMATS)}.")
    field, content, wanted = fields[0], request[fields[0]], predictor.wanted
    if field == "dataframe_split":
        names, rows = _from_split(content, wanted)
    elif isinstance(content, dict) and field != "dataframe_records":
        names, rows = _from_columns(field, content)
    elif not isinstance(content, list):
        raise InputError(f"{field} must be a list of rows.")
    elif len(wanted) == 1 and not any(isinstance(cell, dict) for cell in content):
        names, rows = wanted, [[cell] for cell in content]
    else:
        names, rows = _from_records(field, content)
    if not rows:
        raise InputError(f"{field} has no rows.")
    cells = np.fromiter((cell for row in rows for cell in row), object, len(rows) * len(names))
    frame = pd.DataFrame(
        cells.reshape(len(rows), len(names)), columns=pd.Index(map(str, names), object), dtype=object, copy=False
    )
    return named(Table(NAME, frame, separator=","), names), request.get("params")


def from_file(body: bytes, suffix: str, predictor: Predictor) -> Table:
    with TemporaryDirectory() as scratch:
        (file := Path(scratch, f"request{suffix}")).write_bytes(body)
        return replace(predictor.table(file, ReadOptions(), images=False), name=NAME)


def from_image(body: bytes, predictor: Predictor) -> Table:
    if not predictor.schema.image:
        raise InputError(f"This model takes no image. Send JSON or CSV with {listing(predictor.wanted)}.")
    return from_frame(pd.DataFrame({predictor.schema.image.name: [body]}), predictor)


def from_frame(frame: pd.DataFrame, predictor: Predictor) -> Table:
    return replace(read_table(frame, predictor.wanted, ReadOptions()), name=NAME)


def _sent(cell: Any, place: str) -> Sent:
    if isinstance(cell, bytes):
        return Sent(place, cell)
    try:
        text = cell.partition(",")[2] if cell.startswith("data:") else cell
        return Sent(place, base64.b64decode("".join(text.split()), validate=True))
    except AttributeError, ValueError, binascii.Error:
        raise InputError(f"The image {place} must be the file's bytes in base64. Paths are not read.") from None


def _checked(table: Table, predictor: Predictor) -> Table:
    """With an image's content in each of its cells, so that no request can name a file of the server's."""
    for name in (own for wanted in (*predictor.wanted, *predictor.schema.ids) for own in table.matches(wanted)):
        for at, cell in enumerate(table.objects(name)):
            if isinstance(cell, list | dict | np.ndarray):
                raise InputError(
                    f"In row {table.cells.index[at]}, {name!r} must be one value, not a list or an object."
                )
    if not predictor.schema.image:
        return table
    cells, name = table.cells.copy(), table.find(predictor.schema.image.name)
    cells[name] = np.array([_sent(cell, f"in row {row}, column {name!r}") for row, cell in cells[name].items()], object)
    return replace(table, cells=cells)


def _settings(params: Any, predictor: Predictor) -> tuple[float, bool]:
    usual = {"coverage": predictor.coverage, "details": False}
    if not isinstance(params := {} if params is None else params, dict):
        raise InputError('params must be an object, such as {"coverage": 0.95}.')
    for name, value in params.items():
        if name not in usual:
            raise InputError(f"params has no setting {name!r}. {suggestion(name, usual)}")
        if not isinstance(value, type(usual[name])):
            raise InputError(
                f"In params, {name} must be {'true or false' if name == 'details' else 'a number between 0 and 1'}."
            )
    predictor.trust.check(coverage := params.get("coverage", predictor.coverage))
    return coverage, params.get("details", False)


def _plain(cells: Any) -> list[Any]:
    """JSON has no NaN, infinity or time."""
    listed = cells if isinstance(cells, list) else cells.tolist()
    return [
        cell if isinstance(cell, str | int | list) or (isinstance(cell, float) and abs(cell) < np.inf)
        else None if isinstance(cell, float) or pd.isna(cell) else str(cell)
        for cell in listed
    ]  # fmt: skip


def answer(predictor: Predictor, table: Table, params: Any) -> tuple[dict[str, list[Any]], list[str]]:
    """The answers by column, and any warnings."""
    coverage, details = _settings(params, predictor)
    columns: dict[str, list[Any]] = {}
    try:
        table = _checked(table, predictor)
        for batch in predictor.answer_batches(table, coverage, details):
            for name, cells in batch.items():
                columns.setdefault(name, []).extend(_plain(cells))
    except UnicodeError as error:
        raise InputError(f"A text in the request is not valid Unicode: {error}") from None
    if predictor.schema.image:
        columns.pop(predictor.schema.image.name, None)
    return columns, table.notes
