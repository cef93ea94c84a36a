"""Divides rows into training, calibration and test rows, and the training rows into folds."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemble_automator.errors import InputError

HELD_OUT_SHARE = 0.2  # for calibration, and again for the test
HELD_OUT_CAP = 20_000  # more rows than this sharpen a coverage figure less than they would help training
LEAST_TRAINING = 6
LEAST_TRAINING_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    """Row positions, and the fold of each training row."""

    train: np.ndarray
    calibration: np.ndarray
    test: np.ndarray
    folds: np.ndarray


def split(
    strata: np.ndarray,
    *,
    least_calibration: int,
    seed: int,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
    copies: np.ndarray | None = None,
    with_test: bool = True,
) -> Splits:
    """Deal out whole units: groups where given, else moments in time, else rows with their `copies`.

    With `time`, the earliest units train and the latest test. Otherwise each part has the same mix of `strata`.
    """
    whole = next((units for units in (groups, time, copies) if units is not None), np.arange(len(strata)))
    unit = np.unique(whole, return_inverse=True)[1]
    sizes = np.bincount(unit)
    by_moment = groups is None and time is not None
    n_calibration, n_test = _held_out(len(unit if by_moment else sizes), least_calibration, groups, with_test)
    rng = np.random.default_rng(seed)
    if time is None:
        stratum = _commonest(strata, unit) if len(sizes) < len(unit) else strata[np.argsort(unit)]
        order = _interleave(stratum, rng)
    else:
        order = np.argsort(pd.Series(time).groupby(unit).min().to_numpy(), kind="stable")
    if by_moment:
        n_calibration, n_test = _moments(sizes[order], n_calibration, n_test)

    train, calibration, test = np.split(order, [len(order) - n_calibration - n_test, len(order) - n_test])
    if groups is not None and sizes[train].sum() < LEAST_TRAINING_SHARE * len(unit):
        raise InputError(
            f"The groups are so uneven that only {sizes[train].sum():,} of {len(unit):,} rows are left to train on. "
            "Use finer groups, or another --seed."
        )
    n_folds = min(5 if sizes[train].sum() < 5_000 else 3, len(train))
    fold = np.empty(len(order), dtype=np.intp)
    if time is None:
        fold[train[np.argsort(stratum[train], kind="stable")]] = np.arange(len(train)) % n_folds
    else:
        fold[train] = np.arange(len(train)) * n_folds // len(train)
    rows = [np.flatnonzero(np.isin(unit, part)) for part in (train, calibration, test)]
    return Splits(rows[0], rows[1], rows[2], fold[unit[rows[0]]])


def _held_out(units: int, least: int, groups: np.ndarray | None, with_test: bool) -> tuple[int, int]:
    """How many units calibrate and how many test."""
    share = HELD_OUT_SHARE if with_test else HELD_OUT_SHARE / (1 - HELD_OUT_SHARE)
    # Groups are scarce, so up to half of them may calibrate.
    needed = max(2 * least, 10) if groups is not None else max(math.ceil(least / share - 1e-9), 2 * LEAST_TRAINING)
    if units < needed:
        what = "distinct rows with a target" if groups is None else "groups"
        raise InputError(
            f"Too few {what} for this coverage: there are {units:,} and it needs {needed:,}, so that {least:,} can be "
            "set aside for calibration. Add data or lower --coverage."
        )
    usual = min(round(share * units), HELD_OUT_CAP)
    return max(usual, least), usual if with_test else 0


def _moments(sizes: np.ndarray, calibration_rows: int, test_rows: int) -> tuple[int, int]:
    """How many of the latest moments it takes to hold that many rows."""
    n_test = int(np.searchsorted(np.cumsum(sizes[::-1]), test_rows)) + 1 if test_rows else 0
    n_calibration = int(np.searchsorted(np.cumsum(sizes[::-1][n_test:]), calibration_rows)) + 1
    earlier = sizes[: max(0, len(sizes) - n_test - n_calibration)]
    if len(earlier) < 2 or earlier.sum() < LEAST_TRAINING:
        raise InputError(
            f"The time column has {len(sizes)} different values, which leaves fewer than two to train on once the "
            "latest rows are set aside. Use a finer time column, or drop --time."
        )
    return n_calibration, n_test


def _commonest(strata: np.ndarray, unit: np.ndarray) -> np.ndarray:
    pairs = pd.DataFrame({"unit": unit, "stratum": strata}).groupby(["unit", "stratum"]).size()
    ranked = pairs.sort_values(ascending=False, kind="stable").reset_index(name="rows")
    return ranked.drop_duplicates("unit").sort_values("unit")["stratum"].to_numpy()


def _interleave(stratum: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which every stretch has the same mix of strata, and each stratum starts in the first half."""
    shuffled = rng.permutation(len(stratum))
    peers = pd.Series(stratum[shuffled]).groupby(stratum[shuffled])
    progress = (peers.cumcount() + 0.5) / peers.transform("size")
    return shuffled[np.argsort(progress.to_numpy(), kind="stable")]
