"""Fits equations to the model's out-of-fold outputs, and measures on the test rows how well they follow it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemble_automator.data.target import Target
from ensemble_automator.explain.reasons import Explanation, link
from ensemble_automator.explain.search import fit_equations, pick, r_squared
from ensemble_automator.models.ensemble import Outputs


@dataclass(frozen=True)
class Explained:
    explanation: Explanation
    records: list[dict[str, Any]]  # every equation, for equations.json
    metrics: dict[str, float]

    @property
    def picks(self) -> list[dict[str, Any]]:
        return [record for record in self.records if record["pick"]]


def _output_names(target: Target) -> list[str]:
    classes = target.classes[1:] if len(target.classes) == 2 else target.classes
    return [f"log-odds({target.column.name} = {label})" for label in classes] or [target.column.name]


def explain(target: Target, training: Outputs, test_rows: pd.DataFrame, test_values: np.ndarray) -> Explained:
    outputs, wanted = link(training.values), link(test_values)
    ladders = fit_equations(training.readable, outputs)
    picks = [pick(ladder, training.readable, output) for ladder, output in zip(ladders, outputs.T, strict=True)]
    chosen = [ladder[at] for ladder, at in zip(ladders, picks, strict=True)]
    unmeasured = Explanation(chosen, [str(label) for label in target.classes], fidelity=0.0)
    explanation = replace(unmeasured, fidelity=r_squared(wanted, unmeasured(test_rows)))
    records = [
        {
            "output": name,
            "size": equation.size,
            "terms": len(equation.terms),
            "equation": str(equation),
            "domain": {column: vars(domain) for column, domain in equation.domains.items()},
            "fidelity": r_squared(wanted[:, column], replace(unmeasured, equations=[equation])(test_rows)[:, 0]),
            "pick": at == picks[column],
        }
        for column, (name, ladder) in enumerate(zip(_output_names(target), ladders, strict=True))
        for at, equation in enumerate(ladder)
    ]
    metrics = {"fidelity": explanation.fidelity}
    if target.classes:
        metrics["equation_agreement"] = float(explanation.agrees(test_rows, test_values).mean())
    return Explained(explanation, records, metrics)
