"""Labels, groups and segments of any type, as positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble_automator.conformal import inputs
from ensemble_automator.errors import InputError, listing


def _is_blank(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _items(values: Any, name: str) -> np.ndarray:
    if isinstance(values, list | tuple) and not (values and isinstance(values[0], list | np.ndarray)):
        return np.fromiter((v.item() if hasattr(v, "detach") else v for v in values), object, len(values))
    array = inputs.to_numpy(values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must have one entry for each row, not the shape {array.shape}.")
    return array.reshape(-1)


def _plain(array: np.ndarray) -> list[Any]:
    return list(array) if array.dtype.kind in "Mm" else array.tolist()  # tolist makes integers of nanoseconds


def factorise(values: Any, name: str) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each row's position among them (n,)."""
    array = _items(values, name)
    if array.dtype.kind in "iub" and len(array) > 100 and array.min() >= 0 and array.max() < 4 * len(array):
        codes = array.astype(np.intp, copy=False)
        present = np.bincount(codes) > 0
        return np.flatnonzero(present).astype(array.dtype).tolist(), (np.cumsum(present) - 1)[codes]
    known: dict[Any, int] = {}
    codes = np.empty(len(array), np.intp)
    for rows in inputs.blocks(len(array), 1):
        items = _plain(array[rows])
        try:
            fresh = [item for item in dict.fromkeys(items) if item not in known]
        except TypeError as error:
            raise InputError(f"{name} must be single values, such as numbers or text: {error}") from None
        if any(map(_is_blank, fresh)):
            row = rows.start + next(at for at, item in enumerate(items) if _is_blank(item))
            raise InputError(f"Row {row} of {name} is blank. Give every row a value.")
        known.update(zip(fresh, range(len(known), len(known) + len(fresh)), strict=True))
        codes[rows] = np.fromiter(map(known.__getitem__, items), np.intp, len(items))
    return list(known), codes


def of_rows(values: Any, name: str, rows: int) -> tuple[list[Any], np.ndarray]:
    """`factorise`, for values that must have one entry for each of so many rows."""
    distinct, codes = factorise(values, name)
    inputs.same_length(rows, codes, name)
    return distinct, codes


def class_list(classes: Any) -> list[Any]:
    if isinstance(classes, set | frozenset):
        raise InputError("classes must be a list in the order of the columns, and a set has no order.")
    listed = _plain(_items(classes, "classes"))
    if len(set(listed)) < len(listed):
        raise InputError(f"classes repeats a label: {listing(listed)}.")
    return listed


def sorted_classes(labels: Any) -> list[Any]:
    """In scikit-learn's order."""
    distinct = factorise(labels, "labels")[0]
    try:
        return sorted(distinct)
    except TypeError:
        raise InputError(f"The labels {listing(distinct)} have no order. Pass classes= to give one.") from None


def column_of(labels: Any, classes: Sequence[Any], rows: int) -> np.ndarray:
    """(n,): the position of each label among the classes."""
    distinct, codes = of_rows(labels, "labels", rows)
    position = {label: index for index, label in enumerate(classes)}
    for code, label in enumerate(distinct):
        if label not in position:
            raise InputError(
                f"The label {label!r}, in row {(codes == code).argmax()}, is not among the classes {listing(classes)}. "
                "Pass classes= to name the columns."
            )
    return np.array([position[label] for label in distinct], np.intp)[codes]


def group_codes(groups: Any, rows: int) -> np.ndarray | None:
    return None if groups is None else of_rows(groups, "groups", rows)[1]


def units_by_class(labels: np.ndarray, groups: np.ndarray | None, classes: int) -> list[int]:
    """For each class, its rows, or the groups that hold one."""
    units = np.arange(len(labels)) if groups is None else groups
    return [len(np.unique(units[labels == label])) for label in range(classes)]


def one_of_each(groups: np.ndarray | None, rows: int, seed: int) -> np.ndarray:
    """Positions, in order, of independent rows: all of them, or one at random from each group."""
    if groups is None:
        return np.arange(rows)
    shuffled = np.random.default_rng(seed).permutation(rows)
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def column_names(data: Any) -> list[Any] | None:
    return list(data.columns) if hasattr(data, "iloc") and hasattr(data, "columns") else None


def name_columns(data: Any, labels: Any, classes: Any) -> tuple[list[Any] | None, list[Any] | None]:
    """For probabilities: their classes, if given or if a frame's names are the labels; and the names for `in_order`."""
    names = column_names(data)
    if classes is None and names is not None:
        # A frame that was read from a file has "1" for the label 1.
        known, distinct = {str(name): name for name in names}, factorise(labels, "labels")[0]
        if set(distinct) <= set(names):
            classes = names
        elif all(str(label) in known for label in distinct):
            classes = list((known | {str(label): label for label in distinct}).values())
    classes = None if classes is None else class_list(classes)
    is_named = classes and names and not _is_default(names) and _order(names, classes)
    return classes, classes if is_named else names


def _is_default(names: list[Any]) -> bool:
    return names == list(range(len(names)))


def _order(given: list[Any], names: list[Any]) -> list[int] | None:
    """Where each name is among those given, if they are the same ones."""
    for spell in (lambda name: name, str):
        place = {spell(name): at for at, name in enumerate(given)}
        if len(given) == len(names) and set(place) == set(map(spell, names)):
            return [place[spell(name)] for name in names]
    return None


def in_order(data: Any, names: list[Any] | None, classes: list[Any] | None = None) -> Any:
    """A frame with its columns in the order of `names`, those at calibration, or else of `classes` if it has those.

    Columns with no names of their own are taken as they come.
    """
    if (given := column_names(data)) is None or given == names:
        return data
    if order := (names and _order(given, names)) or (classes and not _is_default(given) and _order(given, classes)):
        return data.iloc[:, order]
    if names is None or _is_default(given) or _is_default(names):
        return data
    raise InputError(f"The columns are {listing(given)}, but they were {listing(names)} at calibration.")
