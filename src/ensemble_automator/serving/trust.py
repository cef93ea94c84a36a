"""Turns a model's outputs into a prediction and a statement of how far it can be trusted.

`LabelSets` and `Intervals` have the same methods, so nothing that uses them asks which task it has.
"""

import warnings
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Literal, Self

import numpy as np

from ensemble_automator.conformal.calibration import Calibration, miss_rate, rows_needed
from ensemble_automator.conformal.certificates import Certificate
from ensemble_automator.conformal.classifier import confidence, credibility
from ensemble_automator.conformal.labels import one_of_each
from ensemble_automator.conformal.metrics import of_truth, rival_score
from ensemble_automator.conformal.regressor import errors, intervals
from ensemble_automator.conformal.scheme import warn_if_short
from ensemble_automator.conformal.scores import SCORES, NearestCentroid
from ensemble_automator.conformal.venn_abers import Isotonic
from ensemble_automator.data.target import Label
from ensemble_automator.errors import InputError, InputWarning
from ensemble_automator.models.difficulty import Difficulty
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.models.normal_scores import NormalScores

Arrays = dict[str, np.ndarray]  # each with one entry for each row


def _uncalibrated() -> Calibration:
    return Calibration.of(np.empty(0))


def _require(coverage: float, calibration: Calibration) -> None:
    if (units := int(calibration.units[0])) < rows_needed(coverage):
        raise InputError(
            f"Coverage {coverage} needs {rows_needed(coverage):,} calibration rows (or groups), and this run has "
            f"{units:,}. The most it can give is {np.floor(units / (units + 1) * 1e4) / 1e4}."
        )


