"""Files and folders behind the URIs that pyarrow opens, such as s3://bucket/key."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from ensemble_automator.errors import InputError

AT_ONCE = 8
S3_SETTINGS = ("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_REGION")  # none of them is a secret


def is_uri(place: object) -> bool:
    return isinstance(place, str) and re.match(r"[A-Za-z][\w+]+://", place) is not None


def absolute(place: str | os.PathLike[str]) -> str:
    return os.fspath(place) if is_uri(place) else str(Path(place).expanduser().resolve())


def within(uri: str, name: str) -> str:
    head, mark, query = uri.partition("?")
    return f"{head.rstrip('/')}/{quote(name)}{mark}{query}"


def last_name(place: str) -> str:
    return Path(place.partition("?")[0] if is_uri(place) else place).name


def check_no_secret(uri: str) -> None:
    """A URI is written into configs, logs and MLflow."""
    if re.match(r"[^/]*//[^/?]*:[^?]*@", uri) or re.search(r"[?&](sig|\w*(secret|token|password|key))=", uri, re.I):
        raise InputError(
            "A URI may not hold a password or key, since it is recorded. Put them in the environment, such as "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


def _with_endpoint(uri: str) -> str:
    """Otherwise pyarrow would ask Amazon where a bucket of another S3 server is."""
    parts, endpoint = urlsplit(uri), urlsplit(os.environ.get("AWS_ENDPOINT_URL", ""))
    if parts.scheme != "s3" or not endpoint.netloc:
        return uri
    options = {"endpoint_override": [endpoint.netloc], "scheme": [endpoint.scheme]} | parse_qs(parts.query)
    return parts._replace(query=urlencode(options, doseq=True)).geturl()


class Remote:
    """One file or folder. Names are relative to it."""

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        check_no_secret(uri)
        self.uri, self._fs = uri, fs
        with self._trying("open"):
            self._system, path = fs.FileSystem.from_uri(_with_endpoint(uri))
        self._path = path.rstrip("/")

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (OSError, ValueError, ImportError, NotImplementedError) as error:
            raise InputError(f"Cannot {verb} {self.uri}: {str(error)[:300]}") from None

    def _at(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self._path, name))

    def is_file(self, name: str = "") -> bool:
        with self._trying("read"):
            return bool(self._system.get_file_info(self._at(name)).is_file)

    def names(self) -> list[str]:
        """Of the files in the folder, at any depth."""
        if self.is_file():
            return []
        with self._trying("read"):
            found: Any = self._system.get_file_info(self._fs.FileSelector(self._path, True, recursive=True))
        return [info.path.removeprefix(self._path + "/") for info in found if info.is_file]

    def get(self, names: Iterable[str], local: Path, root: Path) -> None:
        """Copies each name to the same name from `local`. One that would land outside `root` is passed over."""

        def copy(name: str) -> None:
            if (file := Path(os.path.normpath(local / name))).is_relative_to(root):
                file.parent.mkdir(parents=True, exist_ok=True)
                self._copy(self._system, self._at(name), self._fs.LocalFileSystem(), str(file))

        with self._trying("read"), ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(copy, names))

    def download(self, local: Path) -> None:
        if not (names := [""] if self.is_file() else self.names()):
            raise InputError(f"There is no file or folder at {self.uri}.")
        self.get(names, local, local)

    def put(self, file: Path, name: str = "") -> None:
        """It appears whole or not at all."""
        target, local = self._at(name), self._fs.LocalFileSystem()
        with self._trying("write to"):
            if self._system.type_name in ("s3", "gcs"):  # which show an object only once it is complete
                self._copy(local, str(file), self._system, target)
                return
            self._system.create_dir(posixpath.dirname(target))
            self._copy(local, str(file), self._system, f"{target}.partial")
            self._system.move(f"{target}.partial", target)

    def _copy(self, origin: Any, source: str, destination: Any, target: str) -> None:
        self._fs.copy_files(source, target, source_filesystem=origin, destination_filesystem=destination)

    def remove(self, name: str = "") -> None:
        """A file, or a folder with all that it holds."""
        with self._trying("write to"):
            info = self._system.get_file_info(self._at(name))
            if info.type != self._fs.FileType.NotFound:
                (self._system.delete_file if info.is_file else self._system.delete_dir)(info.path)
