import pickle
import re
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

from ensemble_automator import InputError
from ensemble_automator.explain import EquationRegressor

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "size": rng.uniform(1, 10, 300),
        "E (m/s)": rng.uniform(-3, 3, 300),
        "area": rng.choice(["Rural", "Urban", "Town"], 300),
        "noise": rng.normal(size=300),
    }
)
VALUE = (5 + 20 / ROWS["size"] + 2 * ROWS["E (m/s)"] ** 2 - 8 * (ROWS["area"] == "Rural")).to_numpy()
X = rng.uniform(1, 5, (300, 3))


def fitted(rows, target, effort=0.3, **settings):
    return EquationRegressor(effort=effort, **settings).fit(rows, target)


@cache
def mixed():
    return fitted(ROWS, VALUE, 1)


@pytest.mark.parametrize("form", ["any", "powers"])
def test_scikit_learns_checks(form):
    results = check_estimator(EquationRegressor(effort=0.02, form=form), on_fail=None, on_skip=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    assert sum(each["status"] == "passed" for each in results) > 40


def test_an_equation_is_recovered_in_the_users_names_and_units():
    assert str(mixed().equation_) == "5 + 2 * `E (m/s)`^2 + 20 / size - 8 * [area = Rural]"
    assert {symbol.name for symbol in mixed().sympy().free_symbols} == {"E (m/s)", "size", "[area = Rural]"}
    assert pickle.loads(pickle.dumps(mixed())).predict(ROWS) == pytest.approx(VALUE)


@pytest.mark.parametrize(
    "formula", ["x0*x1/(x1 + x2)", "x0*exp(-0.7*x1/x2)", "x0**0.37*x1**0.63", "x0*sin(x1) + log(x2)"]
)
def test_a_noisy_formula_is_found_down_to_the_noise(formula):
    function = sympy.lambdify(sympy.symbols("x:3"), sympy.sympify(formula))
    truth, new = function(*X.T), np.random.default_rng(1).uniform(1, 5, (500, 3))
    model = fitted(X, truth + np.random.default_rng(2).normal(0, 0.01 * truth.std(), len(X)), 0.6)
    assert model.score(new, function(*new.T)) > 1 - 2e-5


@pytest.mark.parametrize("max_size", [1, 4, 15])
def test_the_ladder_keeps_to_the_size_limit_and_marks_one_pick(max_size):
    model = fitted(X, np.sin(X.prod(axis=1) / 20) + X[:, 0], 0.1, max_size=max_size)
    table = model.equations_
    assert table["size"].tolist() == sorted(set(table["size"]))
    assert table["size"].max() <= max_size
    assert table.query("pick")["equation"].item() == str(model.equation_)
    for size in table["size"]:
        assert len(list(sympy.preorder_traversal(model.sympy(size)))) == size
        values = sympy.lambdify(sympy.symbols("x:3"), model.sympy(size))(*X.T) + np.zeros(len(X))
        assert values.clip(*model.equation(size).limits) == pytest.approx(model.predict(X, size))


@pytest.mark.parametrize("policy", ["learned", "random", "greedy"])
def test_one_seed_gives_one_result(policy):
    target = np.arctan(X[:, 0] - X[:, 1] ** 2 / X[:, 2]) ** 3
    first, again, other = (fitted(X, target, 0.1, policy=policy, random_state=seed).equations_ for seed in (3, 3, 4))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_powers_form_has_whole_exponents_and_no_coefficients():
    assert str(fitted(X, X[:, 0] ** 3 + X[:, 1] ** -2 + X[:, 2], 0.02, form="powers").equation_) == (
        "x0^3 + x2 + 1 / x1^2"
    )
    wide = np.random.default_rng(0).integers(0, 5, (50, 60)).astype(float)
    model = fitted(wide, 3.3 * wide[:, 0], 0.05, form="powers", max_size=10)
    assert model.equation_.size <= 10
    assert all(number.is_Integer and number >= 0 for number in model.sympy().atoms(sympy.Number))


def test_trigonometry_can_be_left_out():
    tables = [fitted(X, np.cos(2 * X[:, 0]), 0.15, trigonometry=allowed).equations_ for allowed in (True, False)]
    assert [table["equation"].str.contains("sin|cos").any() for table in tables] == [True, False]


def test_any_name_is_a_symbol_and_is_never_run(tmp_path):
    names = ["lambda", "E", f"__import__('os').mkdir('{tmp_path}/ran')"]
    model = fitted(pd.DataFrame(X, columns=names), X.prod(axis=1))
    assert model.sympy() == sympy.Mul(*map(sympy.Symbol, names))
    assert model.latex().count(r"\text{") == 3
    assert not list(tmp_path.iterdir())


def test_blanks_are_handled_in_the_open():
    rows = ROWS.assign(size=ROWS["size"].mask(ROWS["noise"] > 0.8))
    assert str(fitted(rows, 3.0 * rows["size"].isna() + 1).equation_) == "1 + 3 * [size is blank]"
    equation = mixed().equation_
    assert f"blank = {equation.domains['size'].blank}" in equation.domain
    blank, filled = (ROWS[:1].assign(size=size) for size in (np.nan, equation.domains["size"].blank))
    assert mixed().predict(blank) == mixed().predict(filled)


@cache
def tangled():
    return fitted(X - [0, 1, 3], np.log(X[:, 0]) / (X[:, 1] + X[:, 2] ** 2) + np.sqrt(X[:, 1] - 1))


@given(st.lists(st.floats(), min_size=3, max_size=3))
def test_any_row_gets_a_finite_answer_at_every_size(row):
    assert np.isfinite([tangled().predict([row], size) for size in tangled().equations_["size"]]).all()


def test_constant_columns_or_targets_give_a_constant():
    assert str(fitted(ROWS, np.full(300, 0.7)).equation_) == "0.7"
    assert str(fitted(ROWS, np.zeros(300)).equation_) == "0"
    assert fitted(np.ones((300, 2)), VALUE).predict(X[:, :2]) == pytest.approx(VALUE.mean(), rel=0.05)


@pytest.mark.parametrize(("scale", "offset", "unit"), [(1e-60, 0, 1), (1e60, 0, 1e-200), (1, 1.7e9, 1e200)])
def test_extreme_scales(scale, offset, unit):
    rows = X[:, :2] * scale + offset
    assert fitted(rows, (X[:, 0] + 3 * X[:, 1]) * unit, 0.1).predict(rows) / unit == pytest.approx(
        X[:, 0] + 3 * X[:, 1], abs=0.01
    )


def test_a_wide_table_is_screened_down_to_the_columns_that_matter_even_through_a_product():
    rows = np.random.default_rng(0).normal(size=(3_000, 150))
    target = 4 * rows[:, 149] + 2 * rows[:, 70] * rows[:, 90]
    assert str(fitted(rows, target, 0.6).equation_) == "4 * x149 + 2 * x70 * x90"


def test_few_noisy_rows_are_not_overfitted_and_few_exact_ones_still_give_their_formula():
    draw = np.random.default_rng(0)
    rows = draw.normal(size=(540, 16))
    target = rows[:, :10].sum(axis=1) + draw.normal(0, 1.5, 540)
    assert fitted(rows[:40], target[:40], 0.4).score(rows[40:], target[40:]) > 0.6
    assert str(fitted(X[:25], X[:25, 0] / X[:25, 1] ** 2).equation_) == "x0 / x1^2"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.assign(size=np.inf), "'size' holds infinity"),
        (ROWS.assign(day=pd.Timestamp(0)), "'day' holds datetime"),
        (ROWS[[]], "0 columns"),
    ],
)
def test_bad_columns_are_named(rows, message):
    with pytest.raises(InputError, match=message):
        fitted(rows, VALUE)


