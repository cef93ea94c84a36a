"""Works out what a user's own model predicts, and how to get its outputs: from the table, or by calling it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.conformal.scores.probability import malformed_row
from ensemble_automator.data import outputs
from ensemble_automator.data.audit import Omission, named_id
from ensemble_automator.data.dataset import Roles
from ensemble_automator.data.outputs import HOW, Found
from ensemble_automator.data.schema import infer_column, kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import MAX_CLASSES, Label, Target, infer_target, labels_in, with_classes
from ensemble_automator.errors import InputError, listing
from ensemble_automator.experiments.config import CalibrateConfig
from ensemble_automator.models.supplied import FromModel, InColumns, as_matrix, call_model, method_of, own_classes


@dataclass(frozen=True)
class Own:
    target: Target
    source: InColumns | FromModel
    values: np.ndarray  # for each row of the table
    omitted: dict[str, Omission]  # the columns that are no features


def find_own(table: Table, data: object, model: Any, roles: Roles, config: CalibrateConfig) -> Own:
    if model is None:
        return _in_columns(table, roles, config)
    if config.probabilities or config.prediction:
        raise InputError("Pass either a model or the columns that hold its output, not both.")
    return _from_model(table, data, model, roles, config)


def _seen(table: Table, roles: Roles) -> Target:
    return labels_in(table, roles.target, roles.target in roles.categorical, roles.keep_case)


def _values(table: Table, roles: Roles) -> Target:
    return infer_target(table, roles.target, "regression", False, None)


def _arrange(table: Table, seen: Target, classes: list[Label], width: int) -> tuple[Target, int | None]:
    """The target with its classes in the outputs' order; and, for one output, the position of its class."""
    if width == 1 and len(classes) <= 2:
        target = with_classes(table, seen, classes)
        others = [label for label in seen.classes if label not in target.classes]
        if len(target.classes) + len(others) != 2:
            raise InputError(f"There is one probability for the classes {listing(target.classes + others)}. {HOW}")
        return replace(target, classes=others + target.classes), 1
    if len(classes) != width:
        raise InputError(f"The model has {width} outputs for the classes {listing(classes)}. Name each with --classes.")
    return with_classes(table, seen, classes), None


def _usual_order(seen: Target, width: int) -> list[Label]:
    """What a model's outputs stand for where nothing says: the sorted labels, or their codes."""
    if width == 1:
        if (positive := outputs.positive_class(seen)) is None:
            raise InputError(f"Which of {listing(seen.classes)} is the one probability for? Name it with --classes.")
        return [positive]
    if len(seen.classes) < width and all(type(label) is int and 0 <= label < width for label in seen.classes):
        return list(range(width))
    return sorted(seen.classes)


def _check_order(table: Table, target: Target, values: np.ndarray) -> None:
    """Refuses a guessed order that the labels contradict: some class's probability is clearly lower on its own rows."""
    truth = target.read(table)
    for at, label in enumerate(target.classes):
        own, others = values[truth == at, at], values[(truth != at) & ~np.isnan(truth), at]
        if min(len(own), len(others)) >= 10 and others.mean() - own.mean() > 1e-9 + 4 * values[:, at].std() * np.sqrt(
            1 / len(own) + 1 / len(others)
        ):
            raise InputError(
                f"Taking the outputs to be for {listing(target.classes)}, the probability of {label!r} is lower on its "
                "own rows than on others. Give the class of each output with --classes."
            )


def _in_columns(table: Table, roles: Roles, config: CalibrateConfig) -> Own:
    taken = {roles.target, roles.groups, roles.time, *roles.ignore}
    names = [name for name, cells in table.cells.items() if name not in taken and not named_id(name, cells)]
    if config.prediction or roles.task == "regression":
        found, seen = _prediction(table, names, config), None
    else:
        found, seen = _probabilities(table, names, roles, config)
    if roles.target in found.columns or len(set(found.columns)) < len(found.columns):
        raise InputError(f"The output columns {listing(found.columns)} must differ from each other and the target.")
    target, positive = (
        (_values(table, roles), None) if seen is None else _arrange(table, seen, found.classes, len(found.columns))
    )
    source = InColumns([infer_column(table, name, "number") for name in found.columns], positive)
    values = source.read(table, None)
    if found.guessed:
        _check_order(table, target, values)
    derived = [name for name in names if outputs.is_output(name) and name not in roles.keep]
    return Own(target, source, values, dict.fromkeys(found.columns + derived, Omission("it is the model's output")))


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
    seen = _seen(table, roles)
    if given and config.classes:
        return Found(given, list(config.classes)), seen
    found = outputs.by_class_names(table, given or names, seen, insisted=bool(given))
    if found and (not given or len(found.columns) == len(given)):
        return found, seen
    lone = None if given or len(seen.classes) != 2 else outputs.lone_probability(table, names)
    if columns := given or ([lone] if lone else []):
        return Found(columns, list(config.classes) or _usual_order(seen, len(columns)), not config.classes), seen
    if may_be_quantity and len(seen.classes) > 2:
        column = outputs.prediction_column(table, names)
        is_label = column is None or table.numbers(column).dropna().isin(seen.classes).all()
        if not is_label or not infer_target(table, roles.target, None, False, None).classes:
            return _prediction(table, names, config), None
    raise InputError(
        f"Found no probability column for each of the classes {listing(seen.classes)} among {listing(names, 20)}. "
        f"Predicted labels are not enough. {HOW}{' For a quantity, pass --prediction.' * may_be_quantity}"
    )


