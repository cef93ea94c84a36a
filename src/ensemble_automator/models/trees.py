"""Fitted trees, held as LightGBM's text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ensemble_automator.models.dense import softmax
from ensemble_automator.models.encoding import Encoded

if TYPE_CHECKING:
    from ensemble_automator.models.forest import Forest

# LightGBM's settings for growing the same trees every time, in silence.
REPEATABLE: dict[str, Any] = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
_SIGNS = np.array([1.0, -1.0])  # two classes have one sum: the log-odds of the second


@dataclass(frozen=True)
class Trees:
    lightgbm_text: str
    n_outputs: int
    kind: Literal["trees"] = "trees"

    @cached_property
    def _parsed(self) -> tuple[Forest, bool]:
        """The trees, and whether their sum is a logarithm."""
        from ensemble_automator.models.forest import Forest  # which loads numba

        return Forest.parse(self.lightgbm_text), "\nobjective=gamma" in self.lightgbm_text[:200]

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        forest, is_logarithm = self._parsed
        sums = forest(rows.codes, 1 if self.n_outputs == 2 else self.n_outputs)
        if self.n_outputs == 1:
            return np.exp(sums) if is_logarithm else sums
        return 1 / (1 + np.exp(sums * _SIGNS)) if self.n_outputs == 2 else softmax(sums)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_parsed"}
