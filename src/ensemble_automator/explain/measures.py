"""How far an equation can be trusted: how closely it follows some values, and how firmly they support each term."""

import numpy as np
import pandas as pd

from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.expression import evaluate, inputs_in
from ensemble_automator.explain.inputs import read

RESAMPLES = 100
MAX_ROWS = 2_000
MOST_RIVALS = 5  # for each number in a term: the other columns that are most like it
_NEEDED = 2.0  # the fall in squared error, in variances, that pays for a term by Akaike's criterion


def r_squared(truth: np.ndarray, estimate: np.ndarray) -> float:
    """1 - squared error / variance, pooled over columns. With no variance: 1 for an exact estimate, else 0."""
    if not (unit := np.ptp(truth, axis=0).max()):
        return float(np.allclose(truth, estimate))
    with np.errstate(over="ignore"):
        share = np.square((truth - estimate) / unit).sum() / np.square((truth - truth.mean(axis=0)) / unit).sum()
    return float(1 - min(share, 1e300))


def share_within(truth: np.ndarray, estimate: np.ndarray, tolerance: float = 0.05) -> float:
    return float(np.mean(np.abs(estimate - truth) <= tolerance * np.abs(truth)))


def _standardised(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors / (np.abs(vectors).max(axis=-1, keepdims=True) + 1e-300)
    vectors = vectors - vectors.mean(axis=-1, keepdims=True)
    return vectors / (vectors.std(axis=-1, keepdims=True) + 1e-12)


def _stand_ins(equation: Equation, values: np.ndarray, rows: pd.DataFrame) -> dict[int, list[np.ndarray]]:
    """For each number, its own values in the order of each of the unused columns that are most like it."""
    ranks = rows.select_dtypes("float").drop(columns=equation.columns, errors="ignore").rank().fillna(len(rows) / 2)
    others, found = _standardised(ranks.to_numpy(dtype=np.float64).T), {}
    for at, each in enumerate(equation.inputs):
        if each.domain:
            alike, ordered = others @ _standardised(values[at]), np.sort(values[at])
            nearest = np.argsort(-np.abs(alike), kind="stable")[:MOST_RIVALS]
            found[at] = [ordered[(others[i] * np.sign(alike[i])).argsort(kind="stable").argsort()] for i in nearest]
    return found


def stability(equation: Equation, rows: pd.DataFrame, target: np.ndarray) -> dict[str, float]:
    """By term, the share of bootstrap resamples that keep it.

    A resample refits the coefficients. It keeps a term that holds its sign, pays for itself, and fits better than it
    would with an unused column in place of one of its own. Use rows that the search did not see.
    """
    rng, step = np.random.default_rng(0), len(rows) // MAX_ROWS + 1
    rows, target = rows.iloc[::step], target[::step]
    values = read(equation.inputs, rows)
    named = {part: term for part, term in zip(equation.parts, equation.terms, strict=True) if term.factors}
    own = [evaluate((term,), values) for term in named.values()]
    if not named:
        return {}
    # A row tests nothing if it stays beyond the limit that its target is at, whatever value any one term takes.
    total, (low, high) = evaluate(equation.terms, values), equation.limits or (-np.inf, np.inf)
    outputs = np.array([total, *(total - each + end for each in own for end in (each.min(), each.max()))])
    tested = ~(((outputs.max(axis=0) <= low) & (target <= low)) | ((outputs.min(axis=0) >= high) & (target >= high)))
    if len(np.unique(target[tested])) < 2:
        tested[:] = True
    stand_ins, rivals, owners = _stand_ins(equation, values, rows), [], []
    for number, term in enumerate(named.values()):
        for at in inputs_in((term,)):
            for other in stand_ins.get(at, []):
                rivals.append(evaluate((term,), [*values[:at], other, *values[at + 1 :]]))
                owners.append(number)
    vectors = _standardised(np.array([*own, *rivals, target])[:, tested])
    count, terms = vectors.shape[1], len(own)
    design, rest = np.vstack([vectors[:terms], np.ones(count)]), vectors[terms:]
    kept = np.zeros(terms)
    for weights in rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(float):
        weighted = design * weights
        inverse, shared = np.linalg.inv(weighted @ design.T + 1e-9 * np.eye(terms + 1)), weighted @ rest.T
        fitted = inverse @ shared  # the coefficients that give each rival, and the target
        along = rest @ (weights * rest[-1]) - shared.T @ fitted[:, -1]
        novelty = rest**2 @ weights - (shared * fitted).sum(axis=0)
        slopes, doubts = fitted[:terms, -1], inverse.diagonal()[:terms]
        gains = slopes**2 / doubts
        # With its owner taken out, a rival gets back what the two had in common.
        common = fitted[owners, np.arange(len(owners))] / doubts[owners]
        theirs = (along[:-1] + common * slopes[owners]) ** 2 / (novelty[:-1] + common**2 * doubts[owners] + 1e-9)
        beaten = np.bincount(owners, theirs >= gains[owners] * (1 - 1e-9), terms) > 0 if owners else False
        kept += (slopes > 0) & (gains > _NEEDED * along[-1] / max(count - terms - 1, 1)) & ~np.asarray(beaten)
    return dict(zip(named, (kept / RESAMPLES).tolist(), strict=True))
