"""Finds the columns in which a file holds a model's probabilities or predictions. It refuses where two would do."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ensemble_automator.data.schema import kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.target import Label, Target
from ensemble_automator.data.text import key
from ensemble_automator.errors import InputError, listing


def _word(choices: str) -> re.Pattern[str]:
    """A whole word, which a digit or an underscore may touch."""
    return re.compile(rf"(?<![^\W\d_])(?:{choices})(?![^\W\d_])")


_CLEAR = _word(r"y?preds?|predict(?:s|ed|ions?)?|y?hat|y?prob[as]?|probabilit(?:y|ies)|logits?")
_VAGUE = _word(r"p|pr|scores?|output|forecast|estimated?|fitted")  # a feature may be called so too
_ABOUT = _word(r"lower|upper|lo|hi|lwr|upr|err(?:or)?|resid(?:ual)?|std|sd|se")  # about a prediction, and not it
_POSITIVES = {"1": "0|-1", "yes": "no", "y": "n", "t": "f", "positive": "negative", "pos": "neg"}
HOW = "Name the columns with --probabilities, and the class of each with --classes."


@dataclass(frozen=True)
class Found:
    columns: list[str]
    classes: list[Label]  # of each column; none for regression
    guessed: bool = False  # the names leave room for doubt about which class is which


def _fold(name: object, keep_case: bool = False) -> str:
    """R writes a label's spaces and hyphens as dots."""
    text = re.sub(r"[\s_]+|(?<=[^\W\d_])[.-](?=[^\W\d_])", " ", str(name)).strip()
    return text if keep_case else text.casefold()


def _words(name: str) -> str:
    return _fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _clarity(name: str) -> int:
    """How clearly a name says that its column comes from a model: 0, 1 or 2."""
    return 2 if _CLEAR.search(_words(name)) else int(bool(_VAGUE.search(_words(name))))


def is_output(name: str) -> bool:
    """Such a column cannot explain the model that it came from."""
    return _clarity(name) == 2 or _words(name) in ("confidence", "credibility")


def _is_chance(table: Table, name: str) -> bool:
    """Whether nearly all of a column lies in [0, 1], so that one bad cell is reported and not passed over."""
    try:
        return kind_of(table, name) == "number" and table.numbers(name).between(0, 1).mean() > 0.9
    except InputError:
        return False


def _is_code(text: str) -> bool:
    return text.lstrip("-").isdecimal()


def _keys(target: Target) -> list[str]:
    return [key(_fold(label, target.column.keep_case), target.column.keep_case) for label in target.classes]


def _families(names: Sequence[str], target: Target) -> Iterator[tuple[str, str, dict[str, str]]]:
    """What stands before and after a class's name, and the columns that are written so, by the name between."""
    keep_case = target.column.keep_case
    folded = {name: _fold(name, keep_case) for name in names}
    spellings = {_fold(text, keep_case) for label in target.classes[:3] for text in (label, key(label, keep_case))}
    spellings |= {"true", "false"} if {"0", "1"} <= spellings else set()
    frames = {
        (text[: found.start()], text[found.end() :])
        for text in folded.values()
        for spelling in spellings
        for found in re.finditer(re.escape(spelling), text)
    }
    for before, after in sorted(frames):
        fitting = {name: text for name, text in folded.items() if text.startswith(before) and text.endswith(after)}
        middles = {name: text[len(before) : len(text) - len(after)] for name, text in fitting.items()}
        yield before, after, {key(middle, keep_case): name for name, middle in middles.items() if middle}


def _shortfall(table: Table, names: Sequence[str]) -> np.ndarray:
    """(n,): how far each row is from summing to 1."""
    values = np.column_stack([table.numbers(name, "Correct the cell.").to_numpy() for name in names])
    return np.nan_to_num(np.abs(values.sum(axis=1) - 1) + (values < 0).any(axis=1), nan=1)


