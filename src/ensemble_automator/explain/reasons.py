"""A model's explanation, and the sentence that it gives for each prediction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.columns import Columnar
from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.inputs import read
from ensemble_automator.explain.notation import amount, word_in

LOG_ODDS_LIMIT = 7.0  # about 99.9%: differences beyond it change no decision
GOOD_FIDELITY = 0.7
MOST_COLUMNS = 3


def link(values: np.ndarray) -> np.ndarray:
    """What equations are fitted to: a model's value (n, 1), or the log-odds of the second class or of each class."""
    if values.shape[1] == 1:
        return values
    probabilities = (values[:, 1:] if values.shape[1] == 2 else values).clip(1e-12, 1 - 1e-12)
    return np.log(probabilities / (1 - probabilities)).clip(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)


def _state(name: str, cell: object) -> str:
    if cell is None or cell is pd.NA or cell != cell:
        return f"{name} is blank"
    if (flag := word_in(name)) and cell in (0, 1):
        return f"{'having' if cell else 'lacking'} '{flag[1]}'" + f" in {flag[0]}" * (not name.startswith("has("))
    return f"{name} = {amount(cell, 6) if isinstance(cell, float) else cell}"


@dataclass(frozen=True)
class Explanation:
    """One equation for each column of `link`."""

    equations: list[Equation]
    labels: list[str]  # of the classes; empty for regression
    fidelity: float  # R² against the model, on test rows
    tolerance: float | None = None  # for regression: an equation further than this from the model disagrees with it

    def __call__(self, rows: Columnar) -> np.ndarray:
        """The equations' estimate of `link`."""
        return self._at(read(equation.inputs, rows) for equation in self.equations)

    def _at(self, inputs: Iterable[np.ndarray]) -> np.ndarray:
        values = np.array([equation.at(own) for equation, own in zip(self.equations, inputs, strict=True)]).T
        return np.minimum(np.maximum(values, -LOG_ODDS_LIMIT), LOG_ODDS_LIMIT) if self.labels else values

    def agrees(self, rows: Columnar, values: np.ndarray) -> np.ndarray:
        """Where the equations give the label of the model's probabilities (n, k), or come near its values (n, 1)."""
        return self._agree(self(rows), values)

    def _agree(self, own: np.ndarray, values: np.ndarray) -> np.ndarray:
        if not self.labels:
            return np.abs(own - values)[:, 0] <= (np.inf if self.tolerance is None else self.tolerance)
        return (own[:, 0] > 0 if values.shape[1] == 2 else own.argmax(axis=1)) == values.argmax(axis=1)

    def reasons(self, rows: Columnar, values: np.ndarray) -> list[str]:
        """For each row, the columns that moved it furthest from the average row, by the predicted label's equation."""
        predicted, inputs = values.argmax(axis=1), [read(equation.inputs, rows) for equation in self.equations]
        sentences = np.empty(len(rows), dtype=object)
        for label in set(predicted.tolist()):
            own, at = np.flatnonzero(predicted == label), label if len(inputs) > 1 else 0
            sentences[own] = self._sentences(self.equations[at], inputs[at][:, own], rows, own, label)
        caveat = "" if self.fidelity >= GOOD_FIDELITY else "Rough guide only: "
        return [
            (caveat if agrees else "The equation disagrees with the model here: ") + sentence
            for sentence, agrees in zip(sentences, self._agree(self._at(inputs), values), strict=True)
        ]

    def _sentences(
        self, equation: Equation, inputs: np.ndarray, rows: Columnar, own: np.ndarray, label: int
    ) -> list[str]:
        """For the rows at the positions `own`, which have these `inputs`."""
        if not equation.inputs:
            return ["no single column moves the model's output"] * len(own)
        by_column = equation.effects_at(inputs)
        effects = np.array(list(by_column.values())).T * (-1 if len(self.labels) == 2 and label == 0 else 1)
        strongest, names = (-np.abs(effects)).argsort(axis=1, kind="stable")[:, :MOST_COLUMNS], list(by_column)
        effects = effects[np.arange(len(own))[:, None], strongest]
        values = {at: np.asarray(rows[names[at]])[own].tolist() for at in set(strongest.ravel().tolist())}
        states: dict[tuple[int, Any], str] = {}

        def state(column: int, cell: Any) -> str:
            if (column, cell) not in states:
                name, domain = names[column], equation.domains.get(names[column])
                outside = " (outside the range seen)" if domain and (cell < domain.low or cell > domain.high) else ""
                states[column, cell] = _state(name, cell) + outside
            return states[column, cell]

        def phrase(row: int, column: int, effect: float) -> str:
            said = state(column, values[column][row])
            if self.labels:
                return f"{said} counts {'for' if effect > 0 else 'against'} {self.labels[label]}"
            return f"{said} {'adds' if effect > 0 else 'subtracts'} {amount(abs(effect), 3)}"

        return [
            "; ".join(
                [phrase(row, at, by) for at, by in zip(order, sizes, strict=True) if abs(by) >= 0.05 * abs(sizes[0])]
            )
            for row, (order, sizes) in enumerate(zip(strongest.tolist(), effects.tolist(), strict=True))
        ]
