"""Streams jobs through a pool of Ray actors with Ray Data: in order, and only a few at a time."""

import logging
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
from ray.data import ActorPoolStrategy, Datasource, ExecutionResources, ReadTask
from ray.data.block import BlockMetadata

from ensemble_automator.errors import InputError

HELD_BYTES = 64e6  # of jobs and results on their way, for each actor


def _block(value: Any) -> pa.Table:
    return pa.table({"value": pa.array([pickle.dumps(value, pickle.HIGHEST_PROTOCOL)], pa.large_binary())})


def _values(block: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in block["value"])


class _Jobs(Datasource):
    """One reader, on the driver's machine and in its working folder, where the files are."""

    def __init__(self, jobs: Callable[[], Iterator[Any]]) -> None:
        super().__init__()
        self._jobs, self._folder = jobs, Path.cwd()

    @property
    def supports_distributed_reads(self) -> bool:
        return False

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *arguments: Any, **options: Any) -> list[ReadTask]:
        jobs, folder = self._jobs, self._folder

        def read() -> Iterator[pa.Table]:
            try:
                with chdir(folder):
                    yield from map(_block, jobs())
            except InputError as error:  # as a value, so that it keeps its place and its message
                yield _block(error)

        return [ReadTask(read, BlockMetadata(None, None, input_files=None, exec_stats=None))]


class _Worker:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        for job in _values(block):
            try:
                yield _block(job if isinstance(job, InputError) else self._function(job))
            except InputError as error:
                yield _block(error)


@contextmanager
def _hushed() -> Iterator[None]:
    """As a pool starts, Ray's core warns about Ray Data's own arguments, straight to the descriptor."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def in_order(
    function: Callable[[Any], Any], jobs: Callable[[], Iterator[Any]], actors: int, gpus: float
) -> Iterator[Any]:
    """As `map(function, jobs())`. Ray Data restarts an actor that dies, and runs its jobs again."""
    log = logging.getLogger("ray.data")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        read = ray.data.read_datasource(_Jobs(jobs), override_num_blocks=1, num_cpus=0)
        context = read.context
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = 1  # so that each job moves on at once, and is not gathered with the next
        context.execution_options.preserve_order = True
        context.execution_options.resource_limits = ExecutionResources.for_limits(
            object_store_memory=HELD_BYTES * actors
        )
        results = read.map_batches(
            _Worker,
            batch_size=None,
            batch_format="pyarrow",
            fn_constructor_args=(function,),
            compute=ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors),
            num_cpus=1,
            num_gpus=gpus,
        )
        with _hushed():
            first = next(
                blocks := iter(results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
            )
        for block in chain([first], blocks):
            for result in _values(block):
                if isinstance(result, InputError):
                    raise result
                yield result
    finally:
        log.setLevel(level)
