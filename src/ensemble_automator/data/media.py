"""Finds a table's columns of free text and of images, and the rows that share a text or an image."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ensemble_automator.data.pictures import SUFFIXES
from ensemble_automator.data.prose import is_prose, mean_words, text_keys
from ensemble_automator.data.schema import Column, kind_of
from ensemble_automator.data.table import Table
from ensemble_automator.data.text import as_text
from ensemble_automator.errors import InputError, listing


def names_images(values: pd.Series) -> bool:
    some = values.iloc[:: len(values) // 1_000 + 1].dropna()
    return bool(len(some) and some.str.lower().str.endswith(SUFFIXES).mean() >= 0.9)


def find_media(table: Table, free: Sequence[str], texts: Sequence[str], image: str | None) -> list[Column]:
    """Among the `free` columns, which have no other role. The user has named `texts` and `image`."""
    found = [Column(name, "text") for name in texts] + ([Column(image, "image")] if image else [])
    for name in free:
        if name in (*texts, image) or table.is_plain(name) or table.cells[name].dtype not in ("str", object):
            continue
        values = as_text(table.cells[name], ("",))
        if names_images(values):
            found += [Column(name, "image")] if not image and table.folder_of(values) else []
        elif is_prose(name, values, len(free) == 1) and kind_of(table, name) != "date":
            found.append(Column(name, "text"))
    if len(images := [column.name for column in found if column.kind == "image"]) > 1:
        raise InputError(f"{listing(images)} all name images, and a run reads one column of them. Pass it to --image.")
    return found


def contents(features: pd.DataFrame, columns: Sequence[Column], is_alone: bool) -> list[np.ndarray]:
    """For the images and for the longest column of text, a code (n,) that repeats share, or -1.

    Unless these are all that there is to learn from, a very common one is a category, such as "No comment".
    """
    texts = [features[c.name] for c in columns if c.kind == "text" and features[c.name].notna().any()]
    keys = [features[c.name].map(lambda picture: picture.digest) for c in columns if c.kind == "image"]
    keys += [text_keys(max(texts, key=lambda cells: mean_words(cells.dropna())))] if texts else []
    codes = [pd.factorize(cells)[0] for cells in keys]
    most = len(features) if is_alone else max(10, len(features) // 50)
    return [np.where(np.bincount(own + 1)[own + 1] > most, -1, own) for own in codes]


def linked(codes: Sequence[np.ndarray]) -> np.ndarray:
    """(n,): one number for all the rows that are joined by sharing any code other than -1."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, firsts = [], []
    for own in codes:
        _, first, which = np.unique(own, return_index=True, return_inverse=True)
        rows.append(np.flatnonzero(own >= 0))
        firsts.append(first[which][own >= 0])
    edges, count = (np.concatenate(rows), np.concatenate(firsts)), len(codes[0])
    return connected_components(coo_array((np.ones(len(edges[0])), edges), (count, count)), directed=False)[1]


def repeated_later(codes: Sequence[np.ndarray], part: np.ndarray) -> np.ndarray:
    """(n,): whether a row's text or image is also in a `part` with a higher number."""
    return np.any([(own >= 0) & (pd.Series(part).groupby(own).transform("max") > part) for own in codes], axis=0)
