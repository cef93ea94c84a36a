"""Cross-conformal sets and CV+ intervals, in which every row both trains and calibrates: for small data.

They promise less than a separate calibration does. Asked for coverage 1 - a from n exchangeable rows in folds of equal
size, they give at least 1 - 2a - sqrt(2 / n) (Barber, Candès, Ramdas and Tibshirani), and in practice about 1 - a.
"""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import Calibration, members, miss_rate
from ensemble_automator.conformal.labels import column_of, group_codes, sorted_classes
from ensemble_automator.conformal.metrics import of_truth
from ensemble_automator.conformal.regressor import errors
from ensemble_automator.conformal.scheme import warn_if_short
from ensemble_automator.conformal.scores import Score, as_score
from ensemble_automator.errors import InputError


def _deal(rows: int, groups: np.ndarray | None, folds: int, seed: int) -> np.ndarray:
    """(n,): each row's fold, at random and by whole groups."""
    unit = np.arange(rows) if groups is None else groups
    units = int(unit.max(initial=-1)) + 1
    if units < inputs.whole(folds, "folds", 2):
        raise InputError(f"There are {folds} folds but only {units} {'rows' if groups is None else 'groups'}.")
    return (np.random.default_rng(inputs.whole(seed, "seed", 0)).permutation(units) % folds)[unit]


