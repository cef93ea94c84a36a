"""Decodes image files, once each, into small pictures."""

import hashlib
import io
import os
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ensemble_automator.errors import InputError, listing

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".pgm", ".ppm", ".jp2")
SIDE = 224  # the most pixels that are kept each way
MAX_PIXELS = 150_000_000
MAX_BYTES = 8e9  # of all the pictures
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")  # not EPS, which is a program
_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray  # (h, w) or (h, w, 3) bytes; or (h, w) floats, as a file of more than 8 bits has them
    digest: str  # of the pixels
    # Of the file:
    width: int
    height: int
    bytes: int
    encoding: str  # its suffix, format and mode


@dataclass(frozen=True, eq=False)
class Sent:
    """An image file's content, in place of its path."""

    name: str
    content: bytes

    @classmethod
    def of(cls, path: str, name: str) -> Self:
        try:
            return cls(name, Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read the image {path}: {error.strerror}. Replace or remove it.") from None

    def __str__(self) -> str:
        return self.name


def is_image(path: Path) -> bool:
    """By its name, or else by its first bytes."""
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS):
            return True
    except OSError, ValueError:
        return False
    except Image.DecompressionBombError:
        return True


def _flattened(image: Image.Image) -> Image.Image:
    """Grey, RGB or floats. What is transparent is white, as a viewer shows it."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _decode(path: str | Sent) -> Picture | str:
    """Or what is wrong with the file."""
    try:
        # Given a name, Pillow maps an uncompressed file into memory, and then scrambles a rotated TIFF.
        with (
            io.BytesIO(path.content) if isinstance(path, Sent) else Path(path).open("rb") as file,
            Image.open(file, formats=_FORMATS) as image,
        ):
            encoding, (width, height) = f"{Path(str(path)).suffix.lower()} {image.format} {image.mode}", image.size
            if width * height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (2 * SIDE, 2 * SIDE))  # a large JPEG is never decoded in full
            drafted = image.size
            ImageOps.exif_transpose(image, in_place=True)
            width, height = (width, height) if image.size == drafted else (height, width)
            kept = min(image.width, SIDE), min(image.height, SIDE)
            pixels = np.asarray(_flattened(image).resize(kept, Image.Resampling.BICUBIC))
            size = file.seek(0, io.SEEK_END)
    except UnidentifiedImageError:
        return "it is not an image in a known format"
    except Image.DecompressionBombError:
        return f"it has more than {MAX_PIXELS:,} pixels"
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        return getattr(error, "strerror", None) or str(error)
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0].copy()
    digest = hashlib.blake2b(pixels.tobytes(), digest_size=12, salt=bytes(pixels.shape)).hexdigest()
    return Picture(pixels, digest, width, height, size, encoding)


def read_pictures(paths: Sequence[str | Sent]) -> np.ndarray:
    """(n,) Pictures. Only a few files are open at once, so memory follows their number and not their size."""
    distinct, decoded, held = list(dict.fromkeys(paths)), dict[str | Sent, Picture | str](), 0
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for start in range(0, len(distinct), _CHUNK):
            chunk = distinct[start : start + _CHUNK]
            decoded |= (new := dict(zip(chunk, pool.map(_decode, chunk), strict=True)))
            held += sum(each.pixels.nbytes for each in new.values() if isinstance(each, Picture))
            if (needed := held / len(decoded) * len(distinct)) > MAX_BYTES:
                raise InputError(
                    f"These {len(distinct):,} images would take {needed / 1e9:.0f} GB once reduced, and the limit is "
                    f"{MAX_BYTES / 1e9:.0f} GB. Use a sample of them."
                )
    if broken := [path for path, each in decoded.items() if isinstance(each, str)]:
        others = f" Nor can {listing(map(str, broken[1:]), 10)} be read." if broken[1:] else ""
        raise InputError(f"Cannot read the image {broken[0]}: {decoded[broken[0]]}.{others} Replace or remove it.")
    return np.fromiter((decoded[path] for path in paths), object, len(paths))
