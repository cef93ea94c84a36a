"""Draws the rows of a showcase for the report. These are the only part of it that holds a user's pictures or texts."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from ensemble_automator.errors import printable
from ensemble_automator.experiments.drawing import BLUE, ORANGE
from ensemble_automator.experiments.results import Results
from ensemble_automator.experiments.showcase import Shown

SIDE = 224
STRONGEST = 0.6  # the opacity of the part that matters most


def _shares(support: np.ndarray) -> np.ndarray:
    return support / (np.abs(support).max(initial=0) or 1)


def _address(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _images(shown: Shown) -> list[str]:
    """The image, and its occlusion map."""
    if shown.image is None:
        return []
    size = max(round(SIDE * min(shown.aspect, 1)), 8), max(round(SIDE / max(shown.aspect, 1)), 8)
    image = Image.fromarray(shown.image).resize(size, Image.Resampling.NEAREST)
    shares = Image.fromarray(_shares(shown.image_support).astype(np.float32)).resize(size, Image.Resampling.BILINEAR)
    heat, grey = np.asarray(shares)[..., None], np.asarray(image.convert("L"))[..., None] * 0.6 + 100
    colour, opacity = 255 * np.where(heat > 0, to_rgb(ORANGE), to_rgb(BLUE)), 1.4 * STRONGEST * np.abs(heat)
    return [_address(np.asarray(image)), _address((grey + opacity * (colour - grey)).astype(np.uint8))]


def _marked(shown: Shown) -> list[tuple[str, str]]:
    """Each piece of the text, and its background."""
    return [
        (printable(piece), f"{ORANGE if share > 0 else BLUE}{round(255 * STRONGEST * abs(share)):02x}")
        for piece, share in zip(shown.pieces, _shares(shown.text_support), strict=True)
    ]


def gallery(results: Results) -> list[dict[str, Any]]:
    data, cards = results.data, []
    for shown in results.showcase:
        answer, image = results.predictions.iloc[shown.position], data.schema.image
        cards.append(
            {
                "is_confident": shown.is_confident,
                "name": data.test.ids[image.name].iloc[shown.position] if image else f"Row {answer.name}",
                "answer": answer,
                "truth": results.predictor.trust.answers(data.test.truth[[shown.position]])[0],
                "images": _images(shown),
                "text": _marked(shown),
                "is_cut": shown.is_cut,
                "largest": max(np.abs(own).max(initial=0) for own in (shown.image_support, shown.text_support)),
            }
        )
    return cards
