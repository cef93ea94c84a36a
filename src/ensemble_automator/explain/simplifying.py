"""Sets fitted numbers to simpler ones, and moves the others to make up for it, from the fit's covariance alone."""

from dataclasses import dataclass

import numpy as np

from ensemble_automator.explain import solver
from ensemble_automator.explain.algebra import tidy
from ensemble_automator.explain.expression import Sum, Term, evaluate, is_finite, scaled
from ensemble_automator.explain.fitting import Fit
from ensemble_automator.explain.notation import shortest, significant

ROUNDING = 0.7  # standard errors by which a number may move to lose a digit
SAVING = 2.5  # and to become a 0 or a 1 that need not be written
LEAST_LOSS = 3e-4  # however many rows there are, one standard error may add this share to the error
STEEPER = 1.1  # so that a row which only just reaches a limit still does after rounding


@dataclass
class _Estimates:
    values: np.ndarray
    covariance: np.ndarray
    loose: np.ndarray

    def doubt(self, at: int) -> float:
        return float(np.sqrt(np.fmax(self.covariance[at, at], 0)))

    def pin(self, at: int, value: float) -> None:
        """Sets one number, and moves the loose ones to their best values given it."""
        if self.covariance[at, at] > 0:
            along = self.covariance[at] / self.covariance[at, at]
            self.values = np.where(self.loose, self.values - along * (self.values[at] - value), self.values)
            self.covariance = self.covariance - np.outer(along, self.covariance[at])
        self.values[at], self.loose[at] = value, False


def pruned(fit: Fit, node_cost: float, excess: float = 0, excess_cost: float = 0) -> Sum | None:
    """Without the terms, and with powers rounded to half steps, where that costs less error than it saves in nodes.

    Each of the first `excess` nodes saved is worth `excess_cost` more.
    """
    nodes = np.flatnonzero(fit.nodes[:, solver.SLOT] > 0)
    slots, is_term = fit.nodes[nodes, solver.SLOT], fit.nodes[nodes, solver.KIND] == solver.TERM
    covariance = fit.covariance[slots][:, slots]
    now = _Estimates(fit.numbers[nodes, 0], covariance, covariance.diagonal() > 0)
    saved = np.where(is_term, 1.3 * (fit.nodes[nodes, solver.END] - nodes) + 1, 2.0)  # roughly
    total, changed = fit.error * len(fit.sample.target), False
    fit.sample.work += 140
    while now.loose.any():
        simple = np.where(is_term, 0, np.round(2 * now.values) / 2)
        costs = np.log1p((now.values - simple) ** 2 / now.covariance.diagonal() / total)
        savings = saved + 2 * (~is_term & (simple == 0))
        worth = node_cost * savings + excess_cost * np.minimum(savings, max(excess, 0))
        profits = np.where(now.loose & (costs >= 0), worth - costs, -1)
        at = int(profits.argmax())
        if not profits[at] > 0:
            break
        now.pin(at, simple[at])
        excess, changed = excess - savings[at], True
        fit.sample.work += 80
    if not changed:
        return None
    numbers = fit.numbers.copy()
    numbers[nodes, 0] = now.values
    return fit.with_numbers(numbers)


def _variance(fit: Fit) -> float:
    return fit.error * max(1, LEAST_LOSS * len(fit.sample.target))


def _estimates(fit: Fit, count: int, variance: float) -> tuple[_Estimates, np.ndarray, np.ndarray]:
    """Of the first `count` fitted numbers, with their nodes and places in `fit.numbers`.

    Each is also taken as known to about its own size, so that one which others make redundant can be rounded too.
    """
    nodes, which = np.nonzero(fit.nodes[:, solver.SLOT :] >= 0)
    order = np.argsort(fit.nodes[nodes, solver.SLOT + which])[:count]
    nodes, which, triangle = nodes[order], which[order], fit.triangle[:count, :count] / np.sqrt(variance)
    values = fit.numbers[nodes, which]
    scales = np.abs(values) + 10 / np.maximum(np.abs(triangle).max(axis=0), 1e-300) * triangle.any(axis=0)
    inverse = np.linalg.inv(np.linalg.qr(np.vstack([triangle * scales, np.eye(count)]), mode="r")) * scales[:, None]
    now = _Estimates(values, inverse @ inverse.T, np.ones(count, bool))
    if fit.outer > 1 and abs(values[0]) <= SAVING * now.doubt(0):
        now.pin(0, 0.0)
    return now, nodes, which


