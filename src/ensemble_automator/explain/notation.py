"""Writes an expression as text, sympy and LaTeX. A name is only ever text or a symbol, and is never parsed."""

import re
from typing import Any

from ensemble_automator.explain.expression import Factor, Sum, Term

_LATEX = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}


def number(value: float) -> str:
    """The shortest text that reads back as the same float."""
    return repr(float(value) + 0.0).removesuffix(".0")


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def shortest(value: float, slack: float) -> float:
    """The number with the fewest digits within `slack` of the value."""
    options = (significant(value, digits) for digits in range(1, 17))
    return next((short for short in options if abs(short - value) <= slack), float(value))


def amount(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def word_in(name: str) -> tuple[str, str] | None:
    """The text and the word that a flag such as `has(free)` or `subject.has(free)` is about."""
    flag = re.fullmatch(r"(?:(.+)\.)?has\((\S+)\)", name)
    return (flag[1] or "the text", flag[2]) if flag else None


def quoted(name: str) -> str:
    """A name that could be mistaken for arithmetic, in backquotes."""
    is_plain = re.sub(r"^(?:year|month|weekday|hour)\((.*)\)$", r"\1", name).isidentifier()
    return (
        name if is_plain or re.fullmatch(r"(?:\w+\.)?has\([^\s()`]+\)", name) else "`" + name.replace("`", "``") + "`"
    )


def _factor(factor: Factor, names: list[str]) -> str:
    """With the size of its power, but not the sign."""
    function, argument, power, knot = factor
    inner = names[argument] if isinstance(argument, int) else text(_constant_last(argument), names)
    base = {
        "input": inner,
        "sum": f"({inner})",
        "step": f"[{inner} > {number(knot)}]",
        "max": f"max({inner}, {number(knot)})",
        "min": f"min({inner}, {number(knot)})",
    }.get(function, f"{function}({inner})")
    if abs(power) == 0.5:
        return f"sqrt({inner if function == 'sum' else base})"
    return base if abs(power) == 1 else f"{base}^{number(abs(power))}"


def _constant_last(terms: Sum) -> Sum:
    """x - 3 and 3 - x, rather than -3 + x and -x + 3."""
    return tuple(sorted(terms, key=lambda term: (term.coefficient < 0, not term.factors)))


def _unsigned(term: Term, names: list[str]) -> str:
    factors = sorted(term.factors, key=lambda f: (1, "") if f.inner else (0, names[f.argument]))  # type: ignore[index]
    above = [_factor(factor, names) for factor in factors if factor.power > 0]
    below = [_factor(factor, names) for factor in factors if factor.power < 0]
    if abs(term.coefficient) != 1 or not above:
        above.insert(0, number(abs(term.coefficient)))
    divisor = below[0] if len(below) == 1 else f"({' * '.join(below)})"
    return " * ".join(above) + (f" / {divisor}" if below else "")


def parts(terms: Sum, names: list[str]) -> list[str]:
    """Each term with its sign."""
    signs = [("-" if term.coefficient < 0 else "+") + " " for term in terms]
    signs[0] = signs[0].strip("+ ")
    return [sign + _unsigned(term, names) for sign, term in zip(signs, terms, strict=True)]


def text(terms: Sum, names: list[str]) -> str:
    return " ".join(parts(terms, names))


def as_sympy(terms: Sum, names: list[str]) -> Any:
    import sympy

    functions = {"abs": sympy.Abs} | {name: getattr(sympy, name) for name in ("exp", "log", "sin", "cos", "tanh")}

    def constant(value: float) -> Any:
        return sympy.Integer(int(value)) if value % 1 == 0 and abs(value) < 1e15 else sympy.Float(value)

    def base(function: str, argument: int | Sum, knot: float) -> Any:
        # Functions stay unevaluated, or sympy would move signs and scales about and so change the size.
        if isinstance(argument, int):
            return sympy.Symbol(names[argument])
        if function == "step":
            return sympy.Heaviside(whole(argument) - constant(knot), 0, evaluate=False)
        if function in ("max", "min"):
            return (sympy.Max if function == "max" else sympy.Min)(whole(argument), constant(knot), evaluate=False)
        return whole(argument) if function == "sum" else functions[function](whole(argument), evaluate=False)

    def factor(function: str, argument: int | Sum, power: float, knot: float) -> Any:
        exponent = sympy.Float(power) if power % 0.5 else sympy.Rational(power)
        return sympy.Pow(base(function, argument, knot), exponent, evaluate=power == 1 or function == "input")

    def whole(terms: Sum) -> Any:
        return sympy.Add(*(sympy.Mul(constant(c), *(factor(*each) for each in factors)) for c, factors in terms))

    return whole(terms)


def as_latex(terms: Sum, names: list[str]) -> str:
    import sympy

    def escaped(name: str) -> str:
        return re.sub(r"[\\^~{}$&#_%]", lambda found: _LATEX.get(found[0], "\\" + found[0]), " ".join(name.split()))

    symbols = {sympy.Symbol(name): rf"\text{{{escaped(name)}}}" for name in names}
    return str(sympy.latex(as_sympy(terms, names), symbol_names=symbols, mul_symbol="dot"))
