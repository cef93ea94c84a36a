"""Ridge and logistic regression: on columns, on TF-IDF, and on a backbone's embedding."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from ensemble_automator.models.dense import Dense
from ensemble_automator.models.fitting import Allowance, Fold
from ensemble_automator.models.head import Head, nearness, view_of

MAX_CELLS = 20_000_000  # rows × features × classes; a linear model gains nothing from more, and cannot be cut short
MAX_EMBEDDED_ROWS, LANDMARKS = 10_000, 700
POOLED = 3  # rows in each landmark, so that a predictor holds no single image's embedding
LINEAR_WEIGHT = 0.5  # of the embedding itself beside the kernel, which makes up for the pooling
HEAD_TOLERANCE = 1e-6  # their inputs are small, and so are the gradients
ABSENT = -15.0  # the logit of a class that the fold has no row of


def _fit(x: Any, y: np.ndarray, n_outputs: int, penalty: float, tolerance: float = 1e-4) -> Dense:
    x = x.astype(np.float64)
    if n_outputs == 1:
        ridge = Ridge(alpha=penalty).fit(x, y)
        return Dense([ridge.coef_.reshape(1, -1)], [np.array([ridge.intercept_])])

    weight, bias = np.zeros((n_outputs, x.shape[1])), np.full(n_outputs, ABSENT)
    present = np.unique(y)
    bias[present] = 0
    if len(present) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            logistic = LogisticRegression(alpha=penalty, max_iter=100, tol=tolerance).fit(x, y)
        scored = present[-len(logistic.coef_) :]  # two classes have one row of coefficients, for the second
        weight[scored], bias[scored] = logistic.coef_, logistic.intercept_
    return Dense([weight], [bias])


def _some(fold: Fold, most: float) -> np.ndarray:
    return np.sort(np.random.default_rng(fold.seed).permutation(len(fold.train_target))[: int(most)])


def fit_linear(fold: Fold, allowance: Allowance, *, penalty: float) -> Dense:
    rows = _some(fold, max(2_000, MAX_CELLS // (fold.train.dense.shape[1] * fold.n_outputs)))
    return _fit(fold.train.dense[rows], fold.train_target[rows], fold.n_outputs, penalty)


def fit_terms(fold: Fold, allowance: Allowance, *, penalty: float) -> Head:
    terms = view_of(fold.train, "terms")
    rows = _some(fold, max(20_000, 10 * MAX_CELLS / fold.n_outputs / (terms.nnz / terms.shape[0] + 1)))
    layer = _fit(terms[rows], fold.train_target[rows], fold.n_outputs, penalty, HEAD_TOLERANCE)
    return Head("terms", Dense([layer.weights[0].astype(np.float32)], layer.biases))


def _landmarks(rows: np.ndarray, gamma: float) -> np.ndarray:
    """The means of sets of like rows. No row is in two."""
    near, free, means = nearness(rows, rows, gamma), np.ones(len(rows), bool), list[np.ndarray]()
    for at in range(len(rows)):
        if free[at] and (free.sum() >= POOLED or not means):
            members = np.argsort(np.where(free, -near[at], np.inf))[:POOLED]
            free[members] = False
            means.append(rows[members].mean(axis=0))
    return np.array(means, np.float16)


def fit_head(fold: Fold, allowance: Allowance, *, penalty: float, gamma: float) -> Head:
    """Linear at a `gamma` of 0. Otherwise a Gaussian kernel is added, by Nyström's method."""
    rows = _some(fold, MAX_EMBEDDED_ROWS)
    x, y = view_of(fold.train, "embedding")[rows], fold.train_target[rows]
    if not gamma:
        return Head("embedding", _fit(x, y, fold.n_outputs, penalty, HEAD_TOLERANCE))
    gamma /= float(x.var(axis=0).sum()) or 1.0
    landmarks = _landmarks(np.random.default_rng(fold.seed).permutation(x)[: POOLED * LANDMARKS], gamma)
    values, vectors = np.linalg.eigh(nearness(landmarks, landmarks, gamma))
    whitening = vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
    both = np.hstack([nearness(x, landmarks, gamma) @ whitening, LINEAR_WEIGHT * x])
    layer = _fit(both, y, fold.n_outputs, penalty, HEAD_TOLERANCE)
    kernel, linear = np.split(layer.weights[0], [whitening.shape[1]], axis=1)
    weights = np.hstack([kernel @ whitening.T, LINEAR_WEIGHT * linear])
    return Head("embedding", Dense([weights], layer.biases), landmarks, gamma)
