"""Synthetic problems to learn from: random formulas, and tables like those that models are trained on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    inputs: np.ndarray  # (d, n)
    truth: np.ndarray  # of variance 1
    noise: float  # the spread of what is added to the truth
    is_table: bool


def _product(rng: np.random.Generator, x: np.ndarray, most: int) -> np.ndarray:
    columns = rng.permutation(len(x))[: rng.integers(1, most + 1)]
    powers = rng.choice(
        [1, -1, 2, -2, 0.5, 3, rng.uniform(0.1, 3)], len(x), p=[0.5, 0.22, 0.12, 0.05, 0.05, 0.03, 0.03]
    )
    return np.prod([x[at] ** (powers[at] if x[at].min() > 0 else np.ceil(abs(powers[at]))) for at in columns], axis=0)


def _formula(rng: np.random.Generator, x: np.ndarray, depth: int) -> np.ndarray:
    if not depth:
        return _product(rng, x, 3)
    inner, other = _formula(rng, x, depth - 1), _formula(rng, x, int(rng.integers(depth)))
    unit = inner / np.abs(inner).mean() * rng.uniform(0.4, 2)
    joined = unit + rng.choice([-1, 1, 1]) * (other / np.abs(other).mean() if rng.random() < 0.6 else 1)
    wave = np.sin(x[rng.integers(len(x))] * rng.choice([1, 2, rng.uniform(0.5, 3)]) + rng.integers(2) * np.pi / 2)
    forms = [
        joined,
        joined,
        inner * other,
        1 / joined,
        joined**2,
        np.abs(joined) ** rng.choice([0.5, -0.5, 1.5]),
        np.exp(-unit),
        1 - np.exp(-unit),
        np.log(unit + rng.integers(2)),
        np.sin(unit / unit.std() * rng.uniform(0.5, 2) + rng.integers(2) * np.pi / 2),
        np.tanh(unit),
        wave * other,
        unit + rng.uniform(0.3, 2) * wave * other / np.abs(other).mean(),
        np.sqrt(unit**2 + (other / np.abs(other).mean()) ** 2),
    ]
    return forms[rng.integers(len(forms))] * (_product(rng, x, 3) if rng.random() < 0.5 else 1)


def _table(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    width = int(rng.integers(3, 21))
    latent = rng.normal(size=(width, rows)) + rng.normal(0, rng.uniform(0, 0.8), (width, 3)) @ rng.normal(
        size=(3, rows)
    )
    latent /= latent.std(axis=1, keepdims=True)
    kinds = rng.choice(5, width, p=rng.dirichlet([3, 2, 1, 1.5, 0.7]))
    x = np.array(
        [[z + 6, np.exp(0.6 * z), z, z > 0.4, np.maximum(z, 0)][k] for z, k in zip(latent, kinds, strict=True)]
    )
    z = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    weights = rng.choice([-1, 1], width) * np.arange(1, width + 1) ** -rng.uniform(0.4, 1.3)
    knots, bends = rng.normal(0, 0.7, (width, 1)), rng.integers(4, size=(width, 1))
    shapes = np.choose(bends * (rng.random() < 0.8), [z, latent, np.minimum(z, knots), np.tanh(2 * (z - knots))])
    hidden = np.maximum(rng.normal(size=(8, width)) * weights @ z + rng.normal(0, 0.5, (8, 1)), 0)
    truth = weights @ shapes + rng.uniform(0, 0.6) * rng.normal(size=8) @ hidden
    return x, np.tanh(truth / truth.std()) if rng.random() < 0.25 else truth


def draw_problem(rng: np.random.Generator) -> Problem:
    is_table = rng.random() < 0.3
    rows = int(rng.integers(200, 900 if is_table else 600))
    while True:
        with np.errstate(all="ignore"):
            if is_table:
                x, truth = _table(rng, rows)
            else:
                lows = rng.choice([1, 0.2, 0, -1], (rng.integers(2, 7), 1), p=[0.6, 0.2, 0.13, 0.07])
                x = rng.uniform(lows, rng.uniform(2, 6, lows.shape), (len(lows), rows))
                truth = _formula(rng, x, int(rng.choice([1, 2, 3], p=[0.55, 0.4, 0.05])))
            truth = (truth - truth.mean()) / truth.std()
        if np.abs(truth).max() < 8:  # no pole, and no NaN
            noise = np.exp(rng.uniform(*np.log((0.03, 0.8) if is_table else (0.003, 0.03))))
            return Problem(x.astype(np.float64), truth, float(noise), is_table)
