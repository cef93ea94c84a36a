"""The test rows with most and least confidence, and which parts of their images and texts the prediction rests on."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from ensemble_automator.data.dataset import Dataset, Rows
from ensemble_automator.data.pictures import Picture
from ensemble_automator.models.ensemble import Ensemble
from ensemble_automator.serving.trust import Arrays, Intervals, Trust

EACH_END = 3
GRID = 5
OCCLUDED_IMAGES = 2 * EACH_END * (GRID**2 + 1)
MOST_PIECES, MOST_CHARACTERS = 60, 5_000  # of a text: those that are shown, and those that the model is given


@dataclass(frozen=True)
class Shown:
    """Each `support` is how far the prediction falls without that part: in log-odds, or in the target's units."""

    position: int  # among the test rows
    is_confident: bool
    image: np.ndarray | None  # bytes
    aspect: float  # of the original: its width over its height
    image_support: np.ndarray  # (GRID, GRID)
    pieces: list[str]
    text_support: np.ndarray
    is_cut: bool


def _occluded(picture: Picture) -> list[Picture]:
    """With each patch in turn painted in the image's mean colour."""
    pixels, hidden = picture.pixels, []
    edges = (np.linspace(0, size, GRID + 1) for size in pixels.shape[:2])
    spans = ([slice(int(own[at]), int(np.ceil(own[at + 1]))) for at in range(GRID)] for own in edges)
    for patch in product(*spans):
        hidden.append(replace(picture, pixels=pixels.copy()))
        hidden[-1].pixels[patch] = pixels.mean(axis=(0, 1))
    return hidden


def _values(model: Ensemble, rows: Rows) -> Arrays:
    return {"values": model(rows.features).values}


def _supports(values: np.ndarray) -> np.ndarray:
    """From outputs for the whole row, then for each of its variants."""
    if values.shape[1] > 1:
        label = values[0].argmax()
        rest = np.delete(values, label, axis=1).sum(axis=1)
        values = np.log((values[:, label] + 1e-30) / (rest + 1e-30))[:, None]
    return values[0, 0] - values[1:, 0]


def showcase(
    model: Ensemble, data: Dataset, trust: Trust, assessed: Arrays, spread: Callable[..., Arrays]
) -> list[Shown]:
    rank = trust.sizes(assessed) if isinstance(trust, Intervals) else -assessed[f"rank/{trust.confidence_score}"]
    order, count = np.argsort(rank, kind="stable"), min(EACH_END, len(rank) // 2)
    return [
        _shown(model, data.test, int(position), at < count, spread)
        for at, position in enumerate([*order[:count], *order[::-1][:count]])
    ]


def _shown(model: Ensemble, test: Rows, position: int, is_confident: bool, spread: Callable[..., Arrays]) -> Shown:
    row, imagery = test.features.iloc[position], model.encoder.imagery
    picture = row[imagery.column] if imagery else None
    texts = {own.column: "" if pd.isna(row[own.column]) else row[own.column] for own in model.encoder.texts}
    column = max(texts, key=lambda name: len(texts[name]), default="")
    pieces = re.findall(r"\S{1,20}\s*", texts.get(column, "")[:MOST_CHARACTERS])
    # Beside an image each variant would cost a pass through the backbone, so the text is shown with no marks.
    marked = range(0 if picture else min(len(pieces), MOST_PIECES))
    if imagery and picture:
        column, variants = imagery.column, pd.array([picture, *_occluded(picture)], object)
    else:
        variants = pd.array(["".join(pieces), *("".join(pieces[:at] + pieces[at + 1 :]) for at in marked)], "str")
    rows = test.take(np.full(len(variants), position))
    features = rows.features.reset_index(drop=True)
    features[column] = variants
    support = _supports(spread(_values, replace(rows, features=features))["values"])
    return Shown(
        position,
        is_confident,
        imagery.as_bytes(picture) if imagery and picture else None,
        picture.width / picture.height if picture else 1.0,
        support.reshape(GRID, GRID) if picture else np.empty(0),
        pieces[:MOST_PIECES],
        np.zeros(len(pieces[:MOST_PIECES])) if picture else support,
        len(pieces) > MOST_PIECES,
    )
