"""Runs a walk under the actor, and notes what it saw, chose and earned."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from ensemble_automator.experiments.actor.problems import draw_problem
from ensemble_automator.explain.fitting import Fit, Sample
from ensemble_automator.explain.inputs import widened
from ensemble_automator.explain.policies import WALK_FEATURES, Learned
from ensemble_automator.explain.solver import VALUE
from ensemble_automator.explain.walk import ACTIONS, Walk

EPISODE_WORK = 400_000
# A gain that sets no record earns this share. Records alone are too rare to show the way to them.
STEP_SHARE = 0.3
FLOOR = 0.03  # of the noise's variance: an error below this is no better


@dataclass
class Step:
    """One state, and the actions tried on it."""

    sites: np.ndarray
    actions: np.ndarray
    allowed: np.ndarray
    tried: list[int] = field(default_factory=list)
    # For each try: what the critic is told before it, the work that it took, and its reward.
    situations: list[list[float]] = field(default_factory=list)
    works: list[float] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class _Episode(Learned):
    sharpness = 1.0

    def __init__(self, weights: dict[str, np.ndarray], seed: list[int]) -> None:
        super().__init__(weights)
        rng = np.random.default_rng(seed)
        self.problem = problem = draw_problem(rng)
        target = problem.truth + rng.normal(0, problem.noise, len(problem.truth))
        sample = Sample(problem.inputs, target, [widened(row.min(), row.max()) for row in problem.inputs])
        self.steps: list[Step] = []
        self._merits: dict[Fit, float] = {}
        self._node_cost = 0.005 if problem.is_table else 0.06
        self.walk = Walk(sample, 40, not problem.is_table or rng.random() < 0.4, 2.5 * EPISODE_WORK, rng)

    def _merit(self, fit: Fit) -> float:
        """How near an expression is to the truth, which only training knows, and how simple."""
        if fit not in self._merits:
            error = np.mean((fit.work[VALUE, 0] - self.problem.truth) ** 2) + FLOOR * self.problem.noise**2
            self._merits[fit] = float(-np.log(error) - self._node_cost * fit.complexity)
        return self._merits[fit]

    def _earned(self) -> float:
        """By the best edit so far."""
        walk, merit = self.walk, self._merit(self.walk.best.fit)
        record = (merit - self._merit(walk.record.fit)) * (walk.best.score < walk.record.score)
        return record + STEP_SHARE * (merit - self._merit(walk.state.fit))

    def order(self, walk: Walk) -> Iterator[tuple[int, int]]:
        sites, actions, order = self.choose(walk)
        self.steps.append(step := Step(sites, actions, walk.allowed))
        for place in order.tolist():
            # Only the critic knows how much of the error is noise.
            left = [np.log(state.fit.error / self.problem.noise**2) for state in (walk.record, walk.best)]
            earned, work, count = self._earned(), walk.sample.work, len(step.tried)
            known = [left[0] / 4, min(left[0], 1), left[1] / 4, earned, np.log1p(count) / 2, walk.best.fit.size / 30]
            step.tried.append(place)
            step.situations.append([*sites[0, -WALK_FEATURES:].tolist(), *known, self.problem.is_table])
            try:
                yield divmod(place, len(ACTIONS))
            finally:  # the walk may ask for no more
                step.works.append(walk.sample.work - work)
                step.rewards.append(self._earned() - earned)

    def play(self) -> list[Step]:
        walk = self.walk
        while walk.sample.work < EPISODE_WORK:
            walk.step(self)
            if walk.record.fit.error < 1.03 * self.problem.noise**2 and walk.sample.work > walk.record_at + 30_000:
                break
        return self.steps


def play(weights: dict[str, np.ndarray], seed: list[int]) -> list[Step]:
    with np.errstate(all="ignore"), threadpool_limits(1):
        return _Episode(weights, seed).play()
