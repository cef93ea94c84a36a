"""Spreads a function of rows over Ray actors, a shard at a time."""

import functools
import importlib
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import ray

from ensemble_automator.errors import InputError

MAX_SHARD_ROWS = 10_000  # bounds an actor's memory


class _Shard:
    """Every call is pure and names its state, so Ray can restart a dead actor and retry."""

    def __init__(self) -> None:
        self._fetch = functools.cache(ray.get)

    def apply(self, state: list[Any], function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._fetch(state[0]), *arguments)


def _without_state(state: Any, function: Callable[[Any], Any], job: Any) -> Any:
    return function(job)


def _result(call: Any, others: list[Any]) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InputError):
            ray.wait(others, num_returns=len(others), timeout=10)  # Ray prints a line for each call that is cut off
            raise error.cause from None  # without the traceback that Ray writes into its message
        raise


def _import(state: Any, module: str) -> None:
    importlib.import_module(module)


class Shards:
    def __init__(self, state: Any, actors: list[Any]) -> None:
        self._state = [ray.put(state)]  # in a list, or Ray would unpack it anew for every call
        self.actors = actors

    def holding(self, state: Any) -> "Shards":
        """The same actors, with another state."""
        return Shards(state, self.actors)

    def importing(self, module: str) -> Self:
        """Has the actors load a module now, without waiting for them."""
        for actor in self.actors:
            actor.apply.options(max_task_retries=0).remote(self._state, _import, module)
        return self

    def map(self, function: Callable[..., dict[str, np.ndarray]], rows: Any, *shared: Any) -> dict[str, np.ndarray]:
        """`function(state, shard, *shared)` on each shard, joined in order. `rows` has a length and `take`."""
        count = len(self.actors) * math.ceil(len(rows) / (len(self.actors) * MAX_SHARD_ROWS))
        shards = np.array_split(np.arange(len(rows)), min(count, len(rows)))
        stored = [ray.put(value) for value in shared]
        results = self._spread(function, len(shards), lambda at: (rows.take(shards[at]), *stored))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def each(self, function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        """As the built-in `map`, for jobs that need no state."""
        return self._spread(_without_state, len(jobs), lambda at: (function, jobs[at]))

    def _spread(self, function: Callable[..., Any], count: int, arguments: Callable[[int], Any]) -> list[Any]:
        waiting, results = deque(range(count)), dict[int, Any]()
        # A shard goes only to an actor that has answered, so one that never gets a CPU holds nothing up.
        calls: dict[Any, tuple[Any, int | None]] = {
            actor.__ray_ready__.options(max_task_retries=0).remote(): (actor, None)  # a retry prints a message
            for actor in self.actors
        }
        while len(results) < count:
            (call,), _ = ray.wait(list(calls))
            actor, finished = calls.pop(call)
            if finished is not None:
                results[finished] = _result(call, list(calls))
            if waiting:
                at = waiting.popleft()
                calls[actor.apply.remote(self._state, function, *arguments(at))] = actor, at
        return [results[at] for at in range(count)]


@contextmanager
def shard_actors(state: Any, count: int, gpus: float = 0) -> Iterator[Shards]:
    """`count` actors that each hold `state` and take one CPU, and that share of a GPU."""
    shard = ray.remote(num_cpus=1, num_gpus=gpus, max_restarts=2, max_task_retries=2)(_Shard)
    actors = [shard.remote() for _ in range(count)]
    try:
        yield Shards(state, actors)
    finally:
        for actor in actors:
            ray.kill(actor)
