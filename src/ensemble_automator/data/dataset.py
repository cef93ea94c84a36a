"""A table made ready to learn from: typed, audited and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_automator.data.audit import OUTPUT, Omission, marks_errors, named_id, uninformative, unusable
from ensemble_automator.data.copies import copy_sets
from ensemble_automator.data.schema import Column, Schema, infer_column
from ensemble_automator.data.splits import Purpose, Splits, split
from ensemble_automator.data.table import UNNAMED, Table
from ensemble_automator.data.target import Target, TaskKind, infer_target
from ensemble_automator.data.text import as_text, keys, name_key
from ensemble_automator.errors import InputError, listing


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str
    task: TaskKind | None = None
    groups: str | None = None
    time: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep_case: bool | None = None
    counters_are_ids: bool = True  # a column that counts 1, 2, 3 and is not named as an ID


@dataclass(frozen=True)
class Rows:
    """Rows with a target. The frames keep the index of the table that they came from."""

    features: pd.DataFrame
    ids: pd.DataFrame
    truth: np.ndarray  # the value, or the label's position among the classes
    groups: np.ndarray | None
    time: np.ndarray | None = None
    outputs: np.ndarray | None = None  # of the user's own model

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, positions: np.ndarray) -> "Rows":
        optional = (None if values is None else values[positions] for values in (self.groups, self.time, self.outputs))
        return Rows(self.features.iloc[positions], self.ids.iloc[positions], self.truth[positions], *optional)


@dataclass(frozen=True)
class Given:
    """What the user's own model brings. No row trains it, so the `train` rows only tune how it is calibrated."""

    target: Target
    outputs: np.ndarray  # for each row of the table
    test_outputs: np.ndarray | None
    omitted: dict[str, Omission]  # the columns that are no features


@dataclass(frozen=True)
class Dataset:
    name: str
    schema: Schema
    target: Target
    train: Rows
    calibration: Rows
    test: Rows
    folds: np.ndarray  # of the training rows
    rows_read: int
    rows_without_target: int
    omitted: dict[str, str]  # column: why
    split_by: str
    notes: list[str]
    time_column: str | None = None
    class_names: list[str] | None = None  # what readers call the classes, where labels are only codes

    @property
    def named_target(self) -> Target:
        return replace(self.target, classes=list(self.class_names)) if self.class_names else self.target

    @property
    def is_own_model(self) -> bool:
        return self.train.outputs is not None

    @property
    def parts(self) -> dict[str, Rows]:
        return {
            "tuning" if self.is_own_model else "train": self.train,
            "calibration": self.calibration,
            "test": self.test,
        }


def prepare(
    table: Table,
    roles: Roles,
    *,
    least_calibration: int,
    seed: int,
    test: Table | None = None,
    certify: bool = False,
    given: Given | None = None,
) -> Dataset:
    roles = with_exact_names(table, roles)
    rows_read, verbatim = len(table.cells), roles.target in roles.categorical
    target = given.target if given else infer_target(table, roles.target, roles.task, verbatim, roles.keep_case)
    table, truth, known = _with_target(table, target)
    given = given and replace(given, outputs=given.outputs[known])
    groups, time = _read_groups(table, roles.groups), _read_time(table, roles.time)
    purpose: Purpose = "calibrate" if given else "certify" if certify else "train"
    splits = split(
        truth if target.classes else pd.qcut(truth, 10, labels=False, duplicates="drop"),
        least_calibration=least_calibration,
        seed=seed,
        groups=groups,
        time=time,
        copies=None if roles.groups or roles.time or given else _copies(table),
        with_test=test is None,
        purpose=purpose,
    )
    if not given and len(np.unique(truth[splits.train])) == 1:
        raise InputError(f"Every training row has the same {roles.target!r}: the others all fall after the split.")

    columns, features, omitted = _choose_features(table, roles, target, truth, splits, given)
    ids = [name for name, omission in omitted.items() if omission.is_id]
    schema = Schema(roles.target, columns, ids, sorted(table.repeated))
    rows = Rows(features, schema.read_ids(table), truth, groups, time, given.outputs if given else None)
    test_rows = rows.take(splits.test) if test is None else _read_test(test, schema, target, roles, rows, given)
    by = [f"{word} {name}" for word, name in (("whole groups of", roles.groups), ("order of", roles.time)) if name]
    return Dataset(
        name=table.name,
        schema=schema,
        target=target,
        train=rows.take(splits.train),
        calibration=rows.take(splits.calibration),
        test=test_rows,
        folds=splits.folds,
        rows_read=rows_read,
        rows_without_target=rows_read - len(truth),
        omitted={name: omission.why for name, omission in omitted.items()},
        split_by=f"in {' and '.join(by)}" if by else "at random, stratified by the target",
        notes=table.notes + ([f"{test.name}: {note}" for note in test.notes] if test else []),
        time_column=roles.time,
    )


def with_exact_names(table: Table, roles: Roles) -> Roles:
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows below its header.")
    roles = replace(
        roles,
        target=table.find(roles.target),
        groups=roles.groups and table.find(roles.groups),
        time=roles.time and table.find(roles.time),
        ignore=[table.find(name) for name in roles.ignore],
        keep=[table.find(name) for name in roles.keep],
        categorical=[table.find(name) for name in roles.categorical],
    )
    if roles.target in (roles.groups, roles.time, *roles.ignore):
        raise InputError(f"{roles.target!r} is the target, so it cannot also be --groups, --time or --ignore.")
    return roles


def _with_target(table: Table, target: Target) -> tuple[Table, np.ndarray, np.ndarray]:
    """The rows that have a target, its values, and which rows they are."""
    truth = target.read(table)
    known = ~np.isnan(truth)
    return replace(table, cells=table.cells[known]), target.typed(truth[known]), known


