"""Chooses the conformal method on rows that do not calibrate. Of those that do, it sees only the class counts."""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_automator.conformal import certify
from ensemble_automator.conformal.calibration import Calibration, members, miss_rate, rows_needed
from ensemble_automator.conformal.labels import units_by_class
from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, of_truth, rival_score
from ensemble_automator.conformal.scores import SCORES, NearestCentroid
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.config import Settings
from ensemble_automator.models.difficulty import Difficulty
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.models.normal_scores import NormalScores
from ensemble_automator.serving.trust import Arrays, Intervals, LabelSets, Trust, with_prediction

MAX_ROWS, MAX_CELLS = 20_000, 2_000_000
CENTROID_ROWS = 5_000  # of each class
# Out-of-fold rows also stop each model and weigh the ensemble, so its ranking of n of them errs less than it will on
# new rows: by a factor of about 1 + FLATTERY / sqrt(n). Centroids are fitted to other folds alone.
FLATTERY = 6.0


@dataclass(frozen=True)
class Choice:
    trust: Trust  # not yet calibrated
    tuning: tuple[np.ndarray, np.ndarray] | None = None  # the rank of each row that chose, and whether it was right

    def calibrated(self, scored: Arrays, data: Dataset, config: Settings) -> Trust:
        rows = data.calibration
        trust = self.trust.calibrated(scored, rows.truth, rows.groups)
        if config.accuracy and isinstance(trust, LabelSets):
            evidence = scored["rank"], scored["right"], config.accuracy
            return replace(
                trust, certificate=certify(*evidence, tuning=self.tuning, groups=rows.groups, seed=config.seed)
            )
        return trust


def calibration_units(data: Dataset) -> list[int]:
    """For each class, its calibration rows, or the groups that hold one."""
    return units_by_class(data.calibration.truth, data.calibration.groups, len(data.target.classes))


def _centroids(features: np.ndarray, truth: np.ndarray, classes: int) -> NearestCentroid:
    # Numbers come as normal scores. Standardising the indicators as well would let a rare category outweigh everything.
    return NearestCentroid.from_rows(features, truth, classes, standardise=False)


def choose(data: Dataset, unseen: Outputs, config: Settings, out_of_fold: bool) -> Choice:
    """From the outputs for `data.train`. The best ranking gives the confidence, and the smallest sets the sets."""
    classes = data.target.classes
    if not classes:
        return Choice(Intervals(Difficulty.from_rows(unseen, data.train.truth, data.folds)))
    by_class = min(calibration_units(data)) >= rows_needed(config.coverage)
    shuffled = np.random.default_rng(0).permutation(len(data.train))
    sample = np.sort(shuffled[: min(MAX_ROWS, MAX_CELLS // len(classes))])
    normal = NormalScores.from_rows(unseen.features)
    truth, folds = data.train.truth[sample], data.folds[sample]
    probabilities, features = unseen.values[sample], normal(unseen.features[sample])
    scores = {name: score(probabilities, config.seed) for name, score in SCORES.items()}
    if not data.schema.media:  # whose features come from a network fitted to these rows, and would flatter centroids
        scores["centroid"] = np.ones_like(probabilities)
        for held in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
            scores["centroid"][held] = _centroids(features[~held], truth[~held], len(classes))(features[held])
    predicted = probabilities.argmax(axis=1)
    ranking = _best_ranking(scores, predicted, truth, out_of_fold)
    for_sets = _smallest_sets(scores, predicted, truth, by_class, config.coverage)
    some = np.concatenate(
        [shuffled[rows[:CENTROID_ROWS]] for rows in members(data.train.truth[shuffled], len(classes))]
    )
    centroids = _centroids(normal(unseen.features[some]), data.train.truth[some], len(classes))
    trust = LabelSets(classes, centroids, for_sets, ranking, by_class, config.seed, normal)
    return Choice(trust, (rival_score(scores[ranking], predicted), predicted == truth))


def _best_ranking(scores: Arrays, predicted: np.ndarray, truth: np.ndarray, out_of_fold: bool) -> str:
    risks = {
        name: 1 - accuracy_by_rows_kept(predicted == truth, rival_score(scores[name], predicted)).mean()
        for name in ("lac", "margin", "centroid")
        if name in scores
    }
    # A user's own model is not flattered. There the same margin is asked of the centroids, to guard against luck.
    if "centroid" in risks:
        risks["centroid"] *= (1 + FLATTERY / np.sqrt(len(truth))) ** (-1 if out_of_fold else 1)
    return min(risks, key=lambda name: round(risks[name], 9))


def _smallest_sets(scores: Arrays, predicted: np.ndarray, truth: np.ndarray, by_class: bool, coverage: float) -> str:
    """Another score must beat LAC by two standard errors, or the luckiest of six would win."""

    def sizes(matrix: np.ndarray) -> np.ndarray:
        calibration = Calibration.of(of_truth(matrix, truth), labels=truth, columns=matrix.shape[1] if by_class else 1)
        return with_prediction(matrix <= calibration.thresholds(miss_rate(coverage)), predicted).sum(axis=1)

    usual = sizes(scores["lac"])
    gains = {name: usual - sizes(matrix) for name, matrix in scores.items()}
    return max(gains, key=lambda name: gains[name].mean() - 2 * gains[name].std() / np.sqrt(len(truth)))
