"""A fitted linear model on a text's TF-IDF or on a backbone's embedding, beside the row's other columns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ensemble_automator.models.dense import Dense, as_values
from ensemble_automator.models.encoding import Encoded

COLUMN_WEIGHT = 0.3  # of each other column, beside a medium whose numbers together have a length of about 1

View = Literal["terms", "embedding"]


def view_of(rows: Encoded, view: View) -> Any:
    """(n, d), sparse for terms."""
    if view == "embedding":
        assert rows.embedding is not None
        return np.hstack([rows.embedding, COLUMN_WEIGHT * rows.dense])
    from scipy.sparse import csr_array, hstack

    return hstack([rows.terms, csr_array(COLUMN_WEIGHT * rows.dense)], format="csr")


def nearness(points: np.ndarray, landmarks: np.ndarray, gamma: float) -> np.ndarray:
    """(n, landmarks): exp(-gamma × squared distance)."""
    points, landmarks = points.astype(np.float64), landmarks.astype(np.float64)
    squares = np.square(points).sum(axis=1)[:, None] + np.square(landmarks).sum(axis=1) - 2 * points @ landmarks.T
    return np.exp(-gamma * squares)


@dataclass(frozen=True)
class Head:
    view: View
    layer: Dense
    landmarks: np.ndarray | None = None  # if given, the layer reads each row's nearness to these, then the row
    gamma: float = 0.0
    kind: Literal["head"] = "head"

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        inputs = view_of(rows, self.view)
        if self.landmarks is not None:
            inputs = np.hstack([nearness(inputs, self.landmarks, self.gamma), inputs])
        return as_values(self.layer.forward(inputs)[1])
