"""Chooses the conformal method on out-of-fold training rows. Of the calibration rows it sees only the class counts."""

import numpy as np

from ensemble_automator.conformal.calibration import LabelCalibration, rows_needed
from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, rival_score
from ensemble_automator.conformal.scores import NearestCentroid, lac
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.serving.trust import Intervals, LabelSets, Trust, with_prediction

MAX_ROWS = 20_000


def calibration_units(data: Dataset) -> list[int]:
    """For each class, its calibration rows, or the groups that hold one."""
    rows = data.calibration
    units = np.arange(len(rows)) if rows.groups is None else rows.groups
    return [len(np.unique(units[rows.truth == label])) for label in range(len(data.target.classes))]


def choose_trust(data: Dataset, out_of_fold: Outputs, coverage: float) -> Trust:
    """Not yet calibrated. The score that ranks rows best gives confidence, and that with the smallest sets, sets."""
    classes = data.target.classes
    if not classes:
        return Intervals()
    by_class = min(calibration_units(data)) >= rows_needed(coverage)
    sample = np.sort(np.random.default_rng(0).permutation(len(data.train))[:MAX_ROWS])
    truth, folds = data.train.truth[sample], data.folds[sample]
    probabilities, features = out_of_fold.values[sample], out_of_fold.features[sample]
    scores = {"lac": lac(probabilities), "centroid": np.empty_like(probabilities)}
    for fold in np.unique(folds):
        centroids = NearestCentroid.from_rows(features[folds != fold], truth[folds != fold], len(classes))
        scores["centroid"][folds == fold] = centroids(features[folds == fold])
    predicted = probabilities.argmax(axis=1)

    def ranking(name: str) -> float:
        return accuracy_by_rows_kept(predicted == truth, rival_score(scores[name], predicted)).mean()

    def set_size(name: str) -> float:
        calibration = LabelCalibration.of(scores[name][np.arange(len(truth)), truth], truth, len(classes), by_class)
        return with_prediction(calibration.sets(scores[name], coverage), predicted).sum()

    centroids = NearestCentroid.from_rows(out_of_fold.features, data.train.truth, len(classes))
    return LabelSets(classes, centroids, min(scores, key=set_size), max(scores, key=ranking), by_class)
