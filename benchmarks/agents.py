"""The whole `automator run lunar-lander` command, on five seeds that were not used in tuning."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import ensemble_automator as ea

SHOWN = [
    "expert_return",
    "accuracy_baseline",
    "accuracy",
    "accuracy_confident_half",
    "accuracy_confident_half_centroid",
]
SHOWN += ["coverage", "set_size", "fidelity", "value_lost", "agent_return", "guarded_handed_over", "guarded_return"]
SHOWN += ["guarded_return_at_random"]


def measure(seed):
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "ensemble_automator", "run", "lunar-lander", "--seed", str(seed)]
        started = time.perf_counter()
        subprocess.run([*command, "--out", "run", "--quiet"], cwd=scratch, check=True)
        seconds, metrics = time.perf_counter() - started, ea.open_run(Path(scratch, "run")).metrics
    return {name: metrics[name] for name in SHOWN} | {"train": metrics["seconds"]["train"], "seconds": seconds}


if __name__ == "__main__":
    runs = pd.DataFrame({seed: measure(seed) for seed in range(200, 205)})
    print(runs.assign(mean=runs.mean(axis=1)).round(3).to_string())
