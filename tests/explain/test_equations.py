import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_automator.explain import fit_equations
from ensemble_automator.explain.reasons import Explanation, link
from ensemble_automator.explain.search import pick, r_squared

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "size": rng.uniform(1, 10, 500),
        "E (m/s)": rng.uniform(-3, 3, 500),
        "area": rng.choice(["Rural", "Urban", "Town"], 500),
        "noise": rng.normal(size=500),
    }
)
VALUE = (5 + 20 / ROWS["size"] + 2 * ROWS["E (m/s)"] ** 2 - 8 * (ROWS["area"] == "Rural")).to_numpy()


def picked(rows, output):
    ladder = fit_equations(rows, output[:, None])[0]
    return ladder[pick(ladder, rows, output)]


def test_a_sum_of_powers_is_recovered_in_the_users_names_and_units():
    assert str(picked(ROWS, VALUE)) == "5 + 2 * `E (m/s)`^2 - 8 * [area = Rural] + 20 * size^-1"


def test_what_is_printed_is_what_is_evaluated():
    rows = pd.DataFrame(rng.uniform(1000, 1030, (300, 3)), columns=list("abc"))
    output = (np.sin(rows.a / 9) + (rows.b - 1010) ** 2 / 100 + (rows.c > 1020)).to_numpy()
    for equation in fit_equations(rows, output[:, None])[0]:
        python = re.sub(r"\[(.*?)\]", r"(\1)", str(equation)).replace("^", "**")
        assert eval(python, {name: rows[name].to_numpy() for name in rows}) == pytest.approx(equation(rows))
    assert r_squared(output, equation(rows)) > 0.95


def test_blanks_are_handled_in_the_open():
    rows = ROWS.assign(size=ROWS["size"].mask(ROWS["noise"] > 0.8))
    assert str(picked(rows, 3.0 * rows["size"].isna().to_numpy() + 1)) == "1 + 3 * [size is blank]"


@given(st.floats(allow_infinity=False), st.floats(allow_infinity=False))
def test_any_row_gets_a_finite_answer(size, speed):
    assert np.isfinite(EQUATION(pd.DataFrame({"size": [size], "E (m/s)": [speed], "area": ["Moon"]}))).all()


EQUATION = picked(ROWS, VALUE)


def test_constant_columns_or_outputs_give_a_constant():
    assert str(picked(ROWS, np.full(500, 0.7))) == "0.7"
    assert picked(pd.DataFrame({"x": np.ones(500)}), VALUE).terms == []


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_extreme_scales(scale):
    rows, output = ROWS[["size"]] * scale, ROWS["size"].to_numpy() ** 3
    assert r_squared(output, picked(rows, output)(rows)) > 0.98


def test_a_wide_table_is_screened_down_to_the_columns_that_matter():
    rows = pd.DataFrame(rng.normal(size=(300, 400))).add_prefix("x")
    assert str(picked(rows, 1 + 4 * rows["x399"].to_numpy())) == "1 + 4 * x399"


def test_reasons_name_the_strongest_columns_and_admit_their_limits():
    row = pd.DataFrame({"size": [500.0], "E (m/s)": [3.0], "area": ["Rural"]})
    reason = Explanation([EQUATION], [], 1.0).reasons(row.assign(**{"E (m/s)": 2.9}), np.zeros((1, 1)))[0]
    assert re.fullmatch(
        r"E \(m/s\) = 2.9 adds 1\d\.\d; area = Rural subtracts 5\.\d+; "
        r"size = 500 \(outside the range seen\) subtracts .*",
        reason,
    )
    assert Explanation([EQUATION], [], 0.3).reasons(row, np.zeros((1, 1)))[0].startswith("Rough guide only")
    agreeing, opposed = Explanation([EQUATION], ["N", "Y"], 1.0).reasons(pd.concat([row, row]), np.eye(2)[::-1])
    assert "area = Rural counts against Y" in agreeing
    assert opposed.startswith("The equation disagrees")
    assert "area = Rural counts for N" in opposed


def test_log_odds_are_bounded():
    assert link(np.array([[0.5, 0.5], [0, 1], [1, 0]])).tolist() == [[0], [7], [-7]]