def with_prediction(sets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Sets that always hold the prediction. That only adds coverage, and spares the user empty sets."""
    return sets | (np.arange(sets.shape[1]) == predicted[:, None])


@dataclass(frozen=True)
class LabelSets:
    classes: list[Label]
    centroids: NearestCentroid
    set_score: str
    confidence_score: str
    by_class: bool
    seed: int = 0
    normal: NormalScores | None = None  # of the features, for the centroids
    # Confidence uses marginal p-values, since those by class ignore how common a class is and so rank rows badly.
    marginal: dict[str, Calibration] = field(default_factory=dict)
    for_sets: Calibration = field(default_factory=_uncalibrated)
    chance: Isotonic | None = None  # that the prediction is right, by its rank
    certificate: Certificate | None = None  # on the rank
    kind: Literal["label_sets"] = "label_sets"

    @property
    def method(self) -> dict[str, Any]:
        return {"set_score": self.set_score, "confidence_score": self.confidence_score, "by_class": self.by_class}

    @property
    def rankings(self) -> list[str]:
        """The scores that rows are ranked by: the one in use, and those that the report shows beside it."""
        return list(dict.fromkeys(["lac", "centroid", self.confidence_score]))

    def _score(self, name: str, probabilities: np.ndarray, features: np.ndarray) -> np.ndarray:
        if name == "centroid":
            return self.centroids(self.normal(features) if self.normal else features)
        return SCORES[name](probabilities, self.seed)

    def _scores(self, outputs: Outputs, rankings: list[str]) -> Arrays:
        return {name: self._score(name, outputs.values, outputs.features) for name in {*rankings, self.set_score}}

    def confidence(self, probabilities: np.ndarray, features: np.ndarray) -> np.ndarray:
        """As `assess` gives it, with none of the rest."""
        scores = self._score(self.confidence_score, probabilities, features)
        return confidence(self.marginal[self.confidence_score].p_values(scores), probabilities.argmax(axis=1))

    def nonconformity(self, outputs: Outputs, truth: np.ndarray) -> Arrays:
        """`score` is that of the true label which decides the sets."""
        scores, predicted = self._scores(outputs, self.rankings), outputs.values.argmax(axis=1)
        return {
            "score": of_truth(scores[self.set_score], truth),
            **{f"score/{name}": of_truth(scores[name], truth) for name in self.rankings},
            "rank": rival_score(scores[self.confidence_score], predicted),
            "right": predicted == truth,
        }

    def calibrated(self, scored: Arrays, truth: np.ndarray, groups: np.ndarray | None) -> Self:
        independent = one_of_each(groups, len(truth), self.seed)
        return replace(
            self,
            marginal={name: Calibration.of(scored[f"score/{name}"], groups) for name in self.rankings},
            for_sets=Calibration.of(
                scored["score"], groups, labels=truth, columns=len(self.classes) if self.by_class else 1
            ),
            chance=Isotonic.of([(scored["rank"][independent], scored["right"][independent])]),
        )

    def check(self, coverage: float) -> None:
        _require(coverage, self.marginal[self.confidence_score])
        warn_if_short(self.for_sets.units[None], coverage, self.classes, stacklevel=4)
        if self.certificate and not self.certificate.certified:
            message = f"The run could not certify accuracy {self.certificate.accuracy}, so there is no accept column."
            warnings.warn(message, InputWarning, stacklevel=3)

    def assess(self, outputs: Outputs, coverage: float, compare: bool = False) -> Arrays:
        """`compare` adds the confidence by each of the other `rankings`."""
        rankings = self.rankings if compare else [self.confidence_score]
        scores, predicted = self._scores(outputs, rankings), outputs.values.argmax(axis=1)
        p_values = {name: self.marginal[name].p_values(scores[name]) for name in rankings}
        assessed = {
            "values": outputs.values,
            "p_values": self.for_sets.p_values(scores[self.set_score]),
            "credibility": credibility(p_values[self.confidence_score]),
            **{f"confidence/{name}": confidence(p, predicted) for name, p in p_values.items()},
            **{f"rank/{name}": rival_score(scores[name], predicted) for name in rankings},
        }
        if self.certificate and self.certificate.certified:
            assessed["accept"] = self.certificate.accept(assessed[f"rank/{self.confidence_score}"])
        return self.at_level(assessed, np.array([miss_rate(coverage)]))

    def at_level(self, assessed: Arrays, misses: np.ndarray) -> Arrays:
        """With the answers whose p-value exceeds `misses`, (1,) or (n,)."""
        sets = with_prediction(assessed["p_values"] > misses[:, None], assessed["values"].argmax(axis=1))
        return assessed | {"sets": sets}

    def true_p_values(self, assessed: Arrays, truth: np.ndarray) -> np.ndarray:
        return of_truth(assessed["p_values"], truth)

    def held(self, assessed: Arrays, truth: np.ndarray) -> np.ndarray:
        return of_truth(assessed["sets"], truth)

    def sizes(self, assessed: Arrays) -> np.ndarray:
        return assessed["sets"].sum(axis=1)

    def answers(self, positions: np.ndarray) -> list[Label]:
        """Class positions as the user's labels."""
        return list(map(self.classes.__getitem__, positions.tolist()))

    def _sets(self, sets: np.ndarray) -> np.ndarray:
        """(n,) lists. Few sets differ, so each is built once and copied."""
        patterns = np.ascontiguousarray(sets).view(f"S{len(self.classes)}")[:, 0].tolist()
        labels = {pattern: list(compress(self.classes, pattern)) for pattern in set(patterns)}
        return np.fromiter(map(list.copy, map(labels.__getitem__, patterns)), object, len(patterns))

    def columns(self, assessed: Arrays) -> dict[str, Any]:
        return {
            "prediction": self.answers(assessed["values"].argmax(axis=1)),
            "set": self._sets(assessed["sets"]),
            "confidence": assessed[f"confidence/{self.confidence_score}"],
            "credibility": assessed["credibility"],
            **({"accept": assessed["accept"]} if "accept" in assessed else {}),
        }

    def details(self, assessed: Arrays) -> dict[str, Any]:
        """Each class's probability and the p-value that decides the set; then the chance of being right."""
        columns = {
            f"{title}({label})": assessed[name][:, at]
            for title, name in (("probability", "values"), ("p_value", "p_values"))
            for at, label in enumerate(self.classes)
        }
        if self.chance:
            rank = assessed[f"rank/{self.confidence_score}"]
            columns["chance_low"], columns["chance_high"] = self.chance.bounds(rank[:, None])[:, 0].T
        return columns


@dataclass(frozen=True)
class Intervals:
    difficulty: Difficulty | None  # without it, every interval is as wide
    calibration: Calibration = field(default_factory=_uncalibrated)
    kind: Literal["intervals"] = "intervals"

    @property
    def method(self) -> dict[str, Any]:
        return {"interval_score": "normalised error" if self.difficulty else "absolute error"}

    def _difficulty(self, outputs: Outputs) -> np.ndarray:
        return self.difficulty(outputs) if self.difficulty else np.ones(len(outputs.values))

    def nonconformity(self, outputs: Outputs, truth: np.ndarray) -> Arrays:
        return {"score": errors(outputs.values, truth, self._difficulty(outputs))}

    def calibrated(self, scored: Arrays, truth: np.ndarray, groups: np.ndarray | None) -> Self:
        return replace(self, calibration=Calibration.of(scored["score"], groups))

    def check(self, coverage: float) -> None:
        _require(coverage, self.calibration)

    def assess(self, outputs: Outputs, coverage: float, compare: bool = False) -> Arrays:
        assessed = {"values": outputs.values, "difficulty": self._difficulty(outputs)}
        return self.at_level(assessed, np.array([miss_rate(coverage)]))

    def at_level(self, assessed: Arrays, misses: np.ndarray) -> Arrays:
        bounds = intervals(assessed["values"], self.calibration.thresholds(misses), assessed["difficulty"])
        return assessed | {"intervals": bounds}

    def true_p_values(self, assessed: Arrays, truth: np.ndarray) -> np.ndarray:
        return self.calibration.p_values(errors(assessed["values"], truth, assessed["difficulty"]))

    def held(self, assessed: Arrays, truth: np.ndarray) -> np.ndarray:
        return (assessed["intervals"][:, 0] <= truth) & (truth <= assessed["intervals"][:, 1])

    def sizes(self, assessed: Arrays) -> np.ndarray:
        return np.diff(assessed["intervals"])[:, 0]

    def answers(self, values: np.ndarray) -> np.ndarray:
        return values

    def columns(self, assessed: Arrays) -> dict[str, Any]:
        lower, upper = assessed["intervals"].T
        return {"prediction": assessed["values"][:, 0], "lower": lower, "upper": upper}

    def details(self, assessed: Arrays) -> dict[str, Any]:
        return {}


Trust = LabelSets | Intervals
