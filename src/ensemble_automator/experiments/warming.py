"""Compiles the loops that follow the sweep in a process of its own, while MLflow and Ray start on another core."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ensemble_automator.conformal import ConformalRegressor
from ensemble_automator.conformal.calibration import Calibration
from ensemble_automator.conformal.scores import SCORES, NearestCentroid
from ensemble_automator.conformal.venn_abers import Isotonic
from ensemble_automator.explain.fitting import compile_solver
from ensemble_automator.models.forest import Forest

_done: set[str] = set()


def _compile(task: str) -> None:
    Forest.parse("")(np.empty((0, 1)), 1)  # first, since the trials need it
    compile_solver()
    if task == "regression":
        ConformalRegressor().calibrate([0], [0], difficulty=[1]).predict_interval([0], 0.5, difficulty=[1])
        return
    even = np.full((1, 2), 0.5)
    for score in (*SCORES.values(), NearestCentroid.from_rows(even, np.zeros(1, int), 2, standardise=False)):
        score(even)
    Calibration.of(even[0]).thresholds(0.5)
    Isotonic.of([(even[0], even[0] > 0)]).bounds(even.T)


@contextmanager
def compiling(task: str) -> Iterator[Callable[[], object]]:
    """Yields a function that waits until numba's cache is filled. A loop that is not in it compiles on first use."""
    if task in _done:
        yield lambda: None
        return
    command = sys.executable, "-P", "-m", __name__, task
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.wait
            _done.add(task)
        finally:
            process.kill()


if __name__ == "__main__":
    _compile(sys.argv[1])
