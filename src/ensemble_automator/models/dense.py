"""A fitted linear model or MLP, evaluated in numpy so that predicting never waits for torch to load."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble_automator.models.encoding import Encoded


@dataclass(frozen=True)
class Dense:
    """Affine layers with ReLU between them."""

    weights: list[np.ndarray]  # each (outputs, inputs)
    biases: list[np.ndarray]
    kind: Literal["dense"] = "dense"

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        hidden = rows.dense.astype(np.float64)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = (np.maximum(hidden, 0) if depth else hidden) @ weight.T.astype(np.float64) + bias
        if hidden.shape[1] == 1:
            return hidden
        odds = np.exp(hidden - hidden.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
