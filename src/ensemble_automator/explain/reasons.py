"""A model's explanation, and the sentence that it gives for each prediction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.explain.equation import Equation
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
    if pd.isna(cell):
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

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        """The equations' estimate of `link`."""
        values = np.column_stack([equation(rows) for equation in self.equations])
        return values.clip(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT) if self.labels else values

    def agrees(self, rows: pd.DataFrame, values: np.ndarray) -> np.ndarray:
        """Where the equations give the label of the model's probabilities (n, k), or come near its values (n, 1)."""
        own = self(rows)
        if not self.labels:
            return np.abs(own - values)[:, 0] <= (np.inf if self.tolerance is None else self.tolerance)
        return (own[:, 0] > 0 if values.shape[1] == 2 else own.argmax(axis=1)) == values.argmax(axis=1)

    def reasons(self, rows: pd.DataFrame, values: np.ndarray) -> list[str]:
        """For each row, the columns that moved it furthest from the average row, by the predicted label's equation."""
        predicted = values.argmax(axis=1)
        sentences = np.empty(len(rows), dtype=object)
        for label in np.unique(predicted):
            sentences[predicted == label] = self._sentences(rows[predicted == label], label)
        caveat = "" if self.fidelity >= GOOD_FIDELITY else "Rough guide only: "
        return [
            (caveat if agrees else "The equation disagrees with the model here: ") + sentence
            for sentence, agrees in zip(sentences, self.agrees(rows, values), strict=True)
        ]

    def _sentences(self, rows: pd.DataFrame, label: int) -> list[str]:
        binary = len(self.labels) == 2
        equation = self.equations[0 if binary else label]
        if not equation.inputs:
            return ["no single column moves the model's output"] * len(rows)
        by_column = equation.effects(rows)
        names = list(by_column)
        effects = np.column_stack(list(by_column.values())) * (-1 if binary and label == 0 else 1)
        strongest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :MOST_COLUMNS]
        cells = [rows[name].tolist() for name in names]
        domains = [equation.domains.get(name) for name in names]

        def phrase(row: int, column: int, effect: float) -> str:
            cell, domain = cells[column][row], domains[column]
            outside = " (outside the range seen)" if domain and (cell < domain.low or cell > domain.high) else ""
            if self.labels:
                push = f"counts {'for' if effect > 0 else 'against'} {self.labels[label]}"
            else:
                push = f"{'adds' if effect > 0 else 'subtracts'} {amount(abs(effect), 3)}"
            return f"{_state(names[column], cell)}{outside} {push}"

        return [
            "; ".join(phrase(row, at, own[at]) for at in order if abs(own[at]) >= 0.05 * abs(own[order[0]]))
            for row, (order, own) in enumerate(zip(strongest.tolist(), effects.tolist(), strict=True))
        ]
