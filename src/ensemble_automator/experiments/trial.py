"""One trial: fit a candidate on each fold of the training rows, and predict the rows that each fold left out."""

import time
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np
import pandas as pd
from pydantic import ConfigDict, with_config
from threadpoolctl import threadpool_limits

from ensemble_automator.experiments.portfolio import Candidate, Kinds
from ensemble_automator.models.encoding import Encoded
from ensemble_automator.models.ensemble import Fitted, loss
from ensemble_automator.models.fitting import Allowance, Fold

# By name, so that only the workers load torch and LightGBM.
_FAMILIES = {
    "linear": ("linear", "fit_linear"),
    "lightgbm": ("boosting", "fit_trees"),
    "mlp": ("mlp", "fit_mlp"),
    "tfidf": ("linear", "fit_terms"),
    "lstm": ("deep", "fit_lstm"),
    "cnn": ("deep", "fit_cnn"),
    "backbone": ("linear", "fit_head"),
}


@dataclass(frozen=True)
class TrainingRows:
    """All that a sweep is ever shown."""

    encoded: Encoded
    target: np.ndarray  # class positions, or (value - centre) / scale
    folds: np.ndarray
    n_outputs: int
    centre: float
    scale: float
    held_out: int  # how many other rows the ensemble will have to score in time
    coverage: float
    word_vectors: np.ndarray | None = None

    @property
    def kinds(self) -> Kinds:
        media = self.encoded.terms, self.encoded.pixels, self.encoded.embedding
        return Kinds(bool(self.encoded.dense.shape[1]), *(own is not None for own in media))

    def in_units(self, values: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * values.astype(np.float64)


@dataclass(frozen=True)
class Order:
    number: int
    candidate: Candidate
    seed: int
    deadline: float | None = None  # as time.time() counts
    steps: list[int | None] = field(default_factory=list)  # by fold, where a recorded run was cut short


@dataclass(frozen=True)
class Trial:
    number: int
    candidate: Candidate
    loss: float = np.inf
    seconds: float = 0.0
    scoring_seconds: float = 0.0  # what the held-out rows will cost
    stopped_at: list[int | None] = field(default_factory=list)
    gpu: bool = False
    error: str | None = None
    # The driver measures these, so that a worker starts its next trial sooner.
    metrics: dict[str, float] = field(default_factory=dict)
    bins: pd.DataFrame = field(default_factory=pd.DataFrame)


@with_config(ConfigDict(arbitrary_types_allowed=True))
@dataclass(frozen=True)
class Fit:
    """The bulky part of a trial's result, kept only while the trial may join the ensemble."""

    models: list[Fitted]
    out_of_fold: np.ndarray  # (n, k)


def run_trial(rows: TrainingRows, order: Order, gpu: bool = False) -> tuple[Trial, Fit]:
    module, function = _FAMILIES[order.candidate.family]
    fit = getattr(import_module(f"ensemble_automator.models.{module}"), function)
    started, n_folds = time.monotonic(), int(rows.folds.max()) + 1
    out_of_fold = np.empty((len(rows.target), rows.n_outputs), dtype=np.float32)
    models, stopped_at, scoring_seconds = [], [], 0.0
    with threadpool_limits(1):  # sums in another order give other models
        for index in range(n_folds):
            valid = rows.folds == index
            seed = int(np.random.SeedSequence([order.seed, order.number, index]).generate_state(1)[0] >> 1)
            fold = Fold(
                rows.encoded.take(~valid), rows.target[~valid], rows.encoded.take(valid), rows.target[valid],
                rows.n_outputs, seed, gpu, rows.word_vectors,
            )  # fmt: skip
            seconds = order.deadline and (order.deadline - time.time() - scoring_seconds) / (n_folds - index)
            allowance = Allowance(seconds, order.steps[index] if index < len(order.steps) else None)
            models.append(fit(fold, allowance, **order.candidate.settings))
            stopped_at.append(allowance.stopped_at)
            predicting = time.monotonic()
            out_of_fold[valid] = models[-1](fold.valid)
            scoring_seconds += (time.monotonic() - predicting) * rows.held_out / valid.sum()
    if not np.isfinite(out_of_fold).all():
        raise FloatingPointError("training diverged")
    trial = Trial(
        order.number, order.candidate, loss(out_of_fold, rows.target),
        time.monotonic() - started, scoring_seconds, stopped_at, gpu,
    )  # fmt: skip
    return trial, Fit(models, out_of_fold)
