"""Turns the lists, arrays, frames and tensors that callers hand in into arrays of numbers, and checks them."""

from collections.abc import Iterator, Sized
from numbers import Integral, Real
from typing import Any

import numpy as np

from ensemble_automator.errors import InputError

LARGEST = 1e200  # of a weight or a difficulty, so that sums of them stay finite
BLOCK_CELLS = 65_536  # worked on at a time, so that they stay in the cache and no copy grows with the input


def to_numpy(values: Any) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor, which may be on a GPU, carry a gradient or have a type that numpy lacks
        tensor = values.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()
    return np.asarray(values)


def numbers(values: Any, name: str) -> np.ndarray:
    """An array of any real type and layout, copied only if it must be. Blanks become NaN."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64), np.nan)
        array = to_numpy(values)
        if array.dtype.kind in "fiub":
            return array
        if array.dtype.kind not in "OUS":
            raise TypeError(f"they are {array.dtype}")
        if hasattr(values, "isna"):
            return values.to_numpy(dtype=np.float64, na_value=np.nan)
        return array.astype(np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def matrix(values: Any, name: str) -> np.ndarray:
    array = numbers(values, name)
    if array.ndim != 2:
        hint = " For one row, write [row]; for two classes, give both columns." if array.ndim == 1 else ""
        raise InputError(f"{name} must have the shape (rows, columns), not {array.shape}.{hint}")
    return array


def doubles(array: np.ndarray) -> np.ndarray:
    """As the kernels take it."""
    return np.ascontiguousarray(array, np.float64)


def finite(array: np.ndarray, name: str, first: int = 0) -> np.ndarray:
    """`first` is the number of the array's first row in the caller's input."""
    if not np.isfinite(array).all():
        raise InputError(f"Row {first + np.argwhere(~np.isfinite(array))[0, 0]} of {name} holds NaN or infinity.")
    return array


def vector(values: Any, name: str, rows: int | None = None) -> np.ndarray:
    """(n,) floats, from (n,) or (n, 1). They may be infinite, but not NaN."""
    array = numbers(values, name)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have the shape (rows,), not {array.shape}.")
    if rows is not None:
        same_length(rows, array, name)
    array = doubles(array.reshape(-1))
    if len(array) and np.isnan(array.min()):
        raise InputError(f"Row {np.isnan(array).argmax()} of {name} is NaN.")
    return array


def amounts(values: Any, name: str, rows: int, zero: bool) -> np.ndarray:
    """(n,) floats above 0, or from 0 up if `zero` is allowed."""
    array = vector(values, name, rows)
    if rows and not (array.max() <= LARGEST and (array.min() >= 0 if zero else array.min() > 0)):
        row = ((array > LARGEST) | (array < 0 if zero else array <= 0)).argmax()
        rule = "0 or more" if zero else "above 0"
        raise InputError(f"Row {row} of {name} is {array[row]}, but each must be {rule}, and at most {LARGEST}.")
    return array


def share(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")
    # By its shortest spelling, since a float32 0.9 is 0.89999998, which would move a rank.
    return float(str(value)) if isinstance(value, np.floating) else float(value)


def whole(value: Any, name: str, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def length(data: Any) -> int:
    """Rows, of a sparse matrix too."""
    return data.shape[0] if hasattr(data, "shape") else len(data)


def same_length(rows: int, values: Sized, name: str) -> None:
    if len(values) != rows:
        raise InputError(f"There are {rows} rows but {len(values)} {name}.")


def blocks(rows: int, width: int) -> Iterator[slice]:
    step = BLOCK_CELLS // max(width, 1) or 1
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def part(values: np.ndarray | None, rows: slice | np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def take(data: Any, rows: slice | np.ndarray) -> Any:
    """Rows by position, in the container that they came in."""
    if isinstance(data, list | tuple) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    return getattr(data, "iloc", data)[rows]
