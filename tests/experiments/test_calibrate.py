"""A user's own model, or a file of its outputs."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from mlflow import MlflowClient
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from tables import customers

import ensemble_automator as ea
from ensemble_automator.experiments.plan import plan_calibration
from ensemble_automator.platform.store import tracking_uri

TRAINING, HELD_OUT, NEW = (customers(rows, seed) for rows, seed in ((600, 1), (1500, 2), (3000, 3)))
INPUTS = ["city", "income", "age"]


def fitted(last, target="churn"):
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), ["age", "income"]
    columns = make_column_transformer(numbers, (OneHotEncoder(), ["city"]))
    return make_pipeline(columns, last).fit(TRAINING[INPUTS], TRAINING[target])


MODEL = fitted(LogisticRegression())
RNG = np.random.default_rng(0)
P = RNG.dirichlet([1, 1, 1], 300).round(4)
Y = RNG.multinomial(1, P / P.sum(axis=1, keepdims=True)).argmax(axis=1)
Q = RNG.random(300).round(4)
B = (RNG.random(300) < Q).astype(int)
BOTH = np.column_stack([1 - Q, Q])


def covered(answers, truth):
    return np.array([label in held for label, held in zip(truth, answers["set"], strict=True)])


def read(frame, model=None, **settings):
    """The classes, and the outputs by class in the frame's order."""
    data = plan_calibration(frame, {"target": "y", **settings}, model).data
    parts = [pd.DataFrame(rows.outputs, rows.features.index) for rows in data.parts.values()]
    return data.target.classes, pd.concat(parts).sort_index().to_numpy(), [c.name for c in data.schema.features]


@pytest.fixture(scope="module")
def own():
    return ea.calibrate(HELD_OUT, target="churn", model=MODEL, accuracy=0.95, quiet=True)


def test_a_pipeline_gets_a_run_folder_and_an_mlflow_run(own):
    assert own.info["rows"] == {"read": 1500, "without_target": 0, "tuning": 300, "calibration": 750, "test": 450}
    assert own.leaderboard.empty
    assert set(own.info["columns"]) == set(INPUTS)
    assert own.metrics["fidelity"] > 0.95
    assert "your Pipeline" in (own.path / "report.html").read_text()
    client, run_id = MlflowClient(tracking_uri()), own.info["mlflow"]["run_id"]
    assert client.get_run(run_id).data.metrics["accepted_share"] == own.metrics["accepted_share"]
    logged = {file.path for file in client.list_artifacts(run_id)}
    assert {"report.html", "bins.csv", "equations.json"} <= logged
    assert not {"predictions.csv", "leaderboard.csv"} & logged


def test_the_model_is_handed_back_and_its_promises_hold(own):
    answers = ea.load(own.path, model=MODEL).predict(NEW.iloc[:, ::-1], details=True)
    assert list(answers)[:7] == ["customer_id", "prediction", "set", "confidence", "credibility", "accept", "reason"]
    assert answers["prediction"].tolist() == MODEL.predict(NEW[INPUTS]).tolist()
    assert pd.Series(covered(answers, NEW["churn"])).groupby(NEW["churn"]).mean().between(0.86, 0.97).all()
    right = answers["prediction"] == NEW["churn"]
    assert right[answers["accept"]].mean() == pytest.approx(0.96, abs=0.02)
    assert right.mean() < 0.92
    assert 0.6 < answers["accept"].mean() < 0.95
    assert answers["chance_low"].mean() < right.mean() + 0.02 < answers["chance_high"].mean() + 0.04
    assert answers.loc[answers["accept"], "confidence"].min() >= answers.loc[~answers["accept"], "confidence"].max()
    assert ea.load(own.path, model=MODEL).predict(NEW[:0]).empty


def test_a_missing_or_different_model_is_refused(own):
    with pytest.raises(ea.InputError, match=r"your Pipeline, which is not stored.*model="):
        ea.load(own.path)
    with pytest.raises(ea.InputError, match="not the model that was calibrated"):
        ea.load(own.path, model=fitted(LinearRegression(), "spend"))
    with pytest.raises(ea.InputError, match="lacks 'age'"):
        ea.load(own.path, model=MODEL).predict(NEW.drop(columns="age"))


