"""The one tree that an equation is searched, evaluated and printed from: a sum of terms, each a product of factors."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class Factor(NamedTuple):
    """function(argument, knot) ^ power. The argument of "input" is an input's position, and of the others a sum."""

    function: str
    argument: int | tuple[Term, ...]
    power: float = 1.0
    knot: float = 0.0

    @property
    def inner(self) -> tuple[Term, ...]:
        """The argument as a sum: empty for an input."""
        return () if isinstance(self.argument, int) else self.argument


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...] = ()


Sum = tuple[Term, ...]
Span = tuple[float, float]

FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": lambda x, knot: x,
    "exp": lambda x, knot: np.exp(x),
    "log": lambda x, knot: np.log(x),
    "sin": lambda x, knot: np.sin(x),
    "cos": lambda x, knot: np.cos(x),
    "tanh": lambda x, knot: np.tanh(x),
    "abs": lambda x, knot: np.abs(x),
    "max": np.maximum,
    "min": np.minimum,
    "step": lambda x, knot: (x > knot) * 1.0,
}
_LARGEST = 1e290


def alone(factor: Factor, coefficient: float = 1.0) -> Sum:
    return (Term(coefficient, (factor,)),)


def scaled(terms: Sum, by: float) -> Sum:
    return tuple([Term(coefficient * by, factors) for coefficient, factors in terms])


def evaluate(terms: Sum, inputs: Any) -> np.ndarray:
    """(n,), from `inputs` (d, n)."""
    total = np.zeros(len(inputs[0]) if len(inputs) else 1)
    for coefficient, factors in terms:
        product: Any = coefficient
        for function, argument, power, knot in factors:
            if isinstance(argument, int):
                base = inputs[argument]
            else:
                base = FUNCTIONS[function](evaluate(argument, inputs), knot)
            product = product * (base if power == 1 else base**power)
        total += product
    return total


def size(terms: Sum) -> int:
    """The nodes of the sympy expression."""
    nodes = int(len(terms) != 1)
    for coefficient, factors in terms:
        written = coefficient != 1 or not factors
        nodes += written + (written + len(factors) > 1)
        for function, argument, power, knot in factors:
            nodes += 2 * (power != 1)
            if isinstance(argument, int):
                nodes += 1
            elif function == "step":  # Heaviside(x - knot, 0)
                nodes += 2 + size((*argument, Term(-knot)) if knot else argument)
            else:
                nodes += size(argument) + (function != "sum") + (function in ("max", "min"))
    return nodes


def factors_in(terms: Sum) -> Iterator[Factor]:
    for term in terms:
        for factor in term.factors:
            yield factor
            yield from factors_in(factor.inner)


def inputs_in(terms: Sum) -> list[int]:
    """In order of first use."""
    return list(dict.fromkeys(f.argument for f in factors_in(terms) if isinstance(f.argument, int)))


def _through(function: str, low: float, high: float, knot: float) -> Span:
    match function:
        case "exp":
            return math.exp(low), math.exp(high)
        case "log":
            return math.log(low), math.log(high)
        case "sin" | "cos":
            if function == "sin":
                low, high = low - math.pi / 2, high - math.pi / 2
            ends = math.cos(low), math.cos(high)
            trough, peak = (math.floor(high / math.tau + at) >= low / math.tau + at for at in (0.5, 0))
            return -1.0 if trough else min(ends), 1.0 if peak else max(ends)
        case "tanh":
            return math.tanh(low), math.tanh(high)
        case "abs":
            return max(low, -high, 0.0), max(-low, high)
        case "max":
            return max(low, knot), max(high, knot)
        case "min":
            return min(low, knot), min(high, knot)
        case "step":
            return 0.0, 1.0
    return low, high


def _span(terms: Sum, box: Sequence[Span]) -> Span:
    least = most = 0.0
    for coefficient, factors in terms:
        bottom = top = coefficient
        for function, argument, power, knot in factors:
            low, high = box[argument] if isinstance(argument, int) else _through(function, *_span(argument, box), knot)
            if power != 1:
                ends = [math.pow(low, power), math.pow(high, power)]
                if low < 0 < high:
                    ends.append(math.pow(0, power))
                low, high = min(ends), max(ends)
            corners = bottom * low, bottom * high, top * low, top * high
            bottom, top = min(corners), max(corners)
            if not -_LARGEST < bottom <= top < _LARGEST:
                raise OverflowError
        least, most = least + bottom, most + top
    return least, most


def is_finite(terms: Sum, box: Sequence[Span]) -> bool:
    """Whether interval arithmetic proves a finite value wherever each input lies in its span."""
    try:
        return math.isfinite(sum(_span(terms, box)))
    except ValueError, OverflowError:
        return False
