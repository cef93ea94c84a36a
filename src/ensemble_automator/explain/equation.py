"""An equation: a constant plus terms in one column each. Its text and its values come from the same numbers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd


def number(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value)).removesuffix(".0")


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def quoted(name: str) -> str:
    """A name that could be mistaken for arithmetic, in backquotes."""
    return name if name.replace("(", "_", 1).removesuffix(")").isidentifier() else f"`{name}`"


@dataclass(frozen=True)
class Domain:
    """A number is clipped to [low, high] before it is used, and a blank takes the value `blank`."""

    low: float
    high: float
    blank: float

    def hold(self, values: np.ndarray) -> np.ndarray:
        return np.clip(np.where(np.isnan(values), self.blank, values), self.low, self.high)

    def __str__(self) -> str:
        return f"{number(self.low)} to {number(self.high)}, blank = {number(self.blank)}"


@dataclass(frozen=True)
class Factor:
    """A column to a power, or 1 where a condition on it holds and 0 elsewhere."""

    column: str
    kind: Literal["power", "above", "equals", "blank"]
    value: float | str = 1.0  # the exponent, threshold or category
    domain: Domain | None = None  # for a number

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        cells = rows[self.column]
        if self.kind == "blank":
            return cells.isna().to_numpy(dtype=np.float64)
        if self.domain is None:
            return (cells == self.value).to_numpy(dtype=np.float64)
        held = self.domain.hold(cells.to_numpy(dtype=np.float64))
        return held ** float(self.value) if self.kind == "power" else (held > float(self.value)).astype(np.float64)

    def __str__(self) -> str:
        name, value = quoted(self.column), self.value if isinstance(self.value, str) else number(self.value)
        return {
            "power": name if self.value == 1 else f"{name}^{value}",
            "above": f"[{name} > {value}]",
            "equals": f"[{name} = {value}]",
            "blank": f"[{name} is blank]",
        }[self.kind]


@dataclass(frozen=True)
class Term:
    coefficient: float
    factor: Factor
    typical: float  # the factor's mean on the training rows, against which a row's effect is measured


@dataclass(frozen=True)
class Equation:
    constant: float
    terms: list[Term]

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        return sum((term.coefficient * term.factor(rows) for term in self.terms), np.full(len(rows), self.constant))

    def effects(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """By column, how far it moves each row from the average training row."""
        effects: dict[str, np.ndarray] = {}
        for term in self.terms:
            effect = term.coefficient * (term.factor(rows) - term.typical)
            effects[term.factor.column] = effects.get(term.factor.column, 0) + effect
        return effects

    @property
    def domains(self) -> dict[str, Domain]:
        return {term.factor.column: term.factor.domain for term in self.terms if term.factor.domain}

    @property
    def size(self) -> int:
        """The nodes of the expression tree, with a condition as one symbol."""
        powers = sum(term.factor.kind == "power" and term.factor.value != 1 for term in self.terms)
        return 1 + bool(self.terms) + 3 * len(self.terms) + 2 * powers

    @property
    def parts(self) -> list[str]:
        """The constant and each signed term, as text."""
        signed = [f"{'-' if t.coefficient < 0 else '+'} {number(abs(t.coefficient))} * {t.factor}" for t in self.terms]
        return [number(self.constant), *signed]

    def __str__(self) -> str:
        return " ".join(self.parts)