def test_a_function_gets_the_frame_untouched_but_for_the_target():
    frame = HELD_OUT[:200].assign(city=lambda f: f["city"].astype("category"), note=" N/A ", odd=[[1]] * 200)
    frame = frame.rename(columns={"spend": 7, "age": " age "}).set_axis(np.arange(200) // 2 * 10)
    frame.iloc[3, frame.columns.get_loc("churn")] = None
    before, seen = frame.copy(), []

    def model(rows):
        seen.append(rows)
        return 1 / (1 + np.exp((1120 - rows[7]) / 50))

    run = ea.calibrate(frame, "churn", model, quiet=True)
    answers = ea.load(run.path, model=model).predict(frame)
    for rows in seen:
        pd.testing.assert_frame_equal(rows, before.drop(columns="churn"))
    pd.testing.assert_frame_equal(frame, before)
    assert (len(seen), run.info["rows"]["without_target"]) == (2, 1)
    assert answers.index.equals(frame.index)
    assert run.metrics["accuracy"] > 0.8


@pytest.mark.parametrize("outputs", ["logits", "softmax", "one logit"])
def test_a_torch_module_is_run_in_evaluation_mode_and_left_as_it_was(outputs):
    linear = torch.nn.Linear(1, 1 if outputs == "one logit" else 2, bias=False)
    linear.weight.data = torch.tensor([[0.0], [1.0]])[-linear.out_features :]
    module = torch.nn.Sequential(torch.nn.Dropout(), linear, *[torch.nn.Softmax(1)] * (outputs == "softmax"))
    frame = pd.DataFrame({"x": np.log(Q / (1 - Q)), "clinic": np.arange(300).astype(str), "y": B})
    classes, values, _ = read(frame, module, groups="clinic")
    assert (classes, module.training, module[0].training) == ([0, 1], True, True)
    np.testing.assert_allclose(values, BOTH, atol=1e-6)


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_other_models_and_their_classes():
    frame = HELD_OUT.rename(columns={"churn": "y"})
    classes, values, _ = read(frame, svm := fitted(LinearSVC()))
    assert np.array(classes)[values.argmax(axis=1)].tolist() == svm.predict(frame[INPUTS]).tolist()
    three = pd.DataFrame(P, columns=list("uvw")).assign(y=np.array(["b", "C", "a"])[Y])
    assert read(three, lambda rows: rows.set_axis(["p_b", "p_C", "p_a"], axis=1))[0] == ["b", "C", "a"]
    assert read(three, lambda rows: rows[["v", "w", "u"]].to_numpy())[0] == ["C", "a", "b"]
    assert read(three, np.asarray, classes=np.array(["b", "c", "a"]))[0] == ["b", "C", "a"]
    with pytest.raises(ea.InputError, match="stands for with --classes"):
        read(three, LogisticRegression().fit(P, Y))
    coded = three.assign(y=Y)
    assert read(coded[Y < 2], LogisticRegression().fit(P, Y))[0] == [0, 1, 2]
    assert read(coded, lambda rows: rows["v"] + 2 * rows["w"])[0] == []


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: np.log(P), "row 0: .*softmax"),
        (lambda rows: np.where(np.arange(300)[:, None] == 7, np.nan, P), "row 7: .*NaN"),
        (lambda rows: P[:, ::-1], "lower on its own rows"),
        (lambda rows: P[1:], r"300 rows.*\(299, 3\)"),
        (lambda rows: BOTH, "2 outputs for the classes 0, 1, 2"),
        (lambda rows: Y, "gives labels"),
        (lambda rows: rows["absent"], "failed on the columns 'x'. .*KeyError"),
        (LogisticRegression(), "NotFittedError"),
        (LogisticRegression().fit(Q[:, None], B), "row .*2 is not among the model's classes: 0, 1"),
        (SVC(decision_function_shape="ovo").fit(Q[:, None], Y), "pairs of classes"),
        (lambda rows: pd.DataFrame(P, index=np.arange(300) + 5), "another index"),
        ("model.pkl", "not str"),
    ],
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_models_faults_are_named(model, message):
    with pytest.raises(ea.InputError, match=message):
        read(pd.DataFrame({"x": Q, "y": Y}), model)


