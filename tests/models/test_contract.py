"""What every family of models must do, and the ensemble's weights."""

import pickle
import time
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest

from ensemble_automator.data.schema import Column
from ensemble_automator.experiments.evaluation import validate
from ensemble_automator.experiments.portfolio import candidate
from ensemble_automator.experiments.standings import PATIENCE, Standings
from ensemble_automator.experiments.trial import Fit, Order, TrainingRows, Trial, run_trial
from ensemble_automator.models.encoding import Encoded, Encoder
from ensemble_automator.models.ensemble import choose_weights
from ensemble_automator.models.trees import REPEATABLE, Trees

FAMILIES = pytest.mark.parametrize("number", [0, 1, 2], ids=["linear", "lightgbm", "mlp"])


def training_rows(n_outputs):
    x = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    target = x[:, 0].astype(float) if n_outputs == 1 else np.digitize(x[:, 0], [0, 0.7][: n_outputs - 1])
    if n_outputs == 5:
        target[0] = 3  # a class of one row, beside class 4 with none
    return TrainingRows(Encoded(x, x, []), target, np.arange(300) % 3, n_outputs, 0.0, 1.0, 100, 0.9)


@FAMILIES
@pytest.mark.parametrize("n_outputs", [1, 2, 3, 5])
def test_a_model_learns_repeats_and_ignores_its_batch(number, n_outputs):
    rows, order = training_rows(n_outputs), Order(number, candidate(number, 0, 300), seed=0)
    fit = run_trial(rows, order)[1]
    metrics, bins = validate(fit.out_of_fold, rows.target, 0.9)
    assert metrics["r2" if n_outputs == 1 else "accuracy"] > 0.9
    assert len(bins) == 10
    assert np.array_equal(run_trial(rows, order)[1].out_of_fold, fit.out_of_fold)
    model = pickle.loads(pickle.dumps(fit.models[0]))
    outputs = model(rows.encoded)
    assert outputs.shape == (300, n_outputs)
    assert model(rows.encoded.take([7])) == pytest.approx(outputs[[7]], abs=1e-12)
    assert model(rows.encoded.take([])).shape == (0, n_outputs)
    assert n_outputs == 1 or outputs.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("number", [1, 2])
def test_a_trial_cut_short_by_the_clock_repeats_without_one(number):
    rows, order = training_rows(2), Order(number, candidate(number, 0, 300), seed=0)
    trial, cut = run_trial(rows, replace(order, deadline=time.time() + 0.01))
    assert any(trial.stopped_at)
    assert np.array_equal(run_trial(rows, replace(order, steps=trial.stopped_at))[1].out_of_fold, cut.out_of_fold)


@pytest.mark.parametrize("objective", ["regression", "gamma", "binary", "multiclass"])
@pytest.mark.parametrize("least_rows", [2, 1_000])
def test_trees_predict_as_lightgbm_does(objective, least_rows):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(900, 2)), rng.integers(70, size=900), rng.integers(3, size=900)])
    y = 1 + (x[:, 0] + x[:, 1] + x[:, 2] % 3 + x[:, 3] > 2) + (x[:, 2] > 50) - (objective != "gamma")
    x[:, 1:3][rng.random((900, 2)) < 0.1] = np.nan
    width = {"binary": 2, "multiclass": 3}.get(objective, 1)
    settings = {"objective": objective, "num_class": width if width > 2 else 1, "min_data_in_leaf": least_rows}
    settings |= REPEATABLE | {"min_data_per_group": 2, "cat_smooth": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(x, y, categorical_feature=[2, 3]), 15)
    x[::7, 0], x[::5, 2], x[::11, 3] = np.nan, 500, np.nan
    ours = Trees(booster.model_to_string(), width)(Encoded(x, x, []))
    np.testing.assert_allclose(ours[:, 1] if width == 2 else ours.squeeze(), booster.predict(x), rtol=1e-12)


def test_the_opening_has_every_family_and_the_three_layer_network():
    assert [candidate(n, 0, 300).name for n in range(3)] == ["linear", "LightGBM, 15 leaves", "MLP, 3 layers of 64"]
    assert candidate(9, 0, 300) == candidate(9, 0, 300) != candidate(9, 1, 300)


def test_weights_go_to_models_whose_errors_cancel():
    weights, loss = choose_weights([np.full((5, 1), value) for value in (1.0, -1.0, 9.0)], np.zeros(5))
    assert (weights.tolist(), loss) == ([0.5, 0.5, 0], 0)


def test_standings_ignore_the_order_of_finishing_and_notice_a_stall():
    rng = np.random.default_rng(0)
    outputs = [rng.normal(size=(50, 1)) for _ in range(20)]
    results = [(Trial(n, candidate(n, 0, 50), float((o**2).mean())), Fit([], o)) for n, o in enumerate(outputs)]
    forwards, backwards, flat = (Standings(np.zeros(50)) for _ in range(3))
    for first, last in zip(results, results[::-1], strict=True):
        forwards.add(*first)
        backwards.add(*last)
    assert forwards.weights == backwards.weights
    for n in range(PATIENCE + 1):
        assert not flat.stalled
        flat.add(replace(results[0][0], number=n), results[0][1])
    assert flat.stalled


def test_yes_and_no_may_be_spelt_another_way():
    encoder = Encoder.from_rows(pd.DataFrame({"c": ["Yes", "No"]}), [Column("c", "category")])
    assert encoder.readable(pd.DataFrame({"c": ["False", "y", "1", "maybe"]}))["c"].tolist() == [
        "No",
        "Yes",
        "Yes",
        "maybe",
    ]


def test_the_encoder_copes_with_values_that_training_never_had():
    columns = [Column("x", "number"), Column("c", "category")]
    encoder = Encoder.from_rows(pd.DataFrame({"x": [0.0, 1, 2], "c": ["Red", "Red", "Blue"]}), columns)
    readable, encoded = encoder(pd.DataFrame({"x": [np.nan, 1e99, 1], "c": ["RED", "Green", None]}))
    dense = encoded.dense
    assert dense[:, 1:].tolist() == [[1, 0], [0, 0], [0, 0]]
    assert dense[:, 0] == pytest.approx([0, 2 / np.std([0, 1, 2]), 0])
    assert encoder.unseen(readable) == {"c": {"Green"}}
