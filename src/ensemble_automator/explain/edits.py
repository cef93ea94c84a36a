"""The actor's actions. Each rewrites one site of an expression, a sum, term or factor, and proposes the results."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntFlag
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ensemble_automator.explain import solver
from ensemble_automator.explain.algebra import replaced
from ensemble_automator.explain.banks import FACTORS, Banks
from ensemble_automator.explain.expression import Factor, Sum, Term, alone, evaluate, scaled
from ensemble_automator.explain.fitting import Fit
from ensemble_automator.explain.solver import BASE, BASE_PULL, PULL, VALUE

MOST_POWER = 12
_NUDGE = 1e-3  # takes a power off the half steps, which frees it to be fitted
_LENIENCY = 0.3  # a replacement's own numbers are yet to be fitted, so it may score this much worse
_PROPOSALS = 3  # of a bank: the later ones stand in where the first have been tried before


class Kind(IntFlag):
    WHOLE = 1
    INNER_SUM = 2
    CONSTANT = 4
    TERM = 8
    INPUT = 16
    FLAG = 32
    BRACKET = 64
    FUNCTION = 128


SUMS, TERMS, NESTED = Kind.WHOLE | Kind.INNER_SUM, Kind.CONSTANT | Kind.TERM, Kind.BRACKET | Kind.FUNCTION
BASES = Kind.INPUT | NESTED


def kinds_of(fit: Fit, banks: Banks) -> list[Kind]:
    """Of each node."""
    kinds = []
    for part in fit.parts:
        if isinstance(part, Term):
            kinds.append(Kind.TERM if part.factors else Kind.CONSTANT)
        elif not isinstance(part, Factor):
            kinds.append(Kind.INNER_SUM if kinds else Kind.WHOLE)
        elif isinstance(part.argument, int):
            kinds.append(Kind.FLAG if banks.is_flag[part.argument] else Kind.INPUT)
        else:
            kinds.append(Kind.BRACKET if part.function == "sum" else Kind.FUNCTION)
    return kinds


@dataclass
class Site:
    fit: Fit
    node: int
    banks: Banks
    rng: np.random.Generator
    node_cost: float  # the share by which the error must fall to pay for one more node
    scans: dict[object, list[tuple[Sum, np.ndarray, float]]]  # of this fit, which several edits share

    @property
    def part(self) -> Any:
        return self.fit.parts[self.node]

    @property
    def own(self) -> Sum:
        """The site as a sum. The whole expression comes without its constant."""
        part = self.part
        return alone(part) if isinstance(part, Factor) else (part,) if isinstance(part, Term) else part[not self.node :]

    @property
    def values(self) -> np.ndarray:
        values = self.fit.work[VALUE, self.node]
        if not self.node:
            return values - self.part[0].coefficient
        return values * self.part.coefficient if isinstance(self.part, Term) else values

    @property
    def pull(self) -> np.ndarray:
        return self.fit.work[PULL, self.node]

    def put(self, new: Sum) -> Sum:
        is_sum = not isinstance(self.part, Term | Factor)
        return replaced(self.fit.parts[0], self.fit.paths[self.node], new, is_sum)

    def put_like(self, new: Sum, values: np.ndarray) -> Sum:
        """`new`, which has these values, scaled to stand in for the site as well as it can."""
        weighted = self.pull**2 * values
        return self.put(scaled(new, float(weighted @ self.values / (weighted @ values))))

    def scan(self, name: str, carrier: np.ndarray, how: str = "adding") -> list[tuple[Sum, np.ndarray, float]]:
        """The bank's most promising b, with their values and coefficients, if carrier * b joined the Jacobian.

        That is a score test: to first order, every other number is refitted. `how` may also be "replacing", where the
        site's term leaves, or "loosely", where the carrier may also take any power of each positive input.
        """
        key = self.node, name, how, float(carrier.sum())
        if key not in self.scans:
            self.scans[key] = list(self._scan(name, carrier, how))
        return self.scans[key]

    def _scan(self, name: str, carrier: np.ndarray, how: str) -> Iterator[tuple[Sum, np.ndarray, float]]:
        fit, bank, wanted = self.fit, self.banks[name], self.fit.residual
        if not bank.candidates:
            return
        jacobian, saved, replacing = fit.jacobian, 0.0, how == "replacing"
        if how == "loosely":
            jacobian = np.vstack([jacobian, carrier * self.banks.logarithms])
        if replacing:
            term = self.node if isinstance(self.part, Term) else fit.nodes[self.node, solver.PARENT]
            kept = np.ones(fit.slots + 1, bool)
            kept[fit.nodes[term : fit.nodes[term, solver.END], solver.SLOT :]] = False
            jacobian, wanted = jacobian[kept[:-1]], wanted + self.pull * self.values
            saved = 2.0 * (fit.nodes[self.node, solver.END] - self.node)
        length = math.sqrt(carrier @ carrier)
        carrier = carrier / length if length else carrier
        vectors = np.vstack([jacobian, carrier, wanted])
        solver.take_out(vectors, np.zeros((len(vectors), len(vectors))))
        (apart, shared), (_, total) = (vectors[-2:] @ vectors[-2:].T).tolist()
        products = ((vectors * carrier).astype(np.float32) @ bank.values.T).astype(np.float64)
        energy = bank.squares @ (carrier**2).astype(np.float32)
        # Each candidate is its mean plus a standardised part, and only that part meets float32.
        novelty = energy - np.einsum("ij,ij->j", products[:-2], products[:-2])
        novelty += bank.means * (2 * products[-2] + bank.means * apart)
        along = products[-1] + bank.means * shared
        coefficients = along / np.maximum(novelty, 1e-5 * energy + 1e-14)
        errors = np.maximum(total - along * coefficients, 1e-6 * total) / len(wanted)
        scores = np.log(errors / fit.error) + self.node_cost * (bank.sizes - saved)
        fit.sample.work += 140 + len(wanted) * (4e-4 * len(vectors) ** 2 + len(scores) * (7e-4 + 6e-5 * len(vectors)))
        for at in np.argsort(scores)[:_PROPOSALS].tolist():
            if scores[at] < (_LENIENCY if replacing else 0.0):
                coefficient = float(coefficients[at] / (bank.spreads[at] * length))
                yield bank.candidates[at].terms, bank.column(at), coefficient

    def small_steps(self, name: str, carrier: np.ndarray, room: np.ndarray, how: str = "adding") -> Iterator[Sum]:
        """Terms to add to something of the values `room`, scaled to start near where it is."""
        for terms, values, coefficient in self.scan(name, carrier, how):
            most = 0.1 * float(np.sqrt(np.mean(room**2)) / np.abs(values).max())
            yield scaled(terms, math.copysign(min(abs(coefficient) / 10, most), coefficient))


Proposals = Iterator[Sum]


def _times(left: Sum, right: Sum, power: float = 1.0) -> Sum:
    return (Term(1.0, (Factor("sum", left), Factor("sum", right, power))),)


def _add(bank: str, site: Site) -> Proposals:
    room = site.values if site.node else site.fit.sample.target
    return (site.put(site.own + step) for step in site.small_steps(bank, site.pull, room))


def _replace(bank: str, site: Site) -> Proposals:
    return (site.put_like(terms, values) for terms, values, _ in site.scan(bank, site.pull, "replacing"))


def _multiply(bank: str, site: Site) -> Proposals:
    for terms, values, _ in site.scan(bank, site.pull * site.values, "replacing"):
        yield site.put_like(_times(site.own, terms), site.values * values)


def _modulate(how: Callable[[Sum, Sum], Sum], bank: str, site: Site) -> Proposals:
    """Every way of multiplying a term by about 1 + step."""
    steps = site.small_steps(bank, site.pull * site.values, np.ones(1))
    return (site.put(how(site.own, step)) for step in steps)


_MODULATIONS: dict[str, Callable[[Sum, Sum], Sum]] = {
    "branch": lambda own, step: own + _times(own, step),
    "grow": lambda own, step: _times(own, (Term(1.0), *step)),
    "divide": lambda own, step: _times(own, (Term(1.0), *scaled(step, -1)), -1.0),
    "root": lambda own, step: _times(own, (Term(1.0), *scaled(step, 2)), 0.5),
    "decay": lambda own, step: _times(own, alone(Factor("exp", step))),
}


def _open(bank: str, site: Site) -> Proposals:
    """x^p becomes (x + step)^p."""
    work, base = site.fit.work, alone(site.part._replace(power=1.0))
    for step in site.small_steps(bank, work[BASE_PULL, site.node], work[BASE, site.node]):
        yield site.put(alone(Factor("sum", base + step, site.part.power)))


def _repower(change: Callable[[float], float], site: Site) -> Proposals:
    power = change(site.part.power)
    if power != site.part.power and abs(power) <= MOST_POWER:
        yield site.put_like(alone(site.part._replace(power=power)), site.fit.work[BASE, site.node] ** power)


def _to_half(power: float) -> float:
    return round(2 * power) / 2


def _loose(site: Site) -> Sum:
    """The site with a free power of every positive input."""
    return _times(site.own, (Term(1.0, tuple([Factor("input", at, _NUDGE) for at in site.banks.positive])),))


def _loosen(site: Site) -> Proposals:
    yield site.put(_loose(site))


def _reshape(how: Callable[[Sum, Sum], Sum], bank: str, site: Site) -> Proposals:
    """As `_modulate`, while all the powers move too."""
    if site.banks.positive:
        steps = site.small_steps(bank, site.pull * site.values, np.ones(1), "loosely")
        yield from (site.put(how(_loose(site), step)) for step in steps)


def _refactor(bank: str, site: Site) -> Proposals:
    """One factor takes the place of all that are not plain powers."""
    plain = Term(1.0, tuple(f for f in site.part.factors if not (f.inner or f.power % 0.5)))
    if len(plain.factors) < len(site.part.factors):
        kept = evaluate((plain,), site.fit.sample.inputs)
        for terms, values, _ in site.scan(bank, site.pull * kept, "replacing"):
            yield site.put_like(_times((plain,), terms), kept * values)


def _drop(site: Site) -> Proposals:
    if isinstance(site.part, Term) and len(site.fit.parts[site.fit.nodes[site.node, solver.PARENT]]) > 1:
        yield site.put(())


def _freeze(site: Site) -> Proposals:
    yield site.put_like((Term(1.0),), np.ones(len(site.pull)))


def _curved(function: str, terms: Sum, values: np.ndarray, rng: np.random.Generator, centred: bool) -> Sum:
    """A function of `terms` that starts as a mild bend. Unless `centred`, it keeps zero at zero where it can."""
    middle = float(values.mean()) if centred else 0.0
    reach = float(np.abs(values - middle).max()) or 1.0
    unit, sign = scaled((*terms, Term(-middle)), 1 / reach), 1.0 if rng.random() < 0.5 else -1.0
    match function:
        case "max" | "min":
            share = rng.uniform(0.03, 0.4)
            knot = np.sort(values)[int(len(values) * (share if function == "max" else 1 - share))]
            return alone(Factor(function, terms, 1.0, float(knot)))
        case "exp":
            return (*alone(Factor("exp", scaled(unit, sign))), Term(-1.0))
        case "log" | "sum":
            lifted = (Term(1.0), *scaled(unit, 0.5 * sign if centred or values.min() < 0 else 2.0))
            power = float(rng.choice([-1, 0.5, 2])) if function == "sum" else 1.0
            return (*alone(Factor(function, lifted, power)), Term(-1.0 * (function == "sum")))
    return alone(Factor(function, scaled(unit, rng.uniform(1, 2.5))))


def _bend(function: str, site: Site) -> Proposals:
    if site.own:
        new = _curved(function, site.own, site.values, site.rng, not site.node and function not in ("max", "min"))
        yield site.put_like(new, evaluate(new, site.fit.sample.inputs)) if site.node else new


def _recast(function: str, site: Site) -> Proposals:
    """Another function of the same argument, with the same logarithmic slope in the middle."""
    work, node, (old, argument, power, _) = site.fit.work, site.node, site.part
    x, weights = work[VALUE, node + 1], (site.pull * site.values) ** 2
    middle = float(weights @ x / weights.sum())
    slope = float((site.pull * site.values) @ work[PULL, node + 1] / weights.sum())
    change = scaled((*argument, Term(-middle)), slope)
    if function == old and (old != "sum" or power == -1):
        return
    new = Factor("exp", change) if function == "exp" else Factor("sum", (Term(1.0), *scaled(change, -1)), -1.0)
    inner = slope * (x - middle)
    yield site.put_like(alone(new), np.exp(inner) if function == "exp" else 1 / (1 - inner))


def _root(site: Site) -> Proposals:
    """A square root in place of another function of a positive argument."""
    x = site.fit.work[VALUE, site.node + 1]
    if x.min() > 0:
        yield site.put_like(alone(Factor("sum", site.part.argument, 0.5)), np.sqrt(x))


def _unwrap(site: Site) -> Proposals:
    yield site.put_like(site.part.argument, site.fit.work[VALUE, site.node + 1])


def _straighten(site: Site) -> Proposals:
    """A function gives way to the nearest straight line in its argument, or a steep tanh to a step."""
    x, weights = site.fit.work[VALUE, site.node + 1], site.pull**2 / (site.pull @ site.pull)
    function, (offset, *rest), power, _ = site.part
    if (function, power, len(rest)) == ("tanh", 1, 1) and not offset.factors and np.mean(np.abs(x) > 3) > 0.95:
        slope, factors = rest[0]
        step, sign = Factor("step", (Term(1.0, factors),), 1.0, -offset.coefficient / slope), math.copysign(1, slope)
        yield site.put((Term(-sign), Term(2 * sign, (step,))))
    middle = float(weights @ x)
    slope = float(weights * (x - middle) @ site.values / (weights @ (x - middle) ** 2))
    yield site.put((Term(float(weights @ site.values) - slope * middle), *scaled(site.part.argument, slope)))


def _gather(site: Site) -> Proposals:
    """a b + a c becomes a (b + c)."""
    counts = Counter(factor for term in site.own for factor in term.factors)
    shared = [factor for factor, count in counts.items() if count > 1]
    for at in site.rng.permutation(len(shared))[:_PROPOSALS]:
        having = [term for term in site.own if shared[at] in term.factors]
        common = tuple(f for f in having[0].factors if all(f in term.factors for term in having))
        rest = tuple(Term(c, tuple(f for f in factors if f not in common)) for c, factors in having)
        others = tuple(term for term in site.own if term not in having)
        yield site.put((*others, Term(1.0, (*common, Factor("sum", rest)))))


def _expand(site: Site) -> Proposals:
    coefficient, factors = site.part
    for at, factor in enumerate(factors):
        if factor.function == "sum" and factor.power == 1:
            rest = factors[:at] + factors[at + 1 :]
            yield site.put(tuple(Term(coefficient * c, rest + own) for c, own in factor.inner))


class Edit(NamedTuple):
    name: str
    sites: Kind
    propose: Callable[[Site], Proposals]


def _with_banks(name: str, sites: Kind, propose: Callable[..., Proposals], banks: Any = FACTORS) -> list[Edit]:
    return [Edit(f"{name} {bank}", sites, partial(propose, bank)) for bank in banks]


_PRODUCTS = "powers", "pairs", "triples"
_POWER_CHANGES: dict[str, Callable[[float], float]] = {
    "raise": lambda power: math.floor(power) + 1.0,
    "lower": lambda power: math.ceil(power) - 1.0,
    "raise half": lambda power: _to_half(power + 0.5),
    "lower half": lambda power: _to_half(power - 0.5),
    "invert": lambda power: -power,
    "free": lambda power: power if power % 0.5 else power + _NUDGE,
    "round": _to_half,
}
EDITS = [
    *_with_banks("add", SUMS, _add),
    *_with_banks("replace", Kind.TERM, _replace),
    *_with_banks("swap", BASES | Kind.FLAG, _replace),
    *_with_banks("multiply", TERMS, _multiply),
    *_with_banks("branch", Kind.TERM, partial(_modulate, _MODULATIONS["branch"])),
    *_with_banks(
        "grow", Kind.WHOLE | Kind.TERM, partial(_modulate, _MODULATIONS["grow"]), [*_PRODUCTS, "decays", "waves"]
    ),
    *(
        edit
        for name in ("divide", "root", "decay")
        for edit in _with_banks(name, Kind.WHOLE | TERMS, partial(_modulate, _MODULATIONS[name]), _PRODUCTS)
    ),
    *_with_banks("open", BASES | Kind.FLAG, _open, [*_PRODUCTS, "waves"]),
    *(Edit(name, BASES, partial(_repower, change)) for name, change in _POWER_CHANGES.items()),
    *(
        Edit(f"bend {function}", Kind.WHOLE | Kind.TERM | BASES, partial(_bend, function))
        for function in ("sum", "exp", "log", "tanh", "sin", "max", "min")
    ),
    *(Edit(f"recast {function}", NESTED, partial(_recast, function)) for function in ("exp", "sum")),
    Edit("recast root", Kind.FUNCTION, _root),
    Edit("loosen", TERMS, _loosen),
    *_with_banks("reshape", Kind.TERM, partial(_reshape, _MODULATIONS["decay"]), [*_PRODUCTS, "brackets"]),
    *_with_banks("reshape", Kind.TERM, partial(_reshape, _MODULATIONS["grow"]), ["waves", "decays"]),
    *_with_banks("refactor", Kind.TERM, _refactor, ["curves", "mixes", "decays", "waves"]),
    Edit("decay brackets", Kind.WHOLE | TERMS, partial(_modulate, _MODULATIONS["decay"], "brackets")),
    Edit("drop", TERMS, _drop),
    Edit("freeze", Kind.TERM | BASES | Kind.FLAG, _freeze),
    Edit("unwrap", NESTED, _unwrap),
    Edit("straighten", NESTED, _straighten),
    Edit("gather", SUMS, _gather),
    Edit("expand", Kind.TERM, _expand),
]
