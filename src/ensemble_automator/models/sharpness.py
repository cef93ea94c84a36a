"""How far to believe the gaps between an agent's Q-values, state by state."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ensemble_automator.models.dense import softmax

MOST_ROWS = 20_000
PENALTY = 1e-3
REACH = 7.0  # of the log sharpness, either side of the one that makes a typical gap 1


@dataclass(frozen=True)
class Sharpness:
    """Probabilities are softmax(s Q), where log s is linear in the network's last hidden layer.

    s is positive, so the actions keep their order. It is held to the range that it had on the rows that fitted it.
    """

    weights: np.ndarray
    bias: float
    low: float
    high: float

    @classmethod
    def from_rows(cls, hidden: np.ndarray, q_values: np.ndarray, actions: np.ndarray) -> Self:
        """By penalised likelihood of the expert's `actions`."""
        from scipy.optimize import minimize

        hidden, q_values, actions = (rows[:: len(rows) // MOST_ROWS + 1] for rows in (hidden, q_values, actions))
        gaps = q_values - q_values.max(axis=1, keepdims=True)
        unit, centre, spread = float(-gaps.mean()) or 1.0, hidden.mean(axis=0), float(hidden.std(axis=0).mean()) or 1.0
        gaps, inputs = gaps / unit, np.column_stack([(hidden - centre) / spread, np.ones(len(hidden))])
        taken, penalties = gaps[np.arange(len(gaps)), actions], np.append(np.full(len(centre), PENALTY), 0)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logs = inputs @ weights
            sharpness = np.exp(logs.clip(-REACH, REACH))
            odds = np.exp(sharpness[:, None] * gaps)
            total = odds.sum(axis=1)
            slopes = sharpness * ((odds * gaps).sum(axis=1) / total - taken) * (np.abs(logs) < REACH)
            value = np.mean(np.log(total) - sharpness * taken) + penalties @ weights**2 / 2
            return value, slopes @ inputs / len(gaps) + penalties * weights

        fitted = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
        low, high = np.quantile(inputs @ fitted, [0.005, 0.995]).clip(-REACH, REACH) - np.log(unit)
        weights = fitted[:-1] / spread
        return cls(weights, float(fitted[-1] - centre @ weights - np.log(unit)), float(low), float(high))

    def __call__(self, hidden: np.ndarray, q_values: np.ndarray) -> np.ndarray:
        return softmax(np.exp((hidden @ self.weights + self.bias).clip(self.low, self.high))[:, None] * q_values)
