"""Wall time of each command and of Python's predict, as the median of several tries."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
        predictor, rows = ea.load(Path(scratch, "run")), RECIPES["demo"].load()
        for count in (1, 500, 100_000):
            frame = rows.sample(count, replace=True, random_state=0)
            frame.to_csv(Path(scratch, "rows.csv"), index=False)
            report(f"automator predict, {count:,} rows", lambda: command("predict run rows.csv", scratch), 3)
            report(f"Predictor.predict, {count:,} rows", lambda frame=frame: predictor.predict(frame), 3)
