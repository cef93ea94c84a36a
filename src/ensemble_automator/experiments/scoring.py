"""What a shard actor does with its rows: the model's forward pass, then the conformal arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ensemble_automator.data.dataset import Rows
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.models.supplied import Supplied
from ensemble_automator.serving.predictor import BATCH_ROWS, Model
from ensemble_automator.serving.trust import Arrays, Trust


def outputs_of(model: Model, rows: Rows) -> Outputs:
    if not isinstance(model, Supplied):
        return model(rows.features)
    assert rows.outputs is not None
    return model.outputs(rows.features, rows.outputs)


def in_batches(model: Model, function: Callable[..., Arrays], rows: Rows, *shared: Any) -> Arrays:
    """As shard actors would, in this process."""
    batches = np.array_split(np.arange(len(rows)), len(rows) // BATCH_ROWS + 1)
    results = [function(model, rows.take(batch), *shared) for batch in batches]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def score_calibration_rows(model: Model, rows: Rows, trust: Trust) -> Arrays:
    outputs = outputs_of(model, rows)
    return trust.nonconformity(outputs, rows.truth) | {"values": outputs.values}


def assess_test_rows(model: Model, rows: Rows, trust: Trust, coverage: float) -> Arrays:
    outputs = outputs_of(model, rows)
    return trust.assess(outputs, coverage, compare=True) | {"score": trust.nonconformity(outputs, rows.truth)["score"]}
