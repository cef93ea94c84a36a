"""Fits an expression's numbers to a sample of rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemble_automator.explain import solver
from ensemble_automator.explain.algebra import SCALE_FREE, Path
from ensemble_automator.explain.expression import Factor, Span, Sum, Term, size
from ensemble_automator.explain.notation import shortest

_KINDS = {name: code for code, name in enumerate(solver.KINDS)}
EXACT = 1e-22  # an error this small a share of the variance is rounding


@dataclass
class Sample:
    inputs: np.ndarray  # (d, n)
    target: np.ndarray  # (n,), of variance about 1
    box: list[Span]  # where each input may lie
    limits: Span = (-math.inf, math.inf)  # a target at a limit is met by any output beyond it
    work: float = 0.0  # done so far, counted in about a microsecond each


class Fit:
    """An expression, which must start with its constant, after up to `steps` of improving its numbers.

    The fit is given up once a mean squared error of `goal` is out of reach. `near` is a like fit on the same rows.
    """

    def __init__(self, terms: Sum, sample: Sample, steps: int, goal: float = math.inf, near: Fit | None = None):
        self.sample, self._start = sample, terms
        self.outer = self.slots = len(terms)
        self.parts: list[Any] = []  # each node's sum, term or factor, with the numbers that it started from
        self.paths: list[Path] = []
        self._nodes: list[list[int]] = []
        self._numbers: list[float] = []
        self._lay_out(terms, (), -1, False)
        self.nodes, self.numbers = np.array(self._nodes), np.array(self._numbers).reshape(-1, 2)
        count, rows, slots = len(self.nodes), len(sample.target), self.slots
        self.work, self.basis = np.empty((4, count, rows)), np.empty((slots + 1, rows))
        self.triangle, scratch = np.zeros((slots + 1, slots + 1)), np.zeros((4, slots + 1, 2 * slots))
        self.work[solver.PULL, 0] = near.work[solver.PULL, 0] if near else 1
        given = self.nodes, self.numbers, sample.inputs, sample.target, *sample.limits, self.outer, steps, goal * rows
        error, self.passes = solver.solve(*given, self.work, self.basis, self.triangle, scratch)
        self.error: float = error / rows + EXACT if error < math.inf else math.inf
        costly = sum(node[0] > solver.SUM or (node[0] > solver.TERM and node[4] >= 0) for node in self._nodes)
        sample.work += 25 + 3 * count + self.passes * rows * (1e-3 * count + 1e-2 * costly + 1.3e-4 * slots**2)

    def _node(self, part: Any, path: Path, node: list[int], number: float, knot: float) -> int:
        self.parts.append(part)
        self.paths.append(path)
        self._nodes.append(node)
        self._numbers += number, knot
        return len(self._nodes) - 1

    def _slot(self, free: object) -> int:
        if not free:
            return -1
        self.slots += 1
        return self.slots - 1

    def _lay_out(self, terms: Sum, path: Path, parent: int, anchor: bool) -> None:
        """With `anchor`, the sum's scale is not its own, so its first coefficient of 1 stays 1."""
        nodes, top = self._nodes, self._node(terms, path, [solver.TERMS, parent, 0, 0, -1, -1], 0.0, 0.0)
        for at, term in enumerate(terms):
            held = anchor and term.coefficient == 1
            anchor, slot = anchor and not held, self._slot(not held) if top else at
            own = self._node(term, (*path, at), [solver.TERM, top, 0, 0, slot, -1], term.coefficient, 0.0)
            for place, factor in enumerate(term.factors):
                function, argument, power, knot = factor
                slots = self._slot(power % 0.5), self._slot(function in ("max", "min"))
                node = self._node(factor, (*path, at, place), [_KINDS[function], own, 0, 0, *slots], power, knot)
                if isinstance(argument, int):
                    nodes[node][solver.COLUMN] = argument
                else:
                    self._lay_out(argument, (*path, at, place), node, function in SCALE_FREE)
                nodes[node][solver.END] = len(nodes)
            nodes[own][solver.END] = len(nodes)
        nodes[top][solver.END] = len(nodes)

    def with_numbers(self, numbers: np.ndarray) -> Sum:
        return _rebuilt(self._start, iter(numbers.tolist()))

    @cached_property
    def terms(self) -> Sum:
        return self.with_numbers(self.numbers)

    @cached_property
    def size(self) -> int:
        return size(self.terms)

    @cached_property
    def complexity(self) -> int:
        """The size, and more for what can bend to fit noise: inner numbers, waves, and products of many factors."""
        waves = sum(node[solver.KIND] in (solver.SIN, solver.COS) for node in self._nodes)
        crowding = sum(max(len(part.factors) - 1, 0) for part in self.parts if isinstance(part, Term))
        return self.size + self.slots - self.outer + 3 * waves + crowding

    @cached_property
    def residual(self) -> np.ndarray:
        return (self.sample.target - self.work[solver.VALUE, 0]) * self.work[solver.PULL, 0]

    @cached_property
    def jacobian(self) -> np.ndarray:
        """(slots, n): the derivative of the output by each fitted number."""
        return self.triangle[:-1, :-1].T @ self.basis[:-1]

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the fitted numbers, in units of the error's variance. Zero for a number that the others make redundant."""
        triangle = self.triangle[:-1, :-1]
        redundant = triangle.diagonal() == 0
        inverse = np.linalg.inv(triangle + np.diag(redundant)) * ~redundant
        return inverse @ inverse.T

    @cached_property
    def unseen_error(self) -> float:
        """The mean squared error of each row if it had been left out, to first order. It exposes a fit to outliers."""
        leverage = np.einsum("ij,ij->j", self.basis[:-1], self.basis[:-1])
        misses = self.residual / np.maximum(1 - leverage, 0.05)
        return float(misses @ misses) / len(misses) + EXACT