def by_class_names(table: Table, names: Sequence[str], target: Target, insisted: bool) -> tuple[Found | None, bool]:
    """A column for each class, such as p_yes and p_no; and whether they hold probabilities, as logits do not.

    A class that no row has may have a column too. `insisted` means that all of `names` are known to be outputs.
    """
    wanted, sound, faulty = _keys(target), [], []
    for before, after, family in _families(names, target):
        is_named = insisted or bool(_clarity(f"{before} {after}"))
        if not set(wanted) <= set(family):
            continue
        found = Found([family[its] for its in wanted], list(target.classes))
        if not is_named and any(kind_of(table, name) != "number" for name in found.columns):
            continue
        if not is_named and all(table.numbers(name).isin((0, 1)).all() for name in found.columns):
            continue  # a category that has been spread into indicators
        shortfall = _shortfall(table, found.columns)
        is_coded = all(map(_is_code, wanted))  # then "prediction" is not p for "rediction"
        extra = (name for its, name in family.items() if its not in wanted and (_is_code(its) or not is_coded))
        if others := [name for name in extra if _is_chance(table, name)]:
            gain = (shortfall - (closer := _shortfall(table, found.columns + others))).mean()
            if gain > 0 or (gain == 0 and is_named):
                texts = (_fold(name, keep_case=True) for name in others)
                absent = [text[len(before) : len(text) - len(after)] for text in texts]
                found, shortfall = Found(found.columns + others, [*found.classes, *absent]), closer
        if np.median(shortfall) < min(0.1, 0.0051 * len(found.columns)):
            sound.append(found)
        elif is_named or not before + after:
            faulty.append(found)
    if len(distinct := {frozenset(found.columns): found.columns[0] for found in sound}) > 1:
        raise InputError(
            f"{table.name} has probabilities from more than one model: {listing(distinct.values())}. {HOW}"
        )
    return next(iter(sound + faulty), None), bool(sound)


def by_position(table: Table, names: Sequence[str], target: Target) -> Found | None:
    """Columns such as p0 and p1 beside labels that are something else, as an encoder of labels leaves them."""
    found, sound = by_class_names(table, names, replace(target, classes=list(range(len(target.classes)))), False)
    whole = found and sound and len(found.columns) == len(target.classes)
    return Found(found.columns, sorted(target.classes), guessed=True) if found and whole else None


def without_column(names: Sequence[str], target: Target) -> list[Label]:
    """The labels that lack a column, where at least two others have one."""
    wanted = _keys(target)
    families = [family for *frame, family in _families(names, target) if _clarity(" ".join(frame)) or not any(frame)]
    best = max(families, key=lambda family: len(set(family) & set(wanted)), default={})
    missing = [label for label, its in zip(target.classes, wanted, strict=True) if its not in best]
    return missing if len(wanted) - len(missing) >= 2 else []


def positive_class(target: Target) -> Label | None:
    """Of two classes, the one that a lone probability is for by custom."""
    spelt = {key(label): label for label in target.classes}
    pairs = (yes for yes, no in _POSITIVES.items() if yes in spelt and set(spelt) - {yes} <= set(no.split("|")))
    return spelt.get(next(pairs, "")) if len(target.classes) == 2 else None


def class_named(name: str, target: Target) -> Label | None:
    """The class in a name such as p_yes, or yes."""
    for before, after, family in _families([name], target):
        if _clarity(f"{before} {after}") or not before + after:
            return next(
                (label for label, its in zip(target.classes, _keys(target), strict=True) if its in family), None
            )
    return None


def _clearest(table: Table, clarity: dict[str, int], fits: Callable[[str], bool], what: str) -> str | None:
    candidates = {name: its for name, its in clarity.items() if (its or len(clarity) == 1) and fits(name)}
    best = [name for name, its in candidates.items() if its == max(candidates.values())]
    if len(best) > 1:
        raise InputError(f"In {table.name}, any of {listing(best)} could be the model's {what}")
    return best[0] if best else None


def lone_probability(table: Table, names: Sequence[str], target: Target, but: Sequence[str]) -> str | None:
    """Of one class of two."""

    def fits(name: str) -> bool:
        return name not in but and _is_chance(table, name) and not table.numbers(name).dropna().isin((0, 1)).all()

    def clarity(name: str) -> int:
        is_of_class = class_named(name, target) is not None
        return 2 if is_of_class and _word("p|pr").search(_words(name)) else max(_clarity(name), is_of_class)

    name = _clearest(table, {name: clarity(name) for name in names}, fits, f"probability. {HOW}")
    if name and class_named(name, target) is None and table.numbers(name).min() >= 0.5:
        raise InputError(
            f"{name!r} is never below 0.5, so it may be the probability of whichever class was predicted. Each "
            f"class's own is needed. {HOW}"
        )
    return name


def prediction_column(table: Table, names: Sequence[str], but: Sequence[str] = ()) -> str | None:
    def fits(name: str) -> bool:
        return name not in but and kind_of(table, name) == "number" and not _ABOUT.search(_words(name))

    # For a quantity, "p", "prob" and "score" say nothing.
    clarity = {name: _clarity(_word("p|pr|scores?|y?prob[a-z]*|logits?").sub("", _words(name))) for name in names}
    return _clearest(table, clarity, fits, "prediction. Name it with --prediction.")
