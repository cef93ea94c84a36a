"""What a user's own model predicts, and which class each of its outputs is for."""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_automator.data import outputs
from ensemble_automator.data.audit import Omission
from ensemble_automator.data.outputs import HOW
from ensemble_automator.data.roles import Roles
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import Label, Target, infer_target, labels_in, with_classes
from ensemble_automator.errors import InputError, listing
from ensemble_automator.models.supplied import FromModel, InColumns


@dataclass(frozen=True)
class Own:
    target: Target
    source: InColumns | FromModel
    values: np.ndarray  # for each row of the table
    omitted: dict[str, Omission]  # the columns that are no features


def seen_classes(table: Table, roles: Roles) -> Target:
    return labels_in(table, roles.target, roles.target in roles.categorical, roles.keep_case)


def quantity(table: Table, roles: Roles) -> Target:
    return infer_target(table, roles.target, "regression", False, None)


def arrange(table: Table, seen: Target, classes: list[Label], width: int) -> tuple[Target, bool]:
    """The target with its classes in the outputs' order; and whether one output, the second's, serves two."""
    if width == 1 and len(classes) <= 2:
        target = with_classes(table, seen, classes)
        others = [label for label in seen.classes if label not in target.classes]
        if len(target.classes) + len(others) != 2:
            raise InputError(f"There is one probability for the classes {listing(target.classes + others)}. {HOW}")
        return replace(target, classes=others + target.classes), True
    if len(classes) != width:
        raise InputError(f"The model has {width} outputs for the classes {listing(classes)}. Name each with --classes.")
    target = with_classes(table, seen, classes)
    if not set(target.classes) & set(seen.classes):
        raise InputError(
            f"The model's classes are {listing(classes)}, but {table.name} has {listing(seen.classes)}. Give the label "
            "that each stands for with --classes."
        )
    return target, False


def usual_order(seen: Target, width: int) -> list[Label]:
    """What a model's outputs stand for where nothing says: the sorted labels, or their codes."""
    if width == 1:
        if (positive := outputs.positive_class(seen)) is None:
            raise InputError(f"Which of {listing(seen.classes)} is the one probability for? Name it with --classes.")
        return [positive]
    if len(seen.classes) < width and all(type(label) is int and 0 <= label < width for label in seen.classes):
        return list(range(width))
    return sorted(seen.classes)


def check_order(table: Table, target: Target, values: np.ndarray) -> None:
    """Refuses a guessed order that the labels contradict: some class's probability is clearly lower on its own rows."""
    truth = target.read(table)
    for at, label in enumerate(target.classes):
        own, others = values[truth == at, at], values[(truth != at) & ~np.isnan(truth), at]
        if min(len(own), len(others)) < 10:
            continue
        if others.mean() - own.mean() > 1e-9 + 4 * values[:, at].std() * np.sqrt(1 / len(own) + 1 / len(others)):
            raise InputError(
                f"Taking the outputs to be for {listing(target.classes)}, the probability of {label!r} is lower on its "
                "own rows than on others. Give the class of each output with --classes."
            )


def are_labels(table: Table, roles: Roles, predicted: np.ndarray | None) -> bool:
    """Whether a numeric target is of classes, given that the predictions (n,) are all that the model says."""
    truth = table.numbers(roles.target).to_numpy()
    if predicted is not None and not (np.isin(predicted, truth) | np.isnan(predicted)).all():
        return False
    often_exact = predicted is not None and (predicted % 1 == 0).all() and (predicted == truth).mean() > 0.3
    return bool(often_exact or infer_target(table, roles.target, None, False, None).classes)
