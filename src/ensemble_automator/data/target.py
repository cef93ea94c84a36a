"""The target: whether it is a class or a quantity, and its values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ensemble_automator.data.numbers import quantities
from ensemble_automator.data.schema import Column, infer_column, kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.text import cased_codes, key, keys, spellings
from ensemble_automator.errors import InputError, listing

TaskKind = Literal["classification", "regression"]
Label = bool | int | float | str

MAX_CLASSES = 1_000


@dataclass(frozen=True)
class Target:
    column: Column
    classes: list[Label]  # empty for regression

    @property
    def task(self) -> TaskKind:
        return "classification" if self.classes else "regression"

    @property
    def labels(self) -> list[str]:
        return list(map(str, self.classes))

    def read(self, table: Table) -> np.ndarray:
        """Floats: each row's value, or its label's position among the classes. NaN where there is no target."""
        values = self.column.read(table)
        if not self.classes:
            return values.to_numpy()
        if self.column.kind == "number":
            positions = pd.Index(self.classes, dtype="float64").get_indexer(values)
        else:
            known = pd.Index([key(label, self.column.keep_case) for label in self.classes])
            positions = known.get_indexer(keys(values, self.column.keep_case))
        if (unknown := (positions < 0) & values.notna().to_numpy()).any():
            problem = f"is not among the model's classes: {listing(self.classes)}."
            table.refuse(table.find(self.column.name), int(unknown.argmax()), problem)
        return np.where(positions < 0, np.nan, positions)

    def typed(self, known: np.ndarray) -> np.ndarray:
        """What `read` gave for rows that have a target, with positions as integers."""
        return known.astype(np.intp if self.classes else np.float64)


def infer_target(table: Table, name: str, task: TaskKind | None, verbatim: bool, keep_case: bool | None) -> Target:
    """`verbatim` takes the labels as they are written, numbers or not."""
    target = _as_written(table, name, task, verbatim, keep_case)
    if target.classes:
        _check_classes(name, target.classes, int(target.column.read(table).count()))
    return target


def labels_in(table: Table, name: str, verbatim: bool, keep_case: bool | None) -> Target:
    """The classes that the rows have, however few or rare, for a model that is already trained."""
    return _as_written(table, name, "classification", verbatim, keep_case)


def with_classes(table: Table, seen: Target, classes: Sequence[Label]) -> Target:
    """With a model's classes, in its order. Each is written as the rows write it, where they have it."""
    keep_case = seen.column.keep_case or len({key(label) for label in classes}) < len(classes)
    written = {key(label, keep_case): label for label in seen.classes}
    if len({key(label, keep_case) for label in classes}) < len(classes) or len(classes) > MAX_CLASSES:
        raise InputError(f"The classes must all differ, and be at most {MAX_CLASSES:,}: {listing(classes)}.")
    labels = [written.get(key(label, keep_case), label) for label in classes]
    if seen.column.kind == "number":
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").astype(float)
        if numbers.isna().any():
            raise InputError(
                f"The model's classes are {listing(classes)}, but {table.name} has {listing(seen.classes)}."
            )
        labels = [int(value) if (numbers % 1 == 0).all() else float(value) for value in numbers]
    return Target(replace(seen.column, keep_case=keep_case), labels)


def _as_written(table: Table, name: str, task: TaskKind | None, verbatim: bool, keep_case: bool | None) -> Target:
    if name in table.repeated:
        raise InputError(f"{table.name} has more than one column called {name!r}. Rename all but the target.")
    kind = "number" if task == "regression" else "category" if verbatim else kind_of(table, name)
    if kind == "date" and not task:
        raise InputError(f"The target {name!r} holds dates. Predict a number of days, or pass --task classification.")
    return (kind == "number" and _numeric_target(table, name, task)) or _text_target(table, name, keep_case)


def _written(table: Table, column: Column) -> pd.Series:
    values = column.read(table, "Correct the cell or leave it empty; labels need --task classification.").dropna()
    if values.empty:
        raise InputError(f"The target {column.name!r} is empty in every row of {table.name}.")
    return values


def _numeric_target(table: Table, name: str, task: TaskKind | None) -> Target | None:
    """None where the values are labels that would not survive as numbers: 3+, 4G, or 1.1 beside 1.10."""
    try:
        column = infer_column(table, name, "number")
        values = _written(table, column)
    except InputError:
        if task != "classification":
            raise
        return None
    distinct = np.unique(values)
    if len(distinct) > 1 and (task or _task_of(values)) == "regression":
        return Target(column, [])
    if column.unit or keys(quantities(table.cells[name])).nunique() > len(distinct):
        return None
    whole = (distinct % 1 == 0).all()
    return Target(column, [int(value) if whole else float(value) for value in distinct])


def _text_target(table: Table, name: str, keep_case: bool | None) -> Target:
    column = infer_column(table, name, "category", keep_case)
    values = _written(table, column)
    if keep_case is None and column.keep_case:
        raise InputError(
            f"The target {name!r} has the labels {listing(cased_codes(values))}. Pass --keep-case if they are "
            "different classes, or --no-keep-case if they are one."
        )
    return Target(column, _text_classes(table, values, column.keep_case))


def _task_of(values: pd.Series) -> TaskKind:
    """Two values, up to ten whole numbers that recur, or evenly used codes that count up from 0 or 1, are classes."""
    counts = values.value_counts().sort_index()
    distinct = counts.index.to_numpy()
    recurring = (distinct % 1 == 0).all() and counts.mean() >= 5
    coded = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all() and counts.min() >= max(10, counts.mean() / 3)
    few = len(distinct) <= 10 or (coded and len(distinct) <= 100)
    return "classification" if len(distinct) == 2 or (recurring and few) else "regression"


def _text_classes(table: Table, values: pd.Series, keep_case: bool) -> list[Label]:
    merged = spellings(values, keep_case).sort_index()
    if respelled := list(merged.loc[merged["forms"] > 1, "spelling"]):
        table.notes.append(f"Labels that differ only in case or spacing were read as {listing(respelled)}.")
    labels = list(merged["spelling"])
    if {label.casefold() for label in labels} <= {"true", "false"}:
        return [label.casefold() == "true" for label in labels]
    if all(label.lstrip("-").isdecimal() and label == key(label) for label in labels):
        return sorted(int(label) for label in labels)
    return labels


def _check_classes(name: str, classes: list[Label], rows: int) -> None:
    if len(classes) == 1:
        raise InputError(f"The target {name!r} has one class only, {classes[0]!r}, so there is nothing to learn.")
    if len(classes) > MAX_CLASSES or (len(classes) > 10 and len(classes) > rows / 2):
        raise InputError(
            f"The target {name!r} has {len(classes):,} different labels in {rows:,} rows. Classification needs labels "
            f"that recur, and at most {MAX_CLASSES:,}. Check --target, or pass --task regression for a quantity."
        )
