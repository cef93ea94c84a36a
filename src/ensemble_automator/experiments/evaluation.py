"""Measures predictions against the truth."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ensemble_automator.conformal import ConformalClassifier, ConformalRegressor, confidence
from ensemble_automator.conformal.calibration import row_weights, rows_needed
from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, bin_members, bins, rival_score, wilson
from ensemble_automator.conformal.scores import lac
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.explain.search import r_squared
from ensemble_automator.models.ensemble import loss
from ensemble_automator.serving.trust import Arrays, Intervals, LabelSets, Trust

CURVE_POINTS = 20


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    bins: pd.DataFrame
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)  # coverage by class
    kept: pd.DataFrame = field(default_factory=pd.DataFrame)  # accuracy against the share of rows kept


def evaluate(trust: Trust, assessed: Arrays, data: Dataset) -> Evaluation:
    """On the test rows."""
    return _of_intervals(assessed, data) if isinstance(trust, Intervals) else _of_sets(trust, assessed, data)


def validate(values: np.ndarray, truth: np.ndarray, coverage: float) -> tuple[dict[str, float], pd.DataFrame]:
    """A trial's metrics and bins, from out-of-fold outputs (n, k) that are calibrated on themselves."""
    if values.shape[1] == 1:
        predicted = values[:, 0]
        reachable = coverage if len(truth) >= rows_needed(coverage) else 0.5
        intervals = ConformalRegressor().calibrate(predicted, truth).predict_interval(predicted, reachable)
        return _errors(predicted, truth), _value_bins(predicted, truth, _inside(intervals, truth))
    predicted = values.argmax(axis=1)
    sure = confidence(ConformalClassifier().calibrate(values, truth).p_values(values), predicted)
    metrics = {"log_loss": loss(values, truth), "accuracy": float((predicted == truth).mean())}
    return metrics, pd.DataFrame(bins(sure, predicted == truth, rival_score(lac(values), predicted)))


def _coverage(held: np.ndarray, groups: np.ndarray | None) -> dict[str, float]:
    """Averaged by group where there are groups, since that is what is guaranteed; with a 95% interval."""
    if not len(held):
        return dict.fromkeys(("coverage", "coverage_low", "coverage_high"), np.nan)
    weights = np.ones(len(held)) if groups is None else row_weights(groups)
    share = min(np.average(held, weights=weights), 1.0)
    low, high = wilson(np.asarray(share), weights.sum())
    return {"coverage": float(share), "coverage_low": float(low), "coverage_high": float(high)}


def _of_sets(trust: LabelSets, assessed: Arrays, data: Dataset) -> Evaluation:
    truth, groups, sets = data.test.truth, data.test.groups, assessed["sets"]
    right, held = assessed["values"].argmax(axis=1) == truth, sets[np.arange(len(truth)), truth]
    sure, rank = (assessed[f"{what}/{trust.confidence_score}"] for what in ("confidence", "rank"))
    curves = {name: accuracy_by_rows_kept(right, assessed[f"rank/{name}"]) for name in trust.marginal}
    counts = np.unique(np.ceil(np.arange(1, CURVE_POINTS + 1) * len(truth) / CURVE_POINTS).astype(int))
    cuts = np.sort(sure)[::-1][counts - 1]
    reaching = (sure >= cuts[:, None]).sum(axis=1)  # more than `counts` where confidences tie
    kept = pd.DataFrame(
        {
            "share": counts / len(truth),
            "accuracy": curves[trust.confidence_score][counts - 1],
            **{f"accuracy_{name}": curve[counts - 1] for name, curve in curves.items()},
            "confidence": cuts,
            "share_from_confidence": reaching / len(truth),
            "accuracy_from_confidence": curves[trust.confidence_score][reaching - 1],
        }
    )
    classes = pd.DataFrame(
        {
            "class": label,
            "count": int(mask.sum()),
            "accuracy": right[mask].mean() if mask.any() else np.nan,
            **_coverage(held[mask], None if groups is None else groups[mask]),
        }
        for label, mask in ((label, truth == at) for at, label in enumerate(trust.classes))
    )
    half, single = (len(truth) - 1) // 2, sets.sum(axis=1) == 1
    metrics = {
        "accuracy": right.mean(),
        "accuracy_baseline": (truth == np.bincount(data.train.truth).argmax()).mean(),
        "accuracy_confident_half": curves[trust.confidence_score][half],
        "log_loss": loss(assessed["values"], truth),
        **_coverage(held, groups),
        "coverage_worst_class": classes["coverage"].min(),
        "set_size": sets.sum(axis=1).mean(),
        "single_label_share": single.mean(),
        **({"accuracy_single_label": right[single].mean()} if single.any() else {}),
    }
    return Evaluation({k: float(v) for k, v in metrics.items()}, pd.DataFrame(bins(sure, right, rank)), classes, kept)


def _of_intervals(assessed: Arrays, data: Dataset) -> Evaluation:
    predicted, truth = assessed["values"][:, 0], data.test.truth
    held = _inside(assessed["intervals"], truth)
    metrics = {
        **_errors(predicted, truth),
        "mae_baseline": float(np.abs(truth - data.train.truth.mean()).mean()),
        **_coverage(held, data.test.groups),
        "interval_width": float(np.diff(assessed["intervals"]).mean()),
    }
    return Evaluation(metrics, _value_bins(predicted, truth, held))


def _inside(intervals: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])


def _errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    error = predicted - truth
    return {
        "rmse": float(np.sqrt(np.mean(error**2))),
        "mae": float(np.abs(error).mean()),
        "r2": r_squared(truth, predicted),
    }


def _value_bins(predicted: np.ndarray, truth: np.ndarray, held: np.ndarray) -> pd.DataFrame:
    """By predicted value, since every interval is as wide. A bin's accuracy is its share of intervals that hold."""
    errors = [np.abs(predicted - truth)[rows].mean() for rows in bin_members(predicted)]
    return pd.DataFrame(bins(predicted, held, predicted)).assign(mae=errors)
