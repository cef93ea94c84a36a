import json

import numpy as np
import pandas as pd
import pytest
from tables import customers

from ensemble_automator import InputError
from ensemble_automator.experiments.column import explain_column
from ensemble_automator.experiments.config import ExplainConfig


def explained(frame, folder, **settings):
    frame.to_csv(folder / "data.csv", index=False)
    explain_column(folder / "data.csv", ExplainConfig(**{"effort": 0.15, "out": folder / "out"} | settings))
    return [json.loads((folder / "out" / f"{name}.json").read_bytes()) for name in ("equations", "accuracy")]


def test_a_quantity_gets_its_equation_in_words_and_its_accuracy_on_test_rows(tmp_path, capsys):
    records, accuracy = explained(customers(), tmp_path, target="spend", ignore="churn")
    (pick,) = [record for record in records if record["pick"]]
    assert pick["r2"] == accuracy["r2"] > 0.85
    assert "[city = Zürich]" in pick["equation"]
    assert pick["summary"][0].startswith("As age goes from")
    assert pick["latex"]
    assert f"spend = {pick['equation']}" in capsys.readouterr().out
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 2
    with pytest.raises(InputError, match="already exists"):
        explained(customers(), tmp_path, target="spend")


def test_each_class_gets_the_equation_of_its_probability(tmp_path):
    frame = customers().assign(band=lambda f: np.select([f.age < 35, f.age < 55], ["young", "mid"], "old"))
    records, accuracy = explained(frame, tmp_path, target="band")
    assert [r["output"] for r in records if r["pick"]] == [f"probability(band = {b})" for b in ("mid", "old", "young")]
    assert accuracy["accuracy"] > 0.9 > accuracy["accuracy_baseline"]


def test_a_small_table_is_cross_validated_so_that_noise_is_not_taken_for_a_fit(tmp_path, capsys):
    frame = customers(40).assign(luck=np.random.default_rng(0).normal(size=40))
    assert explained(frame, tmp_path, target="luck", effort=0.05)[1]["r2"] < 0.1
    assert "no better than always" in " ".join(capsys.readouterr().out.split())


def test_a_column_that_counts_is_used_and_a_row_that_outweighs_the_rest_is_named(tmp_path, capsys):
    frame = pd.DataFrame({"x": np.arange(1, 241), "y": np.arange(1, 241) ** 2 / 2})
    assert [r["equation"] for r in explained(frame, tmp_path, target="y")[0] if r["pick"]] == ["0.5 * x^2"]
    frame.loc[5, "y"] = 1e9
    explained(frame, tmp_path, target="y", out=tmp_path / "other", effort=0.02)
    assert "Row 7 holds most" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (400, {}, "--target"),
        (8, {"target": "spend"}, "there are 8 and it needs 12"),
        (400, {"target": "churn", "form": "powers"}, "is for a quantity"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, rows, settings, message):
    with pytest.raises(InputError, match=message):
        explained(customers(rows), tmp_path, **settings)
    assert not (tmp_path / "out").exists()
