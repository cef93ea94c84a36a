"""A column of images as numbers: pixels of one size, and descriptors that a person can name."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from ensemble_automator.data.pictures import Picture

LEAST_SIDE, MOST_SIDE = 8, 64  # of what a CNN reads
_PEAKS = (1, 255, 1_023, 4_095, 16_383, 65_535)
_REGIONS = list(product(("top", "middle", "bottom"), ("left", "centre", "right")))
_BATCH = 256


def _peak(brightest: float) -> float:
    return float(next((peak for peak in _PEAKS if brightest <= peak), brightest))


def _described(pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Of bytes (n, channels, side, side), on a scale of 0 to 100."""
    colours = pixels.astype(np.float64) / 2.55
    grey = colours.mean(axis=1)
    down, across = np.abs(np.gradient(grey, axis=(1, 2)))
    around = grey[:, :-2, 1:-1] + grey[:, 2:, 1:-1] + grey[:, 1:-1, :-2] + grey[:, 1:-1, 2:]
    maps = {
        "brightness": grey,
        "dark_share": 100.0 * (grey < 20),
        "bright_share": 100.0 * (grey > 80),
        "texture": (texture := np.hypot(down, across)),
        "graininess": np.abs(grey[:, 1:-1, 1:-1] - around / 4),
        "horizontal_edges": down,
        "vertical_edges": across,
        "left_right_difference": np.abs(grey - grey[:, :, ::-1]),
        "top_bottom_difference": np.abs(grey - grey[:, ::-1]),
    }
    if colours.shape[1] == 3:
        maps["saturation"] = np.ptp(colours, axis=1)
        maps |= {name: colours[:, at] - grey for at, name in enumerate(("redness", "greenness", "blueness"))}
    side = grey.shape[1]
    third = round(side / 3)
    thirds = slice(third), slice(third, side - third), slice(side - third, side)
    for (level, flank), (rows, columns) in zip(_REGIONS, product(thirds, thirds), strict=True):
        region = "centre" if (level, flank) == ("middle", "centre") else f"{level}_{flank}"
        maps |= {f"brightness_{region}": grey[:, rows, columns], f"texture_{region}": texture[:, rows, columns]}
    found = {name: values.mean(axis=(1, 2)) for name, values in maps.items()} | {"contrast": grey.std(axis=(1, 2))}
    return {name: values.round(6) for name, values in found.items()}


def descriptors(pixels: np.ndarray) -> dict[str, np.ndarray]:
    batches = [_described(batch) for batch in np.array_split(pixels, len(pixels) // _BATCH + 1)]
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@dataclass(frozen=True)
class Imagery:
    column: str
    side: int
    channels: int
    # The black and the white of files with more than 8 bits, if training had any: 12 bits often come in 16.
    depth: tuple[float, float] | None

    @classmethod
    def from_pictures(cls, pictures: pd.Series) -> Self:
        arrays = [picture.pixels for picture in pictures]
        side = int(np.clip(np.median([max(array.shape[:2]) for array in arrays]), LEAST_SIDE, MOST_SIDE))
        deep = [(array.min(), array.max()) for array in arrays if array.dtype.kind == "f"]
        depth = (min(0.0, float(np.min(deep))), _peak(float(np.max(deep)))) if deep else None
        return cls(str(pictures.name), side, 3 if any(array.ndim == 3 for array in arrays) else 1, depth)

    def as_bytes(self, picture: Picture) -> np.ndarray:
        if (pixels := picture.pixels).dtype.kind != "f":
            return pixels
        black, white = self.depth or (0.0, 1.0 if picture.encoding.endswith("F") and pixels.max() <= 1 else 65_535.0)
        return ((pixels - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8)

    def pixels(self, pictures: Iterable[Picture], side: int | None = None) -> np.ndarray:
        """(n, channels, side, side) bytes."""
        from PIL import Image

        side, pictures = side or self.side, list(pictures)
        stack = np.empty((len(pictures), self.channels, side, side), np.uint8)
        for own, picture in zip(stack, pictures, strict=True):
            image = Image.fromarray(self.as_bytes(picture)).convert("RGB" if self.channels == 3 else "L")
            own[:] = np.atleast_3d(np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))).transpose(2, 0, 1)
        return stack
