"""All that is said about one output's equations, whether they explain a model or a column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.data.target import Target
from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.measures import r_squared, share_within, stability
from ensemble_automator.explain.search import Ladder
from ensemble_automator.explain.wording import Effect, effects, sentence

MOST_DESCRIBED = 30  # classes whose equations get sentences and stabilities
STABLE = 0.7


@dataclass(frozen=True)
class Account:
    output: str
    subject: str  # the output, within a sentence
    ladder: Ladder
    scores: list[float]  # each equation's R² on the test rows
    stability: dict[str, float]  # by term of the pick
    effects: list[Effect]

    @property
    def equation(self) -> Equation:
        return self.ladder.picked

    @property
    def sentences(self) -> list[str]:
        return [sentence(effect, self.subject) for effect in self.effects]

    def records(self, score_name: str) -> list[dict[str, Any]]:
        """For equations.json."""
        return [
            {
                "output": self.output,
                "size": equation.size,
                "terms": sum(bool(term.factors) for term in equation.terms),
                "equation": str(equation),
                "domain": {column: vars(domain) for column, domain in equation.domains.items()},
                "limits": equation.limits,
                score_name: score,
                "pick": equation is self.equation,
                **({"stability": self.stability, "summary": self.sentences} if equation is self.equation else {}),
            }
            for equation, score in zip(self.ladder.equations, self.scores, strict=True)
        ]


def accounts_of(
    ladders: list[Ladder], target: Target, measure: str, rows: pd.DataFrame, test: pd.DataFrame, wanted: np.ndarray
) -> list[Account]:
    """Effects are averaged over `rows`. `wanted` (n, k) is the `measure` of each class on `test`, or the value."""
    name, classes = target.column.name, target.classes[1:] if len(target.classes) == 2 else target.classes
    names = [(f"{measure}({name} = {label})", f"the {measure} of {label}") for label in classes] or [(name, name)]
    return [
        Account(
            *names[at],
            ladder,
            [r_squared(wanted[:, at], equation(test)) for equation in ladder.equations],
            stability(ladder.picked, test, wanted[:, at]) if at < MOST_DESCRIBED else {},
            effects(ladder.picked, rows) if at < MOST_DESCRIBED else [],
        )
        for at, ladder in enumerate(ladders)
    ]


def against_labels(values: np.ndarray, truth: np.ndarray, target: Target, even: float) -> dict[str, float]:
    """The accuracy of the equations' `values` (n, k). Of two classes, the second is chosen above `even`."""
    if not target.classes:
        return {"r2": r_squared(truth, values[:, 0]), "within_5_percent": share_within(truth, values[:, 0])}
    return {
        "accuracy": float(np.mean((values.argmax(axis=1) if values.shape[1] > 1 else values[:, 0] > even) == truth))
    }
