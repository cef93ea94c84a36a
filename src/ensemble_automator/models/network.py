"""A fitted LSTM or CNN, held as arrays. torch is loaded only when one predicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ensemble_automator.models.dense import as_values
from ensemble_automator.models.encoding import Encoded

if TYPE_CHECKING:
    from ensemble_automator.models.architectures import Reader

Architecture = Literal["lstm", "cnn"]


def inputs_for(architecture: Architecture, rows: Encoded) -> list[np.ndarray]:
    medium = rows.sequence if architecture == "lstm" else rows.pixels
    assert medium is not None
    return [medium, rows.dense]


@dataclass(frozen=True)
class Network:
    architecture: Architecture
    sizes: dict[str, int]
    weights: dict[str, np.ndarray]
    kind: Literal["network"] = "network"

    @cached_property
    def _module(self) -> Reader:
        from ensemble_automator.models.architectures import rebuilt

        return rebuilt(self.architecture, self.sizes, self.weights)

    def __call__(self, rows: Encoded) -> np.ndarray:
        """(n, k) probabilities, or (n, 1) values."""
        return as_values(self._forward(rows)[1])

    def features(self, rows: Encoded) -> np.ndarray:
        return self._forward(rows)[0]

    def _forward(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        from ensemble_automator.models.architectures import forward

        return forward(self._module, *inputs_for(self.architecture, rows))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_module"}
