"""Finds the columns that a model should not see."""

import re
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.data.prose import LONG, mean_words
from ensemble_automator.data.text import as_text, keys

_ID_WORDS = {"id", "uuid", "guid", "identifier"}
_LOOSE_ID_WORDS = {"no", "nr", "number", "code", "key", "ref", "row", "serial", "name"}
_JOINED_ID = re.compile(r"(user|customer|cust|client|patient|order|record|row|case|member|account|loan|item)id$")
_UNIQUE = 0.95
_MOST_CATEGORIES = 20  # a column named as an ID with no more values than this, such as store_id, is a category


@dataclass(frozen=True)
class Omission:
    """Why a column is kept out of the model. ID columns are handed back beside predictions."""

    why: str
    is_id: bool = False


OUTPUT = Omission("it is the model's output")
_ID = Omission("it is an ID", is_id=True)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def named_id(name: str, cells: pd.Series) -> Omission | None:
    """From a column's name and raw cells, since an ID need not be of one type: 536365 may stand beside C536379."""
    words = _words(name)
    if not {words[0], words[-1]} & _ID_WORDS:
        return None
    text = as_text(cells).dropna()
    if text.str.fullmatch(r"-?\d+[.,]\d*[1-9]\d*").mean() > 0.5:  # a measurement, such as an inner diameter
        return None
    if len(text) and text.nunique() >= _UNIQUE * len(text):
        return _ID
    repeating = Omission("it is an ID; its values repeat, so consider --groups", is_id=True)
    return repeating if text.nunique() > _MOST_CATEGORIES else None


def unusable(name: str, values: pd.Series, counters_are_ids: bool) -> Omission | None:
    """From a column's name and typed values."""
    values = values.dropna()
    distinct = values.nunique()
    if not distinct:
        return Omission("it is empty")
    if values.dtype == "str" and distinct > len(values) / 2 and mean_words(values) >= LONG:
        return Omission("it is free text")
    if distinct < max(_UNIQUE * len(values), _MOST_CATEGORIES) or values.dtype.kind == "M":
        return None
    if values.dtype == "str":
        return Omission("it is text that differs in nearly every row, as an ID does", is_id=True)
    words = _words(name)
    is_loosely_named = words[-1] in _LOOSE_ID_WORDS or bool(_JOINED_ID.search(words[-1]))
    is_fixed_width = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")  # unlike a Reynolds number
    is_named = words[0] == "unnamed" or words == ["index"] or (is_loosely_named and (is_fixed_width or len(words) == 1))
    is_counter = distinct == len(values) and np.ptp(values) < 1.1 * distinct and not values.between(1800, 2100).all()
    return _ID if (values % 1 == 0).all() and (is_named or (is_counter and counters_are_ids)) else None


def uninformative(name: str, values: pd.Series, target: np.ndarray, is_class: bool) -> Omission | None:
    """From a column's typed values and the target, on the training rows."""
    codes, distinct = pd.factorize(keys(values) if values.dtype == "str" else values, use_na_sentinel=False)
    if len(distinct) == 1:
        return Omission("it has one value in every training row")
    known = values.notna().to_numpy()
    # A copy of the target may have gaps, or be blank for one class.
    for rows in [slice(None), known] if 0.5 <= known.mean() < 1 else [slice(None)]:
        if is_class:
            pairs = target[rows] * len(distinct) + codes[rows]
            restates = len(np.unique(codes[rows])) == len(np.unique(target)) == len(np.unique(pairs))
            restates &= len(np.unique(target[rows])) == len(np.unique(target))
        else:
            restates = values.dtype.kind == "f" and np.array_equal(values.to_numpy()[rows], target[rows])
        if restates:
            return Omission(f"it restates the target; to use it all the same, pass --keep {shlex.quote(name)}")
    return None


def marks_errors(values: pd.Series, target: np.ndarray, outputs: np.ndarray) -> Omission | None:
    """Whether a column says how wrong a model's outputs (n, k) were, as `correct` or `residual` in a scored file do."""
    found = Omission("it is worked out from the target and the model's output")
    if outputs.shape[1] == 1:
        error = target - outputs[:, 0]
        with np.errstate(all="ignore"):
            signed = [error, error / target, error / outputs[:, 0]]
    else:
        right = outputs.argmax(axis=1) == target
        kinds = pd.Series(right).groupby(pd.factorize(values, use_na_sentinel=False)[0]).nunique()
        if len(kinds) <= 4 and kinds.max() == 1 and not right.all():  # such as TP, FP, TN and FN
            return found
        signed = [outputs[np.arange(len(target)), target], (target == 1) - outputs[:, 1]]
    if values.dtype.kind != "f":
        return None
    ranks = pd.DataFrame(np.column_stack([values, *signed, *np.abs(signed)])[:5_000]).corr("spearman")
    return found if ranks[0][1:].abs().max() > 0.99 else None
