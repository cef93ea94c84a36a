"""Spreads a function of rows over Ray actors, a shard at a time."""

import functools
import importlib
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import ray

from ensemble_automator.errors import InputError

MAX_SHARD_ROWS = 10_000  # bounds an actor's memory
RETRIES = 3


class _Shard:
    """Every call is pure and names its state, so it can be made again after an actor has died."""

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


def _cannot_start(error: Exception) -> bool:
    """As when a node lacks this package. Restarting would not help."""
    return bool(getattr(error, "actor_init_failed", False))


def _import(state: Any, module: str) -> None:
    importlib.import_module(module)


class Shards:
    def __init__(self, state: Any, actors: list[Any]) -> None:
        self._state = [ray.put(state)]  # in a list, or Ray would unpack it anew for every call
        self.actors = actors

    def holding(self, state: Any) -> Shards:
        """The same actors, with another state."""
        return Shards(state, self.actors)

    def importing(self, module: str) -> Self:
        """Has the actors load a module now, without waiting for them."""
        for actor in self.actors:
            actor.apply.remote(self._state, _import, module)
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
        losses = Counter[int]()

        def ready(actor: Any) -> dict[Any, tuple[Any, int | None]]:
            return {actor.__ray_ready__.remote(): (actor, None)}

        # A shard goes only to an actor that has answered, so one that never gets a CPU holds nothing up. That is also
        # why Ray does not retry: it would wait for a lost node's actor, which may have nowhere to start again.
        calls = {call: place for actor in self.actors for call, place in ready(actor).items()}
        idle: list[Any] = []
        while len(results) < count:
            (call,), _ = ray.wait(list(calls))
            actor, at = calls.pop(call)
            try:
                result = _result(call, list(calls))
            except (
                ray.exceptions.RayActorError,
                ray.exceptions.ObjectLostError,
                ray.exceptions.OutOfMemoryError,
            ) as error:
                if at is None and _cannot_start(error):
                    raise
                if at is not None:
                    losses[at] += 1
                    if losses[at] > RETRIES:
                        raise InputError(
                            f"A shard's actor died {losses[at]} times. If memory ran out, lower --workers."
                        ) from error
                    waiting.appendleft(at)
                time.sleep(0.1)
                calls |= ready(actor)
            else:
                idle.append(actor)
                results |= {} if at is None else {at: result}
            while waiting and idle:
                actor, at = idle.pop(), waiting.popleft()
                calls[actor.apply.remote(self._state, function, *arguments(at))] = actor, at
        return [results[at] for at in range(count)]


@contextmanager
def shard_actors(state: Any, count: int, gpus: float = 0) -> Iterator[Shards]:
    """`count` actors that each hold `state` and take one CPU, and that share of a GPU."""
    shard = ray.remote(num_cpus=1, num_gpus=gpus, max_restarts=-1)(_Shard)
    actors = [shard.remote() for _ in range(count)]
    try:
        yield Shards(state, actors)
    finally:
        for actor in actors:
            ray.kill(actor)