def _inputs(data: object, table: Table, model: Any, roles: Roles) -> list[str]:
    """The frame's own names for the columns that the model is handed."""
    own = dict(zip(table.cells.columns, map(str, getattr(data, "columns", ())), strict=False))
    if table.repeated:
        raise InputError(f"The DataFrame has more than one column called {listing(sorted(table.repeated))}.")
    if (fitted := getattr(model, "feature_names_in_", None)) is not None:
        if own.get(roles.target) in list(fitted):
            raise InputError(f"The model takes {roles.target!r} as an input, but that is the target.")
        return [str(name) for name in fitted]
    # A function picks its own columns. Anything else takes them by position, so it must not get those that only split.
    splitting = set() if method_of(model) == "call" else {roles.groups, roles.time} - set(roles.keep)
    return [own[name] for name in own if name not in {roles.target, *roles.ignore, *splitting}]


def _from_model(table: Table, data: object, model: Any, roles: Roles, config: CalibrateConfig) -> Own:
    method, names = method_of(model), _inputs(data, table, model, roles)
    result = call_model(model, names, data)
    labels: list[Label] = list(config.classes) or np.asarray(getattr(model, "classes_", [])).tolist()
    if method == "predict" and labels:
        raise InputError(f"{type(model).__name__} gives only labels. It needs predict_proba or decision_function.")
    raw = as_matrix(result, len(table.cells))
    width, name = raw.shape[1], getattr(model, "__name__", type(model).__name__)
    source = FromModel(name, method, names, own_classes(model), width, False, model=model)
    omitted = {c: Omission("the model does not take it") for c in table.cells if c not in {n.strip() for n in names}}
    if not _classifies(table, roles, method, raw, labels):
        if width > 1:
            raise InputError(f"The model has {width} outputs for a row, and regression needs one.")
        return Own(_values(table, roles), source, source.convert(raw, table), omitted)
    seen = _seen(table, roles)
    if isinstance(result, pd.DataFrame) and not labels and not isinstance(result.columns, pd.RangeIndex):
        found = outputs.by_class_names(
            Table("the model's output", result.rename(columns=str)), list(map(str, result)), seen, True
        )
        if found and len(found.columns) == width:
            labels = [found.classes[found.columns.index(str(column))] for column in result]
    target, positive = _arrange(table, seen, labels or _usual_order(seen, width), width)
    # By custom a module gives logits, unless it ends in softmax or a sigmoid.
    chances = np.nan_to_num(raw if width > 1 else np.hstack([raw, 1 - raw]))
    logits = method == "decision_function" or (method == "torch" and malformed_row(chances) is not None)
    source = replace(source, logits=logits, positive=positive)
    values = source.convert(raw, table)
    if not labels:
        _check_order(table, target, values)
    return Own(target, source, values, omitted)


def _classifies(table: Table, roles: Roles, method: str, raw: np.ndarray, labels: list[Label]) -> bool:
    if roles.task or labels or raw.shape[1] > 1:
        is_class = roles.task == "classification" if roles.task else bool(labels) or _has_labels(table, roles)
    else:
        is_number = kind_of(table, roles.target) == "number"
        is_class = not is_number or (method != "predict" and table.numbers(roles.target).nunique() == 2)
        if not is_class and method != "predict" and np.isin(raw, table.numbers(roles.target)).all():
            is_class = bool(infer_target(table, roles.target, None, False, None).classes)
    if is_class and raw.shape[1] == 1 and (raw % 1 == 0).all():
        raise InputError("The model gives labels, and sets need each class's probability, as predict_proba gives.")
    return is_class


def _has_labels(table: Table, roles: Roles) -> bool:
    return kind_of(table, roles.target) != "number" or bool((table.numbers(roles.target).dropna() % 1 == 0).all())
