"""How the held-out rows were spread over each column and over the model's outputs, as counts. It holds no row."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble_automator.columns import Columnar, each
from ensemble_automator.explain.notation import amount
from ensemble_automator.models.encoding import Encoder

KNOTS, LEVELS = 33, 30


@dataclass(frozen=True)
class Histogram:
    """A number's bins lie below, on and between its `knots`. A category's are its `levels`, and all others.

    The last bin is for blanks.
    """

    name: str
    knots: np.ndarray | None
    levels: list[str]
    counts: np.ndarray

    @classmethod
    def of(cls, name: str, cells: Any, levels: list[str] | None) -> Self:
        """`levels` must come from other rows: the commonest of these are common partly by luck."""
        knots = None
        if levels is None:
            known = (values := np.asarray(cells, np.float64))[~np.isnan(values)]
            knots = np.unique(np.quantile(known, np.linspace(0, 1, KNOTS), method="lower")) if len(known) else known
        empty = cls(name, knots, (levels or [])[:LEVELS], np.empty(0))
        return cls(name, knots, empty.levels, np.bincount(empty.bins(cells), minlength=empty.width))

    @property
    def width(self) -> int:
        return 2 + (len(self.levels) if self.knots is None else 2 * len(self.knots))

    def bins(self, cells: Any) -> np.ndarray:
        """(n,) bytes."""
        if self.knots is None:
            known = {level: at for at, level in enumerate(self.levels)} | {None: self.width - 1}
            return each(lambda cell: known.get(cell, self.width - 2), cells, np.uint8)
        values = np.asarray(cells, np.float64)
        places = self.knots.searchsorted(values, "left") + self.knots.searchsorted(values, "right")
        return np.where(np.isnan(values), self.width - 1, places).astype(np.uint8)

    def described(self, at: int) -> str:
        """A bin; for a number, with all those below it."""
        if at == self.width - 1:
            return "blank"
        if self.knots is None:
            return [*self.levels, "a rare or new value"][at]
        return f"{'up to' if at % 2 else 'below'} {amount(self.knots[at // 2], 4)}"


def _of_outputs(values: np.ndarray, labels: list[str]) -> dict[str, Any]:
    if not labels:
        return {"the prediction": values[:, 0]}
    return {
        "the prediction": np.array(labels, object)[values.argmax(axis=1)],
        "prediction's probability": values.max(axis=1),
    }


@dataclass(frozen=True)
class Reference:
    inputs: list[Histogram]
    outputs: list[Histogram]
    groups: str | None  # the column of whose groups one row each was counted

    @classmethod
    def of(
        cls, encoder: Encoder, rows: pd.DataFrame, values: np.ndarray, labels: list[str], groups: str | None
    ) -> Self:
        """From independent, readable rows and their outputs. Dates are left out, since new rows are later by nature."""
        levels, dates = (
            {own.name: own.levels for own in encoder.categories},
            {n.name for n in encoder.numbers if n.part},
        )
        inputs = [Histogram.of(name, rows[name], levels.get(name)) for name in rows if name not in dates]
        made = _of_outputs(values, labels).items()
        return cls(
            inputs, [Histogram.of(name, own, labels if own.dtype == object else None) for name, own in made], groups
        )

    @property
    def histograms(self) -> list[Histogram]:
        return self.inputs + self.outputs

    def bins(self, rows: Columnar, values: np.ndarray, labels: list[str]) -> np.ndarray:
        """(histograms, n)"""
        cells = [*(rows[own.name] for own in self.inputs), *_of_outputs(values, labels).values()]
        return np.array([own.bins(column) for own, column in zip(self.histograms, cells, strict=True)])
