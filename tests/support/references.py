"""The conformal formulas, written plainly, for the fast paths to be held to."""

from fractions import Fraction

import numpy as np
from sklearn.isotonic import IsotonicRegression


def lac(p, y):
    return 1 - p[y]


def margin(p, y):
    return np.delete(p, y).max() - p[y]


def raps(p, y, u=1.0, penalty=0.0, free=0):
    return p[p > p[y]].sum() + u * p[y] + penalty * max(0, (p > p[y]).sum() + 1 - free)


def saps(p, y, u=1.0, weight=0.2):
    rank = (p > p[y]).sum() + 1
    return u * p.max() if rank == 1 else p.max() + weight * (rank - 2 + u)


def euclidean(a, b):
    return np.linalg.norm(a - b)


def cosine(a, b):
    if not (a.any() and b.any()):
        return float(a.any() or b.any())
    return max(0.0, round(1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b), 14))


def jaccard(a, b):
    return 1 - np.minimum(a, b).sum() / np.maximum(a, b).sum() if (a + b).any() else 0.0


def distance_ratio(row, y, points, labels, k, distance):
    gaps = np.array([distance(row, point) for point in points])
    own, other = (np.sort(gaps[side])[:k].mean() if side.any() else np.inf for side in (labels == y, labels != y))
    return 1.0 if own == other else np.inf if other == 0 else own / other


def p_value(score, scores, weights=None, own=1):
    weights = [Fraction(1)] * len(scores) if weights is None else weights
    above = sum(weight for other, weight in zip(scores, weights, strict=True) if other >= score)
    return Fraction(own + above) / (own + sum(weights))


def group_weights(groups):
    return [Fraction(1, list(groups).count(group)) for group in groups]


def venn_abers(score, scores, outcomes):
    return [IsotonicRegression().fit([*scores, score], [*outcomes, y]).predict([score])[0] for y in (0, 1)]
