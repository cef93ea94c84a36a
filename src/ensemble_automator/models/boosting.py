"""Grows gradient-boosted trees with LightGBM."""

from typing import Any

import lightgbm
import numpy as np

from ensemble_automator.models.fitting import Allowance, Fold
from ensemble_automator.models.trees import REPEATABLE, Trees

MAX_ROUNDS = 3_000
PATIENCE = 40  # rounds
LEAST_GAIN = 1e-3  # of the validation loss; smaller gains cost thousands of trees
TRAINING_SHARE = 0.65  # of the time allowed: predicting with trees takes about half as long as growing them


def fit_trees(fold: Fold, allowance: Allowance, **settings: float) -> Trees:
    """`settings` are LightGBM's own parameters."""
    objectives: dict[int, dict[str, Any]] = {1: {"objective": "regression"}, 2: {"objective": "binary"}}
    parameters = {
        **objectives.get(fold.n_outputs, {"objective": "multiclass", "num_class": fold.n_outputs}),
        "seed": fold.seed,
        **REPEATABLE,
        "bagging_freq": 1,
        "max_delta_step": 0 if fold.n_outputs <= 2 else 5,  # a rare class can otherwise blow up a leaf
        **settings,
    }
    train = lightgbm.Dataset(
        fold.train.codes, fold.train_target, categorical_feature=fold.train.categorical, params=parameters
    )
    booster = lightgbm.Booster(parameters, train)
    booster.add_valid(train.create_valid(fold.valid.codes, fold.valid_target), "valid")
    best_loss, best_round = np.inf, 1
    for step in range(1, MAX_ROUNDS + 1):
        booster.update()
        loss = booster.eval_valid()[0][2]
        if loss < best_loss * (1 - LEAST_GAIN):
            best_loss, best_round = loss, step
        if step - best_round >= PATIENCE or allowance.spent(step, TRAINING_SHARE):
            break
    return Trees(booster.model_to_string(num_iteration=best_round), fold.n_outputs)
