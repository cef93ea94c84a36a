"""The learned policy beside random and greedy order, on ten seeds of the problems set aside. Needs AUTOMATOR_DATA."""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from equation_problems import FORMULAS, SET_ASIDE, problem

from ensemble_automator.explain import EquationRegressor

FLOOR = 1e-6  # about what fitting the true formula leaves; a lucky rounding to exact constants must not count for more


def warm_up():
    EquationRegressor(effort=0.01).fit(np.eye(3), np.arange(3))


def measure(task):
    name, seed, policy = task
    data, started = problem(name, seed), time.process_time()
    model = EquationRegressor(policy=policy, random_state=seed).fit(data.x, data.y)
    seconds = time.process_time() - started
    return *task, np.log(max(data.error(model.predict(data.test_x)), FLOOR)), seconds


def main():
    with ProcessPoolExecutor(initializer=warm_up) as pool:
        rows = pool.map(measure, product(SET_ASIDE, range(10), ("learned", "random", "greedy")))
        table = pd.DataFrame(rows, columns=["problem", "seed", "policy", "log_error", "seconds"])
    print(table.groupby("policy")["seconds"].mean().round(2).to_string())
    logs = table.pivot(index=["problem", "seed"], columns="policy", values="log_error")
    print(np.exp(logs.groupby("problem").mean()).to_string(float_format="{:.2g}".format))
    for baseline in ("random", "greedy"):
        gaps = logs[baseline] - logs["learned"]
        by_seed, by_problem = gaps.groupby("seed").mean(), gaps.groupby("problem").mean()
        low, mean, high = np.exp(by_seed.mean() + np.array([-2.26, 0, 2.26]) * by_seed.sem())
        tables = np.exp(by_problem.drop(list(FORMULAS), errors="ignore").mean())
        print(
            f"{baseline} / learned: {mean:.2f} (95% interval over seeds {low:.2f} to {high:.2f}); tables {tables:.2f}"
        )


if __name__ == "__main__":
    main()
