"""A frozen, pretrained image network. Its own files are held, so a predictor needs no download."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ensemble_automator.models.imagery import Imagery

_BATCH = 64


@dataclass(frozen=True)
class Backbone:
    name: str
    config_json: str
    weights: dict[str, np.ndarray]  # under the checkpoint's names, which later releases of transformers still read
    pixel_mean: list[float]
    pixel_spread: list[float]
    side: int
    # Of the training images' embeddings:
    centre: np.ndarray | None = None
    scale: np.ndarray | None = None

    @cached_property
    def _module(self) -> Any:
        from ensemble_automator.models.transfer import built

        return built(self.name, self.config_json, self.weights)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_module"}

    def raw(self, imagery: Imagery, pictures: pd.Series) -> np.ndarray:
        """(n, d): over the image, the mean and the spread of each unit at several depths."""
        from ensemble_automator.models.transfer import summarised

        mean, spread = (np.array(own, np.float32).reshape(-1, 1, 1) for own in (self.pixel_mean, self.pixel_spread))
        batches = []
        for start in range(0, len(pictures), _BATCH):
            pixels = imagery.pixels(pictures.iloc[start : start + _BATCH], self.side).astype(np.float32) / 255
            batches.append(summarised(self._module, (pixels.repeat(3 // imagery.channels, axis=1) - mean) / spread))
        return np.concatenate(batches) if batches else np.empty((0, np.size(self.centre)), np.float32)  # type: ignore[arg-type]

    def fitted(self, raw: np.ndarray) -> Self:
        spread = raw.std(axis=0)
        scale = np.maximum(spread, 0.01 * np.median(spread) + 1e-6) * np.float32(np.sqrt(raw.shape[1]))
        return replace(self, centre=raw.mean(axis=0), scale=scale)

    def embedding(self, raw: np.ndarray) -> np.ndarray:
        """Standardised, to rows whose length is about 1."""
        return (raw - self.centre) / self.scale
