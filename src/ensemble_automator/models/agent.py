"""A trained Q-network as a model of states, evaluated in numpy."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from ensemble_automator.columns import Columnar
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.data.text import spell
from ensemble_automator.errors import InputError
from ensemble_automator.models.dense import Dense
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.ensemble import Outputs
from ensemble_automator.models.sharpness import Sharpness


@dataclass(frozen=True)
class Variable:
    """One named part of an observation. The network reads a discrete one as an indicator for each value."""

    name: str
    levels: int = 0  # none for a quantity
    first: int = 0
    is_category: bool = False  # its values have no order

    @property
    def width(self) -> int:
        return max(self.levels, 1)


def as_frame(states: np.ndarray, variables: list[Variable]) -> pd.DataFrame:
    """Flat states (n, d), as gymnasium's `flatten` lays them out, with one column for each variable."""
    columns, parts = {}, np.split(states, np.cumsum([variable.width for variable in variables[:-1]], dtype=int), axis=1)
    for variable, part in zip(variables, parts, strict=True):
        values = part.argmax(axis=1) + variable.first if variable.levels else part[:, 0]
        columns[variable.name] = pd.Series(values).astype("str" if variable.is_category else np.float64)
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Agent:
    """Its probabilities are a softmax of its Q-values, so the likeliest action is the one that it takes."""

    encoder: Encoder
    variables: list[Variable]
    network: Dense  # from flat states to Q-values
    sharpness: Sharpness
    expert: Dense | None  # none for a user's own function
    kind: Literal["agent"] = "agent"

    @classmethod
    def from_rows(cls, network: Dense, expert: Dense | None, variables: list[Variable], data: Dataset) -> Self:
        """Fitted to the expert's actions in the training rows. That changes no action."""
        encoder = Encoder.from_rows(data.train.features, data.schema.features)
        seen = network.forward(_flat(data.train.features, variables, encoder))
        return cls(encoder, variables, network, Sharpness.from_rows(*seen, data.train.truth), expert)

    def __call__(self, rows: Columnar) -> Outputs:
        states = self.states(rows)
        return Outputs(self.probabilities(states), states, self.encoder.columns(rows))

    def states(self, rows: Columnar) -> np.ndarray:
        return _flat(rows, self.variables, self.encoder)

    def probabilities(self, states: np.ndarray) -> np.ndarray:
        return self.sharpness(*self.network.forward(states))


def _flat(rows: Columnar, variables: list[Variable], encoder: Encoder) -> np.ndarray:
    """The inverse of `as_frame`. A blank number takes the median."""
    medians, parts = {number.name: number.median for number in encoder.numbers}, []
    for variable in variables:
        given = pd.to_numeric(cells := pd.Series(rows[variable.name]), errors="coerce").to_numpy(
            np.float64, na_value=np.nan
        )
        values = np.where(np.isnan(given), medians.get(variable.name, np.nan), given)[:, None]
        if variable.levels:
            values = np.where(np.isnan(given)[:, None], values.round(), values) == variable.first + np.arange(
                variable.levels
            )
            if not (known := values.any(axis=1)).all():
                raise InputError(
                    f"{variable.name!r} holds {spell(cells.iloc[known.argmin()])}, and the environment has only "
                    f"the whole numbers from {variable.first} to {variable.first + variable.levels - 1}."
                )
        parts.append(values)
    return np.hstack(parts).astype(np.float64)
