"""Banks of candidate factors, each evaluated once, so that one matrix product scores a whole bank for an edit."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ensemble_automator.explain.algebra import tidy
from ensemble_automator.explain.expression import FUNCTIONS, Factor, Sum, Term, alone, size
from ensemble_automator.explain.fitting import Sample

Product = tuple[Factor, ...]


class Candidate(NamedTuple):
    """function(weight * first + second_weight * second, knot) ^ power, where () stands for 1."""

    first: Product
    function: str = "sum"
    weight: float = 1.0
    second: Product = ()
    second_weight: float = 0.0
    power: float = 1.0
    knot: float = 0.0

    @property
    def terms(self) -> Sum:
        argument = Term(self.weight, self.first), Term(self.second_weight, self.second)
        return alone(Factor(self.function, argument, self.power, self.knot))


class Bank(NamedTuple):
    candidates: list[Candidate]
    sizes: np.ndarray
    means: np.ndarray  # in units of the spreads
    spreads: np.ndarray
    values: np.ndarray  # (candidates, n) float32, standardised
    squares: np.ndarray

    def column(self, at: int) -> np.ndarray:
        return (self.values[at] + self.means[at]) * self.spreads[at]


class Banks:
    """Built on first use, with at most `most` candidates each. The sample's earlier inputs are favoured."""

    def __init__(self, sample: Sample, rng: np.random.Generator, most: int) -> None:
        self._sample, self._rng, self._most = sample, rng, most
        self._built: dict[str, Bank] = {}
        self._values: dict[Product, np.ndarray] = {(): np.ones(len(sample.target))}
        self._sizes: dict[object, int] = {}
        inputs = sample.inputs
        ends = (inputs == inputs.min(axis=1, keepdims=True)) | (inputs == inputs.max(axis=1, keepdims=True))
        self.is_flag: list[bool] = ends.all(axis=1).tolist()  # two values, which no function can bend
        self._numbers = [at for at, flag in enumerate(self.is_flag) if not flag]
        self.positive = [at for at in self._numbers if sample.box[at][0] > 0][:7]  # those given free powers
        self.logarithms = np.log(inputs[self.positive])

    def __getitem__(self, name: str) -> Bank:
        """The bank of the method of that name."""
        if name not in self._built:
            self._built[name] = self._build(list(getattr(self, name)()))
        return self._built[name]

    def _some(self, count: int, places: list[tuple[int, ...]]) -> list[int]:
        """Positions in `places`, each of which lists the inputs that a candidate uses."""
        self._sample.work += 2 * len(places)
        if len(places) <= count:
            return list(range(len(places)))
        lateness = np.log([sum(each) + 3 for each in places]) * 2
        return sorted(np.argsort(lateness - self._rng.gumbel(size=len(places)))[:count].tolist())

    def _build(self, candidates: list[Candidate]) -> Bank:
        places = [tuple([f.argument for f in c.first + c.second]) for c in candidates]
        candidates = [candidates[at] for at in self._some(self._most, places)]  # type: ignore[arg-type]
        values = np.empty((len(candidates), len(self._sample.target)))
        for out, (first, function, weight, second, second_weight, power, knot) in zip(values, candidates, strict=True):
            argument = self._of(first) if weight == 1 else weight * self._of(first)
            base = FUNCTIONS[function](argument + second_weight * self._of(second) if second_weight else argument, knot)
            out[:] = base if power == 1 else base**power
        self._sample.work += 100 + len(values) * (10 + 0.015 * values.shape[1])
        means = values.mean(axis=1)
        values -= means[:, None]
        spreads = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
        spreads[[not c.first for c in candidates]] = 1
        kept = np.flatnonzero((spreads > 1e-12 * np.abs(means)) & (spreads < np.inf))
        candidates, spreads = [candidates[at] for at in kept], spreads[kept]
        standard = (values[kept] / spreads[:, None]).astype(np.float32)
        sizes = np.array([self._size(c) for c in candidates])
        return Bank(candidates, sizes, means[kept] / spreads, spreads, standard, standard**2)

    def _size(self, c: Candidate) -> int:
        powers = tuple([f.power == 1 for f in c.first + c.second])
        like = c.function, powers, len(c.first), c.weight == 1, c.second_weight == 0, c.power == 1
        if like not in self._sizes:
            self._sizes[like] = size(tidy(c.terms, rescale=True))
        return self._sizes[like]

    def _of(self, factors: Product) -> np.ndarray:
        if factors not in self._values:
            last = factors[-1]
            alone = len(factors) == 1
            self._values[factors] = (
                self._sample.inputs[last.argument] ** last.power
                if alone
                else self._of(factors[:-1]) * self._of((last,))
            )
        return self._values[factors]

    def _powers(self, at: int, powers: tuple[float, ...]) -> list[Factor]:
        low, high = self._sample.box[at]
        if self.is_flag[at]:
            return [Factor("input", at)]
        return [Factor("input", at, p) for p in powers if (p > 0 or not low <= 0 <= high) and (low >= 0 or not p % 1)]

    def _products(self, count: int, powers: tuple[float, ...], most: int) -> list[Product]:
        choices = [self._powers(at, powers) for at in range(len(self.is_flag))]
        groups = list(combinations(range(len(choices)), count))
        found = [each for at in self._some(most, groups) for each in product(*(choices[i] for i in groups[at]))]
        return [found[at] for at in self._some(most, [tuple([f.argument for f in p]) for p in found])]  # type: ignore

    @cached_property
    def _quantiles(self) -> np.ndarray:
        """(inputs, 9)"""
        return np.quantile(
            self._sample.inputs, [0.03, 0.1, 0.22, 0.36, 0.5, 0.64, 0.78, 0.9, 0.97], 1, method="lower"
        ).T

    def _singles(self) -> Iterator[tuple[int, Product, float]]:
        """Each number's position, product and spread."""
        return ((at, (Factor("input", at),), float(self._sample.inputs[at].std()) or 1.0) for at in self._numbers)

    def powers(self) -> Iterator[Candidate]:
        yield Candidate(())
        yield from map(Candidate, self._products(1, (1.0, 2.0, -1.0, 0.5, -2.0, -0.5, 3.0), self._most))

    def pairs(self) -> Iterator[Candidate]:
        return map(Candidate, self._products(2, (1.0, -1.0, 2.0, -2.0, 0.5), self._most))

    def triples(self) -> Iterator[Candidate]:
        few = len(self.is_flag) <= 4
        return map(Candidate, self._products(3, (1.0, -1.0, 2.0, -2.0) if few else (1.0, -1.0), self._most))

    def knots(self) -> Iterator[Candidate]:
        for at, x, _ in self._singles():
            for knot in sorted(set(self._quantiles[at].tolist())):
                yield from (Candidate(x, function, knot=knot) for function in ("max", "min", "step"))
                yield Candidate(x, "abs", second_weight=-knot)

    def curves(self) -> Iterator[Candidate]:
        for at, x, spread in self._singles():
            low, high = self._sample.box[at]
            if low > 0:
                yield Candidate(x, "log")
            for reach in (0.1 * spread, spread):
                yield Candidate(x, "log", second_weight=reach - low)
                yield Candidate(x, second_weight=reach - low, power=-1.0)
                yield Candidate(x, second_weight=-reach - high, power=-1.0)
            yield from (Candidate(x, "exp", rate / spread) for rate in (-3, -1, -0.3, 0.3, 1))
            for middle in sorted(set(self._quantiles[at, 1::2].tolist())):
                yield Candidate(x, second_weight=-middle, power=2.0)
                yield Candidate(x, "tanh", 1.5 / spread, (), -1.5 * middle / spread)

    def mixes(self) -> Iterator[Candidate]:
        for (i, x, spread), (j, y, other) in combinations(self._singles(), 2):
            ratio, positive = spread / other, min(self._sample.box[i][0], self._sample.box[j][0]) > 0
            for weight, power in product((ratio, -ratio), (1.0, 2.0)):
                yield Candidate(x, "sum", 1.0, y, weight, power)
            yield Candidate(x, "abs", 1.0, y, -ratio)
            if positive:
                yield from (Candidate(x, "sum", 1.0, y, ratio * times, -1.0) for times in (0.3, 1, 3))
                squares = (Factor("input", i, 2.0),), (Factor("input", j, 2.0),)
                yield from (Candidate(squares[0], "sum", 1.0, squares[1], ratio * ratio, p) for p in (0.5, -0.5, -1.0))
            for gap in (
                self._sample.box[i][0] - self._sample.box[j][1],
                self._sample.box[j][0] - self._sample.box[i][1],
            ):
                if gap > 0:
                    yield Candidate(x, "sum", 1.0, y, -1.0, -1.0)

    def _arguments(self) -> list[Product]:
        """Short products, to go inside a function."""
        found = self._products(1, (1.0, -1.0, 2.0), self._most // 12) + self._products(2, (1.0, -1.0), self._most // 8)
        return found + self._products(3, (1.0, -1.0), self._most // 12)

    def decays(self) -> Iterator[Candidate]:
        for m in self._arguments():
            rate = float(1 / np.abs(self._of(m)).mean())
            yield from (Candidate(m, "exp", -rate * times) for times in (0.5, 2))
            if all(self._sample.box[f.argument][0] >= 0 for f in m):  # type: ignore[index]
                yield Candidate(m, "sum", rate, (), 1.0, -1.0)
                yield Candidate(m, "log", 3 * rate, (), 1.0)
                yield Candidate(m, "log")

    def brackets(self) -> Iterator[Candidate]:
        """Logarithms of sums. Added to the logarithm of a term, one multiplies it by a power of its sum."""
        box = self._sample.box
        squared = self._products(2, (2.0, -2.0), self._most // 20) + self._products(3, (1.0, -2.0), self._most // 20)
        for m in dict.fromkeys(self._arguments() + squared):
            ends = np.array([np.power(box[f.argument], f.power) for f in m])  # type: ignore[index]
            if ends.min() >= 0:
                yield Candidate(m, "log", float(1 / self._of(m).mean()), (), 1.0)
                yield Candidate(m, "log", float(-0.7 / ends.max(axis=1).prod()), (), 1.0)

    def waves(self) -> Iterator[Candidate]:
        for function in ("sin", "cos"):
            for _, x, spread in self._singles():
                rates = [1.0, 2.0, 3.0] * (spread < 10) + (np.geomspace(0.5, 12, 13) / spread).tolist()
                yield from (Candidate(x, function, rate) for rate in rates)
            for m in self._products(2, (1.0, -1.0), self._most // 16):
                spread = float(self._of(m).std()) or 1.0
                yield from (Candidate(m, function, rate) for rate in (0.7 / spread, 1.5 / spread, 1.0, 2.0))
            for (_, x, _), (_, y, _) in combinations(list(self._singles())[:6], 2):
                yield from (Candidate(x, function, 1.0, y, sign) for sign in (1.0, -1.0))


FACTORS = "powers", "pairs", "triples", "knots", "curves", "mixes", "decays", "waves"