def _rounded_inside(fit: Fit, variance: float) -> Sum:
    now, nodes, which = _estimates(fit, fit.slots, variance)
    for at in range(fit.outer, fit.slots):
        value, doubt = now.values[at], now.doubt(at)
        is_unit = fit.nodes[nodes[at], solver.KIND] == solver.TERM and abs(abs(value) - 1) <= min(SAVING * doubt, 0.2)
        now.pin(at, np.sign(value) if is_unit else shortest(value, min(ROUNDING * doubt, 0.1 * abs(value))))
    numbers = fit.numbers.copy()
    numbers[nodes, which] = now.values
    return fit.with_numbers(numbers)


def rounded_outside(fit: Fit, unit: float) -> Sum:
    """The expression times `unit`, with its outer coefficients rounded."""
    now, short = _estimates(fit, fit.outer, _variance(fit))[0], [0.0] * fit.outer
    for at in np.flatnonzero(now.loose)[::-1].tolist():
        value, doubt = now.values[at] * unit, now.doubt(at) * unit
        is_unit = at and abs(value - 1) <= min(SAVING * doubt, 0.2)
        short[at] = 1.0 if is_unit else shortest(value, ROUNDING * doubt)
        now.pin(at, short[at] / unit)
    return tuple(Term(value, term.factors) for value, term in zip(short, fit.terms, strict=True))


def _is_as_good(error: float, fit: Fit) -> bool:
    return (error - fit.error) * len(fit.sample.target) <= _variance(fit) * (4 + fit.slots - fit.outer)


def _cut(fit: Fit, unit: float, digits: int) -> Sum | None:
    """A little steeper, with every number cut to `digits`, if that is as good."""
    sample, inside = fit.sample, fit.with_numbers(np.vectorize(significant)(fit.numbers, digits))
    terms = tuple(Term(significant(STEEPER * coefficient * unit, digits), factors) for coefficient, factors in inside)
    if not is_finite(terms, sample.box):
        return None
    error = np.square((evaluate(terms, sample.inputs) / unit).clip(*sample.limits) - sample.target).mean()
    return terms if _is_as_good(error, fit) else None


def _if_as_good(inside: Fit, fit: Fit, unit: float) -> Sum | None:
    if _is_as_good(inside.error, fit):
        terms = tidy(rounded_outside(inside, unit)) or (Term(0.0),)
        return terms if is_finite(terms, fit.sample.box) else None
    return None


def rounded(fit: Fit, unit: float) -> Sum:
    """The expression times `unit`, with the fewest digits that fit all but as well."""
    if np.isin(fit.sample.target, fit.sample.limits).all():
        # Outputs on their limits leave the numbers all but free, and the covariance knows nothing of them.
        for digits in range(2, 7):
            if terms := _cut(fit, unit, digits):
                return terms
    for share in (1, 1e-2, 1e-4):  # the covariance is exact for the outer numbers only
        inside = Fit(_rounded_inside(fit, _variance(fit) * share), fit.sample, 0, near=fit)
        if terms := _if_as_good(inside, fit, unit):
            return terms
    for digits in range(3, 16):  # it is no guide at all to a curve as steep as a step
        numbers = np.vectorize(significant)(fit.numbers, digits)
        inside = Fit(fit.with_numbers(numbers), fit.sample, 0, near=fit)
        if terms := _if_as_good(inside, fit, unit):
            return terms
    return scaled(fit.terms, unit)
