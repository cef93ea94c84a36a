"""A run folder while its run is under way, so that whatever stops the run, --resume can take it up."""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from ensemble_automator import __version__
from ensemble_automator.data.dataset import Dataset
from ensemble_automator.data.whole import flush, remove, writing
from ensemble_automator.errors import InputError, InputWarning
from ensemble_automator.experiments.folder import (
    IDENTITY,
    UNFINISHED,
    Run,
    check_unused,
    claim,
    in_use,
    new_folder,
    write_json,
)
from ensemble_automator.platform.files import Remote, is_uri, last_name
from ensemble_automator.platform.store import home

_LOCK, _MARK = "lock", "metrics.json"
MAY_CHANGE = {"out", "test", "workers", "time_limit", "experiment", "log_examples", "checkpoint"}
_BY_NAME = {"embeddings", "backbone", "expert"}  # a job finds these folders in another place each time


def identity(name: str, settings: dict[str, Any], data: Dataset | None) -> dict[str, Any]:
    """What must be the same for a run to go on from another's trials."""
    digest = hashlib.sha256(b"" if data else name.encode())
    for rows in data.parts.values() if data else ():
        digest.update(rows.truth.tobytes())
        for column, cells in rows.features.items():
            cells = cells.map(lambda picture: picture.digest) if cells.dtype == object else cells
            digest.update(str(column).encode() + pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    kept = {
        key: own and last_name(own) if key in _BY_NAME else own
        for key, own in settings.items()
        if key not in MAY_CHANGE
    }
    return {"version": __version__, **kept, "data": digest.hexdigest()}


class Workspace:
    """With a `mirror`, the folder is a local copy of the one that --out names."""

    def __init__(self, folder: Path, mirror: Remote | None = None) -> None:
        self.folder, self.mirror, self.notes = folder, mirror, folder / UNFINISHED
        self._mirrored = self._files() if mirror and mirror.is_file("config.yaml") else {}

    @property
    def has_results(self) -> bool:
        return (self.folder / _MARK).is_file()

    @property
    def has_work(self) -> bool:
        return self.has_results or any(self.notes.glob("trials*/*.json"))

    @property
    def identity(self) -> dict[str, Any]:
        return json.loads((self.folder / IDENTITY).read_bytes())

    def check_is(self, now: dict[str, Any]) -> None:
        """Begins the notes, or checks that they are of this run."""
        if self.has_results:
            if not (then := Run(self.folder).info.get("identity")):
                raise in_use(str(self))
        elif (self.folder / IDENTITY).exists():
            then = self.identity
        else:
            write_json(self.folder / IDENTITY, then := now)
        for name in (name for name in now if then.get(name) != now[name]):
            change = "the data has changed" if name == "data" else f"{name.replace('_', '-')} was {then.get(name)!r}"
            raise InputError(f"Cannot resume {self}: {change}. Put that back, or start anew with another --out.")

    @contextmanager
    def held(self) -> Iterator[None]:
        lock = FileLock(self.notes / _LOCK, timeout=0)
        with writing(self.notes):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(f"The run in {self} is still going. Wait for it, or stop it first.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yields a folder to write the results in. They then move into place, with metrics.json as the last."""
        staged = self.notes / "staged"
        with writing(self.folder):
            try:
                remove(staged)
                yield staged
                flush(staged)
                for entry in sorted(staged.iterdir(), key=lambda entry: entry.name == _MARK):
                    if entry.is_dir():
                        remove(self.folder / entry.name)
                    entry.replace(self.folder / entry.name)
            finally:
                remove(staged)
            for trials in self.notes.glob("trials*"):
                remove(trials)

    def _files(self) -> dict[str, int]:
        files = (file for file in self.folder.rglob("*") if file.is_file() and file != self.notes / _LOCK)
        return {file.relative_to(self.folder).as_posix(): file.stat().st_mtime_ns for file in files}

    def sync(self) -> None:
        """Brings the mirror up to date: what is deepest first, so that a file that marks a step follows its content."""
        if not self.mirror:
            return
        now = self._files()
        for name in sorted(now, key=lambda name: (-name.count("/"), name == _MARK)):
            if self._mirrored.get(name) != now[name]:
                self.mirror.put(self.folder / name, name)
                self._mirrored[name] = now[name]
        for name in sorted(self._mirrored.keys() - now.keys()):
            self.mirror.remove(name)
            del self._mirrored[name]
        if not self.notes.exists():
            self.mirror.remove(UNFINISHED)

    def try_to_sync(self) -> None:
        """An outage of the storage need not end the sweep."""
        try:
            self.sync()
        except InputError as error:
            warnings.warn(f"{error} The run goes on in {self.folder}.", InputWarning, stacklevel=1)

    def __str__(self) -> str:
        return self.mirror.uri if self.mirror else str(self.folder)


def check_free(out: str) -> None:
    if not is_uri(out):
        check_unused(Path(out))
    elif (names := (remote := Remote(out)).names()) or remote.is_file():
        raise in_use(out, can_resume=IDENTITY in names)


def earlier_run(out: str) -> Workspace | None:
    """The run that was begun at `out`, if one was."""

    def is_run(has: Callable[[str], bool]) -> bool:
        return has(IDENTITY) or all(map(has, ("run.json", _MARK, "predictor/predictor.json")))

    if not is_uri(out):
        return Workspace(Path(out)) if is_run(lambda name: Path(out, name).is_file()) else None
    if not is_run((remote := Remote(out)).is_file):
        return None
    remote.download(folder := new_folder(last_name(out)))
    return Workspace(folder, remote)


def latest_like(now: dict[str, Any]) -> Workspace | None:
    """Among the unfinished runs that had no --out."""
    files = sorted(home().glob(f"*/{IDENTITY}"), key=lambda file: -file.stat().st_mtime)
    return next((Workspace(file.parents[1].resolve()) for file in files if json.loads(file.read_bytes()) == now), None)


@contextmanager
def working(
    out: str | None, name: str, config_yaml: str, now: dict[str, Any], earlier: Workspace | None
) -> Iterator[Workspace]:
    """A run that fails before it has finished a trial leaves nothing behind."""
    with ExitStack() as stack:
        mirror = Remote(out) if out and is_uri(out) else None
        local = None if mirror or not out else Path(out)
        space = earlier or Workspace(stack.enter_context(claim(local, name, config_yaml)), mirror)
        stack.enter_context(space.held())
        space.check_is(now)
        try:
            space.sync()
            yield space
        except BaseException as error:
            if space.has_work:
                error.add_note(f"The finished work is kept in {space}. To go on, run the same command with --resume.")
            elif not earlier:
                remove(space.notes)
                with suppress(InputError):
                    space.sync()
                    if mirror:
                        mirror.remove("config.yaml")
            raise
