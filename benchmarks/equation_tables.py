"""Equations for the real tables, by cross-validation, and their time and memory at scale. Needs AUTOMATOR_DATA."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from equation_problems import DATA
from sklearn.model_selection import KFold, cross_val_predict

from ensemble_automator.explain import EquationRegressor
from ensemble_automator.explain.measures import r_squared, share_within

FIVE = ["Shots", "Dribbles", "Disp", "TotalTackles", "Passes"]  # those of the report
WIDE = """
import numpy as np
rng = np.random.default_rng(0)
x = rng.uniform(1, 5, (100_000, 200))
y = x[:, 3] * x[:, 50] / x[:, 120] + 2 * np.log(x[:, 199]) + rng.normal(0, 0.1, len(x))
"""
FIT = "from ensemble_automator.explain import EquationRegressor; print(EquationRegressor().fit(x, y).equation_)"


def cross_validate(title, rows, target, repeats, **settings):
    folds = (KFold(5, shuffle=True, random_state=seed) for seed in range(repeats))
    guesses = [cross_val_predict(EquationRegressor(**settings), rows, target, cv=cv, n_jobs=-1) for cv in folds]
    scores = np.array([(r_squared(target, each), share_within(target, each)) for each in guesses])
    (r2, within), spread = scores.mean(axis=0), scores.std(axis=0)
    print(f"{title}: R² {r2:.3f} ± {spread[0]:.3f}, within 5% {within:.1%} ± {spread[1]:.1%}", flush=True)


def accuracy():
    concrete = pd.read_csv(DATA / "concrete/concrete.csv")
    cross_validate("concrete", concrete.drop(columns="strength"), concrete["strength"].to_numpy(), 3)
    soccer = pd.read_csv(DATA / "soccer/soccerdatacsv.csv").dropna(subset="performance")
    rows, target = soccer.loc[:, "Shots":"AccThB"].astype(float), soccer["performance"].to_numpy()
    cross_validate("soccer", rows, target, 10)
    cross_validate("soccer, five columns", rows[FIVE], target, 10)
    for title, some in (("soccer, powers", rows), ("soccer, five columns, powers", rows[FIVE])):
        cross_validate(title, some, target, 10, form="powers", effort=0.1)


def cost(title, *arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True)
    lines = process.stdout.read().splitlines()
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    last = next(line for line in lines[::-1] if not line.startswith(("A term", "--out")))
    print(f"{title}: {time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e3:.0f} MB. {last}", flush=True)


def scale():
    explain = "-m", "ensemble_automator", "explain"
    cost("100,000 x 200 in Python", "-c", WIDE + FIT)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "wide.csv"
        save = "import pandas; pandas.DataFrame(x).add_prefix('x').assign(y=y).round(4)"
        save += f".to_csv({str(file)!r}, index=False)"
        subprocess.run([sys.executable, "-c", WIDE + save], check=True)
        cost("100,000 x 200 from CSV", *explain, file, "--target", "y")
    cost("letters", *explain, DATA / "letters/letters.csv", "--target", "letter")
    cost("concrete", *explain, DATA / "concrete/concrete.csv", "--target", "strength")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["scale", "accuracy"]:
        {"scale": scale, "accuracy": accuracy}[part]()
