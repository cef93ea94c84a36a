"""A user's own model, as columns of its outputs."""

from dataclasses import replace

import numpy as np

from ensemble_automator.data import outputs
from ensemble_automator.data.audit import OUTPUT, named_id
from ensemble_automator.data.outputs import HOW, Found
from ensemble_automator.data.roles import Roles
from ensemble_automator.data.schema import infer_column, kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import MAX_CLASSES, Label, Target
from ensemble_automator.errors import InputError, listing
from ensemble_automator.experiments.config import CalibrateConfig
from ensemble_automator.experiments.own.classes import (
    Own,
    are_labels,
    arrange,
    check_order,
    quantity,
    seen_classes,
    usual_order,
)
from ensemble_automator.models.supplied import InColumns


def in_columns(table: Table, roles: Roles, config: CalibrateConfig) -> Own:
    taken = {roles.target, roles.groups, roles.time, *roles.ignore}
    names = [name for name, cells in table.cells.items() if name not in taken and not named_id(name, cells)]
    if config.prediction or roles.task == "regression":
        found, seen = _prediction(table, names, config), None
    else:
        found, seen = _probabilities(table, names, roles, config)
    if roles.target in found.columns or len(set(found.columns)) < len(found.columns):
        raise InputError(f"The output columns {listing(found.columns)} must differ from each other and the target.")
    target, lone = (
        (quantity(table, roles), False) if seen is None else arrange(table, seen, found.classes, len(found.columns))
    )
    source = InColumns([infer_column(table, name, "number") for name in found.columns], lone)
    values = source.read(table, None)
    if found.guessed:
        check_order(table, target, values)
    derived = [name for name in names if outputs.is_output(name) and name not in roles.keep]
    return Own(target, source, values, dict.fromkeys(found.columns + derived, OUTPUT))


def _prediction(table: Table, names: list[str], config: CalibrateConfig) -> Found:
    if config.probabilities or config.classes or config.task == "classification":
        raise InputError("--prediction is for regression; classes need --probabilities. Pass one kind or the other.")
    column = table.find(config.prediction) if config.prediction else outputs.prediction_column(table, names)
    if column is None:
        raise InputError(f"Name the column of predictions with --prediction. {table.name} has: {listing(names, 20)}.")
    return Found([column], [])


def _probabilities(
    table: Table, names: list[str], roles: Roles, config: CalibrateConfig
) -> tuple[Found, Target | None]:
    """With no target if, after all, the table holds predictions of a quantity."""
    given = [table.find(name) for name in config.probabilities]
    may_be_quantity = not (given or config.classes or roles.task) and kind_of(table, roles.target) == "number"
    if may_be_quantity and table.numbers(roles.target).nunique() > MAX_CLASSES:
        return _prediction(table, names, config), None
    seen = seen_classes(table, roles)
    if given and config.classes:
        return Found(given, list(config.classes)), seen
    found, sound = outputs.by_class_names(table, given or names, seen, insisted=bool(given))
    if found and (len(found.columns) == len(given) if given else sound):
        return found, seen
    if not given and (by_position := outputs.by_position(table, names, seen)):
        return replace(by_position, classes=list(config.classes) or by_position.classes), seen
    if not given and len(seen.classes) == 2:
        lone = outputs.lone_probability(table, names, seen, but=found.columns if found else [])
        given = [lone] if lone else []
    if given:
        named = outputs.class_named(given[0], seen) if len(given) == 1 else None
        classes: list[Label] = list(config.classes)
        classes = classes or (usual_order(seen, len(given)) if named is None else [named])
        return Found(given, classes, guessed=not config.classes), seen
    if may_be_quantity and len(seen.classes) > 2:
        column = outputs.prediction_column(table, names, but=found.columns if found else [])
        if not are_labels(table, roles, None if column is None else table.numbers(column).to_numpy()):
            return _prediction(table, names, config), None
    if found:
        return found, seen  # to be refused, by its row
    if missing := outputs.without_column(names, seen):
        row = int(np.argmax(seen.read(table) == seen.classes.index(missing[0])))
        table.refuse(roles.target, row, f"has no probability column, as other classes do. Correct the label. Or: {HOW}")
    raise InputError(
        f"Found no probability column for each of the classes {listing(seen.classes)} among {listing(names, 20)}. "
        f"Predicted labels are not enough. {HOW}{' For a quantity, pass --prediction.' * may_be_quantity}"
    )
