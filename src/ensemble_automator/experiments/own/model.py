"""A user's own model, as an object to call."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.conformal.scores.probability import malformed_row
from ensemble_automator.data import outputs
from ensemble_automator.data.audit import Omission
from ensemble_automator.data.roles import Roles
from ensemble_automator.data.schema import kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import Label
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
from ensemble_automator.models.supplied import FromModel, as_matrix, call_model, method_of, own_classes


def _inputs(data: object, table: Table, model: Any, roles: Roles) -> list[str]:
    """The frame's own names for the columns that the model is handed."""
    own = dict(zip(table.cells.columns, map(str, getattr(data, "columns", ())), strict=False))
    if table.repeated:
        raise InputError(f"The DataFrame has more than one column called {listing(sorted(table.repeated))}.")
    fitted = [str(name) for name in getattr(model, "feature_names_in_", ())]
    if any(table.matches(name) for name in fitted):  # LightGBM makes names up for an array, and respells a frame's
        names = [own.get(table.find(name), name) if table.matches(name) else name for name in fitted]
        if own.get(roles.target) in names:
            raise InputError(f"The model takes {roles.target!r} as an input, but that is the target.")
        return names
    # A function picks its own columns. Anything else takes them by position, so it must not get those that only split.
    splitting = set() if method_of(model) == "call" else {roles.groups, roles.time} - set(roles.keep)
    return [own[name] for name in own if name not in {roles.target, *roles.ignore, *splitting}]


def from_model(table: Table, data: object, model: Any, roles: Roles, config: CalibrateConfig) -> Own:
    method, names = method_of(model), _inputs(data, table, model, roles)
    result = call_model(model, names, data)
    labels: list[Label] = list(config.classes) or np.asarray(getattr(model, "classes_", [])).tolist()
    if method == "predict" and hasattr(model, "classes_"):
        raise InputError(f"{type(model).__name__} gives only labels. It needs predict_proba or decision_function.")
    if method == "decision_function" and "ovo" in map(str, getattr(model, "get_params", dict)().values()):
        raise InputError("The model scores pairs of classes. Set its decision_function_shape to 'ovr'.")
    raw = as_matrix(result, len(table.cells))
    width, name = raw.shape[1], getattr(model, "__name__", type(model).__name__)
    source = FromModel(name, method, names, own_classes(model), width, False, model=model)
    omitted = dict.fromkeys(set(table.cells) - set(map(str.strip, names)), Omission("the model does not take it"))
    if not _classifies(table, roles, raw, labels):
        if width > 1:
            raise InputError(f"The model has {width} outputs for a row, and regression needs one.")
        return Own(quantity(table, roles), source, source.convert(raw, table), omitted)
    seen = seen_classes(table, roles)
    if isinstance(result, pd.DataFrame) and not labels and not isinstance(result.columns, pd.RangeIndex):
        own = Table("the model's output", result.rename(columns=str))
        found, _ = outputs.by_class_names(own, list(own.cells), seen, insisted=True)
        if found and len(found.columns) == width:
            labels = [found.classes[found.columns.index(str(column))] for column in result]
    target, lone = arrange(table, seen, labels or usual_order(seen, width), width)
    # By custom a module gives logits, unless it ends in softmax or a sigmoid.
    chances = np.nan_to_num(raw if width > 1 else np.hstack([raw, 1 - raw]))
    logits = method == "decision_function" or (method == "torch" and malformed_row(chances) is not None)
    source = replace(source, logits=logits, lone=lone)
    values = source.convert(raw, table)
    if not labels:
        check_order(table, target, values)
    return Own(target, source, values, omitted)


def _classifies(table: Table, roles: Roles, raw: np.ndarray, labels: list[Label]) -> bool:
    if roles.task or labels or kind_of(table, roles.target) != "number":
        is_class = roles.task != "regression"
    elif raw.shape[1] > 1:
        is_class = bool((table.numbers(roles.target).dropna() % 1 == 0).all())
    else:
        is_class = table.numbers(roles.target).nunique() == 2 or are_labels(table, roles, raw[:, 0])
    if is_class and raw.shape[1] == 1 and (raw % 1 == 0).all():
        raise InputError(
            "The model gives labels, and sets need each class's probability, as predict_proba gives. For a quantity, "
            "pass task='regression'."
        )
    return is_class
