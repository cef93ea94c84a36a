import numpy as np
import pandas as pd
import pytest
from tables import customers

from ensemble_automator import InputError
from ensemble_automator.data.dataset import prepare
from ensemble_automator.data.readers import read_table
from ensemble_automator.data.roles import Roles
from ensemble_automator.data.table import ReadOptions


def prepared(frame, target="churn", test=None, seed=0, **roles):
    table, test = (None if f is None else read_table(f, [target], ReadOptions()) for f in (frame, test))
    return prepare(table, Roles(target, **roles), least_calibration=9, seed=seed, test=test)


def parts(data):
    return data.train, data.calibration, data.test


def test_column_kinds():
    frame = customers().assign(dependents=np.resize(["0", "1", "2", "3+"], 400), zip=np.resize(["01234", "90210"], 400))
    kinds = {column.name: column.kind for column in prepared(frame.astype("str")).schema.features}
    assert kinds == {
        **dict.fromkeys(["age", "income", "spend"], "number"),
        **dict.fromkeys(["city", "dependents", "zip"], "category"),
        "joined": "date",
    }


def test_what_is_left_out_and_why():
    rng = np.random.default_rng(0)
    frame = customers().assign(
        counter=rng.permutation(400) + 1001,
        patientId=np.arange(400) // 4,
        invoice_id=["C1", *map(str, range(399))],
        note=[f"this is a long remark on row {n}" for n in range(400)],
        nothing=None,
        same=3,
        churn_number=lambda f: (f.churn == "yes") * 1,
        paid=rng.permutation(100_000)[:400],
        price_index=rng.permutation(100_000)[:400],
        reynolds_number=rng.permutation(100_000)[:400],
        store_id=np.arange(400) % 5,
    )
    data = prepared(frame, ignore=["SPEND"])
    assert data.schema.ids == ["customer_id", "counter", "patientId", "invoice_id"]
    assert set(data.omitted) - set(data.schema.ids) == {"spend", "note", "nothing", "same", "churn_number"}
    assert "--groups" in data.omitted["patientId"]
    assert "counter" in prepared(frame, keep=["counter"]).train.features


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["b", "a"], ["a", "b"]),
        ([10, 2, 1], [1, 2, 10]),
        (["1.0", "0"], [0, 1]),
        ([0.5, 1.5], [0.5, 1.5]),
        ([True, False], [False, True]),
        (["TRUE", "false"], [False, True]),
        (["Yes", "Yes", " yes", "No"], ["No", "Yes"]),
        (["None", "Mild"], ["Mild", "None"]),
        (["NA", "EU"], ["EU", "NA"]),
        (["001", "002"], ["001", "002"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["3G", "4G"], ["3G", "4G"]),
        (["1.1", "1.10", "2.0"] + ["1.1"] * 397, ["1.1", "1.10", "2.0"]),
        (["Na", "K"], ["K", "Na"]),
        (list(range(20)), list(range(20))),
        (list(range(100, 130)), []),
        ([0.1, 0.2, 0.3], []),
    ],
)
def test_task_and_classes(labels, classes):
    found = prepared(customers().assign(churn=(labels * 400)[:400])).target.classes
    assert [(type(label), label) for label in found] == [(type(label), label) for label in classes]


def test_the_task_can_be_overridden():
    assert prepared(customers().assign(churn=np.arange(400) % 5), task="regression").target.task == "regression"
    assert len(prepared(customers(), target="age", task="classification").target.classes) == 62
    unknown = customers().assign(churn=np.resize(["0", "1", "unknown"], 400))
    assert prepared(unknown, categorical=["churn"]).target.classes == ["0", "1", "unknown"]


def test_labels_that_may_differ_in_case_on_purpose_are_asked_about():
    frame = customers().assign(churn=np.resize(["AA", "Aa", "bb"], 400))
    with pytest.raises(InputError, match="--keep-case"):
        prepared(frame)
    assert [len(prepared(frame, keep_case=keep).target.classes) for keep in (True, False)] == [3, 2]


def test_rows_with_no_target_are_counted_and_left_out():
    frame = customers()
    frame.loc[:9, "churn"], frame.loc[10:14, "churn"] = None, "N/A"
    data = prepared(frame)
    assert data.rows_without_target == 15
    assert sorted(row for part in parts(data) for row in part.features.index) == list(range(15, 400))


