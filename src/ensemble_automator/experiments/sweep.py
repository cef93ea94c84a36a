"""Runs trials on Ray Tune until their number is reached, time runs out or they stop improving."""

import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

import ray
from ray import tune

from ensemble_automator.errors import InputError
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.evaluation import validate
from ensemble_automator.experiments.kept import KeptTrials
from ensemble_automator.experiments.portfolio import candidate, compared
from ensemble_automator.experiments.standings import Standings
from ensemble_automator.experiments.trial import Fit, Order, TrainingRows, Trial, run_trial
from ensemble_automator.platform.cluster import Cluster
from ensemble_automator.platform.environment import environment

RETRIES = 2
_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would swallow Ctrl-C and return as if the sweep had ended
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a banner even when told to be silent
}


class _Worker(tune.Trainable):
    """Hands its models back with its result, so that the nodes of a cluster need no shared storage."""

    def setup(self, config: dict[str, Any], rows: TrainingRows) -> None:
        self.rows = rows

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        order: Order = self.config["order"]
        try:
            trial, fit = run_trial(self.rows, order, gpu=bool(ray.get_gpu_ids()))
        except Exception as error:  # one failed candidate must not end the sweep, nor cost it this worker
            return {"done": True, "outcome": (Trial(order.number, order.candidate, error=repr(error)[:300]), None)}
        return {"done": True, "loss": trial.loss, "outcome": (trial, fit)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """A trial is one step, so there is nothing to resume from."""


class _Search(tune.search.Searcher):
    """Orders again a trial whose worker died. Tune's own retry gives up on one that dies between two trials."""

    def __init__(self, next_order: Callable[[], Order | None], give_up: Callable[[Order], None]) -> None:
        super().__init__(metric="loss", mode="min")
        self._next_order, self._give_up = next_order, give_up
        self._running, self._lost, self._deaths = dict[str, Order](), list[Order](), Counter[int]()

    def suggest(self, trial_id: str) -> Any:
        if not (order := self._lost.pop() if self._lost else self._next_order()):
            return None if self._running else self.FINISHED
        self._running[trial_id] = order
        return {"order": order}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results arrive through the callback."""
        if (order := self._running.pop(trial_id, None)) and error:
            self._deaths[order.number] += 1
            (self._lost.append if self._deaths[order.number] <= RETRIES else self._give_up)(order)

    def get_state(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_next_order", "_give_up")}


class _Collect(tune.Callback):
    def __init__(self, receive: Callable[..., None]) -> None:
        self._receive = receive

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        self._receive(*result.pop("outcome"))  # popped, or Tune would write the models into its own state

    def __getstate__(self) -> dict[str, Any]:
        return {}


def sweep(
    rows: TrainingRows,
    config: RunConfig,
    cluster: Cluster,
    deadline: float | None,
    kept: KeptTrials,
    report: Callable[[Standings], None],
) -> tuple[Standings, str]:
    """The standings, and why the sweep ended. By `deadline`, the held-out rows should have been scored too."""
    standings = Standings(rows.target, compared(len(rows.target), rows.kinds))
    for trial, fit in kept:
        standings.add(trial, fit)
    numbers = (
        number for number in (range(config.trials) if config.trials else count()) if number not in standings.trials
    )
    ordered, ending, faults = len(standings.trials), "all done", list[InputError]()
    resumed = f"; {ordered} from before" * bool(ordered)

    def next_order() -> Order | None:
        nonlocal ordered, ending
        if ordered == config.trials or faults or ending != "all done":
            return None
        if not config.trials and standings.stalled:
            ending = "stopped improving"
            return None
        finish_by = deadline and deadline - standings.scoring_seconds / cluster.workers
        slowest = max((trial.seconds for trial in standings.trials.values()), default=0)
        if finish_by and ordered and finish_by - time.time() < max(1, slowest / 5):
            ending = "time limit"
            return None
        number, ordered = next(numbers), ordered + 1
        chosen = candidate(number, config.seed, len(rows.target), rows.kinds)
        return Order(number, chosen, config.seed, finish_by, config.cut_short.get(str(number), []))

    def receive(trial: Trial, fit: Fit | None) -> None:
        if fit:
            truth = rows.target if rows.n_outputs > 1 else rows.in_units(rows.target)
            metrics, bins = validate(rows.in_units(fit.out_of_fold), truth, rows.coverage)
            trial = replace(trial, metrics=metrics, bins=bins)
        standings.add(trial, fit)
        report(standings)
        try:
            if fit and not faults:  # a trial that failed is tried again by --resume
                kept.add(trial, standings.wanted)
        except InputError as error:  # which Tune would bury in one of its own
            faults.append(error)

    def give_up(order: Order) -> None:
        receive(Trial(order.number, order.candidate, error="its worker died, perhaps out of memory"), None)

    trainable = tune.with_resources(
        tune.with_parameters(_Worker, rows=rows), {"cpu": 1, "gpu": cluster.gpus_per_worker}
    )
    with environment(_TUNE), tempfile.TemporaryDirectory() as storage, warnings.catch_warnings(action="ignore"):
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Search(next_order, give_up),
                num_samples=-1,
                max_concurrent_trials=cluster.workers,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=storage,
                verbose=0,
                callbacks=[_Collect(receive)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if faults:
        raise faults[0]
    if not standings.weights:
        raise RuntimeError(f"Every trial failed: {'; '.join({str(t.error) for t in standings.trials.values()})}")
    return standings, ending + resumed
