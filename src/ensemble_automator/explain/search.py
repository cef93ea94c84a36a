"""Finds the best equation of each size for some outputs: screens the inputs, runs the walks, and finishes them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from ensemble_automator.explain.algebra import renumbered, tidy
from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.expression import Span, Sum, Term, evaluate, is_finite, size
from ensemble_automator.explain.fitting import EXACT, Fit, Sample, with_constant, with_steps_placed
from ensemble_automator.explain.inputs import inputs_of, read, rounded_outwards
from ensemble_automator.explain.policies import POLICIES
from ensemble_automator.explain.powers import search_powers
from ensemble_automator.explain.screening import Screen
from ensemble_automator.explain.sharing import SharedTerms
from ensemble_automator.explain.simplifying import pruned, rounded
from ensemble_automator.explain.walk import NODE_COST, STEPS, Walk

EFFORT = 920_000  # the work of the walks at an effort of 1
MAX_SIZE = 200
MAX_ROWS = 6_000  # that screen the inputs, fit the final numbers and choose the pick
MAX_CELLS = 3_000_000  # of the inputs, while they are screened
WALK_ROWS = 1_000  # with more, a walk on half as many leads to one on twice as many
LEAST_GAIN = 0.002  # however many rows there are, a unit of complexity must cut the error by this share
UNLIMITED = -math.inf, math.inf


@dataclass(frozen=True)
class Search:
    max_size: int = 40
    effort: float = 1.0  # for each output
    restarts: int = 1  # independent walks, which share the effort
    policy: Literal["learned", "random", "greedy"] = "learned"
    form: Literal["any", "powers"] = "any"
    trigonometry: bool = True
    seed: int = 0
    limits: Span = UNLIMITED  # of the outputs, which may lie on them
    slack: float = 0.0  # the R² that the pick may give up to be shorter


def restarts_for(effort: float) -> int:
    return max(round(effort / 2), 1)


class Ladder(NamedTuple):
    equations: list[Equation]  # from short to long, each better than the last
    pick: int
    score: float  # of the pick: the logarithm of its error on unseen rows as a share of the variance, and its cost

    @property
    def picked(self) -> Equation:
        return self.equations[self.pick]


class Job(NamedTuple):
    search: Search
    seed: list[int]
    inputs: np.ndarray  # (d, n)
    box: list[Span]
    target: np.ndarray


class _Found(NamedTuple):
    size: int
    error: float  # as a share of the variance
    score: float
    terms: Sum


def spread(values: np.ndarray) -> float:
    peak = float(np.abs(values).max()) or 1.0
    return float((values / peak).std()) * peak


def _sample(inputs: np.ndarray, target: np.ndarray, box: list[Span], search: Search) -> tuple[Sample, float]:
    """With the target in units of its spread, and that unit."""
    unit = spread(target)
    return Sample(inputs, target / unit, box, (search.limits[0] / unit, search.limits[1] / unit)), unit


def _walked(job: Job, whole: Sample, budget: float, rng: np.random.Generator) -> list[Sum]:
    search, count = job.search, len(job.target)
    stages = [(count, 1.0)] if count <= WALK_ROWS else [(WALK_ROWS // 2, 0.55), (2 * WALK_ROWS, 0.45)]
    order, found = rng.permutation(count), list[Sum]()
    for rows, share in stages:
        some = order[:rows]
        sample = Sample(np.ascontiguousarray(whole.inputs[:, some]), whole.target[some], whole.box, whole.limits)
        walk = Walk(sample, search.max_size, search.trigonometry, share * budget, rng)
        walk.adopt(found)
        found = list(dict.fromkeys([*walk.run(POLICIES[search.policy]()).useful, walk.record.fit.terms]))
    return found


def _finished(terms: Sum, sample: Sample, unit: float) -> _Found | None:
    """Fitted to all the rows, and rounded."""
    cost = max(NODE_COST / len(sample.target), LEAST_GAIN)
    start = Fit(terms, sample, 0)
    fit = Fit(terms, sample, 3 * STEPS, near=start)
    options = [start, fit := with_steps_placed(fit)] if fit.error < math.inf else []
    if options and (shorter := pruned(fit, cost)):
        options.append(Fit(with_constant(tidy(shorter)), sample, STEPS, near=fit))
    tidied = (Fit(with_constant(tidy(each.terms, rescale=True)), sample, 0, near=each) for each in options)
    safe = [each for each in tidied if each.error < math.inf and is_finite(each.terms, sample.box)]
    if not safe:
        return None
    fit = min(safe, key=lambda each: math.log(each.unseen_error) + cost * each.complexity)
    terms = rounded(fit, unit)
    score = math.log(fit.unseen_error) + cost * (fit.complexity + size(terms) - fit.size)
    return _Found(size(terms), fit.unseen_error, score, terms) if is_finite(terms, sample.box) else None


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def run_job(job: Job) -> list[_Found]:
    """One restart. Its result does not depend on where it runs."""
    search, rng = job.search, np.random.default_rng(job.seed)
    budget, unit = EFFORT * search.effort / search.restarts, spread(job.target)
    # The matrices are small, so more threads would only wait for each other.
    with np.errstate(all="ignore"), _threads().limit(limits=1):
        if search.form == "powers" and job.box:
            some = slice(MAX_CELLS // (21 * len(job.box)))
            sums = search_powers(job.inputs[:, some], job.target[some], job.box, search.max_size, budget, rng)
            errors = [float(np.mean(((evaluate(s, job.inputs) - job.target) / (unit or 1)) ** 2)) + EXACT for s in sums]
            return [_Found(size(s), error, math.log(error), s) for s, error in zip(sums, errors, strict=True)]
        if not np.ptp(job.target):
            return [_Found(1, EXACT, math.log(EXACT), (Term(float(job.target[0])),))]
        sample, unit = _sample(job.inputs, job.target, job.box, search)
        expressions = _walked(job, sample, budget, rng) if job.box else [(Term(0.0),)]
        found = (_finished(terms, sample, unit) for terms in expressions if size(terms) <= search.max_size + 4)
        return [each for each in found if each and each.size <= search.max_size]


def _rungs(found: list[_Found], slack: float) -> tuple[list[_Found], int]:
    best = min(found, key=lambda each: (each.score, each.size))
    rungs: list[_Found] = []
    for each in sorted(found, key=lambda each: (each.size, each is not best, each.error)):
        if each is best:
            rungs = [*(rung for rung in rungs if rung.error > best.error), best]
        elif not rungs or (each.size > rungs[-1].size and each.error < rungs[-1].error):
            rungs.append(each)
    return rungs, next(at for at, rung in enumerate(rungs) if rung.error <= best.error + slack)


def _limits(target: np.ndarray, error: float, search: Search) -> Span:
    """The closer the fit, the further it is trusted beyond the outputs seen."""
    low, high = float(target.min()), float(target.max())
    room = (high - low) * min(0.03 / math.sqrt(error), 10)
    low, high = rounded_outwards(low - room, high + room)
    return max(low, search.limits[0]), min(high, search.limits[1])


def find_equations(
    rows: pd.DataFrame,
    outputs: np.ndarray,
    search: Search,
    map: Callable[[Any, list[Job]], Iterable[list[_Found]]] = map,
) -> list[Ladder]:
    """A ladder for each column of `outputs` (n, k). Float columns of `rows` are numbers, and the others categories.

    `map` may run the restarts in parallel.
    """
    inputs = inputs_of(rows)
    count = int(np.clip(MAX_CELLS // max(len(inputs), 1), WALK_ROWS, MAX_ROWS))
    some = np.random.default_rng(search.seed).permutation(len(rows))[:count]
    values, jobs, chosen = read(inputs, rows.iloc[some]), list[Job](), list[list[int]]()
    with _threads().limit(limits=1):
        screen = Screen(values) if search.form == "any" else None
        for number, target in enumerate(outputs[some].T):
            used = screen(target / (spread(target) or 1)) if screen else list(range(len(inputs)))
            job = Job(search, [], values[used], [inputs[at].span for at in used], target.astype(np.float64))
            jobs += [job._replace(seed=[search.seed, number, restart]) for restart in range(search.restarts)]
            chosen.append(used)
    results, ladders, shared = iter(map(run_job, jobs)), [], SharedTerms()
    for used, output in zip(chosen, outputs.T, strict=True):
        rungs, pick = _rungs([each for _ in range(search.restarts) for each in next(results)], search.slack)
        sums = [renumbered(rung.terms, used.__getitem__) for rung in rungs]
        if len(chosen) > 1 and np.ptp(output[some]):
            with np.errstate(all="ignore"):
                sample, unit = _sample(values, output[some], [each.span for each in inputs], search)
                sums[pick] = shared.adopt(tidy(sums[pick]), sample, unit)
        limits = (_limits(output, rung.error, search) for rung in rungs)
        equations = [Equation.of(terms, inputs, values, own) for terms, own in zip(sums, limits, strict=True)]
        if search.form == "powers":  # it has no scale of its own, so a limit would hide how far off it is
            equations = [replace(equation, limits=None) for equation in equations]
        ladders.append(Ladder(equations, pick, rungs[pick].score))
    return ladders
