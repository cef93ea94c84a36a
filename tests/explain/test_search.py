import re

import numpy as np
import pandas as pd

from ensemble_automator.explain.search import Search, find_equations

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.uniform(0, 10, (400, 2)), columns=["a", "b"])
BEND = np.minimum(ROWS.a, 4.37).to_numpy()
OUTPUTS = np.column_stack([2 * BEND, ROWS.b - 3 * BEND, -BEND]) + rng.normal(0, 0.1, (400, 3))


def texts(search, *arguments):
    return [[*map(repr, ladder.equations)] for ladder in find_equations(ROWS, OUTPUTS, search, *arguments)]


def test_classes_share_a_term_that_each_would_have_fitted_a_little_differently():
    ladders = find_equations(ROWS, OUTPUTS, Search(effort=0.3, trigonometry=False))
    (knots,) = {tuple(re.findall(r"min\(a, .*?\)", str(ladder.picked))) for ladder in ladders}
    assert len(knots) == 1


def test_the_result_does_not_depend_on_the_order_in_which_restarts_run():
    search = Search(effort=0.08, restarts=2)
    assert texts(search) == texts(search, lambda run, jobs: [*map(run, jobs[::-1])][::-1])


def test_outputs_that_all_lie_on_their_limits_get_short_numbers():
    rng, outputs = np.random.default_rng(0), np.repeat([7.0, -7.0], 40)
    rows = pd.DataFrame({"a": np.where(outputs > 0, 22, 72) + rng.normal(0, 3, 80)})
    equation = find_equations(rows, outputs[:, None], Search(40, 0.1, 1, limits=(-7.0, 7.0)))[0].picked
    assert np.array_equal(equation(rows), outputs)
    assert len(str(equation)) < 20
