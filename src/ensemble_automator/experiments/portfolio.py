"""Which model each trial tries. It depends on the trial's number, the seed and the data's size, and on nothing else."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Candidate:
    family: str  # linear, lightgbm or mlp
    settings: dict[str, Any]

    @property
    def name(self) -> str:
        if self.family == "mlp":
            return f"MLP, {self.settings['layers']} layers of {self.settings['width']}"
        return "linear" if self.family == "linear" else f"LightGBM, {self.settings['num_leaves']} leaves"


def _trees(rate: float, leaves: int, leaf_rows: int, columns: float, rows: float, l2: float, extra: bool) -> Candidate:
    names = ("learning_rate", "num_leaves", "min_data_in_leaf", "feature_fraction", "bagging_fraction", "lambda_l2")
    return Candidate(
        "lightgbm", dict(zip(names, (rate, leaves, leaf_rows, columns, rows, l2), strict=True), extra_trees=extra)
    )


def _mlp(layers: int, width: int, dropout: float, rate: float, decay: float, batch: int) -> Candidate:
    names = ("layers", "width", "dropout", "learning_rate", "weight_decay", "batch_size")
    return Candidate("mlp", dict(zip(names, (layers, width, dropout, rate, decay, batch), strict=True)))


def _opening(rows: int) -> list[Candidate]:
    """Sound choices of every family, so that even three trials make a fair ensemble."""
    small = rows < 5_000
    rate, leaf_rows = 0.05 if small else 0.1, min(20, max(2, rows // 25))
    width, batch = (64, 64) if small else (256, 256)
    return [
        Candidate("linear", {"penalty": 1.0}),
        _trees(rate, 15 if small else 31, leaf_rows, 0.7, 0.9, 1.0 if small else 0.1, False),
        _mlp(3, width, 0.0, 3e-3, 0.0, batch),  # the classic three-layer network, under plain Adam
        _mlp(4, max(width, 128), 0.1, 3e-3, 0.05, batch),
        _trees(2 * rate, 4 if small else 12, leaf_rows // 2, 0.6, 0.8, 1.0, False),
        Candidate("linear", {"penalty": 20.0}),
        _trees(2 * rate, 16 if small else 63, max(2, leaf_rows // 4), 0.9, 1.0, 1.0, True),
        _mlp(2, 2 * width, 0.2, 1e-2, 0.05, batch),
    ]


def candidate(number: int, seed: int, rows: int) -> Candidate:
    """Trials count from 0: first the opening, then random draws."""
    opening = _opening(rows)
    if number < len(opening):
        return opening[number]
    rng = np.random.default_rng([seed, number])

    def between(low: float, high: float) -> float:
        return float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")

    def one_of(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    if number % 7 == 6:
        return Candidate("linear", {"penalty": between(0.01, 300)})
    if number % 2:
        width, batch = (one_of(32, 64, 128), one_of(32, 64, 128)) if rows < 5_000 else (one_of(128, 256, 384), 256)
        return _mlp(one_of(2, 3, 4), width, one_of(0.0, 0.1, 0.3), between(1e-3, 1e-2), between(1e-3, 0.3), batch)
    leaves = round(between(3, min(127, max(8, rows // 20))))
    leaf_rows = round(between(2, min(100, max(3, rows // 15))))
    columns, share = between(0.3, 1), one_of(0.6, 0.8, 1.0)
    return _trees(between(0.03, 0.15), leaves, leaf_rows, columns, share, between(0.01, 10), one_of(False, False, True))