def test_splits_are_stratified_and_follow_the_seed():
    frame = customers().assign(churn=["lone"] + ["rare"] * 20 + ["common"] * 379)
    data = prepared(frame)
    assert [len(part) for part in parts(data)] == [240, 80, 80]
    assert [np.bincount(part.truth, minlength=3)[1:].tolist() for part in parts(data)] == [[1, 12], [0, 4], [0, 4]]
    assert np.ptp(np.bincount(data.folds[data.train.truth == 2])) <= 1
    assert prepared(frame).test.features.equals(data.test.features)
    assert not prepared(frame, seed=1).test.features.equals(data.test.features)


@pytest.mark.parametrize("time", [None, "joined"])
def test_no_group_spans_two_parts_or_two_folds(time):
    data = prepared(
        customers().assign(clinic=np.random.default_rng(0).integers(30, size=400)), groups="clinic", time=time
    )
    assert sum(len(set(part.groups)) for part in parts(data)) == 30
    assert len(set(data.calibration.groups)) == 9
    assert len(set(zip(data.train.groups, data.folds, strict=True))) == len(set(data.train.groups))
    assert "clinic" not in data.train.features


def test_groups_of_one_row_are_stratified_by_their_own_labels():
    frame = customers().assign(churn=["rare"] * 20 + ["common"] * 380)
    for seed in range(5):
        assert [part.truth.sum() for part in parts(prepared(frame, groups="customer_id", seed=seed))] == [12, 4, 4]


def test_time_puts_the_latest_rows_last_and_keeps_a_moment_whole():
    frame = customers()
    data = prepared(frame.assign(joined=frame.joined.dt.floor("30D").dt.strftime("%d/%m/%Y")), time="joined")
    train, calibration, test = (part.features["joined"] for part in parts(data))
    assert train.max() < calibration.min() <= calibration.max() < test.min()


def test_copies_of_a_row_stay_together_unless_rows_repeat_by_chance():
    data = prepared(pd.concat([customers(100).drop(columns="customer_id")] * 5))
    assert [part.features.index.nunique() for part in parts(data)] == [60, 20, 20]
    assert len(set(zip(data.train.features.index, data.folds, strict=True))) == 60
    few_values = prepared(customers()[["age", "churn"]])
    assert ([len(part) for part in parts(few_values)], few_values.notes) == ([240, 80, 80], [])


def test_a_test_file_supplies_all_the_test_rows():
    data = prepared(customers(), test=customers(50, seed=1))
    assert [len(part) for part in parts(data)] == [300, 100, 50]


@pytest.mark.parametrize(
    ("frame", "roles", "message"),
    [
        (customers(), {"target": "chrun"}, "Did you mean 'churn'"),
        (customers(), {"ignore": ["incme"]}, "Did you mean 'income'"),
        (customers().assign(churn="yes"), {}, "one class only"),
        (customers().assign(churn=None), {}, "empty in every row"),
        (customers(44), {}, "there are 44 and it needs 45"),
        (customers(), {"target": "customer_id"}, "400 different labels"),
        (customers(), {"target": "joined"}, "holds dates"),
        (customers(), {"task": "regression"}, "not a finite number"),
        (customers(), {"groups": "churn"}, "is the target"),
        (customers(), {"groups": "city"}, "is blank"),
        (customers().fillna({"city": "x"}), {"groups": "city"}, "Too few groups.*needs 18"),
        (customers().assign(year=np.arange(400) % 3), {"time": "year"}, "finer time column"),
        (customers()[["customer_id", "churn"]], {}, "no column to learn from"),
        (customers(), {"test": customers().drop(columns="churn")}, "automator predict"),
        (customers(), {"test": customers().assign(churn="maybe")}, "'maybe' is not among the model's classes"),
        (customers(), {"test": customers(), "groups": "customer_id"}, "in both"),
        (customers(), {"test": customers()[:50]}, "50 of the 50 test rows"),
        (pd.concat([customers(), customers()["churn"]], axis=1), {}, "more than one column"),
    ],
)
def test_bad_data_names_the_cause(frame, roles, message):
    with pytest.raises(InputError, match=message):
        prepared(frame, **roles)