def _sides(fold_of: np.ndarray, folds: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for fold, held in enumerate(members(fold_of, folds)):
        yield np.flatnonzero(fold_of != fold), held


def _fitted(model: Any, method: str, features: Any, targets: np.ndarray) -> Any:
    from sklearn.base import clone  # here, since it takes a second to load

    if not (hasattr(model, "fit") and hasattr(model, method)):
        raise InputError(f"The model needs the methods fit and {method}, which {type(model).__name__} lacks.")
    copy = clone(model, safe=False)
    copy.fit(features, targets)
    return copy


def _slices(features: Any, width: int) -> Iterator[tuple[slice, Any]]:
    """Enough rows at a time to make calling the models worthwhile, and few enough to bound their outputs' size."""
    for block in inputs.blocks(inputs.length(features), width // 16):
        yield block, inputs.take(features, block)


class CrossConformalClassifier:
    """p = (1 + the count, over all folds, of held-out scores >= the new row's score by that fold's model) / (n + 1).

    `model` is a scikit-learn classifier, of which each fold fits a copy for `score` to read. Or it is a function from
    training features and labels to a score of features, such as `NearestCentroid.from_rows`.
    """

    def __init__(
        self,
        model: Any,
        score: str | Score | Callable[[Any], Any] = "lac",
        by_class: bool = False,
        folds: int = 5,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.score = score
        self.by_class = by_class
        self.folds = folds
        self.seed = seed

    def fit(self, features: Any, labels: Any, groups: Any = None) -> Self:
        """`classes_` are the sorted labels. With `groups`, each stays in one fold and counts once."""
        vars(self).pop("calibrations_", None)
        self.classes_, rows = sorted_classes(labels), inputs.length(features)
        columns, codes = column_of(labels, self.classes_, rows), group_codes(groups, rows)
        # The model's settings may name labels, as class_weight does. Those that it cannot take go by position.
        given = np.array(self.classes_)[columns] if all(map(np.isscalar, self.classes_)) else columns
        self.models_, calibrations = [], []
        for train, held in _sides(_deal(rows, codes, self.folds, self.seed), self.folds):
            if len(seen := np.unique(columns[train])) < 2:
                raise InputError(
                    f"A fold would train on {self.classes_[seen[0]]!r} alone. Other classes need more rows."
                )
            training = inputs.take(features, train), given[train]
            learns_score = callable(self.model) and not hasattr(self.model, "fit")
            model = as_score(self.model(*training)) if learns_score else _fitted(self.model, "predict_proba", *training)
            self.models_.append((model, seen))
            scores = of_truth(self._scores(model, seen, inputs.take(features, held), 0), columns[held])
            width = len(self.classes_) if self.by_class else 1
            calibrations.append(Calibration.of(scores, inputs.part(codes, held), labels=columns[held], columns=width))
        self.calibrations_ = calibrations
        return self

    def _scores(self, model: Any, seen: np.ndarray, features: Any, first: int) -> np.ndarray:
        """(n, k), although the fold's training rows may have had only the classes `seen`."""
        outputs = model(features, self.seed) if isinstance(model, Score) else model.predict_proba(features)
        outputs = inputs.matrix(outputs, "The model's output")
        if outputs.shape[1] != len(self.classes_):
            known, outputs = (
                outputs,
                np.full((len(outputs), len(self.classes_)), np.inf if isinstance(model, Score) else 0.0),
            )
            outputs[:, seen] = known
        if isinstance(model, Score):
            return outputs
        return as_score(self.score)(inputs.finite(outputs, "the model's output", first), self.seed)

    def _units(self) -> np.ndarray:
        if not hasattr(self, "calibrations_"):
            raise InputError("Call fit(features, labels) first.")
        return np.sum([calibration.units for calibration in self.calibrations_], axis=0)

    def _p_values(self, features: Any) -> Iterator[tuple[slice, np.ndarray]]:
        units = self._units()
        for block, rows in _slices(features, len(self.classes_)):
            above = sum(
                calibration.p_values(self._scores(*model, rows, block.start)) * (calibration.units + 1) - 1
                for model, calibration in zip(self.models_, self.calibrations_, strict=True)
            )
            yield block, np.minimum((1 + above) / (units + 1), 1)

    def p_values(self, features: Any) -> np.ndarray:
        """(n, k) floats."""
        self._units()
        out = np.empty((inputs.length(features), len(self.classes_)))
        for block, p in self._p_values(features):
            out[block] = p
        return out

    def predict_set(self, features: Any, coverage: float = 0.9) -> np.ndarray:
        """(n, k) booleans: the labels whose p-value exceeds 1 - coverage."""
        warn_if_short(self._units()[None], coverage, self.classes_)
        out = np.empty((inputs.length(features), len(self.classes_)), bool)
        for block, p in self._p_values(features):
            out[block] = p > miss_rate(coverage)
        return out


class CrossConformalRegressor:
    """CV+: each held-out error is put either side of its own fold's prediction, and the bounds are ranked.

    `model` is a scikit-learn regressor, of which each fold fits a copy. As many folds as rows give the jackknife+.
    """

    def __init__(self, model: Any, folds: int = 5, seed: int = 0) -> None:
        self.model = model
        self.folds = folds
        self.seed = seed

    def fit(self, features: Any, targets: Any, groups: Any = None) -> Self:
        """With `groups`, each stays in one fold and counts once."""
        vars(self).pop("calibration_", None)
        true = inputs.finite(inputs.vector(targets, "targets", inputs.length(features)), "targets")
        codes, predicted = group_codes(groups, len(true)), np.empty((len(true), 1))
        fold_of, self.models_ = _deal(len(true), codes, self.folds, self.seed), []
        for train, held in _sides(fold_of, self.folds):
            self.models_.append(_fitted(self.model, "predict", inputs.take(features, train), true[train]))
            predicted[held, 0] = np.ravel(self.models_[-1].predict(inputs.take(features, held)))
        scores = errors(inputs.finite(predicted, "the model's output"), true)
        self.calibration_ = Calibration.of(scores, codes, segments=fold_of, n_segments=self.folds)
        return self

    def _units(self) -> np.ndarray:
        if not hasattr(self, "calibration_"):
            raise InputError("Call fit(features, targets) first.")
        return self.calibration_.units.sum().reshape(1, 1)

    def _by_fold(self, features: Any) -> Iterator[tuple[slice, np.ndarray]]:
        for block, rows in _slices(features, self.folds):
            predicted = np.column_stack([np.ravel(model.predict(rows)) for model in self.models_])
            yield block, inputs.finite(inputs.doubles(predicted), "the model's output", block.start)

    def predict(self, features: Any) -> np.ndarray:
        """(n,): the mean of the folds' predictions."""
        self._units()
        return np.concatenate([np.empty(0), *(predicted.mean(axis=1) for _, predicted in self._by_fold(features))])

    def predict_interval(self, features: Any, coverage: float = 0.9) -> np.ndarray:
        """(n, 2): lower and upper bounds, both included."""
        warn_if_short(self._units(), coverage)
        out, miss = np.empty((inputs.length(features), 2)), miss_rate(coverage)
        for block, predicted in self._by_fold(features):
            out[block, 0] = -self.calibration_.pooled_thresholds(miss, -predicted)
            out[block, 1] = self.calibration_.pooled_thresholds(miss, predicted)
        out.sort(axis=1)  # the bounds can cross at a coverage below one half
        return out
