"""A table made ready to learn from: typed, audited and split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_automator.data.copies import copy_sets
from ensemble_automator.data.media import contents, linked, repeated_later
from ensemble_automator.data.roles import (
    Given,
    Media,
    Roles,
    choose_features,
    free_columns,
    is_name,
    read_media,
    with_exact_names,
)
from ensemble_automator.data.schema import Column, Schema, infer_column
from ensemble_automator.data.splits import Purpose, as_given, split
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import Target, infer_target
from ensemble_automator.data.text import as_text, keys
from ensemble_automator.errors import InputError, listing

LEAST_VALIDATION = 50  # rows or groups, for a source's validation part to calibrate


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

    def take(self, positions: np.ndarray) -> Rows:
        optional = (None if values is None else values[positions] for values in (self.groups, self.time, self.outputs))
        return Rows(self.features.iloc[positions], self.ids.iloc[positions], self.truth[positions], *optional)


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
    groups_column: str | None = None
    is_test_drawn: bool = True  # from the same rows as the rest, and not given
    class_names: list[str] | None = None  # what readers call the classes, where labels are only codes
    audit: Sequence[str] = ()  # what was found wrong with the data before training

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
    media = read_media(table, roles) if roles.reads_media else {}
    strata = truth if target.classes else pd.qcut(truth, 10, labels=False, duplicates="drop")
    purpose: Purpose = "calibrate" if given else "certify" if certify else "train"
    is_alone = len(media) == 1 and set(free_columns(table, roles)) <= set(media)
    copies = None if roles.groups or roles.time or given else _copies(table, media, is_alone)
    units = copies if groups is None else groups
    if units is not None and (calibrating := _calibrating(table, strata, units, least_calibration, test)) is not None:
        splits = as_given(strata, calibrating, units if table.kin is None else table.kin.to_numpy(), seed)
        split_by = "as the source has them"
    else:
        order = {"groups": groups, "time": time, "copies": copies, "with_test": test is None, "purpose": purpose}
        splits = split(strata, least_calibration=least_calibration, seed=seed, **order)  # type: ignore[arg-type]
        by = [f"{word} {name}" for word, name in (("whole groups of", roles.groups), ("order of", roles.time)) if name]
        split_by = f"in {' and '.join(by)}" if by else "at random, stratified by the target"
    if not given and len(np.unique(truth[splits.train])) == 1:
        raise InputError(f"Every training row has the same {roles.target!r}: the others all fall after the split.")

    columns, features, omitted = choose_features(table, roles, target, truth, splits, given, media)
    ids = [name for name in table.cells if (omitted[name].is_id if name in omitted else is_name(media.get(name)))]
    schema = Schema(roles.target, columns, ids, sorted(table.repeated))
    rows = Rows(features, _ids(schema, table), truth, groups, time, given.outputs if given else None)
    test_rows = rows.take(splits.test) if test is None else _read_test(test, schema, target, roles, rows, given)
    data = Dataset(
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
        split_by=split_by,
        notes=table.notes + ([f"{test.name}: {note}" for note in test.notes] if test else []),
        time_column=roles.time,
        groups_column=roles.groups,
        is_test_drawn=test is None,
    )
    return _without_repeats(data, least_calibration) if schema.media else data


def _ids(schema: Schema, table: Table) -> pd.DataFrame:
    return pd.DataFrame(schema.read_ids(table).arrays, table.cells.index)


def _with_target(table: Table, target: Target) -> tuple[Table, np.ndarray, np.ndarray]:
    """The rows that have a target, its values, and which rows they are."""
    truth = target.read(table)
    known = ~np.isnan(truth)
    return table.where(known), target.typed(truth[known]), known


def _copies(table: Table, media: Media, is_alone: bool) -> np.ndarray:
    first = copy_sets(table.cells)
    common = np.bincount(first)[first] > max(10, len(first) // 50)  # a value that is usual, such as all zeros
    first[common] = np.flatnonzero(common)
    if media:
        features = pd.DataFrame({name: values.array for name, (_, values) in media.items()})
        first = linked([first, *contents(features, [column for column, _ in media.values()], is_alone)])
    if repeats := len(first) - len(np.unique(first)):
        what = "another's text or image" if media else "another exactly"
        table.notes.append(f"{repeats:,} rows repeat {what}; copies stay on one side of each split.")
    return first


def _calibrating(table: Table, strata: np.ndarray, units: np.ndarray, least: int, test: object) -> np.ndarray | None:
    """The rows that the source set aside for validation, if they can calibrate. Otherwise they join the rest."""
    if table.parts is None or not (marked := (table.parts == "calibration").to_numpy()).any():
        return None
    is_enough = min(len(np.unique(units[rows])) for rows in (marked, ~marked)) >= max(2 * least, LEAST_VALIDATION)
    if test and is_enough and set(strata[marked]) == set(strata[~marked]):
        return marked
    table.notes.append("The validation images were split anew with the training images.")
    return None


def _without_repeats(data: Dataset, least: int) -> Dataset:
    """Where groups, time or the source decide the parts, a repeated text or image stays only in the last of them."""
    parts = data.train, data.calibration, data.test
    part = np.repeat(np.arange(3), [len(rows) for rows in parts])
    codes = contents(pd.concat([rows.features for rows in parts]), data.schema.media, len(data.schema.features) == 1)
    if not codes or not (dropped := repeated_later(codes, part)).any():
        return data
    train, calibration = (np.flatnonzero(~dropped[part == at]) for at in range(2))
    folds = np.unique(data.folds[train], return_inverse=True)[1]
    groups = calibration if data.calibration.groups is None else np.unique(data.calibration.groups[calibration])
    if len(groups) < least or not folds.any() or len(np.unique(data.train.truth[train])) < 2:
        raise InputError(
            f"{dropped.sum():,} of the training and calibration rows repeat a text or an image of a later part, such "
            "as the test rows, and too few are left without them. Remove the repeats, or split another way."
        )
    note = f"{dropped.sum():,} rows are left out, since their text or image is among the calibration or test rows."
    kept = {"train": data.train.take(train), "calibration": data.calibration.take(calibration), "folds": folds}
    return replace(data, notes=[*data.notes, note], **kept)  # type: ignore[arg-type]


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
    rows = Rows(schema.frame(labelled), _ids(schema, labelled), truth, groups, time)
    if given and given.test_outputs is not None:
        return replace(rows, outputs=given.test_outputs[known])
    if schema.media:
        return rows
    copied = copy_sets(pd.concat([seen.features, rows.features]))[len(seen) :] < len(seen)
    if copied.mean() > 0.5:
        raise InputError(
            f"{copied.sum():,} of the {len(rows):,} test rows in {table.name} are in the training data too, which "
            "would flatter the model. Remove them from one of the two, or drop --test."
        )
    if copied.any():
        table.notes.append(f"{copied.sum():,} rows are in the training data too.")
    return rows
