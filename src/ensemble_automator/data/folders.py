"""Reads a folder of images as a table of their paths."""

import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ensemble_automator.data.pictures import is_image
from ensemble_automator.data.readers import image_folder
from ensemble_automator.data.table import Table
from ensemble_automator.data.text import key
from ensemble_automator.errors import InputError, listing

IMAGE, LABEL, SUBFOLDER = "image", "label", "subfolder"
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "calibration"), "calibration"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in ("__macosx", "thumbs.db", "desktop.ini", "@eadir")


def _images_under(root: Path) -> tuple[list[tuple[str, ...]], int]:
    """Each image's path from `root`, in parts, and the number of other files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    images, others = [], 0
    for folder, inner, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder).resolve()
        inner[:] = [n for n in inner if not _is_clutter(n) and not here.is_relative_to((here / n).resolve())]
        files = [Path(folder, name) for name in names if not _is_clutter(name)]
        images += (found := [file.relative_to(root).parts for file in files if is_image(file)])
        others += len(files) - len(found)
    if not images:
        raise InputError(f"The folder {root} holds no images. For a table, name its CSV, TSV, Parquet or Excel file.")
    if odd := [path for path in map("/".join, images) if path != path.encode(errors="replace").decode()]:
        raise InputError(f"In {root}, the names of {listing(odd, 3)} are not valid UTF-8. Rename them.")
    return sorted(images), others


def images_in(source: object, column: str) -> Table | None:
    """One image, or all under a folder, to predict on. None if the source is something else."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source).expanduser()
    if not (image_folder(path) or (path.is_file() and is_image(path))):
        return None
    names = ["/".join(parts) for parts in _images_under(path)[0]] if path.is_dir() else [path.name]
    cells = pd.DataFrame({column: names}, pd.RangeIndex(1, len(names) + 1))
    return Table(path.name, cells, folder=path if path.is_dir() else path.parent)


def with_folder_labels(images: Table, target: str, classes: list[str]) -> Table:
    """What `images_in` gave, with a target: the class, if any, that a folder above each image is named for."""
    known = {key(own): own for own in classes}
    folders = (map(key, path.split("/")[:-1]) for path in images.cells.iloc[:, 0])
    labels = pd.array([next((known[own] for own in above if own in known), None) for above in folders], "str")
    return replace(images, cells=images.cells.assign(**{target: labels}))


def _part(name: str) -> str | None:
    """Of a folder such as `Train`, `seg_test` or `val-set`."""
    words = name.casefold().replace("-", " ").replace("_", " ").split()
    return next((_PARTS[word] for word in words if word in _PARTS), None)


def read_class_folders(root: Path, target: str, with_subfolder: bool) -> Table:
    """A folder for each class, at the top or within folders for training, validation and testing."""
    images, others = _images_under(root)
    depth = 0
    while len({parts[depth] for parts in images}) == 1 and min(map(len, images)) > depth + 2:  # as an archive has
        depth += 1
    parts_named = {_part(parts[depth]) for parts in images if len(parts) > depth + 2}
    rows, loose = [], 0
    for path in images:
        part, *below = (_part(path[depth]), *path[depth + 1 :]) if "train" in parts_named else ("train", *path[depth:])
        while len(below) > 2 and below[0] == path[depth] and "train" in parts_named:  # as in train/train/cats
            below = below[1:]
        if part and len(below) > 1:
            rows.append(("/".join(path), below[0], below[1] if len(below) > 2 else None, part))
        else:
            loose += 1
    if len(rows) < loose and not ("train" in parts_named and rows):
        raise InputError(
            f"Most images in {root} are in no class's folder. Put each class in a folder of its own, or give a table "
            "with a column of their paths and a column of labels."
        )
    cells = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), [IMAGE, LABEL, SUBFOLDER, "part"])
    table = Table(root.resolve().name, cells[[IMAGE, LABEL, *[SUBFOLDER] * with_subfolder]], folder=root)
    if target in table.cells.columns.drop(LABEL):
        raise InputError(f"The target of a folder of images is the folder that each is in. Drop --target {target}.")
    table.cells, table.parts = table.cells.rename(columns={LABEL: target}), cells["part"]
    if others:
        table.notes.append(f"{others:,} files that are not images were passed over.")
    if loose:
        table.notes.append(f"{loose:,} images are in no class's folder, and are left out.")
    if cells[SUBFOLDER].nunique() > 2 and not with_subfolder:
        table.notes.append(f"The classes have subfolders. If each is one patient or source, add --groups {SUBFOLDER}.")
    return table
