"""Finds the columns in which a file holds a model's probabilities or predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble_automator.data.schema import kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import Label, Target
from ensemble_automator.data.text import key
from ensemble_automator.errors import InputError, listing

_EDGE = r"(?<![^\W\d_])(?:{})(?![^\W\d_])"  # a whole word, which a digit or an underscore may touch
_PREDICTION = r"y?pred|preds|predict(?:s|ed|ions?)?|y?hat|forecast|estimated?|fitted|output"
_PROBABILITY = r"p|pr|y?prob[as]?|probabilit(?:y|ies)|logits?|scores?"
_SAYS_PREDICTION = re.compile(_EDGE.format(_PREDICTION))
_SAYS_OUTPUT = re.compile(_EDGE.format(f"{_PREDICTION}|{_PROBABILITY}"))
_ONLY_OUTPUT = re.compile(rf"(?:(?:y|model|class|label|{_PREDICTION}|{_PROBABILITY}|confidence)(?:\W+|$))+")
_POSITIVES = {"1": "0|-1", "yes": "no", "y": "n", "t": "f", "positive": "negative", "pos": "neg"}
HOW = "Name the columns with --probabilities, and the class of each with --classes."


@dataclass(frozen=True)
class Found:
    columns: list[str]
    classes: list[Label]  # of each column; none for regression
    guessed: bool = False  # the names do not say which class is which


def _fold(name: object, keep_case: bool = False) -> str:
    text = re.sub(r"[\s_]+", " ", str(name)).strip()
    return text if keep_case else text.casefold()


def _words(name: str) -> str:
    return _fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def is_output(name: str) -> bool:
    """Whether a column's name says that it comes from a model, so that it cannot explain one."""
    return bool(_ONLY_OUTPUT.fullmatch(_words(name)) and _SAYS_OUTPUT.search(_words(name))) and _words(name) not in (
        "p",
        "pr",
        "score",
    )


def _numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    return np.column_stack([table.numbers(name, "Correct the cell.").to_numpy() for name in names])


def _families(names: Sequence[str], target: Target) -> dict[tuple[str, str], dict[str, str]]:
    """By what stands before and after a class's name: the columns that are written so, by the name between."""
    keep_case = target.column.keep_case
    folded = {name: _fold(name, keep_case) for name in names}
    spellings = {_fold(text, keep_case) for label in target.classes[:2] for text in (label, key(label, keep_case))}
    spellings |= {"true", "false"} if {"0", "1"} <= spellings else set()
    frames = {
        (text[: found.start()], text[found.end() :])
        for text in folded.values()
        for spelling in spellings
        for found in re.finditer(re.escape(spelling), text)
    }
    return {
        (before, after): {
            key(text[len(before) : len(text) - len(after)], keep_case): name
            for name, text in folded.items()
            if text.startswith(before) and text.endswith(after) and len(text) > len(before) + len(after)
        }
        for before, after in sorted(frames)
    }


def _sum_to_one(values: np.ndarray) -> float:
    """The share of rows that do, nearly."""
    return float(
        ((np.abs(values.sum(axis=1) - 1) < min(0.1, 0.005 * values.shape[1] + 1e-9)) & (values >= 0).all(axis=1)).mean()
    )


def _as_written(name: str, before: str, after: str) -> str:
    text = _fold(name, keep_case=True)
    return text[len(before) : len(text) - len(after)]


def by_class_names(table: Table, names: Sequence[str], target: Target, insisted: bool = False) -> Found | None:
    """Columns such as p_yes and p_no. A class that no row has may have one too, if the sums need it."""
    keep_case = target.column.keep_case
    wanted = [key(_fold(label, keep_case), keep_case) for label in target.classes]
    sound, faulty = [], []
    for (before, after), family in _families(names, target).items():
        frame = _words(f"{before} {after}")
        is_named = insisted or not frame or bool(_SAYS_OUTPUT.search(frame))
        present = [(label, family[name]) for label, name in zip(target.classes, wanted, strict=True) if name in family]
        if len(present) < len(wanted) and not (is_named and present):
            continue
        if not is_named and any(kind_of(table, name) != "number" for _, name in present):
            continue
        found = Found([name for _, name in present], [label for label, _ in present])
        if len(present) < len(wanted):
            if (
                len(wanted) == 2
                and kind_of(table, found.columns[0]) == "number"
                and (frame or insisted or _is_chance(table, found.columns[0]))
            ):
                faulty.append(found)  # one class's probability is enough for two, unless another family is whole
            continue
        values = _numbers(table, found.columns)
        if not is_named and np.isin(values, (0, 1)).all():  # a category that has been spread into indicators
            continue
        others = [name for its, name in family.items() if its not in wanted and _is_chance(table, name)]
        more = np.hstack([values, _numbers(table, others)]) if others else values
        if (np.abs(more.sum(axis=1) - 1) < np.abs(values.sum(axis=1) - 1)).mean() > 0.5 and _sum_to_one(more) > 0.5:
            absent = [_as_written(name, before, after) for name in others]
            found, values = Found(found.columns + others, [*found.classes, *absent]), more
        if _sum_to_one(values) > 0.5:
            sound.append(found)
        elif is_named:
            faulty.insert(0, found)
    choices = sound or [found for found in faulty if len(found.columns) > 1][:1] or faulty
    if len(distinct := {frozenset(found.columns): found.columns[0] for found in choices}) > 1:
        raise InputError(
            f"{table.name} has probabilities from more than one model: {listing(distinct.values())}. {HOW}"
        )
    return choices[0] if choices else None


def _is_chance(table: Table, name: str) -> bool:
    """Whether nearly all of a column lies in [0, 1], so that one bad cell is reported and not passed over."""
    try:
        return kind_of(table, name) == "number" and table.numbers(name).between(0, 1).mean() > 0.9
    except InputError:
        return False


def positive_class(target: Target) -> Label | None:
    """Of two classes, the one that a lone probability is for by custom."""
    spelt = {key(label): label for label in target.classes}
    pairs = (yes for yes, no in _POSITIVES.items() if yes in spelt and set(spelt) - {yes} <= set(no.split("|")))
    return spelt.get(next(pairs, "")) if len(target.classes) == 2 else None


def lone_probability(table: Table, names: Sequence[str]) -> str | None:
    chances = [name for name in names if _SAYS_OUTPUT.search(_words(name)) or len(names) == 1]
    chances = [name for name in chances if _is_chance(table, name) and not table.numbers(name).isin((0, 1)).all()]
    plain = [name for name in chances if _ONLY_OUTPUT.fullmatch(_words(name))] or chances
    if len(plain) > 1:
        raise InputError(f"In {table.name}, any of {listing(plain)} could be the model's probability. {HOW}")
    if plain and table.numbers(plain[0]).min() >= 0.5:
        raise InputError(
            f"{plain[0]!r} is never below 0.5, so it may be the probability of whichever class was predicted. Each "
            f"class's own is needed. {HOW}"
        )
    return plain[0] if plain else None


def prediction_column(table: Table, names: Sequence[str]) -> str | None:
    named = [name for name in names if _SAYS_PREDICTION.search(_words(name)) or len(names) == 1]
    named = [name for name in named if kind_of(table, name) == "number"]
    plain = [name for name in named if _ONLY_OUTPUT.fullmatch(_words(name))] or named
    if len(plain) > 1:
        raise InputError(
            f"In {table.name}, any of {listing(plain)} could be the prediction. Name it with --prediction."
        )
    return plain[0] if plain else None
