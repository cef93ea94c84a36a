"""Equations for measured values. With few rows, a search mostly fits their noise, so it may imitate a linear model."""

import warnings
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
# In rows * log(error), a search must beat the linear model by LUCK / rows - ALLOWANCE: the fewer the rows, the luckier
# the best of so many expressions, while with more its cost for each node is more than enough.
LUCK, ALLOWANCE = 2_000, 30
BLUR = 0.3  # of the linear model's error, added as noise, so that no term or digit is kept that the rows cannot support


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


def _linear(rows: pd.DataFrame, target: np.ndarray) -> tuple[Callable[[pd.DataFrame], np.ndarray], float]:
    """The mean of a lasso and a ridge model with Huber's loss, and about its error as a share of the variance."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import HuberRegressor, LassoCV, RidgeCV
    from sklearn.preprocessing import StandardScaler

    inputs, middle = inputs_of(rows), float(np.median(target))
    peaks = np.abs([each.span for each in inputs]).max(axis=1)
    scaler = StandardScaler().fit(read(inputs, rows).T / peaks)

    def design(some: pd.DataFrame) -> np.ndarray:
        return scaler.transform(read(inputs, some).T / peaks)

    x, y = design(rows), (target - middle) / spread(target)
    ridge = RidgeCV(np.geomspace(1e-3, 1e3, 25)).fit(x, y)
    noise = float(np.std(y - ridge.predict(x))) + 1e-6
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        lasso, huber = LassoCV(alphas=20, eps=1e-2).fit(x, y), HuberRegressor(alpha=ridge.alpha_).fit(x, y / noise)

    def predict(some: pd.DataFrame) -> np.ndarray:
        return middle + spread(target) * (lasso.predict(new := design(some)) + noise * huber.predict(new)) / 2

    return predict, -ridge.best_score_


def fit_measured(rows: pd.DataFrame, target: np.ndarray, search: Search, map: Any = map) -> Ladder:
    count, width = len(rows), len(inputs_of(rows)) if len(rows) < FEW_ROWS else 0
    if not 5 <= count < ROWS_FOR_EACH_INPUT * width or search.form == "powers" or not np.ptp(target):
        return find_equations(rows, target[:, None], search, map)[0]
    (direct,) = find_equations(rows, target[:, None], replace(search, effort=0.6 * search.effort), map)
    rows = rows.loc[:, ~rows.T.duplicated()]  # a model would split one effect between twins
    model, error = _linear(rows, target)
    if direct.score + (LUCK / count - ALLOWANCE) / count < np.log(error + 1e-22):
        return direct
    rng = np.random.default_rng(search.seed)
    made = pd.concat([rows, mixed_rows(rows, MADE_ROWS, 0.15, rng)])
    values = (model(made) + rng.normal(0, np.sqrt(BLUR * error) * spread(target), len(made))).clip(*search.limits)
    imitation = replace(search, effort=0.4 * search.effort, trigonometry=False)
    return find_equations(made, values[:, None], imitation, map)[0]
