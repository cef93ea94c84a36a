"""The folder that holds the recipes' data, and fetching what it lacks."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from platformdirs import user_cache_path

from ensemble_automator.errors import InputError

ADDRESS = (
    "https://raw.githubusercontent.com/Ensemble-Automator/conformal-prediction/0b6d8677d2b435432f50eebdf30b8952300f1c63"
)
TIMEOUT = 20  # seconds of silence
AT_ONCE = 8


@dataclass(frozen=True)
class Remote:
    place: str  # in the data folder
    source: str  # under the address
    digest: str
    method: Literal["sha256", "git blob"] = "sha256"

    def matches(self, content: bytes) -> bool:
        if self.method == "sha256":
            return hashlib.sha256(content).hexdigest() == self.digest
        return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() == self.digest


def cache_folder() -> Path:
    return user_cache_path("ensemble-automator")


def data_folder() -> Path:
    return Path(os.environ.get("AUTOMATOR_DATA") or cache_folder()).expanduser().resolve()


def _download(remote: Remote) -> None:
    import pooch
    import requests

    path, address = data_folder() / remote.place, os.environ.get("AUTOMATOR_MIRROR") or ADDRESS
    url = f"{address.rstrip('/')}/{quote(remote.source)}"

    def checked(url: str, file: str, cache: Any) -> None:
        """pooch moves the file into place only if this returns."""
        pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=1 << 16)(url, file, cache)
        if not remote.matches(Path(file).read_bytes()):
            raise InputError(f"What {url} sent does not have the expected checksum, and was not kept.")

    remedy = f"Put the file at {path}, or set AUTOMATOR_DATA to a folder that has {remote.place}."
    try:
        pooch.retrieve(url, None, path.name, path.parent, downloader=checked)
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "with an error")
        raise InputError(f"Cannot download {url}: the server answered {status}. {remedy}") from None
    except requests.RequestException:
        raise InputError(
            f"Cannot download {url}: there is no network, or the server does not answer. {remedy}"
        ) from None
    except OSError as error:
        raise InputError(f"Cannot save {path}: {error.strerror}. Set AUTOMATOR_DATA to a folder with room.") from None


def fetch(remotes: list[Remote]) -> list[Path]:
    """A file that is already there is taken as it is."""
    if missing := [remote for remote in remotes if not (data_folder() / remote.place).is_file()]:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        _download(missing[0])  # with no network, one try is enough
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(_download, missing[1:]))
    return [data_folder() / remote.place for remote in remotes]
