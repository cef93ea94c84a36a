"""Divides rows into training, calibration and test rows, and the training rows into folds."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ensemble_automator.errors import InputError

HELD_OUT_SHARE = 0.2  # for calibration, and again for the test
HELD_OUT_CAP = 20_000  # more rows than this sharpen a coverage figure less than they would help training
CERTIFYING_ROWS = 2_000  # to certify an accuracy, calibration takes up to twice its share to reach this many
TUNING_SHARE, OWN_TEST_SHARE = 0.2, 0.3  # for a model that is already trained; the rest calibrates
LEAST_TRAINING = 6
LEAST_TRAINING_SHARE = 0.1

Purpose = Literal["train", "certify", "calibrate"]  # "certify" trains too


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
    purpose: Purpose = "train",
) -> Splits:
    """Deal out whole units: groups where given, else moments in time, else rows with their `copies`.

    With `time`, the earliest units train and the latest test. Otherwise each part has the same mix of `strata`.
    """
    whole = next((units for units in (groups, time, copies) if units is not None), np.arange(len(strata)))
    unit = np.unique(whole, return_inverse=True)[1]
    sizes = np.bincount(unit)
    by_moment = groups is None and time is not None
    n_calibration, n_test = _held_out(len(unit if by_moment else sizes), least_calibration, groups, with_test, purpose)
    rng = np.random.default_rng(seed)
    if time is None:
        stratum = _commonest(strata, unit) if len(sizes) < len(unit) else strata[np.argsort(unit)]
        order = _interleave(stratum, rng)
    else:
        order = np.argsort(pd.Series(time).groupby(unit).min().to_numpy(), kind="stable")
    if by_moment:
        n_calibration, n_test = _moments(sizes[order], n_calibration, n_test, least_calibration, purpose)

    train, calibration, test = np.split(order, [len(order) - n_calibration - n_test, len(order) - n_test])
    if groups is not None and purpose != "calibrate" and sizes[train].sum() < LEAST_TRAINING_SHARE * len(unit):
        raise InputError(
            f"The groups are so uneven that only {sizes[train].sum():,} of {len(unit):,} rows are left to train on. "
            "Use finer groups, or another --seed."
        )
    n_folds = _fold_count(sizes[train])
    fold = np.empty(len(order), dtype=np.intp)
    if time is None:
        fold[train[np.argsort(stratum[train], kind="stable")]] = np.arange(len(train)) % n_folds
    else:
        fold[train] = np.arange(len(train)) * n_folds // len(train)
    rows = [np.flatnonzero(np.isin(unit, part)) for part in (train, calibration, test)]
    return Splits(rows[0], rows[1], rows[2], fold[unit[rows[0]]])


def as_given(strata: np.ndarray, calibrating: np.ndarray, units: np.ndarray, seed: int) -> Splits:
    """The source has chosen the rows that calibrate. Each of the `units` goes whole to the fold that most lacks it."""
    train = np.flatnonzero(~calibrating)
    unit = np.unique(units[train], return_inverse=True)[1]
    sizes, stratum = np.bincount(unit), pd.factorize(_commonest(strata[train], unit))[0]
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    fold, held = np.empty(len(sizes), np.intp), np.zeros((stratum.max() + 1, _fold_count(sizes)))
    for at in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold[at] = np.lexsort([held.sum(axis=0), held[stratum[at]]])[0]
        held[stratum[at], fold[at]] += sizes[at]
    return Splits(train, np.flatnonzero(calibrating), np.empty(0, np.intp), fold[unit])


def _fold_count(sizes: np.ndarray) -> int:
    return min(5 if sizes.sum() < 5_000 else 3, len(sizes))


def _held_out(units: int, least: int, groups: np.ndarray | None, with_test: bool, purpose: Purpose) -> tuple[int, int]:
    """How many units calibrate and how many test."""
    share = HELD_OUT_SHARE if with_test else HELD_OUT_SHARE / (1 - HELD_OUT_SHARE)
    if groups is not None:  # they are scarce, so up to half of them may calibrate
        needed = max(2 * least, 10)
    elif purpose == "calibrate":
        needed = max(2 * least, round(LEAST_TRAINING / TUNING_SHARE))
    else:
        needed = max(math.ceil(least / share - 1e-9), 2 * LEAST_TRAINING)
    if units < needed and not least:
        raise InputError(f"Too few distinct rows with a target: there are {units:,} and it needs {needed:,}.")
    if units < needed:
        what = "distinct rows with a target" if groups is None else "groups"
        raise InputError(
            f"Too few {what} for this coverage: there are {units:,} and it needs {needed:,}, so that {least:,} can be "
            "set aside for calibration. Add data or lower --coverage."
        )
    if purpose == "calibrate":
        test = min(math.floor(OWN_TEST_SHARE * units), HELD_OUT_CAP) if with_test else 0
        return max(units - test - min(round(TUNING_SHARE * units), HELD_OUT_CAP), least), test
    usual = min(round(share * units), HELD_OUT_CAP)
    more = min(math.floor(2 * share * units), CERTIFYING_ROWS) if purpose == "certify" else 0
    return max(usual, more, least), usual if with_test else 0


def _moments(sizes: np.ndarray, calibration_rows: int, test_rows: int, least: int, purpose: Purpose) -> tuple[int, int]:
    """How many of the latest moments it takes to hold that many rows, if enough are left before them."""
    n_test = int(np.searchsorted(np.cumsum(sizes[::-1]), test_rows)) + 1 if test_rows else 0
    rows_so_far, spare = np.cumsum(sizes[::-1][n_test:]), 1 if purpose == "calibrate" else 2
    wanted, fewest = (int(np.searchsorted(rows_so_far, rows)) + 1 for rows in (calibration_rows, least))
    n_calibration = max(min(wanted, len(rows_so_far) - spare), fewest)
    earlier = sizes[: max(0, len(sizes) - n_test - n_calibration)]
    if len(earlier) < spare or (earlier.sum() < LEAST_TRAINING and purpose != "calibrate"):
        left = "none to tune" if purpose == "calibrate" else "fewer than two to train"
        raise InputError(
            f"The time column has {len(sizes)} different values, which leaves {left} on once the latest rows are set "
            "aside. Use a finer time column, or drop --time."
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
