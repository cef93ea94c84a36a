"""Measures predictions against the truth."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ensemble_automator.conformal import LAC, ConformalClassifier, ConformalRegressor, confidence
from ensemble_automator.conformal.calibration import miss_rate, row_weights
from ensemble_automator.conformal.metrics import accuracy_by_rows_kept, bin_members, bins, rival_score, wilson
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.explain.measures import r_squared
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
    return _of_intervals(trust, assessed, data) if isinstance(trust, Intervals) else _of_sets(trust, assessed, data)


def validate(values: np.ndarray, truth: np.ndarray, coverage: float) -> tuple[dict[str, float], pd.DataFrame]:
    """A trial's metrics and bins, from out-of-fold outputs (n, k) that are calibrated on themselves."""
    if values.shape[1] == 1:
        predicted = values[:, 0]
        held = ConformalRegressor().calibrate(predicted, truth).p_values(predicted, truth) > miss_rate(coverage)
        return _errors(predicted, truth), _error_bins(predicted, predicted - truth, held)
    predicted = values.argmax(axis=1)
    sure = confidence(ConformalClassifier().calibrate(values, truth).p_values(values), predicted)
    metrics = {"log_loss": loss(values, truth), "accuracy": float((predicted == truth).mean())}
    return metrics, pd.DataFrame(bins(sure, predicted == truth, rival_score(LAC()(values), predicted)))


def _coverage(held: np.ndarray, groups: np.ndarray | None) -> dict[str, float]:
    """Averaged by group where there are groups, since that is what is guaranteed; with a 95% interval."""
    if not len(held):
        return dict.fromkeys(("coverage", "coverage_low", "coverage_high"), np.nan)
    weights = np.ones(len(held)) if groups is None else row_weights(groups)
    share = min(np.average(held, weights=weights), 1.0)
    low, high = wilson(np.asarray(share), np.asarray(weights.sum()))
    return {"coverage": float(share), "coverage_low": float(low), "coverage_high": float(high)}


def _of_sets(trust: LabelSets, assessed: Arrays, data: Dataset) -> Evaluation:
    truth, groups, sets = data.test.truth, data.test.groups, assessed["sets"]
    right, held = assessed["values"].argmax(axis=1) == truth, trust.held(assessed, truth)
    sure, rank = (assessed[f"{what}/{trust.confidence_score}"] for what in ("confidence", "rank"))
    curves = {name: accuracy_by_rows_kept(right, assessed[f"rank/{name}"]) for name in trust.rankings}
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
        for label, mask in ((label, truth == at) for at, label in enumerate(data.named_target.classes))
    )
    half, single = (len(truth) - 1) // 2, sets.sum(axis=1) == 1
    metrics = {
        "accuracy": right.mean(),
        "accuracy_baseline": (truth == np.bincount(data.train.truth).argmax()).mean(),
        "accuracy_confident_half": curves[trust.confidence_score][half],
        "accuracy_confident_half_centroid": curves["centroid"][half],
        "log_loss": loss(assessed["values"], truth),
        **_coverage(held, groups),
        "coverage_worst_class": classes["coverage"].min(),
        "set_size": sets.sum(axis=1).mean(),
        "single_label_share": single.mean(),
        **({"accuracy_single_label": right[single].mean()} if single.any() else {}),
        **_certified(trust, assessed, right, groups),
    }
    centroid = pd.DataFrame(bins(assessed["confidence/centroid"], right, assessed["rank/centroid"]))
    table = pd.DataFrame(bins(sure, right, rank)).join(centroid.drop(columns="count").add_prefix("centroid_"))
    return Evaluation({k: float(v) for k, v in metrics.items()}, table, classes, kept)


def _certified(trust: LabelSets, assessed: Arrays, right: np.ndarray, groups: np.ndarray | None) -> dict[str, float]:
    if not (certificate := trust.certificate):
        return {}
    metrics = {"certified": float(certificate.certified), "certifiable_accuracy": certificate.reachable}
    if certificate.certified:
        accept, weights = assessed["accept"], np.ones(len(right)) if groups is None else row_weights(groups)
        metrics["accepted_share"] = np.average(accept, weights=weights)
        metrics |= {"accuracy_accepted": np.average(right[accept], weights=weights[accept])} if accept.any() else {}
    return metrics


def _of_intervals(trust: Intervals, assessed: Arrays, data: Dataset) -> Evaluation:
    predicted, truth = assessed["values"][:, 0], data.test.truth
    held, widths = trust.held(assessed, truth), trust.sizes(assessed)
    metrics = {
        **_errors(predicted, truth),
        "mae_baseline": float(np.abs(truth - data.train.truth.mean()).mean()),
        **_coverage(held, data.test.groups),
        "interval_width": float(widths.mean()),
    }
    return Evaluation(metrics, _error_bins(widths, predicted - truth, held))


def _errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    error = predicted - truth
    return {
        "rmse": float(np.sqrt(np.mean(error**2))),
        "mae": float(np.abs(error).mean()),
        "r2": r_squared(truth, predicted),
    }


def _error_bins(by: np.ndarray, errors: np.ndarray, held: np.ndarray) -> pd.DataFrame:
    """A bin's accuracy is its share of intervals that hold."""
    return pd.DataFrame(bins(by, held, by)).assign(mae=[np.abs(errors[rows]).mean() for rows in bin_members(by)])
