"""The part that each column plays: what the user said of it, and whether it is a feature."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_automator.data.audit import OUTPUT, Omission, marks_errors, named_id, uninformative, unusable
from ensemble_automator.data.media import find_media, names_images
from ensemble_automator.data.prose import LONG, mean_words
from ensemble_automator.data.schema import Column, infer_column
from ensemble_automator.data.splits import Splits
from ensemble_automator.data.table import UNNAMED, Table
from ensemble_automator.data.target import Target, TaskKind
from ensemble_automator.data.text import as_text, name_key
from ensemble_automator.errors import InputError

Media = dict[str, tuple[Column, pd.Series]]  # by name, the columns of text or images, and their typed values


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
    reads_media: bool = False  # otherwise columns of free text and of images are left out
    text: Sequence[str] = ()
    image: str | None = None


@dataclass(frozen=True)
class Given:
    """What the user's own model brings. No row trains it, so the `train` rows only tune how it is calibrated."""

    target: Target
    outputs: np.ndarray  # for each row of the table
    test_outputs: np.ndarray | None
    omitted: dict[str, Omission]  # the columns that are no features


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
        text=[table.find(name) for name in roles.text],
        image=roles.image and table.find(roles.image),
    )
    taken = (roles.target, roles.groups, roles.time, *roles.ignore, *roles.categorical)
    for name in filter(None, (*roles.text, roles.image)):
        if name in taken or (name == roles.image and name in roles.text):
            raise InputError(f"{name!r} is named by --text or --image, and has another role too. Give it one.")
    if roles.target in (roles.groups, roles.time, *roles.ignore):
        raise InputError(f"{roles.target!r} is the target, so it cannot also be --groups, --time or --ignore.")
    return roles


def free_columns(table: Table, roles: Roles) -> list[str]:
    taken = roles.target, roles.groups, roles.time, *roles.ignore
    free = [name for name in table.cells if name not in taken]
    return [name for name in free if name in roles.keep or not named_id(name, table.cells[name])]


def read_media(table: Table, roles: Roles) -> Media:
    free = [name for name in free_columns(table, roles) if name not in roles.categorical]
    columns = find_media(table, free, roles.text, roles.image)
    return {column.name: (column, column.decoded(column.read(table))) for column in columns}


def is_name(medium: tuple[Column, pd.Series] | None) -> bool:
    """An image's path or a text of a few words names its row, so it is handed back as an ID is."""
    if medium is None:
        return False
    column, values = medium
    return column.kind == "image" or (values.notna().any() and mean_words(values.dropna()) < LONG)


def choose_features(
    table: Table, roles: Roles, target: Target, truth: np.ndarray, splits: Splits, given: Given | None, media: Media
) -> tuple[list[Column], pd.DataFrame, dict[str, Omission]]:
    columns, features, omitted = [], {}, {}
    outputs = given.outputs[splits.train] if given else None
    for name in table.cells.columns.drop(roles.target):
        verdict = media.get(name) or (
            _read_beside_model(table, name, roles, given) if given else _read_feature(table, name, roles)
        )
        if isinstance(verdict, Omission):
            omitted[name] = verdict
            continue
        column, values = verdict
        on_training = values.iloc[splits.train], truth[splits.train]
        if name not in roles.keep and (omission := uninformative(name, *on_training, bool(target.classes))):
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
    is_text = column.kind == "category" and roles.reads_media and not insisted
    if is_text and names_images(paths := as_text(table.cells[name])) and not table.folder_of(paths):
        return Omission("it names images, but none was found from the table's folder or the working one", is_id=True)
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
