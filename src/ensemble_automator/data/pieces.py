"""Reads a file that may not fit in memory as a series of small tables, each of which is read as the whole would be."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ensemble_automator.data.folders import images_in
from ensemble_automator.data.pictures import Sent
from ensemble_automator.data.readers import read_file
from ensemble_automator.data.schema import Column, Schema
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.errors import InputError

PIECE_BYTES = 1 << 21
SENT_IMAGES, SENT_BYTES = 128, 1 << 24  # at a time


def read_pieces(path: Path, schema: Schema, wanted: Sequence[str], options: ReadOptions) -> Iterator[Table]:
    if schema.image and (images := images_in(path, schema.image.name)):
        yield images
        return
    read = partial(read_file, path, wanted, options, PIECE_BYTES)
    written = [column for column in schema.features if column.kind in ("number", "date")]
    settled: dict[str, str | None] = {}
    for number, piece in enumerate(read()):
        if not len(piece.cells) and not number:
            raise InputError(f"{piece.name} has no rows below its header.")
        if piece.is_partial:
            for column in written:
                for name in set(piece.matches(column.name)) - settled.keys():
                    if shown := piece.shown(name, column.kind, beside=False):
                        settled[name] = shown.pop() if len(shown) == 1 else _in_whole_file(read, name, column)
        yield replace(piece, settled=dict(settled))


def _in_whole_file(read: Callable[[], Iterator[Table]], name: str, column: Column) -> str | None:
    """The decimal mark or the date order, as the column shows it anywhere, or else the columns beside it."""
    beside: set[str] = set()
    for piece in read():
        if len(own := piece.shown(name, column.kind, beside=False)) == 1:
            return own.pop()
        beside = beside if len(beside) == 1 else piece.shown(name, column.kind)
    return beside.pop() if len(beside) == 1 else None


def with_images(pieces: Iterator[Table], column: Column) -> Iterator[Table]:
    """With the files' content in place of their paths, for workers on machines that cannot see them."""
    for piece in pieces:
        name = piece.find(column.name)
        files, cells, start = piece.files(name).tolist(), piece.cells[name].tolist(), 0
        while start < len(files):
            sizes = np.cumsum([Path(file).stat().st_size for file in files[start : start + SENT_IMAGES]])
            rows = range(start, start + max(1, int(sizes.searchsorted(SENT_BYTES))))
            part = piece.cells.iloc[rows.start : rows.stop].copy()
            part[name] = [Sent.of(files[at], cells[at]) for at in rows]
            yield replace(piece, cells=part, notes=piece.notes if not start else [])
            start = rows.stop
