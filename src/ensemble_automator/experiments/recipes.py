"""Data sets that `run` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd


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
