"""Wall time of each command and of Python's predict and calibrate, as the median of several tries."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import ensemble_automator as ea
from ensemble_automator.experiments.recipes import RECIPES


def report(name, action, tries):
    seconds = []
    for _ in range(tries):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"{name:<48}{statistics.median(seconds):8.3f} s", flush=True)


def command(line, folder=None):
    """In a new folder unless one is given, so that a run pays for creating its MLflow store."""
    with tempfile.TemporaryDirectory() as empty:
        arguments = [sys.executable, "-m", "ensemble_automator", *line.split()]
        subprocess.run(arguments, cwd=folder or empty, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    report("automator --help", lambda: command("--help"), 9)
    report("automator run demo", lambda: command("run demo"), 3)
    with tempfile.TemporaryDirectory() as scratch:
        command("run demo --trials 2 --out run", scratch)
        predictor, rows = ea.load(Path(scratch, "run")), RECIPES["demo"].load().cells
        for count in (1, 500, 100_000):
            frame = rows.sample(count, replace=True, random_state=0)
            frame.to_csv(Path(scratch, "rows.csv"), index=False)
            report(f"automator predict, {count:,} rows", lambda: command("predict run rows.csv", scratch), 3)
            report(f"Predictor.predict, {count:,} rows", lambda frame=frame: predictor.predict(frame), 3)
        rng = np.random.default_rng(0)
        for count in (1_000, 1_000_000):
            frame = pd.DataFrame(rng.normal(size=(count, 10)).round(3), columns=list("abcdefghij"))
            frame = frame.assign(y=frame["a"] > rng.logistic(size=count), probability=1 / (1 + np.exp(-frame["a"])))
            frame.to_csv(file := Path(scratch, "scores.csv"), index=False)
            report(f"automator calibrate, {count:,} rows", lambda file=file: command(f"calibrate {file} --target y"), 3)
            with chdir(scratch):
                report(f"ea.calibrate, {count:,} rows", lambda frame=frame: ea.calibrate(frame, "y", quiet=True), 3)
