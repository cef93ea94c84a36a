"""A caller's groups, segments and weights: at calibration, and then for new rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble_automator.conformal import inputs
from ensemble_automator.conformal.calibration import Calibration, rows_needed
from ensemble_automator.conformal.labels import group_codes, of_rows
from ensemble_automator.errors import InputError, InputWarning, listing


def warn_if_short(
    units: np.ndarray, coverage: float, classes: Sequence[Any] = (), segments: Sequence[Any] = (), stacklevel: int = 3
) -> None:
    """`units` is (segments, classes), with one row or column where they are not told apart. No classes: intervals."""
    needed = rows_needed(coverage)
    if not (short := units < needed).any():
        return
    if units.shape[1] > 1:
        rare = listing(classes[i] for i in np.flatnonzero(short.any(axis=0)).tolist())
        effect = f" of each class, so {rare} will be in every set"
    else:
        outcome = "all labels will be in every set" if classes else "the intervals are infinite"
        effect = f" and there are {units.min()}, so {outcome}"
    where = (
        f" in the segments {listing(segments[i] for i in np.flatnonzero(short.any(axis=1)).tolist())}"
        if segments
        else ""
    )
    message = f"Coverage {coverage} needs {needed} calibration rows (or groups){effect}{where}."
    warnings.warn(message, InputWarning, stacklevel=stacklevel)


class Scheme:
    """What the calibration rows came with. New rows must come with the same, but for groups."""

    def __init__(self, rows: int, groups: Any, segments: Any, weights: Any) -> None:
        self._groups, self._segments, self._weights = group_codes(groups, rows), None, None
        self.segments: dict[Any, int] | None = None
        self.weighted = weights is not None
        if segments is not None:
            names, self._segments = of_rows(segments, "segments", rows)
            self.segments = {name: at for at, name in enumerate(names)}
        if weights is not None:
            self._weights = inputs.amounts(weights, "weights", rows, zero=True).copy()
        if self._weights is not None and self._groups is not None:
            of_group = np.empty(rows)
            of_group[self._groups] = self._weights
            if (differs := of_group[self._groups] != self._weights).any():
                raise InputError(
                    f"With groups, a weight is the whole group's, but row {differs.argmax()} differs from its group."
                )

    def calibration(self, scores: np.ndarray, labels: np.ndarray | None = None, columns: int = 1) -> Calibration:
        """It has one segment more, with no rows, for those that calibration never met."""
        count = 1 if self.segments is None else len(self.segments) + 1
        return Calibration.of(
            scores,
            self._groups,
            self._weights,
            labels=labels,
            columns=columns,
            segments=self._segments,
            n_segments=count,
        )

    def of_new(self, rows: int, segments: Any, weights: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The new rows' segments as positions, and their weights."""
        if (segments is None) != (self.segments is None) or (weights is None) == self.weighted:
            name = "weights" if (weights is None) == self.weighted else "segments"
            raise InputError(f"Pass {name}= both to calibrate and for new rows, or to neither.")
        if weights is not None:
            weights = inputs.amounts(weights, "weights", rows, zero=True)
        if self.segments is not None:
            names, codes = of_rows(segments, "segments", rows)
            if unseen := [name for name in names if name not in self.segments]:
                message = f"No calibration row is in the segment {listing(unseen)}, so nothing is ruled out there."
                warnings.warn(message, InputWarning, stacklevel=4)
            segments = np.array([self.segments.get(name, len(self.segments)) for name in names], np.int64)[codes]
        return segments, weights

    def is_short(self, calibration: Calibration, coverage: float) -> bool:
        """Whether any part has too few rows, leaving aside the segment that stands for those never met."""
        units = calibration.units if self.segments is None else calibration.units[: -calibration.columns]
        return bool((units < rows_needed(coverage)).any())

    def warn_if_short(
        self,
        calibration: Calibration,
        coverage: float,
        segments: np.ndarray | None,
        weights: np.ndarray | None,
        classes: Sequence[Any] = (),
    ) -> None:
        """About the parts that these new rows meet."""
        units = calibration.units.reshape(-1, calibration.columns)
        names = list(self.segments or ())
        met = [0] if segments is None else np.flatnonzero(np.bincount(segments, minlength=len(names))[: len(names)])
        if weights is None:
            warn_if_short(units[met], coverage, classes, [names[at] for at in met] if names else (), stacklevel=4)
            return
        totals = calibration.weight_above[calibration.starts[:-1]].reshape(units.shape).min(axis=1)
        heavy = weights > totals[0 if segments is None else segments] * (1 / coverage - 1) * (1 + 1e-9)
        if heavy.any():
            message = (
                f"{heavy.sum():,} rows, such as row {heavy.argmax()}, weigh too much beside the calibration rows for "
                f"coverage {coverage}, so their {'sets rule little out' if classes else 'intervals are infinite'}."
            )
            warnings.warn(message, InputWarning, stacklevel=3)
