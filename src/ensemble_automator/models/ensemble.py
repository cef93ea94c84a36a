"""A weighted mean of fitted models, and the choice of its weights."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from ensemble_automator.columns import Columnar, Columns
from ensemble_automator.models.backbone import Backbone
from ensemble_automator.models.dense import Dense
from ensemble_automator.models.encoding import Encoded, Encoder
from ensemble_automator.models.head import Head
from ensemble_automator.models.network import Network
from ensemble_automator.models.trees import Trees

Fitted = Annotated[Dense | Trees | Head | Network, Field(discriminator="kind")]

ROUNDS = 20  # so weights are multiples of about 5%
FEW_ROWS = 32
MOST_FEATURES = 384  # of a backbone's last layer


@dataclass(frozen=True)
class Outputs:
    """What any model says about rows."""

    values: np.ndarray  # (n, k) probabilities, or (n, 1) values in the target's units
    features: np.ndarray  # (n, d), for distance scores
    columns: Columnar  # the inputs in the user's terms, for equations

    @cached_property
    def readable(self) -> pd.DataFrame:
        return self.columns.frame() if isinstance(self.columns, Columns) else self.columns


@dataclass(frozen=True)
class Member:
    """One trial: a model from each fold, averaged."""

    trial: int
    weight: float
    models: list[Fitted]

    @cached_property
    def _stack(self) -> Dense | None:
        dense = [own for own in self.models if isinstance(own, Dense)]
        return Dense.stacked(dense) if len(dense) == len(self.models) else None

    def __call__(self, rows: Encoded) -> np.ndarray:
        """Its share of the ensemble's output. On few rows a call costs more than its sums, so the folds share one."""
        outputs = (
            self._stack(rows) if len(rows.dense) <= FEW_ROWS and self._stack else (own(rows) for own in self.models)
        )
        return self.weight / len(self.models) * reduce(np.add, outputs)


@dataclass(frozen=True)
class Ensemble:
    encoder: Encoder
    members: list[Member]
    centre: float  # members learn (target - centre) / scale; 0 and 1 for classes
    scale: float
    backbone: Backbone | None = None
    lens: Network | None = None  # whose last hidden layer gives the features, unless the backbone does
    kind: Literal["ensemble"] = "ensemble"

    def features(self, encoded: Encoded) -> np.ndarray:
        if encoded.embedding is not None:
            deepest = encoded.embedding[:, -MOST_FEATURES:]
            return np.hstack([deepest * np.sqrt(encoded.embedding.shape[1], dtype=np.float32), encoded.dense])
        if self.lens:
            return self.lens.features(encoded)
        return np.nan_to_num(encoded.codes) if self.encoder.texts or self.encoder.imagery else encoded.dense

    def __call__(self, rows: Columnar) -> Outputs:
        readable, encoded = self.encoder(rows)
        if self.backbone and (imagery := self.encoder.imagery):
            raw = self.backbone.raw(imagery, pd.Series(rows[imagery.column]))
            encoded = replace(encoded, embedding=self.backbone.embedding(raw))
        mean = reduce(np.add, (member(encoded) for member in self.members))
        # Matrix products round differently in batches of different sizes. Dropping those last bits keeps ties tied.
        values = np.asarray(mean, dtype=np.float32).astype(np.float64)
        return Outputs(self.centre + self.scale * values, self.features(encoded), readable)


def _misses(outputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n,): each row's residual, or 1 - its true label's probability. An average of models averages these."""
    outputs = outputs.astype(np.float64)
    return outputs[:, 0] - target if outputs.shape[1] == 1 else 1 - outputs[np.arange(len(target)), target]


def _loss(misses: np.ndarray, n_outputs: int) -> np.ndarray:
    return (misses**2 if n_outputs == 1 else -np.log(np.maximum(1 - misses, 1e-7))).mean(axis=-1)


def loss(outputs: np.ndarray, target: np.ndarray) -> float:
    """Mean squared error for one output, else log loss."""
    return float(_loss(_misses(outputs, target), outputs.shape[1]))


def choose_weights(candidates: list[np.ndarray], target: np.ndarray) -> tuple[np.ndarray, float]:
    """Greedy selection with replacement, on out-of-fold outputs (n, k). Returns the weights and their loss."""
    misses = np.stack([_misses(outputs, target) for outputs in candidates])
    total, counts = np.zeros(len(target)), np.zeros(len(candidates))
    best_weights, best_loss = counts, np.inf
    for size in range(1, ROUNDS + 1):
        losses = _loss((total + misses) / size, candidates[0].shape[1])
        pick = int(losses.argmin())
        total += misses[pick]
        counts[pick] += 1
        if losses[pick] < best_loss * (1 - 1e-6):
            best_weights, best_loss = counts / size, float(losses[pick])
    return best_weights, best_loss
