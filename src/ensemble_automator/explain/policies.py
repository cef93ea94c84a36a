"""The orders in which a walk tries its actions: the learned actor's, and two baselines."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import safetensors.numpy

from ensemble_automator.explain import solver
from ensemble_automator.explain.edits import Kind
from ensemble_automator.explain.walk import ACTIONS, Walk

WEIGHTS = "actor.safetensors"
_KINDS = np.eye(len(Kind))
WALK_FEATURES = 16
SITE_FEATURES = len(Kind) + 19 + WALK_FEATURES


def drawn(logits: np.ndarray, allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Flat positions in (nodes, actions), as if drawn one by one from the softmax of those left."""
    places = np.flatnonzero(allowed)
    return places[np.argsort(rng.standard_exponential(len(places)) * np.exp(-logits.ravel()[places]))[:count]]


def pairs(order: np.ndarray) -> Iterator[tuple[int, int]]:
    return (divmod(place, len(ACTIONS)) for place in order.tolist())


class Random:
    caution, patience = 30.0, 100

    def order(self, walk: Walk) -> Iterator[tuple[int, int]]:
        walk.sample.work += 40
        return pairs(walk.rng.permutation(np.flatnonzero(walk.allowed))[: self.patience])


class Greedy(Random):
    """Tries every action, and takes the best."""

    caution, patience = np.inf, sys.maxsize


def walk_features(walk: Walk) -> list[float]:
    fit, work = walk.state.fit, walk.sample.work
    gap, squares = walk.state.score - walk.record.score, fit.residual**2
    return [
        max(np.log(fit.error), -15) / 5,
        max(np.log(walk.record.fit.error), -15) / 5,
        np.arcsinh(20 * gap) / 3,
        float(walk.state is walk.record),
        np.clip((walk.max_size - fit.size) / 15, -1, 2),
        float(fit.size > walk.max_size),
        fit.size / 30,
        fit.outer / 6,
        (fit.slots - fit.outer) / 6,
        np.log1p(walk.age) / 2,
        15 * walk.thrift,
        np.log1p((work - walk.record_at) / 1e4) / 3,
        np.log(len(walk.sample.box)) / 2,
        len(walk.banks.positive) / len(walk.sample.box),
        np.log(squares @ squares / len(squares) / fit.error**2 + 1) / 2,  # heavy tails mark missing structure
        np.log(fit.unseen_error / fit.error + 1e-3),
    ]


def site_features(walk: Walk) -> np.ndarray:
    """(nodes, features), which end with the walk's own."""
    fit = walk.state.fit
    kinds, parents, ends, _, slots, _ = fit.nodes.T
    is_term, is_factor, number = kinds == solver.TERM, kinds >= solver.INPUT, fit.numbers[:, 0]
    values, residual = fit.work[solver.VALUE], fit.residual / np.sqrt(fit.error)
    centred = values - values.mean(axis=1, keepdims=True)
    effect = centred * fit.work[solver.PULL]
    energy = np.einsum("ij,ij->i", effect, effect) + 1e-300
    curve = effect * centred
    curve -= (curve @ fit.basis[:-1].T) @ fit.basis[:-1]
    curvature = (curve @ residual) ** 2 / (np.einsum("ij,ij->i", curve, curve) + 1e-300)
    overlap = effect**2 @ residual**2 / energy
    doubt = fit.covariance.diagonal()[slots] * fit.error + 1e-300
    # How sure the fit is that a coefficient is not zero, or that a power is not a half step.
    sureness = np.where(slots < 0, 0, np.log1p(np.where(is_term, number, (number + 0.25) % 0.5 - 0.25) ** 2 / doubt))
    power = np.where(is_factor, number, 1)
    # The error of a straight line in a function's argument, which is the next node.
    line = np.roll(centred, -1, axis=0) * fit.work[solver.PULL]
    bent = energy - np.einsum("ij,ij->i", line, effect) ** 2 / (np.einsum("ij,ij->i", line, line) + 1e-300)
    own = np.array(
        [
            np.log1p(energy * np.where(is_term, number**2, 1) / fit.error) / 8,
            np.log1p(curvature) / 3,
            np.where(kinds > solver.INPUT, np.log1p(bent.clip(0) / fit.error), 0) / 6,
            np.where(kinds > solver.INPUT, np.log((bent / energy).clip(1e-6)), 0) / 6,
            np.log(overlap + 0.1),
            sureness / 6,
            np.where(is_factor, sureness[parents], 0) / 6,
            slots >= 0,
            np.array([len(path) for path in fit.paths]) / 4,
            np.log(ends - np.arange(len(ends))) / 2,
            np.log(np.maximum(np.bincount(parents[1:], minlength=len(ends))[parents], 1)),
            power == 1,
            power < 0,
            np.log(np.abs(power)),
            kinds == solver.EXP,
            kinds == solver.LOG,
            (kinds == solver.SIN) | (kinds == solver.COS),
            kinds >= solver.ABS,
            kinds[parents[parents]] == solver.EXP,
        ]
    )
    whole = np.tile(walk_features(walk), (len(ends), 1))
    return np.nan_to_num(np.hstack([_KINDS[walk.kinds], own.T, whole])).clip(-4, 4).astype(np.float32)


def action_features(walk: Walk) -> np.ndarray:
    """(actions, features): how each has fared in this walk."""
    last = np.arange(len(ACTIONS)) == walk.last
    return np.vstack([np.log1p(walk.history), last]).T.astype(np.float32)


def actor_logits(weights: Any, sites: Any, actions: Any) -> Any:
    """(..., nodes, actions). Serves numpy arrays here and torch tensors in training."""
    hidden = (sites @ weights["first"] + weights["first_bias"]).clip(min=0)
    hidden = (hidden @ weights["second"] + weights["second_bias"]).clip(min=0)
    return hidden @ weights["out"] + weights["out_bias"] + (actions @ weights["history"])[..., None, :]


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    return safetensors.numpy.load((files(__package__) / WEIGHTS).read_bytes())


class Learned:
    caution, patience = 12.0, 30
    sharpness = 1.4  # of the logits: training keeps them flatter than is best, so as to explore

    def __init__(self, weights: dict[str, np.ndarray] | None = None) -> None:
        self.weights = weights or shipped_weights()

    def choose(self, walk: Walk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features of the sites and the actions, and the order drawn."""
        sites, actions = site_features(walk), action_features(walk)
        walk.sample.work += 550 + 0.012 * walk.state.fit.work[0].size
        logits = self.sharpness * actor_logits(self.weights, sites, actions)
        return sites, actions, drawn(logits, walk.allowed, self.patience, walk.rng)

    def order(self, walk: Walk) -> Iterator[tuple[int, int]]:
        return pairs(self.choose(walk)[-1])


POLICIES = {"learned": Learned, "random": Random, "greedy": Greedy}
