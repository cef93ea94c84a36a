"""Equations for measured values. With few rows, a search mostly fits their noise, so it may imitate a ridge model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.explain.inputs import inputs_of, read
from ensemble_automator.explain.search import Ladder, Search, find_equations, spread

FEW_ROWS = 200
ROWS_FOR_EACH_INPUT = 15
MADE_ROWS = 600
# In rows * log(error), a search must beat the ridge model by LUCK / rows - ALLOWANCE: the fewer the rows, the luckier
# the best of so many expressions, while with more its cost for each node is more than enough.
LUCK, ALLOWANCE = 2_000, 30
BLUR = 0.3  # of the ridge model's error, added as noise, so that no term or digit is kept that the rows cannot support


def mixed_rows(
    rows: pd.DataFrame, count: int, share: float, rng: np.random.Generator, near: np.ndarray | None = None
) -> pd.DataFrame:
    """Rows in which each cell has a chance of `share` to come from another row: one of its `near` (n, k), if given."""
    first = rng.permutation(np.resize(np.arange(len(rows)), count))

    def mixed(cells: pd.Series) -> Any:
        other = (
            rng.integers(len(rows), size=count)
            if near is None
            else near[first, rng.integers(near.shape[1], size=count)]
        )
        return cells.array.take(np.where(rng.random(count) < share, other, first))

    return pd.DataFrame({name: mixed(cells) for name, cells in rows.items()})


def _ridge(rows: pd.DataFrame, target: np.ndarray) -> tuple[Callable[[pd.DataFrame], np.ndarray], float]:
    """The model, and its leave-one-out error as a share of the variance."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    inputs, unit = inputs_of(rows), float(np.abs(target).max())
    peaks = np.abs([each.span for each in inputs]).max(axis=1)
    scaler = StandardScaler().fit(read(inputs, rows).T / peaks)

    def design(some: pd.DataFrame) -> np.ndarray:
        return scaler.transform(read(inputs, some).T / peaks)

    model = RidgeCV(np.geomspace(1e-3, 1e3, 25)).fit(design(rows), target / unit)
    return lambda some: model.predict(design(some)) * unit, -model.best_score_ / (target / unit).var()


def fit_measured(rows: pd.DataFrame, target: np.ndarray, search: Search, map: Any = map) -> Ladder:
    count, width = len(rows), len(inputs_of(rows)) if len(rows) < FEW_ROWS else 0
    if not 5 <= count < ROWS_FOR_EACH_INPUT * width or search.form == "powers" or not np.ptp(target):
        return find_equations(rows, target[:, None], search, map)[0]
    (direct,) = find_equations(rows, target[:, None], replace(search, effort=0.6 * search.effort), map)
    rows = rows.loc[:, ~rows.T.duplicated()]  # a ridge model would split one effect between twins
    ridge, error = _ridge(rows, target)
    if direct.score + (LUCK / count - ALLOWANCE) / count < np.log(error + 1e-22):
        return direct
    rng = np.random.default_rng(search.seed)
    made = pd.concat([rows, mixed_rows(rows, MADE_ROWS, 0.15, rng)])
    values = (ridge(made) + rng.normal(0, np.sqrt(BLUR * error) * spread(target), len(made))).clip(*search.limits)
    imitation = replace(search, effort=0.4 * search.effort, trigonometry=False)
    return find_equations(made, values[:, None], imitation, map)[0]
