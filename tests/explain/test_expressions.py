"""Properties of any expression: its forms agree, tidying keeps its values, and the compiled fit matches numpy."""

import re

import numpy as np
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from ensemble_automator.explain import notation, solver
from ensemble_automator.explain.algebra import tidy
from ensemble_automator.explain.expression import FUNCTIONS, Factor, Term, alone, evaluate, is_finite, size
from ensemble_automator.explain.fitting import Fit, Sample, with_constant

BOX, NAMES = [(0.5, 2.0), (1.0, 3.0), (-1.0, 1.0)], ["a", "b", "c"]
X = np.random.default_rng(0).uniform(*np.transpose(BOX), (60, 3)).T.copy()
numbers = st.sampled_from([1.0, -1.0, 0.37, -0.8, 2.5, 3.0])
powers = st.sampled_from([1.0, 1.0, 1.0, 2.0, -1.0, 0.5, -1.5, 0.3])
inputs = st.builds(Factor, st.just("input"), st.integers(0, 2), powers, st.just(0.0))


def sums(factors):
    terms = st.builds(Term, numbers, st.lists(factors, max_size=2).map(tuple))
    return st.lists(terms, min_size=1, max_size=3).map(tuple)


def nested(inner):
    def factor(function, argument, power):
        return Factor(function, argument, power, 0.9 * (function in ("max", "min", "step")))

    return inputs | st.builds(factor, st.sampled_from(list(FUNCTIONS)), inner, powers)


def is_tame(terms):
    with np.errstate(all="ignore"):
        return is_finite(terms, BOX) and np.abs(evaluate(terms, X)).max() < 1e4


expressions = sums(nested(sums(nested(sums(inputs))) | sums(inputs))).filter(is_tame)
tidied = expressions.map(lambda terms: tidy(terms, rescale=True)).filter(lambda terms: terms and is_tame(terms))


def read_back(text):
    while (plain := re.sub(r"\[([^][]*)\]", r"(1.0 * (\1))", text)) != text:
        text = plain
    known = {name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tanh", "abs", "sqrt")}
    return eval(
        text.replace("^", "**"), known | {"max": np.maximum, "min": np.minimum}, dict(zip(NAMES, X, strict=True))
    )


@given(tidied)
def test_text_sympy_and_numpy_give_the_same_values_and_the_size_counts_sympys_nodes(terms):
    values, symbolic = evaluate(terms, X), notation.as_sympy(terms, NAMES)
    assert read_back(notation.text(terms, NAMES)) + 0 * values == pytest.approx(values)
    assert sympy.lambdify(sympy.symbols(NAMES), symbolic, "numpy")(*X) + 0 * values == pytest.approx(values)
    assert len(list(sympy.preorder_traversal(symbolic))) == size(terms)


@given(expressions, st.booleans())
def test_tidying_keeps_the_values(terms, rescale):
    with np.errstate(all="ignore"):
        assert evaluate(tidy(terms, rescale), X) == pytest.approx(evaluate(terms, X), abs=1e-9)


@given(expressions)
def test_what_is_proved_finite_is_finite_at_the_corners_and_at_zero(terms):
    grid = np.array(np.meshgrid(*(np.linspace(*span, 5) for span in BOX))).reshape(3, -1)
    assert np.isfinite(evaluate(terms, grid)).all()


def test_poles_and_roots_of_negatives_are_not_proved_finite():
    difference = (Term(1.0, (Factor("input", 0),)), Term(-1.0, (Factor("input", 1),)))
    for factor in (Factor("sum", difference, -2.0), Factor("log", difference), Factor("input", 2, 0.5)):
        assert not is_finite(alone(factor), BOX)


@given(tidied)
def test_the_compiled_values_and_derivatives_match_numpy(terms):
    fit = Fit(with_constant(terms), Sample(X, np.sin(X.sum(axis=0)), BOX), 0)
    assume(np.abs(fit.numbers).max() < 1e3)
    assert fit.work[solver.VALUE, 0] == pytest.approx(evaluate(fit.terms, X), abs=1e-7)
    for node, which in zip(*np.nonzero(fit.nodes[:, solver.SLOT :] >= 0), strict=True):
        step = np.zeros_like(fit.numbers)
        step[node, which] = 1e-7
        with np.errstate(all="ignore"):
            above, below = (evaluate(fit.with_numbers(fit.numbers + each), X) for each in (step, -step))
        exact, known = fit.jacobian[fit.nodes[node, solver.SLOT + which]], np.isfinite(above - below)
        assert exact[known] == pytest.approx(((above - below) / 2e-7)[known], rel=1e-3, abs=1e-3)


def test_inner_numbers_are_fitted():
    start = with_constant(alone(Factor("exp", alone(Factor("input", 0, 1.001), -0.7))))
    (constant, term) = Fit(start, Sample(X, 2 + 5 * np.exp(-1.3 * X[0] ** 0.7), BOX), 50).terms
    (inner,) = term.factors[0].inner
    assert [constant[0], term[0], inner[0], inner.factors[0].power] == pytest.approx([2, 5, -1.3, 0.7])


def test_a_target_at_a_limit_is_met_by_any_output_beyond_it():
    sample = Sample(X, (4 * X[2]).clip(-3, 3), BOX, limits=(-3.0, 3.0))
    line = with_constant(alone(Factor("input", 2)))
    assert Fit(line, sample, 0, near=Fit(line, sample, 0)).terms[1].coefficient == pytest.approx(4, rel=0.01)


def test_names_stay_text_in_latex_and_in_print():
    name = "\\input{x} 5% a_b"
    latex = notation.as_latex(alone(Factor("input", 0, 2.0)), [name])
    assert latex == r"\text{\textbackslash{}input\{x\} 5\% a\_b}^{2}"
    assert [*map(notation.quoted, ["exp(x)", "a`b", "year(day)", "é"])] == ["`exp(x)`", "`a``b`", "year(day)", "é"]
