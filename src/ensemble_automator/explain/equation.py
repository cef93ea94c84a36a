"""An equation in a table's columns. Its text, sympy form and values all come from one expression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ensemble_automator.columns import Columnar
from ensemble_automator.explain import notation
from ensemble_automator.explain.algebra import renumbered
from ensemble_automator.explain.expression import Span, Sum, Term, evaluate, inputs_in, size
from ensemble_automator.explain.inputs import Domain, Input, read


@dataclass(frozen=True, repr=False)
class Equation:
    inputs: list[Input]
    terms: Sum
    means: list[float]  # of each term, on the rows that were fitted
    limits: Span | None  # that the output is clipped to

    @classmethod
    def of(cls, terms: Sum, inputs: list[Input], values: np.ndarray, limits: Span) -> Self:
        """With the inputs that it uses, whose `values` are (inputs, rows): the constant, then the strongest term."""
        own = {term: evaluate((term,), values) for term in terms or (Term(0.0),)}
        ordered = tuple(
            sorted(own, key=lambda term: -np.ptp(np.quantile(own[term], [0.05, 0.95])) if term.factors else -np.inf)
        )
        used = inputs_in(ordered)
        means = [float((own[term] / len(own[term])).sum()) for term in ordered]
        return cls([inputs[at] for at in used], renumbered(ordered, used.index), means, limits)

    def __call__(self, rows: Columnar) -> np.ndarray:
        return self.at(read(self.inputs, rows))

    def at(self, values: np.ndarray) -> np.ndarray:
        """(rows,), from the inputs' values (inputs, rows)."""
        output = evaluate(self.terms, values) + np.zeros(values.shape[1])
        return output.clip(*self.limits) if self.limits else output

    def columns_of(self, terms: Sum) -> list[str]:
        return list(dict.fromkeys(self.inputs[at].column for at in inputs_in(terms)))

    @property
    def columns(self) -> list[str]:
        return self.columns_of(self.terms)

    def effects(self, rows: Columnar) -> dict[str, np.ndarray]:
        """By column, how far it moves each row from the average one.

        The columns of one term share it: they move from their means to the row's values one at a time, in one order
        and in its reverse. For two columns these are the Shapley values. They share equally the gap between
        the term at their means and the term's mean, so the effects add up to the row's distance from the mean output.
        """
        return self.effects_at(read(self.inputs, rows))

    @cached_property
    def _paths(self) -> list[tuple[list[str], np.ndarray]]:
        """For each term its columns, and (inputs, steps, 1): which have moved, in one order and then the other."""
        paths = []
        for columns in (self.columns_of((term,)) for term in self.terms):
            steps = [order[:count] for order in (columns, columns[::-1]) for count in range(len(columns) + 1)]
            paths.append((columns, np.array([[[each.column in step] for step in steps] for each in self.inputs], bool)))
        return paths

    def effects_at(self, values: np.ndarray) -> dict[str, np.ndarray]:
        effects: dict[str, Any] = {column: 0.0 for columns, _ in self._paths for column in columns}
        means, rows = np.array([each.mean for each in self.inputs])[:, None, None], values.shape[1]
        for term, mean, (columns, moved) in zip(self.terms, self.means, self._paths, strict=True):
            if len(columns) == 1:
                effects[columns[0]] += evaluate((term,), values) - mean
            elif columns:
                steps = np.where(moved, values[:, None], means).reshape(len(values), -1)
                along = evaluate((term,), steps).reshape(2, len(columns) + 1, rows)
                forth, back = along[:, 1:] - along[:, :-1]
                shares = (forth + back[::-1]) / 2 + (along[0, 0] - mean) / len(columns)
                for column, share in zip(columns, shares, strict=True):
                    effects[column] += share
        return effects

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return {each.column: each.domain for each in self.inputs if each.domain}

    @property
    def domain(self) -> str:
        """The ranges that the numbers and the output are clipped to, as text."""
        ranges = [f"{each} {each.domain}" for each in self.inputs if each.domain]
        ranges += [f"output {' to '.join(map(notation.number, self.limits))}"] if self.limits else []
        return "; ".join(ranges)

    @property
    def size(self) -> int:
        """The nodes of `sympy()`."""
        return size(self.terms)

    @property
    def parts(self) -> list[str]:
        """Each signed term, as text."""
        return notation.parts(self.terms, [str(each) for each in self.inputs])

    def sympy(self) -> Any:
        """In symbols named as the columns are. A category or a blank is a symbol too, such as `[area = Rural]`."""
        return notation.as_sympy(self.terms, [each.name for each in self.inputs])

    def latex(self) -> str:
        return notation.as_latex(self.terms, [each.name for each in self.inputs])

    def __str__(self) -> str:
        return " ".join(self.parts)

    def __repr__(self) -> str:
        return f"<Equation {self}; domain: {self.domain}>"
