"""Measures a finished run, and the report's own architecture within it, as the report did."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from ensemble_automator.conformal.metrics import BINS, accuracy_by_rows_kept
from ensemble_automator.experiments.choice import choose
from ensemble_automator.experiments.column import fit_column
from ensemble_automator.experiments.config import ExplainConfig
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.scoring import in_batches
from ensemble_automator.experiments.stages import calibrate_and_test
from ensemble_automator.explain.measures import share_within
from ensemble_automator.models.ensemble import Ensemble, Member, Outputs
from ensemble_automator.models.network import Network
from ensemble_automator.serving.trust import LabelSets

OURS, LITERAL = "our confidence", "1 − p"
REPORTS_COLUMNS = ("Shots", "Dribbles", "Disp", "TotalTackles", "Passes")


@dataclass(frozen=True)
class Measured:
    study: str
    model: str
    seed: int
    rows: int
    figures: dict[str, float]  # all; and where they apply: half, coverage, half_centroid, half_literal
    tenths: dict[str, pd.DataFrame] = field(default_factory=dict)  # by the kind of confidence


def in_tenths(confidence: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """The rows, and the right ones, with a confidence in [0, 0.1), ..., [0.9, 1]."""
    tenth = np.minimum((confidence * BINS + 1e-9).astype(int), BINS - 1)
    counts = {"count": np.bincount(tenth, minlength=BINS), "right": np.bincount(tenth[right], minlength=BINS)}
    return pd.DataFrame(counts, pd.Index(np.arange(BINS) / BINS, name="confidence"))


def _right(results: Results) -> np.ndarray:
    truth = results.predictor.trust.answers(results.data.test.truth)
    return results.predictions["prediction"].to_numpy(object) == np.array(truth, object)


def _measured(study: str, model: str, results: Results) -> Measured:
    m = results.metrics
    figures = {"all": m["accuracy"], "half": m["accuracy_confident_half"], "coverage": m["coverage"]}
    tenths = in_tenths(results.predictions["confidence"].to_numpy(), _right(results))
    return Measured(study, model, results.config.seed, len(results.data.test), figures, {OURS: tenths})


def _with_literal(study: str, model: str, results: Results) -> Measured:
    """Also by the report's rule: 1 − the p-value of the predicted label's nearest-centroid score."""
    own, trust, right = _measured(study, model, results), results.predictor.trust, _right(results)
    assert isinstance(trust, LabelSets)
    outputs = results.predictor.model(results.data.test.features)  # type: ignore[operator]
    scores = trust.nonconformity(outputs, outputs.values.argmax(axis=1))["score/centroid"]
    literal = 1 - trust.marginal["centroid"].p_values(scores[:, None])[:, 0]
    figures = {
        "half_centroid": results.metrics["accuracy_confident_half_centroid"],
        "half_literal": float(accuracy_by_rows_kept(right, scores)[(len(right) - 1) // 2]),
    }
    return replace(own, figures=own.figures | figures, tenths={LITERAL: in_tenths(literal, right), **own.tenths})


def alone(results: Results, place: int) -> Results:
    """One of the sweep's `compared` trials, calibrated and tested as if it were the whole ensemble."""
    data, ensemble = results.data, results.predictor.model
    assert isinstance(ensemble, Ensemble) and results.standings
    if place not in results.standings.compared:
        raise RuntimeError(f"The trial of the report's network failed on {data.name}. See the run's leaderboard.csv.")
    trial, fit = results.standings.compared[place]
    lens = fit.models[0] if isinstance(fit.models[0], Network) else None
    model = replace(ensemble, members=[Member(trial.number, 1.0, fit.models)], backbone=None, lens=lens)
    readable, encoded = model.encoder(data.train.features)
    out_of_fold = Outputs(fit.out_of_fold.astype(np.float64), model.features(encoded), readable)
    choice = choose(data, out_of_fold, results.config, out_of_fold=True)
    return calibrate_and_test(results.config, data, model, choice, partial(in_batches, model)).results(None)


def of_classifier(networks: list[str], study: str, results: Results) -> list[Measured]:
    has_backbone = getattr(results.predictor.model, "backbone", None)
    ensemble = "our ensemble" + ", with a backbone" * bool(has_backbone)
    first, *others = ((study, name, alone(results, place)) for place, name in enumerate(networks))
    return [_with_literal(*first), *(_measured(*own) for own in others), _measured(study, ensemble, results)]


def of_agents(study: str, results: Results) -> list[Measured]:
    return [
        _with_literal(study, f"DQN stopped at {own.outcome.share:.0%}", own)
        for own in (results, *results.others)
        if own.outcome
    ]


def of_equations(study: str, results: Results) -> list[Measured]:
    """Shares of rows within 5%. The equations are cross-validated on all rows. A narrow range is a confident one."""
    data, seed, answers = results.data, results.config.seed, results.predictions
    five = [column for column in data.schema.features if column.name in REPORTS_COLUMNS]
    on_five, rows = replace(data, schema=replace(data.schema, features=five)), sum(map(len, data.parts.values()))
    measured = []
    for model, own, form in (
        ("sum of powers, 5 columns", on_five, "powers"),
        ("our equation, 5 columns", on_five, "any"),
        ("our equation, all columns", data, "any"),
    ):
        column = fit_column(own, ExplainConfig.model_validate({"form": form, "seed": seed}), is_small=True)
        measured.append(Measured(study, model, seed, rows, {"all": column.metrics["within_5_percent"]}))
    predicted, truth = answers["prediction"].to_numpy(), data.test.truth
    half = np.argsort((answers["upper"] - answers["lower"]).to_numpy(), kind="stable")[: (len(truth) + 1) // 2]
    figures = {"all": share_within(truth, predicted), "half": share_within(truth[half], predicted[half])}
    figures["coverage"] = results.metrics["coverage"]
    return [*measured, Measured(study, "our ensemble", seed, len(truth), figures)]