def with_steps_placed(fit: Fit) -> Fit:
    """A step has no slope to follow, so its threshold is found by trying every gap between the rows."""
    for node in np.flatnonzero(fit.nodes[:, solver.KIND] == solver.STEP):
        x, pull = fit.work[solver.VALUE, node + 1], fit.work[solver.PULL, node]
        order = np.argsort(x, kind="stable")
        added = pull * (pull - 2 * (fit.residual + pull * fit.work[solver.VALUE, node]))  # to the error, by a 1
        errors = np.where(np.diff(x[order]) > 0, -np.cumsum(added[order])[:-1], np.inf)
        low, high = x[order[errors.argmin() :][:2]].tolist()
        numbers = fit.numbers.copy()
        numbers[node, 1] = shortest(low / 2 + high / 2, 0.499 * (high - low))
        moved = Fit(fit.with_numbers(numbers), fit.sample, 2, near=fit)
        fit = moved if moved.error <= fit.error * (1 + 1e-9) else fit
        fit.sample.work += 60 + 0.1 * len(x)
    return fit


def _rebuilt(terms: Sum, numbers: Iterator[list[float]]) -> Sum:
    next(numbers)
    new = []
    for term in terms:
        coefficient, factors = next(numbers)[0], []
        for function, argument, _, _ in term.factors:
            power, knot = next(numbers)
            inner = argument if isinstance(argument, int) else _rebuilt(argument, numbers)
            factors.append(Factor(function, inner, power, knot))
        new.append(Term(coefficient, tuple(factors)))
    return tuple(new)


def with_constant(terms: Sum) -> Sum:
    return terms if terms and not terms[0].factors else (Term(0.0), *terms)


def compile_solver() -> None:
    Fit((Term(0.0),), Sample(np.zeros((1, 2)), np.zeros(2), []), 0)
    solver.take_out(np.zeros((2, 2)), np.zeros((2, 2)))
