"""What a shard actor does with its rows: the model's forward pass, then the conformal arithmetic."""

from ensemble_automator.data.dataset import Rows
from ensemble_automator.models.ensemble import Ensemble
from ensemble_automator.serving.trust import Arrays, Trust


def score_calibration_rows(model: Ensemble, rows: Rows, trust: Trust) -> Arrays:
    return trust.nonconformity(model(rows.features), rows.truth)


def assess_test_rows(model: Ensemble, rows: Rows, trust: Trust, coverage: float) -> Arrays:
    return trust.assess(model(rows.features), coverage)
