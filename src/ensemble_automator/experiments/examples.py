"""The rows, with the model's outputs, that its equations are fitted to."""

import numpy as np
import pandas as pd

from ensemble_automator.conformal import rows_needed
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.config import Settings
from ensemble_automator.experiments.scoring import outputs_of
from ensemble_automator.explain.search import MAX_ROWS
from ensemble_automator.explain.smoothing import mixed_rows
from ensemble_automator.models.ensemble import Ensemble, Outputs
from ensemble_automator.models.supplied import Supplied

ENOUGH_ROWS = 3_000
NEIGHBOURS = 15
MIXED_SHARE = 0.4  # of a made row's cells, which come from neighbours


def near_training_rows(model: Ensemble, data: Dataset, out_of_fold: Outputs, config: Settings) -> Outputs:
    """With few training rows, the model is asked about more that mix a row's cells with its neighbours'."""
    features, rng = data.train.features, np.random.default_rng(config.seed)
    dates = [name for name in features if name == data.time_column]
    if data.schema.media or (len(features) >= ENOUGH_ROWS and not dates):
        return out_of_fold
    some = np.sort(rng.permutation(len(features))[:ENOUGH_ROWS])
    features, points = features.iloc[some], out_of_fold.features[some]
    distances = np.square(points).sum(axis=1) - 2 * points @ points.T
    count = min(NEIGHBOURS, len(points) - 1)
    made = mixed_rows(features, ENOUGH_ROWS, MIXED_SHARE, rng, np.argpartition(distances, count)[:, : count + 1])
    for name in dates:  # new rows are later by their nature, so the equation must follow the model there too
        made[name] += (features[name].max() - features[name].min()) * rng.integers(2, size=len(made))
    return model(pd.concat([features, made], ignore_index=True))


def beside_own_model(model: Supplied, data: Dataset, tuning: Outputs, config: Settings) -> tuple[Outputs, np.ndarray]:
    """The tuning rows and most calibration rows, and the positions of the rest, which bound the equation's error.

    An equation needs no labels and changes no other guarantee, so it may learn from calibration rows.
    """
    rows = data.calibration
    units = np.arange(len(rows)) if rows.groups is None else pd.factorize(rows.groups)[0]
    order = np.random.default_rng(config.seed).permutation(units.max() + 1)
    spared = order[units] < max(len(order) // 3, 2 * rows_needed(config.coverage))
    if spared.all():
        return tuning, np.flatnonzero(spared)
    more = outputs_of(model, rows.take(np.flatnonzero(~spared)[:: len(rows) // MAX_ROWS + 1]))
    both = Outputs(np.vstack([tuning.values, more.values]), np.empty(0), pd.concat([tuning.readable, more.readable]))
    return both, np.flatnonzero(spared)