def table(labels, names, values, **more):
    truth = Y if len(labels) == 3 else B
    return pd.DataFrame(values, columns=names).assign(y=np.array(labels, object)[truth], **more)


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["a", "b", "c"], ["a", "b", "c"]),
        (["a", "b", "c"], ["P(A)", "P(B)", "P(C)"]),
        (["a", "b", "c"], ["a_proba", "b_proba", "c_proba"]),
        (["high risk", "low", "p"], [".pred_high_risk", ".pred_low", ".pred_p"]),
        ([0, 1, 2], [0, 1, 2]),
        ([-1, 1, 11], ["xgb_-1", "xgb_1", "xgb_11"]),
        (["Iris-setosa", "Iris virginica"], ["prob.Iris.setosa", "prob.Iris.virginica"]),
        ([1, 2], [0, 1]),
        (["a", "b", "c"], ["prob_0", "prob_1", "prob_2"]),
        ([0, 1], ["p0", "p1"]),
        ([0, 1], ["prob_0.0", "prob_1.0"]),
        ([False, True], ["proba_False", "proba_True"]),
        (["no", "yes"], ["probability(no)", "probability(yes)"]),
    ],
)
def test_probability_columns_are_found_by_name_in_any_order(labels, names):
    values = P if len(labels) == 3 else BOTH
    decoys = {f"had_{label}": (np.arange(300) % len(labels) == at) * 1 for at, label in enumerate(labels)}
    frame = table(labels, names, values, x=Q * 9, prediction=labels[0], **decoys)
    classes, found, features = read(frame.iloc[:, ::-1])
    np.testing.assert_allclose(found[:, [classes.index(label) for label in labels]], values)
    assert set(features) == {"x", *decoys}


@pytest.mark.parametrize(
    ("labels", "name", "settings"),
    [
        ([0, 1], "probability", {}),
        ([0, 1], "y_pred", {}),
        ([False, True], "score", {}),
        (["N", "Y"], "predictedProb", {}),
        (["stay", "leave"], "p_leave", {}),
        (["stay", "leave"], "risk", {"probabilities": "risk", "classes": "leave"}),
        (["stay", "leave"], "prob", {"classes": "leave"}),
    ],
)
def test_one_column_serves_two_classes(labels, name, settings):
    classes, found, _ = read(table(labels, [name], Q, credit_score=600 + np.arange(300) % 70), **settings)
    assert classes == labels
    np.testing.assert_allclose(found, BOTH)


@pytest.mark.parametrize(
    ("labels", "name", "decoys"),
    [
        (["N", "Y"], "y_prob", {"y_pred": Q.round()}),
        (["F", "T"], "probability", {"t": Q[::-1]}),
        ([0, 1], "probability", {"score_1": Q[::-1]}),
        ([0, 1], "probability", {"score0": Q * 100, "score1": Q[::-1] * 100}),
        ([0, 1], "churn_probability", {"score": Q[::-1], "p": Q[::-1]}),
    ],
)
def test_a_feature_is_not_taken_for_the_probability(labels, name, decoys):
    np.testing.assert_allclose(read(table(labels, [name], Q, **decoys))[1], BOTH)


def test_columns_that_come_from_the_model_or_its_errors_are_no_features():
    right = Q.round() == B
    outcome = np.where(right, "T", "F") + np.where(Q > 0.5, "P", "N")
    made = {
        "ok": right,
        "outcome": outcome,
        "gap": B - Q,
        "loss": -np.log(BOTH[np.arange(300), B]),
        ".pred_class": Q > 0.5,
    }
    assert read(table([0, 1], ["prob"], Q, x=np.log(Q / (1 - Q)), **made))[2] == ["x"]
    error = Q[::-1] - 0.5
    made = {"yhat_lower": Q - 1, "miss": np.abs(error).round(3), "share": error / (Q + 3 + error), "estimate": P[:, 0]}
    _, values, features = read(pd.DataFrame({"y": Q + 3 + error, "yhat": Q + 3, **made}))
    assert (values[:, 0].tolist(), features) == ((Q + 3).tolist(), ["estimate"])


def test_lightgbm_and_results_in_another_order():
    frame = pd.DataFrame({"mean a": Q, "b": P[:, 0], "y": B})
    rows = frame.drop(columns="y")
    for model in (LGBMClassifier(verbose=-1).fit(rows, B), LGBMClassifier(verbose=-1).fit(rows.to_numpy(), B)):
        for form in (model, model.booster_):
            np.testing.assert_allclose(read(frame, form)[1], model.predict_proba(rows))
    shuffled = frame.sample(frac=1, random_state=0)
    for model in (lambda rows: rows["mean a"].sort_values(), lambda rows: pd.Series(rows["mean a"].to_numpy())):
        np.testing.assert_allclose(read(shuffled, model)[1], BOTH)


