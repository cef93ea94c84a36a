"""How accuracy changes with confidence."""

from statistics import NormalDist

import numpy as np

BINS = 10


def wilson(share: np.ndarray, count: np.ndarray, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for a share that was measured on `count` independent rows."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = share + z**2 / (2 * count)
    spread = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    low, high = ((centre + side * spread) / (1 + z**2 / count) for side in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)


def bin_members(rank: np.ndarray) -> list[np.ndarray]:
    """The rows of each of ten bins of equal count, from the lowest rank up; fewer bins only with fewer rows."""
    return np.array_split(np.argsort(rank, kind="stable"), min(BINS, len(rank)))


def bins(value: np.ndarray, right: np.ndarray, rank: np.ndarray) -> dict[str, np.ndarray]:
    """Each bin's range of `value`, its count, and its share of `right` rows with a 95% interval.

    `rank` rises with `value` and breaks its ties.
    """
    members = bin_members(rank)
    count = np.array([len(rows) for rows in members])
    accuracy = np.array([right[rows].mean() for rows in members])
    low, high = wilson(accuracy, count)
    return {
        "low": np.array([value[rows].min() for rows in members]),
        "high": np.array([value[rows].max() for rows in members]),
        "count": count,
        "accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
    }


def accuracy_by_rows_kept(right: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """(n,): the accuracy on the 1, 2, ..., n rows of highest rank."""
    return np.cumsum(right[np.argsort(rank, kind="stable")[::-1]]) / np.arange(1, len(right) + 1)


def of_truth(matrix: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n,): each row's entry in its true label's column."""
    return matrix[np.arange(len(truth)), truth]


def rival_score(scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The best score among the labels not predicted. Marginal confidence rises with it, in steps."""
    others = scores.copy()
    others[np.arange(len(others)), predicted] = np.inf
    return others.min(axis=1)
