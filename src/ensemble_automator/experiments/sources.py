"""Data that is elsewhere: a local copy of what a URI names, and the images that a table names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ensemble_automator.data.media import names_images
from ensemble_automator.data.pictures import is_image
from ensemble_automator.data.pieces import PIECE_BYTES
from ensemble_automator.data.readers import image_folder, read_file
from ensemble_automator.data.table import ReadOptions
from ensemble_automator.data.text import as_text
from ensemble_automator.platform.files import Remote, is_uri, last_name


def images_named(path: Path, wanted: Sequence[str], options: ReadOptions, ignored: Sequence[str] = ()) -> list[str]:
    """The cells of a table's columns of image paths. Only a table that has such a column is read to its end."""
    if image_folder(path) or (path.is_file() and is_image(path)):
        return []
    cells, columns = dict[str, None](), None
    for piece in read_file(path, wanted, options, PIECE_BYTES):
        if columns is None:
            passed = {name for own in ignored for name in piece.matches(own)}
            texts = {
                name: as_text(own) for name, own in piece.cells.items() if name not in passed and own.dtype.kind == "O"
            }
            if not (columns := [name for name, own in texts.items() if names_images(own)]):
                break
        cells |= dict.fromkeys(cell for name in columns for cell in as_text(piece.cells[name]).dropna())
    return list(cells)


@contextmanager
def at_hand(source: Any, wanted: Sequence[str], options: ReadOptions) -> Iterator[Any]:
    """The source itself, unless it is a URI. A table's copy has its images beside it."""
    if not is_uri(source):
        yield source
        return
    remote = Remote(source)
    with TemporaryDirectory(prefix="automator-") as scratch:
        local = Path(scratch, *["in"] * 4, last_name(source) or "data")  # with room for paths such as ../scans/1.png
        remote.download(local)
        beside = [f"../{cell}".replace("\\", "/") for cell in images_named(local, wanted, options)]
        if beside and any(map(remote.is_file, beside[:20])):
            remote.get(beside, local, Path(scratch))
        yield local
