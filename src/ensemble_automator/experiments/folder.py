"""The run folder: claiming one, and reading a finished one."""

import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_automator.data.whole import write_whole
from ensemble_automator.errors import InputError
from ensemble_automator.platform.store import home

FORMAT_VERSION = 4
SUMMARY_TABLES = ("bins.csv", "classes.csv", "curves.csv", "drift.csv", "guard.csv", "kept.csv", "leaderboard.csv")
RUN_TABLES = (*SUMMARY_TABLES, "predictions.csv", "splits.csv")
UNFINISHED = "unfinished"  # what --resume needs; a run that is finished and logged has none
IDENTITY = f"{UNFINISHED}/identity.json"


def in_use(path: Path | str, option: str = "--out", can_resume: bool = False) -> InputError:
    if can_resume:
        return InputError(f"{path} holds an unfinished run. Add --resume to go on with it, or choose another {option}.")
    return InputError(f"{path} already exists, and a run never overwrites one. Choose another {option}.")


def check_unused(path: Path, option: str = "--out") -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise in_use(path, option, (path / IDENTITY).is_file())
    within = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not (within.is_dir() and os.access(within, os.W_OK)):
        raise InputError(
            f"Cannot create {path}: {within} is not a folder that you can write to. Choose another {option}."
        )


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:60] + time.strftime("-%Y%m%d-%H%M%S")


def new_folder(name: str) -> Path:
    stem = folder_name(name)
    home().mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        with suppress(FileExistsError):
            (folder := home() / (stem if attempt == 1 else f"{stem}-{attempt}")).mkdir()
            break
    return folder.resolve()


@contextmanager
def claim(out: Path | None, name: str, config_yaml: str) -> Iterator[Path]:
    """A folder that no other run can take. A run that fails before it has any result gives it up again."""
    existed = out is not None and out.exists()
    try:
        folder = out or new_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        check_unused(folder)
        (folder / "config.yaml").touch(exist_ok=False)
    except FileExistsError:
        raise in_use(out or home()) from None
    except OSError as error:
        raise InputError(f"Cannot create a run folder at {out or home()}: {error.strerror}.") from None
    try:
        write_whole(folder / "config.yaml", config_yaml)
        yield folder
    except BaseException:
        if [entry.name for entry in folder.iterdir()] == ["config.yaml"]:
            (folder / "config.yaml").unlink()
            if not existed:
                folder.rmdir()
        raise


def write_json(path: Path, content: Any) -> None:
    write_whole(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@dataclass(frozen=True)
class Run:
    """A finished run, read from its folder."""

    path: Path

    def __post_init__(self) -> None:
        if not (self.path / "metrics.json").is_file():
            raise InputError(f"{self.path} is not a finished run folder: it has no metrics.json.")

    def _json(self, name: str) -> Any:
        return json.loads((self.path / name).read_bytes())

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return self._json("metrics.json")

    @cached_property
    def info(self) -> dict[str, Any]:
        """What was read, the conformal method, any certificate, and the run's place in MLflow."""
        return self._json("run.json")

    @cached_property
    def bins(self) -> pd.DataFrame:
        return pd.read_csv(self.path / "bins.csv")

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Empty for a user's own model."""
        return pd.read_csv(file) if (file := self.path / "leaderboard.csv").exists() else pd.DataFrame()

    @cached_property
    def equations(self) -> pd.DataFrame:
        return pd.DataFrame(self._json("equations.json"))
