"""One search: a walk through edits that keeps the best expression of each size, and restarts when it is stuck."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ensemble_automator.explain import solver
from ensemble_automator.explain.algebra import shape, tidy
from ensemble_automator.explain.banks import Banks
from ensemble_automator.explain.edits import EDITS, MOST_POWER, Kind, Site, kinds_of
from ensemble_automator.explain.expression import Factor, Sum, Term, is_finite, size
from ensemble_automator.explain.fitting import EXACT, Fit, Sample, with_constant, with_steps_placed
from ensemble_automator.explain.simplifying import pruned

NODE_COST = 3.0  # what a unit of complexity must earn, in rows * log(error)
SPARE_NODES = 12  # a walk may pass through expressions this far over the size limit
SPARE_COST = 0.04  # of each such node, in log(error)
MOST_SPREAD = 15  # of a term, in spreads of the target
LEAST_VARIATION = 0.04  # of a term with a function in it, as a share of its mean
STEPS = 10  # of fitting, for each edit
MOST_TRIES = 2  # of one shape, so that a restart does not retrace its steps
# A restart begins from the record with a part removed or bent, from a promising short expression, from a product of
# powers of all the inputs, or from nothing.
_ORIGINS = {"best": 0.25, "short": 0.5, "product": 0.15, "nothing": 0.1}
# Until the next restart, a node costs this share more of what one has earned. A thrifty walk takes only large gains.
_THRIFTS = 0.0, 0.04, 0.1
_VISIT = 2  # an expression counts as this many nodes longer for each restart from it
_OUTDONE = 6  # a walk restarts when an expression this much shorter is known to fit as well
ACTIONS = [edit.name for edit in EDITS]
_SITES = [edit.sites for edit in EDITS]
ALLOWED = np.array([[bool(kind & sites) for sites in _SITES] for kind in Kind])  # (kinds, actions)
_ROW = {kind: row for row, kind in enumerate(Kind)}
_NOTHING = (Term(0.0),)
_SHORTER = "straighten", "gather", "freeze", "unwrap", "round", "replace knots", "replace curves", "replace pairs"
_SHORTENING = [ACTIONS.index(name) for name in (*_SHORTER, "replace powers", "refactor decays", "swap powers")]
_SHAKES = [at for at, name in enumerate(ACTIONS) if name in ("drop", "freeze", "unwrap")]
_JUMPS = [at for at, name in enumerate(ACTIONS) if name.split()[0] in ("bend", "recast", "invert", "gather", "expand")]


class State(NamedTuple):
    fit: Fit
    score: float  # log(error), plus the cost of the complexity


class Policy(Protocol):
    caution: float  # the tries after which a gain of 1 in the logarithm of the error is taken

    def order(self, walk: Walk) -> Iterable[tuple[int, int]]:
        """The nodes and actions to try on `walk.state`."""


def _cancels(fit: Fit) -> bool:
    """Whether it fits by small differences between large numbers, which no reader could follow."""
    for node, path in enumerate(fit.paths):
        if len(path) == 1 and fit.parts[node].factors:
            values = fit.work[solver.VALUE, node]
            mean = values.sum() / len(values)
            variance = values @ values / len(values) - mean**2
            is_plain = not any(factor.inner or factor.power % 0.5 for factor in fit.parts[node].factors)
            if variance * fit.numbers[node, 0] ** 2 > MOST_SPREAD**2:
                return True
            if not is_plain and variance < (LEAST_VARIATION * mean) ** 2:
                return True
    return False


class Walk:
    def __init__(self, sample: Sample, max_size: int, trigonometry: bool, budget: float, rng: np.random.Generator):
        self.sample, self.max_size, self.budget, self.rng = sample, max_size, budget, rng
        self.banks = Banks(sample, rng, int(np.clip(0.5 * math.sqrt(budget), 60, 600)))
        self.node_cost = NODE_COST / len(sample.target)
        self._usable = np.array([trigonometry or name.split()[-1] not in ("waves", "sin") for name in ACTIONS])
        self._front: dict[int, tuple[float, Sum]] = {}  # by size: the least error, and its expression
        self.history = np.zeros((3, len(ACTIONS)))  # how often each action was tried, improved, and set a record
        self._met: dict[object, tuple[float, int, Sum]] = {}  # by shape: log(error), complexity and expression
        self._visits: Counter[object] = Counter()
        self._tried: Counter[object] = Counter()
        self.thrift = 0.02
        self.age = 0  # edits since the last restart
        self.record_at = 0.0  # the work done when the record was set
        self.last = len(ACTIONS) - 1
        first = self._settled(_NOTHING)
        assert first
        self.record = first
        self._move(first)

    def _price(self, error: float, complexity: int, nodes: int) -> float:
        return math.log(error) + self.node_cost * complexity + SPARE_COST * max(nodes - self.max_size, 0)

    def _standing(self, state: State) -> float:
        return state.score + self.thrift * state.fit.complexity

    def _rough_standing(self, fit: Fit) -> float:
        return self._price(fit.error, fit.complexity, fit.size) + self.thrift * fit.complexity

    def _settled(self, terms: Sum, near: Fit | None = None) -> State | None:
        """The state of a fitted expression, if it is allowed."""
        terms = with_constant(tidy(terms, rescale=True))
        self.sample.work += 9 * (nodes := size(terms))
        if nodes > self.max_size + SPARE_NODES or not is_finite(terms, self.sample.box):
            return None
        fit = Fit(terms, self.sample, 0, near=near)
        if not fit.error < math.inf or not fit.unseen_error < math.inf:
            return None
        if any(isinstance(part, Factor) and abs(part.power) > MOST_POWER for part in fit.parts):
            return None
        if _cancels(fit):
            return None
        met = math.log(fit.unseen_error), fit.complexity, fit.terms
        if (key := shape(terms)) not in self._met or met[0] < self._met[key][0]:
            self._met[key] = met
        if fit.unseen_error < self._front.get(nodes, (math.inf,))[0]:
            self._front[nodes] = fit.unseen_error, fit.terms
        return State(fit, self._price(fit.unseen_error, fit.complexity, nodes))

    def _attempt(self, node: int, action: int, rival: State | None) -> State | None:
        """The state that an edit leads to, if it is better than the `rival`."""
        now, cost = self.state.fit, self.node_cost + self.thrift
        standing = self._standing(rival) - 0.3 * self.node_cost if rival else math.inf
        self.sample.work += 45
        for proposal in EDITS[action].propose(Site(now, node, self.banks, self.rng, cost, self._scans)):
            terms = with_constant(tidy(proposal))
            key, nodes = shape(terms), size(terms)
            self.sample.work += 30 + 5 * nodes
            if (rival and self._tried[key] >= MOST_TRIES) or nodes > self.max_size + SPARE_NODES + 4:
                continue
            self._tried[key] += 1
            fewest = min(nodes - 3, now.size + 2)  # tidying and pruning may yet save some
            least = fewest + (now.complexity - now.size) // 2
            margin = standing - self._price(now.unseen_error / now.error, least, fewest) - self.thrift * least
            fit = Fit(terms, self.sample, STEPS, goal := math.exp(min(margin, 9)), now)
            if not fit.error < goal:
                return None
            fit = with_steps_placed(fit)
            if rival and (shorter := pruned(fit, cost, nodes - self.max_size, SPARE_COST)):
                refit = Fit(with_constant(tidy(shorter)), self.sample, STEPS, near=fit)
                fit = min(fit, refit, key=self._rough_standing)
            state = self._settled(fit.terms, fit)
            return state if state and self._standing(state) < standing else None
        return None

    def _move(self, state: State) -> None:
        self.state = state
        self._scans: dict[object, Any] = {}
        self.kinds = [_ROW[kind] for kind in kinds_of(state.fit, self.banks)]
        self.allowed = ALLOWED[self.kinds] & self._usable  # (nodes, actions)
        self.sample.work += 65
        if state.score < self.record.score and state.fit.size <= self.max_size:
            self.record, self.record_at = state, self.sample.work
            self.history[2, self.last] += 1

    @property
    def useful(self) -> list[Sum]:
        """From short to long, each expression that fits better than all shorter ones."""
        least, found = math.inf, []
        for _, (error, terms) in sorted(self._front.items()):
            if error < least:
                least = error
                found.append(terms)
        return found

    def adopt(self, expressions: list[Sum]) -> None:
        """Starts from what a walk on other rows found."""
        for terms in expressions:
            fit = Fit(terms, self.sample, STEPS)
            if state := self._settled(fit.terms, fit):
                self._move(state)
        self._move(self.record)

    def _promising(self, cost: float) -> Sum:
        """The best expression met so far if each node had this cost, with a further cost for each earlier visit."""
        self.sample.work += 0.4 * len(self._met)
        key = min(
            self._met, key=lambda key: self._met[key][0] + cost * (self._met[key][1] + _VISIT * self._visits[key])
        )
        self._visits[key] += 1
        return self._met[key][2]

    def _force(self, actions: list[int]) -> None:
        for node, at in self.rng.permutation(np.argwhere(self.allowed[:, actions]))[:4].tolist():
            if state := self._attempt(node, actions[at], None):
                self._move(state)
                return

    def _restart(self) -> None:
        origin = self.rng.choice(list(_ORIGINS), p=list(_ORIGINS.values()))
        # What a node has earned on average: far more for a formula than for a noisy table.
        worth = max(-math.log(self.record.fit.error), 0) / self.record.fit.complexity + self.node_cost
        self.age, self.thrift = 0, worth * self.rng.choice(_THRIFTS)
        self.sample.work += 200
        if origin == "best":
            self._move(self.record)
            for _ in range(self.rng.integers(1, 3)):
                self._force(_JUMPS if self.rng.random() < 0.3 else _SHAKES)
            return
        terms = self._promising(worth * self.rng.uniform(0.1, 1)) if origin == "short" else _NOTHING
        self._move(self._settled(terms) or self.record)
        if origin == "product":
            self._force([ACTIONS.index("loosen")])

    @property
    def _is_outdone(self) -> bool:
        fit = self.state.fit
        return any(error < fit.error and nodes < fit.size - _OUTDONE for nodes, (error, _) in self._front.items())

    def step(self, policy: Policy) -> None:
        """Takes the best of the edits tried, or restarts if none improves. A large gain is taken sooner."""
        self.best, last = self.state, 0
        for count, (node, action) in enumerate(policy.order(self), 1):
            self.history[0, action] += 1
            if state := self._attempt(node, action, self.best):
                self.best, last = state, action
            if count * math.sqrt(self.gain) > policy.caution or self.is_over:
                break
        if self.best is not self.state:
            self.last, self.age = last, self.age + 1
            self.history[1, last] += 1
            self._move(self.best)
            if self.age > 1 and self._is_outdone:
                self._restart()
        elif not self.is_over:
            self._restart()

    @property
    def gain(self) -> float:
        """Of the best edit so far."""
        return self._standing(self.state) - self._standing(self.best)

    @property
    def is_over(self) -> bool:
        work, exact = self.sample.work, self.record.fit.error < 10 * EXACT
        return work >= self.budget or (exact and work > 2 * self.record_at + 0.05 * self.budget)

    def _shorten(self) -> None:
        """Tries on the record every edit that could shorten it, which no policy need have thought worth its time."""
        self.thrift, end = 0.0, self.sample.work + 0.08 * self.budget
        self._tried.clear()
        while self.sample.work < end:
            self._move(self.record)
            options = np.argwhere(self.allowed[:, _SHORTENING].T).tolist()
            tried = (self._attempt(node, _SHORTENING[at], self.state) for at, node in options if self.sample.work < end)
            if not (state := next((each for each in tried if each and each.fit.size <= self.max_size), None)):
                return
            self._move(state)

    def run(self, policy: Policy) -> Walk:
        while not self.is_over:
            self.step(policy)
        self._shorten()
        return self