def test_a_class_that_no_row_has_keeps_its_column():
    assert read(table(["a", "b", "c"], ["p_a", "p_b", "p_c"], P, p_value=Q * 7)[Y < 2])[0] == ["a", "b", "c"]
    assert read(table([0, 1, 2], ["p0", "p1", "p2"], P)[Y > 0])[0] == [1, 2, 0]
    seldom = (np.arange(300) < 9) * 0.2
    assert read(table(["a", "b"], ["p_a", "p_b"], BOTH * (1 - seldom[:, None]), p_c=seldom))[0] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table([0, 1, 2], ["logit_0", "logit_1", "logit_2"], np.log(P)), "row 0: .*softmax"),
        (
            table([0, 1, 2], ["p0", "p1", "p2"], np.where(np.arange(300)[:, None] == 9, np.nan, P)),
            "row 9, column 'p0': .*blank",
        ),
        (table([0, 1, 2], ["p0", "p1", "p2"], P * 100), "divide percentages"),
        (table(["a", "b", "c"], ["p_a", "p_b", "p_d"], P), "'c' has no probability column"),
        (table([0, 1, 2], ["prediction"], Y), "labels are not enough"),
        (table([0, 1], ["old_0", "old_1", "new_0", "new_1"], np.hstack([BOTH, BOTH])), "more than one model"),
        (table([0, 1], ["prob", "prediction"], BOTH), "any of 'prob', 'prediction'"),
        (table([0, 1], ["pred_1", "pred_2"], np.column_stack([Q, Q**2])), "any of 'pred_1', 'pred_2'"),
        (table(["N", "Y"], ["y_pred"], B), "labels are not enough"),
        (table([0, 1], ["logit_0", "logit_1"], np.log(BOTH), share=Q), "row 0: .*softmax"),
        (table([0, 1], ["p_1"], 1 - Q), "lower on its own rows"),
        (pd.DataFrame({"y": np.arange(300) // 7, "prediction": np.arange(300) // 7 * B}), "labels are not enough"),
        (table([0, 1], ["probability"], BOTH.max(axis=1)), "whichever class was predicted"),
        (table([0, 1], ["probability"], 1 - Q), "lower on its own rows"),
        (table([0, 1], ["probability"], np.where(np.arange(300) == 5, 7, Q)), "row 5"),
        (table(["cat", "dog"], ["probability"], Q), "Which of 'cat', 'dog'"),
        (pd.DataFrame({"y": Q, "a": Q + 1, "b": Q + 2}), "--prediction"),
        (pd.DataFrame({"y": Q, "prediction": Q})[:20], "needs 30"),
    ],
)
def test_a_files_faults_are_named(frame, message):
    with pytest.raises(ea.InputError, match=message):
        read(frame)


def test_ratings_with_fractional_predictions_are_a_quantity():
    assert read(pd.DataFrame({"y": Y + 1, "predicted_rating": P @ [1, 2, 3], "x": Q}))[0] == []
    assert read(pd.DataFrame(P * 9).assign(y=Y, prediction=P @ [0, 1, 2]))[0] == []


def test_a_file_with_no_features_and_an_accuracy_out_of_reach(tmp_path, capsys):
    table(["no", "yes"], ["p_yes"], Q).to_csv(tmp_path / "scores.csv", sep=";", decimal=",", index=False)
    run = ea.calibrate(tmp_path / "scores.csv", "y", accuracy=0.95)
    said = " ".join(capsys.readouterr().out.split())
    assert f"95% accuracy cannot be certified; {int(1000 * run.metrics['certifiable_accuracy']) / 10}% can be" in said
    assert run.equations.empty
    assert "fidelity" not in run.metrics
    with pytest.warns(ea.InputWarning, match="no accept column"):
        answers = ea.load(run.path).predict(pd.DataFrame({"P_YES": [0.01, 0.5, 0.99]}))
    assert answers["set"].tolist() == [["no"], ["no", "yes"], ["yes"]]
    assert "accept" not in answers
    again = ea.calibrate(run.path / "config.yaml", quiet=True)
    assert (again.path / "predictions.csv").read_text() == (run.path / "predictions.csv").read_text()
    with pytest.raises(ea.InputError, match="automator calibrate"):
        ea.run(run.path / "config.yaml")
    with pytest.raises(ea.InputError, match="takes no model"):
        ea.load(run.path, model=MODEL)


def noisy(rows, seed, drift=0):
    rng = np.random.default_rng(seed)
    x, day = rng.random(rows), np.arange(rows)
    spread = (0.2 + 2 * x) * (1 + drift * (day > 0.75 * rows))
    return pd.DataFrame({"x": x, "day": day, "prediction": 5 * x, "y": rng.normal(5 * x, spread)})


def test_intervals_follow_each_rows_difficulty():
    run, new = ea.calibrate(noisy(4000, 0), "y", quiet=True), noisy(6000, 1)
    answers = ea.load(run.path).predict(new)
    held, thirds = new["y"].between(answers["lower"], answers["upper"]), pd.qcut(new["x"], 3)
    assert held.mean() == pytest.approx(0.9, abs=0.02)
    assert held.groupby(thirds).mean().between(0.85, 0.96).all()
    assert run.bins["low"].is_monotonic_increasing
    assert run.bins["mae"].iloc[-1] > 3 * run.bins["mae"].iloc[0]
    assert run.metrics["interval_width"] < 2 * np.quantile(np.abs(new["y"] - new["prediction"]), 0.9)
    with pytest.raises(ea.InputError, match="--accuracy is for classes"):
        ea.calibrate(new, "y", accuracy=0.9)


def test_drift_is_found_and_adapting_restores_coverage():
    shuffled = noisy(5000, 0, drift=0.6).sample(frac=1, random_state=0)
    run = ea.calibrate(shuffled, "y", time="day", quiet=True)
    m, curve = run.metrics, pd.read_csv(run.path / "drift.csv")
    assert m["drift_alarm"] == 1
    assert curve.query("part == 'calibration'")["log10_martingale"].max() < 2
    assert m["coverage"] < 0.8 < 0.89 < m["coverage_adaptive_promised"] <= m["coverage_adaptive"] < 0.91
    assert curve[["coverage", "coverage_adaptive"]].iloc[-1].tolist() == pytest.approx(
        [m["coverage"], m["coverage_adaptive"]]
    )
    online, later, held = ea.load(run.path).online(step=0.1), noisy(8000, 1, drift=0.6)[6100:], []
    for start in range(0, len(later), 50):
        batch = later[start : start + 50]
        answers = online.predict(batch.drop(columns="y"))
        held.extend(batch["y"].between(answers["lower"], answers["upper"]))
        online.update(batch)
    assert np.mean(held) == pytest.approx(1 - online.level.misses / 1900) == pytest.approx(0.9, abs=0.03)


def test_groups_and_rows_sorted_within_a_moment_are_not_drift():
    frame = pd.concat([table([0, 1], ["p1"], Q)] * 8, ignore_index=True).assign(month=np.arange(2400) // 300)
    by_month = ea.calibrate(frame.sort_values(["month", "y", "p1"]), "y", time="month", quiet=True)
    visits = frame[:300].assign(patient=np.arange(300), month=np.arange(300)).loc[np.repeat(np.arange(300), 8)]
    by_patient = ea.calibrate(visits, "y", time="month", groups="patient", accuracy=0.6, quiet=True)
    assert by_month.metrics["drift_alarm"] == by_patient.metrics["drift_alarm"] == 0
    assert by_patient.info["certificate"]["units"] == 150
    online = ea.load(by_month.path).online()
    online.update(pd.DataFrame({"p1": [0.999, 0.999, 0.5], "y": [0, 1, None]}))
    assert (online.level.rows, online.level.misses) == (2, 1)


def test_test_rows_choose_and_calibrate_nothing():
    frame = HELD_OUT.assign(p_yes=MODEL.predict_proba(HELD_OUT[INPUTS])[:, 1]).drop(columns="spend")
    tests = frame[1000:], frame[1000:].assign(churn="no", p_yes=0.9, age=20)
    runs = [ea.calibrate(frame[:1000], "churn", test=test, accuracy=0.9, quiet=True) for test in tests]
    first, second = (json.loads((run.path / "predictor" / "predictor.json").read_bytes()) for run in runs)
    assert first["sha256"] == second["sha256"]
    assert first["predictor"]["trust"] == second["predictor"]["trust"]
    assert [run.metrics["accuracy"] > 0.8 for run in runs] == [True, False]