def _copies(table: Table) -> np.ndarray:
    first = copy_sets(table.cells)
    common = np.bincount(first)[first] > max(10, len(first) // 50)  # a value that is usual, such as all zeros
    first[common] = np.flatnonzero(common)
    if repeats := len(first) - len(np.unique(first)):
        table.notes.append(f"{repeats:,} rows repeat another exactly; copies stay on one side of each split.")
    return first


def _read_groups(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    name = table.find(name)
    return _complete(table, name, keys(as_text(table.cells[name], ("",))), "--groups").to_numpy(dtype=str)


def _read_time(table: Table, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    column = infer_column(table, name)
    if column.kind == "category":
        column = Column(name, "number")
    return _complete(table, name, column.read(table, "--time needs dates or numbers."), "--time").to_numpy()


def _complete(table: Table, name: str, values: pd.Series, option: str) -> pd.Series:
    if (blank := values.isna().to_numpy()).any():
        table.refuse(name, int(blank.argmax()), f"is blank, and {option} needs a value in every row that has a target.")
    return values


def _choose_features(
    table: Table, roles: Roles, target: Target, truth: np.ndarray, splits: Splits, given: Given | None
) -> tuple[list[Column], pd.DataFrame, dict[str, Omission]]:
    columns, features, omitted = [], {}, {}
    outputs = given.outputs[splits.train] if given else None
    for name in table.cells.columns.drop(roles.target):
        verdict = _read_beside_model(table, name, roles, given) if given else _read_feature(table, name, roles)
        if isinstance(verdict, Omission):
            omitted[name] = verdict
            continue
        column, values = verdict
        on_training = values.iloc[splits.train], truth[splits.train]
        if name not in roles.keep and (omission := uninformative(*on_training, bool(target.classes))):
            omitted[name] = omission
            continue
        if outputs is not None and name not in roles.keep and (omission := marks_errors(*on_training, outputs)):
            omitted[name] = omission
            continue
        columns.append(column)
        features[name] = values.array
    if not columns and not given:
        why = "".join(f" {name!r} is left out: {omission.why}." for name, omission in list(omitted.items())[:5])
        raise InputError(f"{table.name} has no column to learn from.{why} --keep puts a column back.")
    # In order of name, so that the order of a file's columns changes nothing.
    columns.sort(key=lambda column: (name_key(column.name), column.name))
    frame = pd.DataFrame(
        {column.name: features[column.name] for column in columns}, index=table.cells.index, copy=False
    )
    return columns, frame, omitted


def _read_feature(table: Table, name: str, roles: Roles) -> tuple[Column, pd.Series] | Omission:
    if name in roles.ignore:
        return Omission("--ignore names it")
    if name == roles.groups:
        return Omission("it names the groups", is_id=True)
    insisted = name in roles.keep or name in roles.categorical
    if not insisted and (omission := named_id(name, table.cells[name])):
        return omission
    column = infer_column(table, name, "category" if name in roles.categorical else None, roles.keep_case)
    if not insisted and name == roles.time and column.kind != "date":
        return Omission("it only orders the rows", is_id=True)
    try:
        values = column.read(table, "Correct the cell, or pass the column to --categorical or --ignore.")
    except InputError:
        if insisted or not name.startswith(UNNAMED):
            raise
        return Omission("it has no name and mixes text with numbers", is_id=True)
    return (None if insisted else unusable(name, values, roles.counters_are_ids)) or (column, values)


def _read_beside_model(table: Table, name: str, roles: Roles, given: Given) -> tuple[Column, pd.Series] | Omission:
    """The model has had its say already, so a column that cannot be read only goes without a place in the equation."""
    try:
        verdict = _read_feature(table, name, roles)
    except InputError:  # whose message quotes a cell, which must not reach the report that MLflow gets
        verdict = Omission("some of its cells are not numbers or dates that can be read")
    is_id = isinstance(verdict, Omission) and verdict.is_id
    omission = given.omitted.get(name)
    return verdict if omission is None or (is_id and omission is not OUTPUT) else omission


def _read_test(table: Table, schema: Schema, target: Target, roles: Roles, seen: Rows, given: Given | None) -> Rows:
    if not table.matches(roles.target):
        raise InputError(
            f"The test file {table.name} has no column {roles.target!r}. For rows with no answers, use "
            "`automator predict` after the run."
        )
    labelled, truth, known = _with_target(table, target)
    if not len(truth):
        raise InputError(f"No row of the test file {table.name} has a {roles.target!r}.")
    if len(truth) < len(table.cells):
        table.notes.append(f"{len(table.cells) - len(truth):,} rows have no target and are left out.")
    groups = _read_groups(labelled, roles.groups)
    if groups is not None and seen.groups is not None and len(shared := np.intersect1d(groups, seen.groups)):
        raise InputError(
            f"The groups {listing(shared.tolist())} are in both the data and the test file {table.name}, which would "
            "flatter the test. Remove them from one of the two."
        )
    time = _read_time(labelled, labelled.find(roles.time)) if roles.time and labelled.matches(roles.time) else None
    rows = Rows(schema.read(labelled), schema.read_ids(labelled), truth, groups, time)
    if given and given.test_outputs is not None:
        return replace(rows, outputs=given.test_outputs[known])
    copied = copy_sets(pd.concat([seen.features, rows.features]))[len(seen) :] < len(seen)
    if copied.mean() > 0.5:
        raise InputError(
            f"{copied.sum():,} of the {len(rows):,} test rows in {table.name} are in the training data too, which "
            "would flatter the model. Remove them from one of the two, or drop --test."
        )
    if copied.any():
        table.notes.append(f"{copied.sum():,} rows are in the training data too.")
    return rows
