"""Fitted trees, held as LightGBM's text."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ensemble_automator.models.encoding import Encoded

if TYPE_CHECKING:
    import lightgbm

# LightGBM's settings for growing the same trees every time, in silence.
REPEATABLE: dict[str, Any] = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
THREADED_ROWS = 2_000


@dataclass(frozen=True)
class Trees:
    lightgbm_text: str
    n_outputs: int
    kind: Literal["trees"] = "trees"

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        import lightgbm  # takes over a second, so only ensembles with trees pay for it

        return lightgbm.Booster(model_str=self.lightgbm_text)

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        width = 1 if self.n_outputs == 2 else self.n_outputs
        # On a busy machine, waking the other threads takes a hundred times as long as a few rows do.
        threads = 1 if len(rows.codes) < THREADED_ROWS else 0
        outputs = np.asarray(self._booster.predict(rows.codes, num_threads=threads)).reshape(len(rows.codes), width)
        return np.hstack([1 - outputs, outputs]) if self.n_outputs == 2 else outputs

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_booster"}
