"""Fits equations to a model's outputs, and measures how far they can be trusted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble_automator.conformal.calibration import Calibration, miss_rate
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.experiments.accounts import Account, accounts_of, against_labels
from ensemble_automator.experiments.config import Settings
from ensemble_automator.explain.measures import r_squared, share_within
from ensemble_automator.explain.reasons import LOG_ODDS_LIMIT, Explanation, link
from ensemble_automator.explain.search import UNLIMITED, Search, find_equations, restarts_for
from ensemble_automator.models.ensemble import Outputs

MOST_EFFORT = 9.0  # for all classes together
SLACK = 0.003  # the fidelity that a shorter pick may give up
TOLERANCE = 0.5  # in spreads of the model's output: an equation further from it disagrees


@dataclass(frozen=True)
class Explained:
    explanation: Explanation
    accounts: list[Account]
    metrics: dict[str, float]

    @property
    def records(self) -> list[dict[str, Any]]:
        return [record for account in self.accounts for record in account.records("fidelity")]


def search_for(data: Dataset, config: Settings) -> tuple[Search, int]:
    """The search, and the number of outputs that it runs for. Many classes share the effort."""
    classes = len(data.target.classes)
    outputs = classes if classes > 2 else 1
    effort = config.equation_effort * min(1.7 + 0.3 * outputs, MOST_EFFORT) / outputs
    limits = (-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT) if classes else UNLIMITED
    settings = {"trigonometry": config.trigonometry, "seed": config.seed, "limits": limits, "slack": SLACK}
    return Search(config.equation_size, effort, restarts_for(2 * effort), **settings), outputs  # type: ignore[arg-type]


def _strays(explanation: Explanation, outputs: Outputs) -> np.ndarray:
    """For each row, how far the equation that gives its reason is from the model."""
    gaps = np.abs(explanation(outputs.readable) - link(outputs.values))
    return gaps[np.arange(len(gaps)), outputs.values.argmax(axis=1) if gaps.shape[1] > 1 else 0]


def explain(
    data: Dataset, config: Settings, examples: Outputs, unseen: Outputs, groups: Any, test: Outputs, map: Any
) -> Explained:
    """`unseen` are calibration rows, in `groups`, that are not among the `examples`. `map` runs the restarts."""
    target, fitted, wanted = data.named_target, link(examples.values), link(test.values)
    ladders = find_equations(examples.readable, fitted, search_for(data, config)[0], map)
    labels, tolerance = [str(label) for label in target.classes], TOLERANCE * float(fitted.std())
    explanation = Explanation([ladder.picked for ladder in ladders], labels, 0.0, None if labels else tolerance)
    own = explanation(test.readable)
    explanation = replace(explanation, fidelity=r_squared(wanted, own))
    bound = float(Calibration.of(_strays(explanation, unseen), groups).thresholds(miss_rate(config.coverage)).item())
    bound += 1e-9 * tolerance  # or rounding would put rows of an exact equation outside it
    measured = {
        **({"agreement": float(explanation.agrees(test.readable, test.values).mean())} if labels else {}),
        **({} if labels else {"within_5_percent_of_model": share_within(wanted, own)}),
        **against_labels(own, data.test.truth, target, even=0),
        "bound": bound,
        "bound_coverage": float(np.mean(_strays(explanation, test) <= bound)),
    }
    metrics = {"fidelity": explanation.fidelity} | {f"equation_{name}": value for name, value in measured.items()}
    return Explained(
        explanation, accounts_of(ladders, target, "log-odds", examples.readable, test.readable, wanted), metrics
    )
