"""Compiled searches in sorted scores. Those are in parts that begin at `starts`, and each part ends in NaN."""

from typing import Any

import numpy as np

from ensemble_automator.compiled import inline, kernel

BUCKETS_PER_SCORE = 16  # so that most buckets are empty, and need no search
MOST_BUCKETS = 1 << 18  # beyond this, a cache miss costs more than a short search


@inline
def _p(above: float, total: float, own: float) -> float:
    return (own + above) / (own + total) if own + total > 0 else 1.0


@inline
def _bucket(score: float, low: float, scale: float, buckets: int) -> Any:
    # The square roots spread out the two ends, where the scores of a good model crowd.
    share = min(max((score - low) * scale, 0.0), 1.0)
    return np.uint64(np.int64((1 + np.sqrt(share) - np.sqrt(1 - share)) * (0.5 * (buckets - 1))))


@inline
def _first_at_least(scores: np.ndarray, shift: float, value: float, low: Any, high: Any) -> Any:
    size = high - low
    while size > np.uint64(1):  # as many steps whatever the value, so that there is little to mispredict
        half = size >> np.uint64(1)
        low += half & -np.uint64(shift + scores[low + half - np.uint64(1)] < value)
        size -= half
    return low + (size & np.uint64(shift + scores[low] < value))


@kernel("f8[:] i8[:] i8 f8[:,:]! u4[:]!")
def fill_table(scores: np.ndarray, starts: np.ndarray, buckets: int, grids: np.ndarray, table: np.ndarray) -> None:
    """For each part, its lowest score and scale, and where each of its buckets begins among the scores."""
    for part in range(len(grids)):
        low, high = np.inf, -np.inf
        for at in range(starts[part], starts[part + 1] - 1):
            if np.isfinite(scores[at]):
                low, high = min(low, scores[at]), scores[at]
        low, scale = (low, 1 / (high - low)) if 1e-300 < high - low < 1e300 else (0.0, 1.0)
        grids[part, 0], grids[part, 1] = low, scale
        at = starts[part]
        for bucket in range(buckets + 1):
            while at < starts[part + 1] - 1 and np.int64(_bucket(scores[at], low, scale, buckets)) < bucket:
                at += 1
            table[part * (buckets + 1) + bucket] = at


@kernel("f8[:,:]! f8[:] f8[:] f8[:,:] u4[:] i8 i8[:] f8[:] f8[:] b1")
def to_p_values(
    cells: np.ndarray,
    scores: np.ndarray,
    weight_above: np.ndarray,
    grids: np.ndarray,
    table: np.ndarray,
    columns: int,
    segments: np.ndarray,
    weights: np.ndarray,
    draws: np.ndarray,
    grouped: bool,
) -> None:
    """Replaces scores (n, k) by their p-values. `segments`, `weights` and `draws` are (n,), or empty if unused."""
    buckets = len(table) // len(grids) - 1
    for row in range(cells.shape[0]):
        first = segments[row] * columns if len(segments) else 0
        own = weights[row] if len(weights) else 1.0
        for column in range(cells.shape[1]):
            part, score = np.uint64(first + (column if columns > 1 else 0)), cells[row, column]
            start = part * np.uint64(buckets + 1)
            bucket = start + _bucket(score, grids[part, 0], grids[part, 1], buckets)
            at = np.uint64(table[bucket])
            at += np.uint64(scores[at] < score)  # settles most buckets with no branch to mispredict
            if scores[at] < score:
                at = _first_at_least(scores, 0.0, score, at, np.uint64(table[bucket + np.uint64(1)]))
            above = weight_above[at]
            if len(draws):
                tied = above - weight_above[at + np.uint64(1)] if scores[at] == score else 0.0
                # The new group's other rows may all score higher, so its weight stays whole.
                above -= (1 - draws[row]) * (tied if grouped else tied + own)
            cells[row, column] = _p(above, weight_above[table[start]], own)


@kernel("f8[:,:] f8[:] i8[:] f8[:] f8[:] f8[:,:,:]!")
def fill_steps(
    cells: np.ndarray, scores: np.ndarray, starts: np.ndarray, right: np.ndarray, left: np.ndarray, out: np.ndarray
) -> None:
    """Reads two step functions of each column of `cells`. At a step, one has its value to the right, and one left."""
    for column in range(cells.shape[1]):  # so that its steps stay in the cache
        for row in range(cells.shape[0]):
            score, end = cells[row, column], np.uint64(starts[column + 1] - 1)
            at = _first_at_least(scores, 0.0, score, np.uint64(starts[column]), end)
            out[row, column, 0], out[row, column, 1] = right[at + np.uint64(scores[at] == score)], left[at]


@kernel("f8[:] f8[:] i8[:] i8[:] f8[:] f8[:] f8[:]!")
def fill_thresholds(
    scores: np.ndarray,
    weight_above: np.ndarray,
    starts: np.ndarray,
    parts: np.ndarray,
    weights: np.ndarray,
    misses: np.ndarray,
    out: np.ndarray,
) -> None:
    """The largest score whose p-value exceeds the miss rate. The arguments have one entry, or one for each row."""
    for row in range(len(out)):
        part, miss = parts[min(row, len(parts) - 1)], misses[min(row, len(misses) - 1)]
        own, total = weights[min(row, len(weights) - 1)], weight_above[starts[part]]
        low, size = starts[part], starts[part + 1] - starts[part]
        while size > 1:
            half = size >> 1
            low += half & -np.int64(_p(weight_above[np.uint64(low + half)], total, own) > miss)
            size -= half
        out[row] = np.inf if low == starts[part + 1] - 1 else scores[low]


@kernel("f8[:] f8[:] i8[:] f8[:,:] f8 f8 f8[:]!")
def fill_pooled_thresholds(
    scores: np.ndarray,
    weight_above: np.ndarray,
    starts: np.ndarray,
    shifts: np.ndarray,
    total: float,
    miss: float,
    out: np.ndarray,
) -> None:
    """Each row's threshold among the scores of all parts, once those of each are moved by its `shifts` (n, parts).

    A bisection across the sorted parts, so the shifted scores are never written out.
    """
    parts = shifts.shape[1]
    low, high, found = np.empty(parts, np.int64), np.empty(parts, np.int64), np.empty(parts, np.int64)
    for row in range(len(out)):
        out[row], left = np.inf, 0
        for part in range(parts):
            low[part], high[part] = starts[part], starts[part + 1] - 1
            left += high[part] - low[part]
        while left > 0 and _p(0.0, total, 1.0) <= miss:
            widest = 0
            for part in range(parts):
                widest = part if high[part] - low[part] > high[widest] - low[widest] else widest
            pivot, above = shifts[row, widest] + scores[(low[widest] + high[widest]) >> 1], 0.0
            for part in range(parts):
                found[part] = _first_at_least(
                    scores, shifts[row, part], pivot, np.uint64(low[part]), np.uint64(high[part])
                )
                above += weight_above[found[part]]
            passes, left = _p(above, total, 1.0) > miss, 0
            if passes:
                out[row] = pivot
            for part in range(parts):
                at = found[part]
                while passes and at < high[part] and shifts[row, part] + scores[at] == pivot:
                    at += 1
                low[part], high[part] = (at, high[part]) if passes else (low[part], at)
                left += high[part] - low[part]
