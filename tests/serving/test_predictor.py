import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import customers

import ensemble_automator as ea

NEW = customers(2000, seed=1)
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=["classified", "regressed"])
def run(request):
    return request.getfixturevalue(request.param)


def test_sets_hold_the_prediction_and_cover_each_class(classified):
    answers = ea.load(classified.path).predict(NEW)
    assert list(answers) == ["customer_id", "prediction", "set", "confidence", "credibility", "reason"]
    assert all(label in held for label, held in zip(answers["prediction"], answers["set"], strict=True))
    covered = pd.Series([label in held for label, held in zip(NEW["churn"], answers["set"], strict=True)])
    assert covered.groupby(NEW["churn"]).mean().min() > 0.8
    right = answers["prediction"] == NEW["churn"]
    assert right[answers["confidence"] >= answers["confidence"].median()].mean() > right.mean() > 0.8


def test_intervals_cover_and_widen_with_coverage(regressed):
    predictor = ea.load(regressed.path)
    answers, wider = predictor.predict(NEW), predictor.predict(NEW, coverage=0.98)
    assert list(answers) == ["customer_id", "prediction", "lower", "upper", "reason"]
    assert 0.82 < NEW["spend"].between(answers["lower"], answers["upper"]).mean() < 0.98
    assert (wider["upper"] > answers["upper"]).all()


def test_a_rows_answer_ignores_its_batch_its_order_and_the_other_columns(run):
    predictor = ea.load(run.path)
    whole = predictor.predict(NEW, details=True)
    shuffled = NEW.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper).assign(extra=1)
    pd.testing.assert_frame_equal(predictor.predict(shuffled, details=True).sort_index(), whole, check_exact=True)
    singly = pd.concat(predictor.predict(NEW.iloc[[row]], details=True) for row in range(20))
    pd.testing.assert_frame_equal(singly, whole[:20], check_exact=True)


def test_any_index_is_kept_and_no_rows_give_no_answers(run):
    predictor, frame = ea.load(run.path), NEW[:3].set_axis(["b", "a", "a"])
    assert predictor.predict(frame).index.tolist() == ["b", "a", "a"]
    assert list(predictor.predict(frame[:0])) == list(predictor.predict(frame))


def test_a_copied_predictor_is_plain_data_and_gives_the_runs_own_answers(run, tmp_path):
    shutil.copytree(run.path / "predictor", tmp_path / "copy")
    assert {file.suffix for file in (tmp_path / "copy").iterdir()} <= {".json", ".safetensors", ".txt"}
    recorded = pd.read_csv(run.path / "predictions.csv")
    rows = customers().set_index("customer_id").loc[recorded["customer_id"]].reset_index()
    answers = ea.load(tmp_path / "copy").predict(rows, details=True)
    if "set" in answers:
        answers["set"] = answers["set"].map(json.dumps)
    pd.testing.assert_frame_equal(answers, recorded[answers.columns], check_exact=True)


def test_blanks_and_unseen_categories_get_an_answer_and_a_warning(run):
    odd = NEW[:2].assign(age=[None, 1e9], income=None, city=["Atlantis", None], joined=None)
    with pytest.warns(ea.InputWarning, match="'Atlantis'"):
        answers = ea.load(run.path).predict(odd)
    assert answers.notna().all(axis=None)
    assert np.isfinite(answers.select_dtypes("number")).all(axis=None)


def test_a_coverage_out_of_reach_is_refused(run):
    with pytest.raises(ea.InputError, match="needs 999 calibration rows"):
        ea.load(run.path).predict(NEW, coverage=0.999)
    with pytest.raises(ea.InputError, match="between 0 and 1"):
        ea.load(run.path).predict(NEW, coverage=90)


def test_a_class_too_small_for_the_coverage_is_in_every_set(classified):
    with pytest.warns(ea.InputWarning, match="'yes' will be in every set"):
        assert all("yes" in held for held in ea.load(classified.path).predict(NEW, coverage=0.98)["set"])


def test_damaged_or_newer_predictors_are_refused(classified, tmp_path):
    with pytest.raises(ea.InputError, match="not a finished run"):
        ea.load(tmp_path)
    copy = Path(shutil.copytree(classified.path / "predictor", tmp_path / "copy"))
    (copy / "arrays.safetensors").write_bytes(b"cut")
    with pytest.raises(ea.InputError, match="damaged"):
        ea.load(copy)
    (copy / "predictor.json").write_text('{"format_version": 99, "written_by": "9.0"}')
    with pytest.raises(ea.InputError, match="Upgrade"):
        ea.load(copy)


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_every_released_format_still_opens(folder):
    run, expected = ea.open_run(folder), pd.read_csv(folder / "predictions.csv")
    assert run.metrics["coverage"] > 0.7
    assert (len(run.bins), len(run.leaderboard), run.equations["pick"].sum()) == (10, 2 * (folder.name != "own"), 1)
    rows = pd.read_csv(folder.parent.with_name("customers.csv")).set_index("customer_id").loc[expected["customer_id"]]
    answers = ea.load(folder).predict(rows.reset_index(), details=True)
    if "set" in answers:
        answers["set"] = answers["set"].map(json.dumps)
    said, stored = (table.pop("reason").str for table in (answers, expected))
    pd.testing.assert_frame_equal(answers, expected.iloc[:, 1:].drop(columns=ea.load(folder).schema.target))
    amounts = r"(?:adds|subtracts) ([\d.]+)"  # of three digits, so a tie such as 64.35 may be rounded either way
    assert list(said.replace(amounts, "", regex=True)) == list(stored.replace(amounts, "", regex=True))
    np.testing.assert_allclose(*(text.extractall(amounts).astype(float) for text in (said, stored)), rtol=2e-3)
    online = ea.load(folder).online()
    online.update(rows)
    assert online.level.rows == len(rows)
