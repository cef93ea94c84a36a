"""EquationRegressor beside pyoperon and RILS-ROLS, each on one thread. Needs AUTOMATOR_DATA and peers.txt."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import sympy
from equation_problems import FORMULAS, NAMES, NOISE, SET_ASIDE, problem
from pyoperon.sklearn import SymbolicRegressor
from rils_rols.rils_rols import RILSROLSRegressor
from sklearn.ensemble import RandomForestRegressor

from ensemble_automator.explain import EquationRegressor

MAX_SIZE, SOLVED, TIE = 40, 1e-5, 1.1


def nodes(text):
    return len(list(sympy.preorder_traversal(sympy.sympify(text.replace("^", "**")))))


def timed(model, x, y):
    started = time.process_time()
    model.fit(x, y)
    return time.process_time() - started


def ours(name, data, seed):
    model = EquationRegressor(max_size=MAX_SIZE, random_state=seed)
    seconds = timed(model, data.x, data.y)
    return {"ours": (data.error(model.predict(data.test_x)), model.equation_.size, seconds)}


def operon(name, data, seed):
    """Its own pick by BIC, for which it is told the noise, and its pick among those within the size limit."""
    if name in FORMULAS:
        noise = NOISE * data.y.std()
    else:
        noise = np.std(
            data.y - RandomForestRegressor(oob_score=True, random_state=0).fit(data.x, data.y).oob_prediction_
        )
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,constant,variable,exp,log,sin,cos,sqrt,square,tanh",
        population_size=500,
        pool_size=500,
        max_evaluations=500_000,
        max_length=30,
        optimizer_iterations=5,
        objectives=["r2", "length"],
        model_selection_criterion="bayesian_information_criterion",
        uncertainty=[float(noise)],
        n_threads=1,
        random_state=seed,
    )
    seconds = timed(model, np.asfortranarray(data.x), data.y)
    front = sorted(model.pareto_front_, key=lambda each: each["bayesian_information_criterion"])
    results = [
        (data.error(model.evaluate_model(each["tree"], np.asfortranarray(data.test_x))), nodes(each["model"]), seconds)
        for each in front
    ]
    return {"operon, 40 nodes": next(each for each in results if each[1] <= MAX_SIZE), "operon, any size": results[0]}


def rils_rols(name, data, seed):
    model = RILSROLSRegressor(max_time=4, max_fit_calls=10**7, max_complexity=MAX_SIZE, random_state=seed)
    seconds = timed(model, data.x, data.y)
    return {"rils-rols": (data.error(model.predict(data.test_x)), nodes(str(model.model_string())), seconds)}


def prepare_worker():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # RILS-ROLS prints from C++
    EquationRegressor(effort=0.01).fit(np.eye(3), np.arange(3))  # loads the compiled code


def measure(name, seed):
    data = problem(name, seed)
    results = {tool: each for run in (ours, operon, rils_rols) for tool, each in run(name, data, seed).items()}
    return [(name, tool, *each) for tool, each in results.items()]


def main(seed):
    with ProcessPoolExecutor(initializer=prepare_worker) as pool:
        rows = [row for rows in pool.map(measure, NAMES, [seed] * len(NAMES)) for row in rows]
    table = pd.DataFrame(rows, columns=["problem", "tool", "error", "size", "seconds"])
    errors = table.pivot(index="problem", columns="tool", values="error").loc[NAMES]
    print(errors.to_string(float_format="{:.2g}".format))
    print(table.groupby("tool").agg(size=("size", "median"), seconds=("seconds", "mean")).round(2))
    aside, formula = errors.index.isin(SET_ASIDE), errors.index.isin(list(FORMULAS))
    parts = {"all": aside | ~aside, "tuned on": ~aside, "set aside": aside, "formulas": formula, "tables": ~formula}
    for peer in errors.columns.drop("ours"):
        won = (errors["ours"] <= TIE * errors[peer]) | (errors["ours"] < SOLVED)
        print(f"Won or tied against {peer}:", *(f"{k} {won[rows].sum()}/{rows.sum()};" for k, rows in parts.items()))
    print("Formulas solved:", (errors[formula] < SOLVED).sum().to_dict())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
