"""Checks on the arrays that callers hand to the conformal classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemble_automator.errors import InputError, listing


def finite(values: ArrayLike, name: str, ndim: int) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if array.ndim != ndim:
        shape = "(rows,)" if ndim == 1 else "(rows, columns)"
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"Row {np.argwhere(~np.isfinite(array))[0, 0]} of {name} holds NaN or infinity.")
    return array


def probabilities(values: ArrayLike) -> np.ndarray:
    array = finite(values, "probabilities", 2)
    slack = min(0.1, 0.005 * array.shape[1] + 1e-9)  # admits probabilities that were saved to two decimals
    wrong = ((array < 0) | (array > 1 + 1e-6)).any(axis=1) | (np.abs(array.sum(axis=1) - 1) > slack)
    if wrong.any():
        raise InputError(
            f"Row {wrong.argmax()} of probabilities does not lie in [0, 1] and sum to 1. Apply softmax to logits first."
        )
    return array


def column_of(labels: ArrayLike, classes: Sequence[Any]) -> np.ndarray:
    """The position of each label among the classes."""
    position = {label: index for index, label in enumerate(classes)}
    if len(position) < len(classes):
        raise InputError(f"classes repeats a label: {listing(classes)}.")
    try:
        return np.array([position[label] for label in np.asarray(labels, dtype=object)], dtype=np.intp)
    except KeyError as error:
        raise InputError(
            f"The label {error.args[0]!r} is not among the classes {listing(classes)}. "
            "Pass classes= to name the columns."
        ) from None


def group_codes(groups: ArrayLike | None, rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    codes: dict[Any, int] = {}
    array = np.array([codes.setdefault(group, len(codes)) for group in np.asarray(groups, dtype=object)])
    if any(group is None or group != group for group in codes):
        raise InputError("groups holds a blank. Give every row a group.")
    same_length(rows, array, "groups")
    return array


def same_length(rows: int, values: np.ndarray, name: str) -> None:
    if len(values) != rows:
        raise InputError(f"There are {rows} rows but {len(values)} {name}.")
