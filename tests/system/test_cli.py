import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import automator
from tables import customers


def imported_by(code):
    check = "import sys; print(*{'ray', 'mlflow', 'torch', 'pandas'} & set(sys.modules), file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", f"{code}\n{check}"], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


def test_calibrate_needs_no_ray_and_predict_marks_the_accepted_rows(tmp_path):
    chance = np.random.default_rng(0).random(2000).round(3)
    scores = pd.DataFrame({"id": np.arange(2000), "p_spam": chance, "label": np.where(chance > 0.4, "spam", "ham")})
    scores.to_csv(tmp_path / "scores.csv", index=False)
    arguments = ["", "calibrate", str(tmp_path / "scores.csv"), "--target", "label", "--accuracy", "0.99", "--quiet"]
    start = f"import sys; sys.argv = {[*arguments, '--out', str(tmp_path / 'run')]}\n"
    assert imported_by(f"{start}from ensemble_automator.cli import main; main()") == {"pandas", "mlflow"}
    (tmp_path / "new.csv").write_text("id,p_spam\n007,0.45\n008,0.99\n")
    answers = pd.read_csv(io.StringIO(automator("predict", "run", "new.csv", cwd=tmp_path).stdout), dtype={"id": str})
    assert answers[["id", "prediction", "accept"]].to_numpy().tolist() == [["007", "ham", False], ["008", "spam", True]]


def test_light_uses_load_no_heavy_library(classified, churn_file):
    assert (
        imported_by("import sys; sys.argv = ['', '--help']; from ensemble_automator.cli import main; main()") == set()
    )
    assert imported_by("import ensemble_automator.conformal") == set()
    assert imported_by("import ensemble_automator.explain") == {"pandas"}
    start = f"import ensemble_automator as ea; data = {str(churn_file)!r}\n"
    assert imported_by(f"{start}ea.load({str(classified.path)!r}).predict(data)") == {"pandas"}
    assert imported_by(f"{start}ea.run(data, 'churn', dry_run=True)") == {"pandas"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run date.csv --target churn", "Did you mean 'data.csv'?"),
        ("run data.csv", "--target"),
        ("run data.csv --target chrun", "Did you mean 'churn'?"),
        ("run data.csv --target one", "one class only"),
        ("run data.csv --target churn --coverage 0.99", "needs 495"),
        ("run data.csv --target churn --coverage 90", "write 0.9"),
        ("run data.csv --target churn --trials many", "many"),
        ("run data.csv --target churn --tirals 3", "--trials"),
        ("run data.csv --target churn --out data.csv", "never overwrites"),
        ("run data.csv --target churn --test data.csv", "in the training data too"),
        ("predict nowhere data.csv", "not a finished run"),
        ("predict nowhere data.csv --out data.csv", "the data itself"),
        ("ui", "no runs"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2_before_anything_starts(tmp_path, arguments, message):
    customers().assign(one="a").to_csv(tmp_path / "data.csv", index=False)
    done = automator(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_the_training_file_is_no_test_file_even_where_rows_repeat_by_chance(tmp_path):
    customers()[["age", "churn"]].to_csv(tmp_path / "data.csv", index=False)
    done = automator("run", "data.csv", "--target", "churn", "--test", "data.csv", "--dry-run", cwd=tmp_path)
    assert (done.returncode, "data file itself" in done.stderr) == (2, True)


def test_a_dry_run_shows_what_was_read_and_writes_nothing(churn_file, tmp_path):
    options = "--target churn --ignore age --ignore city --time joined --seed 4 --dry-run"
    printed = " ".join(automator("run", churn_file, *options.split(), cwd=tmp_path).stdout.split())
    for expected in ("Rows 400", "Dates joined", "customer_id: it is an ID", "age, city: --ignore", "seed: 4"):
        assert expected in printed
    assert not list(tmp_path.iterdir())


def test_predict_writes_one_row_for_each_in_order(classified, churn_file, tmp_path):
    done = automator("predict", classified.path, churn_file)
    assert (done.returncode, done.stderr) == (0, "")
    answers = pd.read_csv(io.StringIO(done.stdout), converters={"set": json.loads})
    assert answers["customer_id"].tolist() == customers()["customer_id"].tolist()
    automator("predict", classified.path, churn_file, "--coverage", "0.95", "--out", tmp_path / "p.tsv")
    wider = pd.read_csv(tmp_path / "p.tsv", sep="\t", converters={"set": json.loads})
    assert wider["set"].map(len).sum() > answers["set"].map(len).sum()
    assert automator("predict", classified.path, churn_file, "--out", classified.path / "bins.csv").returncode == 2
