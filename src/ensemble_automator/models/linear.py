"""Ridge and logistic regression."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ensemble_automator.models.dense import Dense
from ensemble_automator.models.fitting import Allowance, Fold

MAX_CELLS = 20_000_000  # rows × features × classes; a linear model gains nothing from more, and cannot be cut short
ABSENT = -15.0  # the logit of a class that the fold has no row of


def fit_linear(fold: Fold, allowance: Allowance, *, penalty: float) -> Dense:
    features = fold.train.dense.shape[1]
    most = max(2_000, MAX_CELLS // (features * fold.n_outputs))
    rows = np.sort(np.random.default_rng(fold.seed).permutation(len(fold.train_target))[:most])
    x, y = fold.train.dense[rows].astype(np.float64), fold.train_target[rows]
    if fold.n_outputs == 1:
        ridge = Ridge(alpha=penalty).fit(x, y)
        return Dense([ridge.coef_.reshape(1, -1)], [np.array([ridge.intercept_])])

    weight, bias = np.zeros((fold.n_outputs, features)), np.full(fold.n_outputs, ABSENT)
    present = np.unique(y)
    bias[present] = 0
    if len(present) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            logistic = LogisticRegression(C=1 / penalty, max_iter=100).fit(x, y)
        scored = present[-len(logistic.coef_) :]  # two classes have one row of coefficients, for the second
        weight[scored], bias[scored] = logistic.coef_, logistic.intercept_
    return Dense([weight], [bias])
