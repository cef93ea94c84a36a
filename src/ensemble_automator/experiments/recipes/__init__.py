"""Data sets and environments that `run` knows by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ensemble_automator.data.pictures import SUFFIXES
from ensemble_automator.data.table import Table
from ensemble_automator.experiments.recipes import loaders

ENVIRONMENTS = {"lunar-lander": "LunarLander-v3"}


@dataclass(frozen=True)
class Recipe:
    load: Callable[[], Table]
    target: str
    credit: str
    trials: int  # unless the user sets a budget


RECIPES = {
    "demo": Recipe(
        loaders.breast_cancer,
        "diagnosis",
        "Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and O. L. Mangasarian.",
        trials=8,
    ),
    "digits": Recipe(
        loaders.digits, "digit", "Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak.", trials=4
    ),
    "loans": Recipe(loaders.loans, "Loan_Status", "Analytics Vidhya's Loan Prediction practice contest.", trials=12),
    "spam": Recipe(
        loaders.spam,
        "label",
        "Enron-Spam, part 1, collected and labelled by V. Metsis, I. Androutsopoulos and G. Paliouras; as a CSV file "
        "by Venkatesh Garnepudi. It is real people's mail.",
        trials=6,
    ),
    "covid-ct": Recipe(
        loaders.covid_ct,
        "label",
        "COVID-CT, collected and labelled by Xingyi Yang, Xuehai He, Jinyu Zhao, Yichen Zhang, Shanghang Zhang and "
        "Pengtao Xie. Not for diagnosis.",
        trials=8,
    ),
    "soccer": Recipe(
        loaders.soccer,
        "performance",
        "Players' statistics and ratings from three matches, gathered by the authors of the Ensemble Automator report.",
        trials=8,
    ),
}


def recipe_in(source: object) -> Recipe | None:
    """A file of the same name, or a folder of that name with images in it, is taken before a recipe."""
    if not isinstance(source, str) or source not in RECIPES or (path := Path(source)).is_file():
        return None
    return None if any(file.suffix.lower() in SUFFIXES for file in path.rglob("*")) else RECIPES[source]


def environment_in(source: object) -> str | None:
    """The Gymnasium environment that a source names, if it names one."""
    if not isinstance(source, str):
        return None
    if source[:4].lower() == "gym:":
        return source[4:].strip() or "?"
    return None if source not in ENVIRONMENTS or Path(source).is_file() else ENVIRONMENTS[source]
