import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.expression import Factor, Term, alone
from ensemble_automator.explain.inputs import inputs_of, read
from ensemble_automator.explain.measures import stability
from ensemble_automator.explain.reasons import Explanation, link
from ensemble_automator.explain.wording import describe

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"a": np.linspace(0, 10, 201), "b": rng.uniform(-1, 1, 201), "area": rng.choice([*"RUT"], 201)})
INPUTS = inputs_of(ROWS)
A, B, RURAL = (Factor("input", [*map(str, INPUTS)].index(name)) for name in ("a", "b", "[area = R]"))


def equation(*terms):
    return Equation.of(tuple(Term(float(c), tuple(f)) for c, *f in terms), INPUTS, read(INPUTS, ROWS), (-1e3, 1e3))


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ([(2, A)], "As a goes from 0.5 to 9.5, y rises by 18."),
        ([(-1, Factor("min", alone(A), knot=2.0))], "As a goes from 0.5 to 9.5, y falls by 1.5, mostly up to 2."),
        (
            [(10, A), (-1, A._replace(power=2.0))],
            "As a goes from 0.5 to 9.5, y rises by 20.2 up to 5, then falls by 20.2.",
        ),
        ([(-8, RURAL)], "By area, y is 8 lower for R than for the other rows."),
        ([(1, Factor("sin", alone(A, 3.0)))], "As a goes from 0.5 to 9.5, y rises and falls several times"),
    ],
)
def test_sentences_give_each_columns_effect_in_its_units(terms, said):
    (sentence,) = describe(equation(*terms), ROWS, "y")
    assert sentence.startswith(said)


def test_a_product_is_said_to_depend_on_the_other_column_and_is_shared_between_them():
    product = equation((3, A, B), (1, A))
    assert describe(product, ROWS, "y")[0].endswith("depends on a.")
    bracket = equation((1, B, Factor("sum", (*alone(A), *alone(RURAL, 5.0)))))
    assert [said.split("depends on ")[1] for said in describe(bracket, ROWS, "y") if said.startswith("By area")] == [
        "b."
    ]
    effects, a, b = product.effects(ROWS), ROWS.a - ROWS.a.mean(), ROWS.b - ROWS.b.mean()
    assert effects["b"] == pytest.approx(3 * b * (ROWS.a.mean() + a / 2) - 1.5 * (a * b).mean())
    assert sum(effects.values()) == pytest.approx(product(ROWS) - product(ROWS).mean())


def test_reasons_name_the_strongest_columns_and_admit_their_limits():
    own = equation((5,), (2, A), (-8, RURAL))
    row = pd.DataFrame({"a": [500.0], "b": [0.0], "area": ["R"]})
    value = own(row)[:, None]
    reason = Explanation([own], [], 1.0, 1.0).reasons(row, value)[0]
    assert re.fullmatch(r"a = 500 \(outside the range seen\) adds 11; area = R subtracts 5\.\d+", reason)
    assert Explanation([own], [], 0.3, 1.0).reasons(row, value)[0].startswith("Rough guide only")
    assert Explanation([own], [], 1.0, 1.0).reasons(row, value + 2)[0].startswith("The equation disagrees")
    agreeing, opposed = Explanation([own], ["N", "Y"], 1.0).reasons(pd.concat([row, row]), np.eye(2)[::-1])
    assert "area = R counts against Y" in agreeing
    assert opposed.startswith("The equation disagrees")
    assert "area = R counts for N" in opposed


def test_a_term_is_unstable_if_the_rows_do_not_need_it_or_a_twin_column_would_do():
    own = equation((2, A), (0.1, B), (-8, RURAL))
    target = (2 * ROWS.a - 8 * (ROWS.area == "R")).to_numpy() + np.random.default_rng(1).normal(size=201)
    shares = stability(own, ROWS, target)
    assert shares["2 * a"] == shares["- 8 * [area = R]"] == 1
    assert shares["+ 0.1 * b"] < 0.4
    twin = ROWS.a + np.random.default_rng(2).normal(0, 0.3, 201)
    assert stability(own, ROWS.assign(twin=twin), target + 1.2 * (twin - ROWS.a).to_numpy())["2 * a"] < 0.7


def test_a_term_that_takes_the_output_to_its_limits_is_stable():
    own = replace(equation((-20,), (4, A)), limits=(0.0, 1.0))
    assert stability(own, ROWS, (ROWS.a > 5.1).to_numpy(float)) == {"+ 4 * a": 1}


def test_log_odds_are_bounded():
    assert link(np.array([[0.5, 0.5], [0, 1], [1, 0]])).tolist() == [[0], [7], [-7]]
