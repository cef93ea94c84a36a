"""Spreads a function of rows over Ray actors, a shard at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import ray
from ray.util import ActorPool

MAX_SHARD_ROWS = 10_000  # bounds an actor's memory


class _Holder:
    """State comes only through the constructor and calls are pure, so Ray can restart a dead actor and retry."""

    def __init__(self, state: Any) -> None:
        self.state = state

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.state, *arguments)


class Shards:
    def __init__(self, actors: list[Any]) -> None:
        self.actors = actors

    def map(self, function: Callable[..., dict[str, np.ndarray]], rows: Any, *shared: Any) -> dict[str, np.ndarray]:
        """`function(state, shard, *shared)` on each shard, joined in order. `rows` has a length and `take`."""
        count = len(self.actors) * math.ceil(len(rows) / (len(self.actors) * MAX_SHARD_ROWS))
        shards = np.array_split(np.arange(len(rows)), min(count, len(rows)))
        stored = [ray.put(value) for value in shared]
        pool = ActorPool(self.actors)
        results = list(pool.map(lambda actor, shard: actor.apply.remote(function, rows.take(shard), *stored), shards))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


@contextmanager
def shard_actors(state: Any, count: int) -> Iterator[Shards]:
    """`count` actors that each hold `state` and take one CPU. More actors than CPUs would wait for ever."""
    holder = ray.remote(num_cpus=1, max_restarts=2, max_task_retries=2)(_Holder)
    stored = ray.put(state)
    actors = [holder.remote(stored) for _ in range(count)]
    try:
        yield Shards(actors)
    finally:
        for actor in actors:
            ray.kill(actor)
