"""A small model of how far off a regressor tends to be, so that intervals are wide only where they must be."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ensemble_automator.models.encoding import Encoded
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.models.trees import REPEATABLE, Trees

LEAST_ROUNDS, MOST_ROUNDS = 5, 150
MOST_CELLS = 500_000  # of the rows that it learns from
FLOOR = 0.15  # of the mean error, added to each, so that a lucky stretch of rows gets no needle-thin intervals


def _inputs(outputs: Outputs) -> np.ndarray:
    return np.column_stack([outputs.values, outputs.features])


@dataclass(frozen=True)
class Difficulty:
    trees: Trees

    @classmethod
    def from_rows(cls, outputs: Outputs, truth: np.ndarray, folds: np.ndarray) -> Self:
        """From predictions for rows that the model was not fitted to. The folds choose how many trees to grow."""
        import lightgbm

        most = max(1_000, MOST_CELLS // (outputs.features.shape[1] + 1))
        rows = np.sort(np.random.default_rng(0).permutation(len(truth))[: min(most, 20_000)])
        errors, folds = np.abs(truth - outputs.values[:, 0])[rows], folds[rows]
        settings: dict[str, Any] = {
            "objective": "gamma",  # its log link keeps every estimate positive
            "learning_rate": 0.1,
            "num_leaves": 8,
            "min_data_in_leaf": max(10, len(rows) // 100),
            "max_bin": 63,
            "extra_trees": True,
            "feature_pre_filter": False,
            **REPEATABLE,
        }
        known = lightgbm.Dataset(_inputs(outputs)[rows], errors / (errors.mean() or 1) + FLOOR, free_raw_data=False)
        sides = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
        rounds = LEAST_ROUNDS
        if len(sides) > 1:
            stop = lightgbm.early_stopping(10, verbose=False)
            (losses, *_) = lightgbm.cv(settings, known, MOST_ROUNDS, sides, callbacks=[stop]).values()
            rounds = max(rounds, len(losses))  # type: ignore[arg-type]
        return cls(Trees(lightgbm.train(settings, known, rounds).model_to_string(), 1))

    def __call__(self, outputs: Outputs) -> np.ndarray:
        """(n,): in proportion to each row's expected error."""
        inputs = _inputs(outputs)
        return self.trees(Encoded(inputs, inputs, []))[:, 0]
