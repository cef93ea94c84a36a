"""Default runs on the real tables: 30 seeds of loans, also certifying, and one of each other. Needs AUTOMATOR_DATA."""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

import ensemble_automator as ea

TABLES = [
    *(
        ("loans/train.csv", "Loan_Status", seeds, settings)
        for seeds in (range(10), range(10, 30))
        for settings in ({}, {"accuracy": 0.8})
    ),
    ("credit_default/credit_default.csv", "default_payment_next_month", [0], {}),
    ("letters/letters.csv", "letter", [0], {}),
    ("concrete/concrete.csv", "strength", [0], {}),
    ("power_plant/power_plant.csv", "EP", [0], {}),
]
SHOWN = ["accuracy", "accuracy_confident_half", "accuracy_confident_half_centroid", "r2", "coverage", "set_size"]
SHOWN += [
    "interval_width",
    "fidelity",
    "equation_r2",
    "equation_bound_coverage",
    "certified",
    "accepted_share",
    "accuracy_accepted",
]


def measure(path, target, seed, settings):
    run = ea.run(path, target, seed=seed, quiet=True, **settings)
    figures = {name: run.metrics[name] for name in SHOWN if name in run.metrics}
    if (run.path / "classes.csv").exists():
        classes = pd.read_csv(run.path / "classes.csv").set_index("class")["coverage"]
        figures |= {f"coverage of {label}": share for label, share in classes.nsmallest(2).items()}
    return figures | {"trials": len(run.leaderboard), "seconds": run.metrics["seconds"]["total"]}


if __name__ == "__main__":
    data = Path(os.environ["AUTOMATOR_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for file, target, seeds, settings in TABLES:
            if sys.argv[1:] and not any(word in file for word in sys.argv[1:]):
                continue
            runs = pd.DataFrame(measure(data / file, target, seed, settings) for seed in seeds)
            print(f"\n{file} {seeds} {settings}\n{runs.agg(['mean', 'std']).T.dropna(axis=1).round(3)}", flush=True)
