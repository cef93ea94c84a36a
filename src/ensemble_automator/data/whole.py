"""Files and folders that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ensemble_automator.errors import InputError


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """To the disk, which may only now say that it is full."""
    for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
        with file.open("rb+") as opened:
            os.fsync(opened.fileno())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.") from None


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or a folder under. It becomes `path` if the block ends well."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            flush(partial)
            partial.replace(path)
        finally:
            with suppress(OSError):
                remove(partial)


def write_whole(path: Path, text: str) -> None:
    with whole(path) as partial:
        partial.write_text(text, "utf-8")
