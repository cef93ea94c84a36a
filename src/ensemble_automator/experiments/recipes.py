"""Data sets and environments that `run` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

ENVIRONMENTS = {"lunar-lander": "LunarLander-v3"}


@dataclass(frozen=True)
class Recipe:
    load: Callable[[], pd.DataFrame]
    target: str
    credit: str
    trials: int  # unless the user sets a budget


def _breast_cancer() -> pd.DataFrame:
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    return data.data.assign(diagnosis=data.target_names[data.target])


RECIPES = {
    "demo": Recipe(
        _breast_cancer,
        "diagnosis",
        "Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and O. L. Mangasarian.",
        trials=8,
    ),
}


def environment_in(source: object) -> str | None:
    """The Gymnasium environment that a source names, if it names one."""
    if not isinstance(source, str):
        return None
    if source[:4].lower() == "gym:":
        return source[4:].strip() or "?"
    return None if source not in ENVIRONMENTS or Path(source).is_file() else ENVIRONMENTS[source]
