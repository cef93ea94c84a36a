"""A fitted linear model or MLP, evaluated in numpy so that predicting never waits for torch to load."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ensemble_automator.models.encoding import Encoded

BLOCK_ROWS = 256  # whose layers stay in the cache


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def as_values(outputs: np.ndarray) -> np.ndarray:
    return outputs if outputs.shape[-1] == 1 else softmax(outputs)


@dataclass(frozen=True)
class Dense:
    """Affine layers with ReLU between them."""

    weights: list[np.ndarray]  # each (outputs, inputs)
    biases: list[np.ndarray]
    kind: Literal["dense"] = "dense"

    @classmethod
    def stacked(cls, models: list[Self]) -> Self:
        """Models of one shape as one, whose outputs are (models, n, k)."""
        weights, biases = (zip(*(getattr(own, name) for own in models), strict=True) for name in ("weights", "biases"))
        return cls(
            [np.array(own, np.float64) for own in weights], [np.array(own, np.float64)[:, None] for own in biases]
        )

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        if len(rows.dense) <= BLOCK_ROWS:
            return as_values(self.forward(rows.dense)[1])
        blocks = np.array_split(rows.dense, len(rows.dense) // BLOCK_ROWS + 1)
        return as_values(np.concatenate([self.forward(block)[1] for block in blocks], axis=-2))

    def forward(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the last layer reads, and what it gives."""
        hidden = outputs = inputs.astype(np.float64, copy=False)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = np.maximum(outputs, 0, out=outputs) if depth else hidden
            outputs = hidden @ weight.mT.astype(np.float64, copy=False)
            outputs += bias
        return hidden, outputs
