"""Finds rows that are copies of each other, which would flatter a model if it were trained and tested on both."""

import numpy as np
import pandas as pd

from ensemble_automator.data.text import as_text

_SAMPLE = 2_000


def _codes(cells: pd.Series) -> np.ndarray:
    return pd.factorize(as_text(cells) if cells.dtype == object else cells, use_na_sentinel=False)[0]


def _repeats_by_chance(frame: pd.DataFrame) -> bool:
    """Whether independent columns with these few values would give a row a twin anyway."""
    twins = float(len(frame))
    for _, cells in frame.iloc[:: len(frame) // _SAMPLE + 1].items():
        twins *= np.square(np.bincount(_codes(cells)) / len(cells)).sum()
    return twins > 0.1


def copy_sets(frame: pd.DataFrame) -> np.ndarray:
    """(n,): the position of the first row that each row is a copy of, or its own."""
    first = np.arange(len(frame))
    rows, alike = first.copy(), np.zeros(len(frame), dtype=np.int64)
    for _, cells in frame.items():  # each column leaves fewer rows that may still be copies
        alike = pd.factorize(alike * len(frame) + _codes(cells.iloc[rows]))[0]
        shared = np.bincount(alike)[alike] > 1
        rows, alike = rows[shared], alike[shared]
        if not len(rows):
            return first
    if not _repeats_by_chance(frame):
        first[rows] = pd.Series(rows).groupby(alike).transform("min")
    return first
