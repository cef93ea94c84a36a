"""Predicts on a file of any size, piece by piece: here if it is small, and else in a pool of Ray actors."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ensemble_automator.data.pieces import read_pieces, with_images
from ensemble_automator.data.schema import Schema
from ensemble_automator.data.table import ReadOptions, Table
from ensemble_automator.data.writers import Part, as_part, check_destination, write_parts
from ensemble_automator.errors import InputError, InputWarning
from ensemble_automator.experiments.folder import RUN_TABLES
from ensemble_automator.experiments.sources import at_hand
from ensemble_automator.platform.files import Remote, is_uri, last_name
from ensemble_automator.serving.predictor import Predictor

# Where the work begins to outweigh starting Ray:
LARGE_ROWS, LARGE_MEDIA, LARGE_EMBEDDED, LARGE_PIECES = 750_000, 20_000, 500, 48
MOST_NOTES = 10


@dataclass(frozen=True)
class _Answerer:
    predictor: Predictor
    coverage: float
    details: bool
    suffix: str

    def __call__(self, piece: Table) -> tuple[Part, list[str]]:
        return as_part(self.predictor.answers(piece, self.coverage, self.details), self.suffix), piece.notes


def check_out(out: str, data: str) -> None:
    if is_uri(out):
        check_destination(Path(last_name(out)))
        is_data = out == data
    else:
        check_destination(file := Path(out).expanduser())
        is_data = not is_uri(data) and file.exists() and Path(data).exists() and file.samefile(data)
        if file.name in RUN_TABLES and (file.parent / "run.json").exists():
            raise InputError(f"--out would overwrite {out}, which is part of a run. Name another file.")
    if is_data:
        raise InputError(f"--out would overwrite {data}, the data itself. Name another file.")


def _if_small(pieces: Iterator[Table], predictor: Predictor) -> list[Table] | None:
    has_backbone = getattr(predictor.model, "backbone", None)
    most = LARGE_EMBEDDED if has_backbone else LARGE_MEDIA if predictor.schema.media else LARGE_ROWS
    held: list[Table] = []
    for piece in pieces:
        held.append(piece)
        if len(held) > LARGE_PIECES or sum(len(own.cells) for own in held) > most:
            return None
    return held


def _portable(pieces: Callable[[], Iterator[Table]], schema: Schema) -> Iterator[Table]:
    return with_images(pieces(), schema.image) if schema.image else pieces()


def _parts(results: Iterator[tuple[Part, list[str]]]) -> Iterator[Part]:
    notes: dict[str, None] = {}
    for part, own in results:
        notes |= dict.fromkeys(own[: max(MOST_NOTES - len(notes), 0)])
        yield part
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)


def predict_file(
    predictor: Predictor,
    data: str,
    out: str | Callable[[bytes], Any],
    coverage: float | None,
    details: bool,
    options: ReadOptions,
    workers: int | None,
) -> int:
    """`out` names a file, or is handed CSV as it comes. Returns the number of rows."""
    if workers is not None and workers < 1:
        raise InputError(f"workers cannot be {workers}: it should be at least 1.")
    coverage = predictor.coverage if coverage is None else coverage
    predictor.trust.check(coverage)
    answer = _Answerer(predictor, coverage, details, ".csv" if callable(out) else Path(last_name(out)).suffix.lower())
    remote = Remote(out) if isinstance(out, str) and is_uri(out) else None
    with ExitStack() as stack:
        path = Path(stack.enter_context(at_hand(data, predictor.wanted, options))).expanduser()
        pieces = partial(read_pieces, path, predictor.schema, predictor.wanted, options)
        results: Iterator[tuple[Part, list[str]]]
        if (small := _if_small(pieces(), predictor)) is not None:
            results = map(answer, small)
        else:
            from ensemble_automator.platform.cluster import connect
            from ensemble_automator.platform.pool import in_order

            stack.enter_context(redirect_stdout(sys.stderr))  # or Ray would report a dead worker among the rows
            cluster = stack.enter_context(connect(workers))
            gpus = cluster.gpus_per_worker if getattr(predictor.model, "backbone", None) else 0
            jobs = partial(_portable, pieces, predictor.schema)
            results = stack.enter_context(closing(in_order(answer, jobs, cluster.workers, gpus)))  # type: ignore[type-var]
        if callable(out):
            return write_parts(_parts(results), out)
        file = Path(stack.enter_context(TemporaryDirectory()), last_name(out)) if remote else Path(out).expanduser()
        rows = write_parts(_parts(results), file)
        if remote:
            remote.put(file)
        return rows
