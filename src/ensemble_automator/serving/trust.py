"""Turns a model's outputs into a prediction and a statement of how far it can be trusted.

`LabelSets` and `Intervals` have the same methods, so nothing that uses them asks which task it has.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from ensemble_automator.conformal.calibration import Calibration, LabelCalibration, rows_needed
from ensemble_automator.conformal.classifier import confidence, credibility, warn_if_short
from ensemble_automator.conformal.metrics import rival_score
from ensemble_automator.conformal.regressor import absolute_error, intervals
from ensemble_automator.conformal.scores import NearestCentroid, lac
from ensemble_automator.data.target import Label
from ensemble_automator.errors import InputError
from ensemble_automator.models.ensemble import Outputs

Arrays = dict[str, np.ndarray]  # each with one entry for each row


def _require(coverage: float, units: int) -> None:
    if units < rows_needed(coverage):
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
    # Confidence uses marginal p-values, since those by class ignore how common a class is and so rank rows badly.
    marginal: dict[str, LabelCalibration] = field(default_factory=dict)
    for_sets: LabelCalibration = field(default_factory=lambda: LabelCalibration([]))
    kind: Literal["label_sets"] = "label_sets"

    @property
    def method(self) -> dict[str, Any]:
        return {"set_score": self.set_score, "confidence_score": self.confidence_score, "by_class": self.by_class}

    def _scores(self, outputs: Outputs) -> Arrays:
        return {"lac": lac(outputs.values), "centroid": self.centroids(outputs.features)}

    def nonconformity(self, outputs: Outputs, truth: np.ndarray) -> Arrays:
        """By score, that of each row's true label."""
        return {name: scores[np.arange(len(truth)), truth] for name, scores in self._scores(outputs).items()}

    def calibrated(self, scores: Arrays, truth: np.ndarray, groups: np.ndarray | None) -> Self:
        def calibrate(name: str, by_class: bool) -> LabelCalibration:
            return LabelCalibration.of(scores[name], truth, len(self.classes), by_class, groups)

        marginal = {name: calibrate(name, False) for name in scores}
        return replace(self, marginal=marginal, for_sets=calibrate(self.set_score, self.by_class))

    def check(self, coverage: float) -> None:
        _require(coverage, self.marginal[self.set_score].parts[0].units)
        warn_if_short(self.for_sets, self.classes, coverage)

    def assess(self, outputs: Outputs, coverage: float) -> Arrays:
        scores, predicted = self._scores(outputs), outputs.values.argmax(axis=1)
        p_values = {name: self.marginal[name].p_values(matrix) for name, matrix in scores.items()}
        return {
            "values": outputs.values,
            "sets": with_prediction(self.for_sets.sets(scores[self.set_score], coverage), predicted),
            "p_values": self.for_sets.p_values(scores[self.set_score]),
            "credibility": credibility(p_values[self.confidence_score]),
            **{f"confidence/{name}": confidence(p, predicted) for name, p in p_values.items()},
            **{f"rank/{name}": rival_score(matrix, predicted) for name, matrix in scores.items()},
        }

    def answers(self, positions: np.ndarray) -> list[Label]:
        """Class positions as the user's labels."""
        return [self.classes[position] for position in positions]

    def columns(self, assessed: Arrays) -> dict[str, Any]:
        return {
            "prediction": self.answers(assessed["values"].argmax(axis=1)),
            "set": [
                [c for c, held in zip(self.classes, row, strict=True) if held] for row in assessed["sets"].tolist()
            ],
            "confidence": assessed[f"confidence/{self.confidence_score}"],
            "credibility": assessed["credibility"],
        }

    def details(self, assessed: Arrays) -> dict[str, Any]:
        """Each class's probability, and the p-value that decides whether it is in the set."""
        return {
            f"{title}({label})": assessed[name][:, at]
            for title, name in (("probability", "values"), ("p_value", "p_values"))
            for at, label in enumerate(self.classes)
        }


@dataclass(frozen=True)
class Intervals:
    calibration: Calibration = field(default_factory=lambda: Calibration.of(np.empty(0)))
    kind: Literal["intervals"] = "intervals"

    @property
    def method(self) -> dict[str, Any]:
        return {"interval_score": "absolute error"}

    def nonconformity(self, outputs: Outputs, truth: np.ndarray) -> Arrays:
        return {"error": absolute_error(outputs.values[:, 0], truth)}

    def calibrated(self, scores: Arrays, truth: np.ndarray, groups: np.ndarray | None) -> Self:
        return replace(self, calibration=Calibration.of(scores["error"], groups))

    def check(self, coverage: float) -> None:
        _require(coverage, self.calibration.units)

    def assess(self, outputs: Outputs, coverage: float) -> Arrays:
        return {"values": outputs.values, "intervals": intervals(self.calibration, outputs.values[:, 0], coverage)}

    def answers(self, values: np.ndarray) -> np.ndarray:
        return values

    def columns(self, assessed: Arrays) -> dict[str, Any]:
        lower, upper = assessed["intervals"].T
        return {"prediction": assessed["values"][:, 0], "lower": lower, "upper": upper}

    def details(self, assessed: Arrays) -> dict[str, Any]:
        return {}


Trust = LabelSets | Intervals