def test_text_where_numbers_were_is_named():
    with pytest.raises(InputError, match="'size' held numbers"):
        mixed().predict(ROWS.assign(size="big"))


def test_whole_number_categories_match_with_or_without_blanks_among_them():
    rows = pd.DataFrame({"g": pd.Categorical((X[:, 0] // 1.5).astype(int)), "a": X[:, 1]})
    model, new = fitted(rows, 10 * (rows.g == 2) + rows.a), pd.DataFrame({"g": [2, 1, np.nan], "a": 2})
    assert model.predict(new).tolist() == model.equation_(new).tolist() == [12, 2, 2]


@pytest.mark.parametrize("convert", [float, Decimal, str])
def test_numbers_in_a_column_of_objects_are_numbers(convert):
    rows = pd.DataFrame({"a": pd.Series([pd.NA, *map(convert, X[1:, 0].tolist())], dtype=object)})
    assert fitted(rows, 2 * X[:, 0], 0.05).score(rows, 2 * X[:, 0]) > 0.98


def test_a_step_is_placed_and_rounded():
    assert str(fitted(X, 5.0 * (X[:, 0] > 3.3) + X[:, 1], 0.5).equation_) == "5 * [x0 > 3.3] + x1"


def test_few_rows_get_few_digits():
    draw = np.random.default_rng(0)
    rows = draw.normal(size=(30, 4))
    assert not re.search(r"[1-9]{5}", str(fitted(rows, rows[:, 0] + draw.normal(0, 0.5, 30), 0.1).equation_))


def test_columns_of_far_apart_scales_and_infinite_rows_break_nothing():
    model = fitted(X * [1e80, 1e-80, 1], X[:, 0] * X[:, 1] + np.sin(X[:, 2]), 0.2)
    assert "nan" not in " ".join(model.describe([[np.inf, 0, 1], [0, 0, 2]]))
