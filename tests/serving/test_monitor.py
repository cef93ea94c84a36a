"""The monitor's false-alarm rate in simulation, what it finds, and recalibration."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import automator
from pages import opened
from stores import logged
from tables import customers

import ensemble_automator as ea
from ensemble_automator.conformal.calibration import Calibration
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.serving import alarms
from ensemble_automator.serving.monitor import watch
from ensemble_automator.serving.reference import Histogram, Reference

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW = customers(600, seed=5)


def verdict(run, frame):
    predictor = ea.load(run.path)
    return watch(predictor, [predictor.table(frame, ReadOptions())], frame, 0.01, in_order=True)


@pytest.mark.parametrize(("held_out", "new"), [(40, 2_000), (500, 30), (300, 300)])
def test_drift_keeps_its_false_alarm_rate(held_out, new):
    rng, levels = np.random.default_rng(held_out), list("abcdefgh")

    def draw(rows):
        gappy = np.where(rng.random(rows) < 0.1, np.nan, rng.poisson(2, rows))
        return rng.lognormal(size=rows), gappy, np.array([*levels, "other", None])[rng.zipf(1.5, rows) % 10]

    def p_value():
        known = [Histogram.of("", own, levels if own.dtype == object else None) for own in draw(held_out)]
        bins = np.array([own.bins(cells) for own, cells in zip(known, draw(new), strict=True)])
        return min(own.p_value for own in alarms.changes(Reference(known, [], None), bins, in_order=True))

    assert np.mean([p_value() <= 0.2 for _ in range(100)]) <= 0.2


@pytest.mark.parametrize("classes", [1, 3])
def test_the_coverage_check_allows_for_a_small_calibration_set(classes):
    rng = np.random.default_rng(classes)

    def p_value(worse):
        calibration = Calibration.of(rng.random(90), labels=np.arange(90) % classes, columns=classes)
        truth = rng.integers(classes, size=600)
        return alarms.coverage_p_value(
            calibration, 0.9, truth, worse * rng.random(600) <= calibration.thresholds(0.1 + 1e-12)[truth]
        )

    assert 0.01 < np.mean([p_value(1) <= 0.1 for _ in range(300)]) <= 0.13
    assert np.mean([p_value(1.5) <= 0.01 for _ in range(30)]) > 0.9


def test_the_column_that_moved_is_named_even_late_in_a_long_file(classified):
    unlabelled = NEW.drop(columns="churn")
    assert not verdict(classified, NEW.assign(joined=NEW["joined"] + pd.Timedelta(days=1))).alarm
    for name, changed in (("income", 2 * NEW["income"]), ("city", "Oslo"), ("age", None)):
        assert verdict(classified, unlabelled.assign(**{name: changed})[:60]).moved == [name]
    late = verdict(classified, pd.concat([customers(20_000, seed=6), NEW[:100].assign(income=2 * NEW["income"])]))
    assert (late.moved, late.columns.set_index("column")["rows"]["income"]) == (["income"], 100)


@pytest.mark.parametrize("by", ["income", "city", "churn"])
def test_a_sorted_file_is_no_drift(classified, by):
    assert not verdict(classified, NEW.sort_values(by)).alarm


def test_doubled_incomes_are_flagged_within_300_loans(real_data, cluster):
    run, loans = ea.run("loans", trials=1, quiet=True), pd.read_csv(real_data / "loans/train.csv")
    unseen = loans.iloc[pd.read_csv(run.path / "splits.csv").query("part == 'train'")["row"] - 2].sample(
        300, random_state=0
    )
    assert not verdict(run, unseen).alarm
    assert verdict(run, unseen.assign(ApplicantIncome=2 * unseen["ApplicantIncome"])).moved == ["ApplicantIncome"]


def test_a_broken_promise_is_reported_logged_and_mended_by_recalibrating(regressed, browser, tmp_path):
    noisy = [own.assign(spend=own["spend"] + np.resize([70, -70], len(own))) for own in (NEW, customers(3_000, seed=7))]
    found = ea.monitor(regressed.path, noisy[0], recalibrate=tmp_path / "renewed", quiet=True)
    assert (found.alarm, found.moved, found.metrics["coverage_alarm"]) == (True, [], 1)
    assert "falls short of the promised 90%" in opened(browser, found, 380).locator(".finding").last.inner_text()
    client, parent, _ = logged(regressed)
    (run,) = client.search_runs([parent.info.experiment_id], f"attributes.run_name = '{found.path.name}'")
    assert (run.data.metrics["coverage"], len(client.get_run(run.info.run_id).outputs.model_outputs)) == (
        found.metrics["coverage"],
        1,
    )
    again = ea.monitor(tmp_path / "renewed", noisy[1], quiet=True)
    assert (again.alarm, again.metrics["coverage"]) == (False, pytest.approx(0.9, abs=0.03))
    old, renewed = (ea.load(path).predict(NEW)["prediction"] for path in (regressed.path, tmp_path / "renewed"))
    assert old.equals(renewed)


def test_certified_accuracy_is_checked_and_certified_anew(tmp_path):
    rng = np.random.default_rng(0)

    def scores(flipped):
        chance = rng.beta(0.3, 0.3, 3_000)
        return pd.DataFrame({"p_1": chance, "y": 1 * ((rng.random(3_000) < chance) ^ (rng.random(3_000) < flipped))})

    run = ea.calibrate(scores(0), "y", accuracy=0.9, quiet=True)
    assert not verdict(run, scores(0)).alarm
    assert ea.monitor(run.path, scores(0.06), recalibrate=tmp_path / "new", quiet=True).metrics[
        "accuracy_accepted_alarm"
    ]
    later = scores(0.06)
    answers = ea.load(tmp_path / "new").predict(later)
    assert (answers["prediction"] == later["y"])[answers["accept"]].mean() > 0.89


def test_the_exit_status_tells_cron_even_if_mlflow_is_down(classified, tmp_path):
    NEW.assign(income=2 * NEW["income"]).to_csv(tmp_path / "new.csv", index=False)
    done = automator("monitor", classified.path, "new.csv", cwd=tmp_path, MLFLOW_TRACKING_URI="http://127.0.0.1:9")
    assert (done.returncode, "'income' moved" in done.stdout, "MLflow did not take it" in done.stderr) == (
        1,
        True,
        True,
    )


def test_recalibrating_needs_every_class(classified, tmp_path):
    with pytest.raises(ea.InputError, match="too few rows of 'yes'"):
        ea.monitor(classified.path, NEW.query("churn == 'no'"), recalibrate=tmp_path / "new")


def test_an_older_format_is_checked_by_its_labels_and_gains_a_reference(tmp_path):
    old = FIXTURES / "format-3/regression"
    with pytest.raises(ea.InputError, match="--recalibrate"):
        ea.monitor(old, NEW.drop(columns="spend"))
    assert "drift_alarm" not in ea.monitor(old, NEW, recalibrate=tmp_path / "new", quiet=True).metrics
    assert ea.monitor(tmp_path / "new", NEW.assign(age=NEW["age"] + 30), quiet=True).moved == ["age"]


def test_class_folders_are_labels():
    images = FIXTURES / "media-format-4/images"
    assert ea.monitor(images, images / "new", quiet=True).metrics["coverage_rows"] == len(list(images.rglob("*.png")))
