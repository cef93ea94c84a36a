"""Rewrites expressions: into their shortest plain form, and at one place."""

import math
from collections.abc import Callable
from functools import lru_cache

from ensemble_automator.explain.expression import Factor, Sum, Term, alone, evaluate, scaled

Path = tuple[int, ...]  # a term's position, a factor's in it, a term's in that factor's argument, and so on
SCALE_FREE = frozenset({"sum", "abs", "max", "min", "step"})  # a scale can move out of their argument


def _raised(value: float, power: float) -> float:
    try:
        return math.pow(value, power)
    except ValueError, OverflowError:
        return math.nan


def _unit(terms: Sum, signed: bool) -> float:
    """The divisor that saves most nodes by turning one coefficient into 1."""
    saving = [(len(f) == 1, c == 1, c > 0, c) for c, f in terms if f and (signed or c > 0)]
    return max(saving, key=lambda each: each[:3])[3] if saving else abs(terms[0].coefficient)


@lru_cache(maxsize=512)  # an edit leaves most terms as they were
def _tidy_term(term: Term, rescale: bool) -> Term:
    coefficient, waiting = term.coefficient, list(term.factors)
    powers: dict[tuple[str, int | Sum, float], float] = {}
    exponent: Sum = ()
    for function, argument, power, knot in waiting:
        if not isinstance(argument, int):
            if function == "exp":
                for part in scaled(argument, power):  # exp(a log(x)) is x^a
                    if [(f.function, f.power) for f in part.factors] == [("log", 1)]:
                        waiting.append(Factor("sum", part.factors[0].argument, part.coefficient))
                    else:
                        exponent += (part,)
                continue
            argument = tidy(argument, rescale)
            if not (argument and argument[-1].factors):
                coefficient *= float(evaluate(alone(Factor(function, argument, power, knot)), ())[0])
                continue
            if function == "sum" and len(argument) == 1:
                coefficient *= _raised(argument[0].coefficient, power)
                waiting += [Factor(f, a, p * power, k) for f, a, p, k in argument[0].factors]
                continue
            if rescale and function in SCALE_FREE:
                unit = _unit(argument, signed=function == "sum" and power % 1 == 0)
                argument, knot = tuple([Term(c / unit, f) for c, f in argument]), knot / unit
                coefficient *= 1 if function == "step" else _raised(unit, power)
        key = function, argument, knot
        powers[key] = powers.get(key, 0.0) + power
    if exponent := exponent and tidy(exponent, rescale):
        if not exponent[0].factors:
            coefficient, exponent = coefficient * _raised(math.e, exponent[0].coefficient), exponent[1:]
        if exponent:
            powers["exp", exponent, 0.0] = 1.0
    return Term(coefficient, tuple(sorted([Factor(f, a, power, k) for (f, a, k), power in powers.items() if power])))


def tidy(terms: Sum, rescale: bool = False) -> Sum:
    """Flat, in one order with the constant first, and with like parts merged. A part with no real value becomes NaN.

    `rescale` also moves scales out of brackets, so that 3 / (2x + 1) becomes 1.5 / (x + 0.5).
    """
    merged: dict[tuple[Factor, ...], float] = {}
    for term in terms:
        coefficient, factors = _tidy_term(term, rescale) if term.factors else term
        parts: Sum = (Term(coefficient, factors),)
        if len(factors) == 1 and factors[0].power == 1:
            function, inner = factors[0].function, factors[0].inner
            if function == "sum":
                parts = scaled(inner, coefficient)
            elif function == "log" and rescale and not terms[0].factors:  # the scale joins the constant
                unit = _unit(inner, signed=False)
                logarithm = Factor("log", tuple([Term(c / unit, f) for c, f in inner]))
                parts = (Term(coefficient * math.log(unit)), *alone(logarithm, coefficient))
        for coefficient, factors in parts:
            merged[factors] = merged.get(factors, 0.0) + coefficient
    return tuple([Term(merged[factors], factors) for factors in sorted(merged) if merged[factors]])


def replaced(terms: Sum, path: Path, new: Sum, is_sum: bool) -> Sum:
    """With `new` in place of the term or factor at `path`, or of that factor's argument if `is_sum`."""
    if not path:
        return new
    at = path[0]
    if len(path) == 1:
        return terms[:at] + new + terms[at + 1 :]
    (coefficient, factors), place = terms[at], path[1]
    if len(path) == 2 and not is_sum:
        factor = Factor("sum", new)
    else:
        factor = factors[place]._replace(argument=replaced(factors[place].inner, path[2:], new, is_sum))
    return (*terms[:at], Term(coefficient, (*factors[:place], factor, *factors[place + 1 :])), *terms[at + 1 :])


def renumbered(terms: Sum, place: Callable[[int], int]) -> Sum:
    """With each input at its new place."""

    def moved(factor: Factor) -> Factor:
        old = factor.argument
        return factor._replace(argument=place(old) if isinstance(old, int) else renumbered(old, place))

    return tuple(Term(coefficient, tuple(map(moved, factors))) for coefficient, factors in terms)


def shape(terms: Sum) -> frozenset[frozenset[tuple[str, object, float]]]:
    """Equal for expressions that differ only in their fitted numbers."""
    return frozenset(
        [
            frozenset([(f, a if isinstance(a, int) else shape(a), 0.0 if p % 0.5 else p) for f, a, p, _ in factors])
            for _, factors in terms
        ]
    )
