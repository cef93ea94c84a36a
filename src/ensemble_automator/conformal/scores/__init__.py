"""Nonconformity scores. Each gives an (n, k) matrix, in which a larger value means the label fits the row worse."""

from collections.abc import Callable
from typing import Any

from ensemble_automator.conformal.scores.base import Function, Score
from ensemble_automator.conformal.scores.distance import NearestCentroid, NearestNeighbours
from ensemble_automator.conformal.scores.probability import LAC, Margin
from ensemble_automator.conformal.scores.ranked import APS, RAPS, SAPS
from ensemble_automator.errors import InputError, suggestion

__all__ = [
    "APS",
    "LAC",
    "RAPS",
    "SAPS",
    "SCORES",
    "Margin",
    "NearestCentroid",
    "NearestNeighbours",
    "Score",
    "as_score",
]

SCORES: dict[str, Score] = {"lac": LAC(), "margin": Margin(), "aps": APS(), "raps": RAPS(), "saps": SAPS()}
_FROM_ROWS = {"centroid": "NearestCentroid", "knn": "NearestNeighbours"}


def as_score(score: str | Score | Callable[[Any], Any]) -> Score:
    if isinstance(score, Score):
        return score
    if isinstance(score, type):
        raise InputError(f"score must be an instance, such as APS(), not the class {score.__name__}.")
    if callable(score):
        return Function(score)
    name = str(score).lower()
    if name in _FROM_ROWS:
        raise InputError(f"The {name} score needs training rows: pass {_FROM_ROWS[name]}.from_rows(features, labels).")
    if name not in SCORES:
        raise InputError(f"There is no score {score!r}. {suggestion(name, SCORES)}")
    return SCORES[name]
