"""Rows held as plain arrays. Predicting on one row through DataFrames would take five times as long as the model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Columns:
    """Floats, times, or objects such as text with None for a blank. It is read as a DataFrame is: by name."""

    arrays: dict[str, Any]
    rows: int

    def __getitem__(self, name: str) -> Any:
        return self.arrays[name]

    def __len__(self) -> int:
        return self.rows

    def part(self, rows: slice) -> Self:
        if (count := len(range(self.rows)[rows])) == self.rows:
            return self
        return type(self)({name: own[rows] for name, own in self.arrays.items()}, count)

    def frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        arrays = {name: pd.array(own, "str") if own.dtype == object else own for name, own in self.arrays.items()}
        return pd.DataFrame(arrays, pd.RangeIndex(self.rows) if index is None else index)


Columnar = Columns | pd.DataFrame


def each(convert: Callable[[Any], Any], cells: Any, dtype: type = object) -> np.ndarray:
    """`convert` of every cell, worked out once for each distinct one. A missing cell is given to it as None."""
    listed = cells if isinstance(cells, list) else np.asarray(cells, object).tolist()
    converted = {cell: convert(None if cell is pd.NA or cell != cell else cell) for cell in dict.fromkeys(listed)}
    return np.fromiter(map(converted.__getitem__, listed), dtype, len(listed))
