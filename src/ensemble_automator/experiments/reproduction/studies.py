"""The report's experiments, by recipe, and what it claimed for each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ensemble_automator.experiments.reproduction.measures import Measured, of_agents, of_classifier, of_equations
from ensemble_automator.experiments.results import Results


@dataclass(frozen=True)
class Study:
    title: str
    measure: Callable[[str, Results], list[Measured]]
    claimed: float
    claimed_confident: float | None = None


STUDIES = {
    "loans": Study("Loans", partial(of_classifier, ["three-layer network"]), 0.75, 0.86),
    "spam": Study("Spam", partial(of_classifier, ["LSTM"]), 0.72),
    "covid-ct": Study("CT scans", partial(of_classifier, ["two-layer CNN", "two-layer CNN, normalised"]), 0.62, 0.72),
    "lunar-lander": Study("Lunar Lander", of_agents, 0.55, 0.61),
    "soccer": Study("Soccer ratings", of_equations, 0.60),
}
