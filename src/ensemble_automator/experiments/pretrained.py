"""Which pretrained weights a run uses, and at what size its time allows the backbone to see images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.errors import InputError
from ensemble_automator.experiments.config import RunConfig
from ensemble_automator.experiments.showcase import OCCLUDED_IMAGES
from ensemble_automator.models import hub
from ensemble_automator.models.backbone import Backbone
from ensemble_automator.models.encoding import Encoder
from ensemble_automator.models.imagery import Imagery

NONE = "none"
VECTOR, VECTOR_SPREAD = 64, 0.3  # of a word
LEAST_ORIGINAL = 24  # pixels; smaller images are nothing like those that the default backbone learnt from
SIDES = (224, 168, 112, 56)  # multiples of its patches
MOST_ENLARGED = 4
TIME_SHARE = 0.5
SECONDS_A_WEIGHT, OVERHEAD, GPU_GAIN = 0.17 / 22e6, 0.01, 20  # for one image of 224 pixels on one core


@dataclass(frozen=True)
class Pretrained:
    backbone: Backbone | None = None
    embeddings: hub.Embeddings | None = None


def _original_side(data: Dataset) -> float:
    assert data.schema.image
    return float(np.median([max(own.width, own.height) for own in data.train.features[data.schema.image.name]]))


def _find[Loaded](
    option: str, named: str | None, default: str, load: Callable[[str], Loaded], notes: list[str]
) -> tuple[Loaded | None, str]:
    """What the user names must load. The default is gone without if it cannot."""
    if named and named.casefold() == NONE:
        return None, NONE
    if named:
        named = str(folder.resolve()) if (folder := Path(named).expanduser()).is_dir() else named
        return load(named), named
    if not hub.has_extra():
        notes.append(f"No pretrained {option}: install the `pretrained` extra, which helps most where rows are few.")
        return None, NONE
    try:
        return load(default), default
    except InputError as error:
        notes.append(f"No pretrained {option}: {error}")
        return None, NONE


def find_pretrained(data: Dataset, config: RunConfig) -> tuple[Pretrained, dict[str, str]]:
    """The weights, and the settings that name them. Notes are added to the data's."""
    kinds, backbone, embeddings, names = {column.kind for column in data.schema.media}, None, None, {}
    for option, kind in (("backbone", "image"), ("embeddings", "text")):
        if getattr(config, option) not in (None, NONE) and kind not in kinds:
            raise InputError(f"--{option} is for a column of {kind}s, and {data.name} has none. See --{kind}.")
    if "text" in kinds:
        embeddings, names["embeddings"] = _find(
            "embeddings", config.embeddings, hub.EMBEDDINGS, hub.Embeddings, data.notes
        )
    if image := data.schema.image:
        named = config.backbone or (NONE if _original_side(data) < LEAST_ORIGINAL else None)
        backbone, names["backbone"] = _find("backbone", named, hub.BACKBONE, hub.load_backbone, data.notes)
        if backbone and names["backbone"] != hub.BACKBONE:
            _try_out(replace(backbone, side=config.backbone_size or backbone.side), data.train.features[image.name][:1])
    return Pretrained(backbone, embeddings), names


def _try_out(backbone: Backbone, pictures: pd.Series) -> None:
    try:
        backbone.raw(Imagery.from_pictures(pictures), pictures)
    except InputError:
        raise
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{backbone.name} cannot embed an image of {backbone.side} pixels: {error}") from None


def backbone_seconds(backbone: Backbone, images: int, workers: int, gpu: bool) -> float:
    """An estimate from counts, so that a run's choices do not depend on the machine's load."""
    weights = sum(own.size for own in backbone.weights.values())
    return (
        images
        * (SECONDS_A_WEIGHT * weights * (backbone.side / 224) ** 2 / (GPU_GAIN if gpu else 1) + OVERHEAD)
        / workers
    )


def sized(backbone: Backbone, data: Dataset, config: RunConfig, workers: int, gpu: bool) -> Backbone | None:
    """At the largest size that fits the time limit; None if none does. A user's own keeps the size it was made for."""
    if config.backbone_size or config.backbone != hub.BACKBONE:
        return replace(backbone, side=config.backbone_size or backbone.side)
    images = sum(map(len, data.parts.values())) + OCCLUDED_IMAGES
    useful = [side for side in SIDES if side <= max(MOST_ENLARGED * _original_side(data), SIDES[-1])]
    allowed = TIME_SHARE * (config.time_limit or np.inf)
    options = (replace(backbone, side=side) for side in useful)
    chosen = next((own for own in options if backbone_seconds(own, images, workers, gpu) <= allowed), None)
    if not chosen or chosen.side < useful[0]:
        seconds = backbone_seconds(replace(backbone, side=useful[0]), images, workers, gpu) / TIME_SHARE
        done = f"saw the images at {chosen.side} pixels" if chosen else "was not used"
        data.notes.append(f"The backbone {done}, for lack of time. In full it needs --time-limit {seconds + 5:.0f}.")
    return chosen


def embed(state: tuple[Backbone, Imagery], rows: Rows) -> dict[str, np.ndarray]:
    backbone, imagery = state
    return {"raw": backbone.raw(imagery, rows.features[imagery.column])}


def word_vectors(encoder: Encoder, embeddings: hub.Embeddings | None, seed: int) -> np.ndarray | None:
    """The LSTM's first table: the pretrained vectors' main directions, and random ones for words that have none."""
    if not encoder.texts:
        return None
    words = ["", *(word for text in encoder.texts for word in text.embedded)]
    vectors = np.random.default_rng(seed).normal(0, VECTOR_SPREAD / 3, (len(words), VECTOR))
    if embeddings and (known := np.isfinite(found := embeddings.of(words)).all(axis=1)).sum() > 1:
        centred = found[known].astype(np.float64) - found[known].mean(axis=0)
        main = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :VECTOR]
        vectors[known, : main.shape[1]] = main * (VECTOR_SPREAD / (main.std() or 1))
    vectors[0] = 0
    return vectors.astype(np.float32)
