"""The finished trials of a sweep, kept on disk as plain data until the run has its results."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from ensemble_automator.data.whole import remove, write_whole
from ensemble_automator.experiments.portfolio import Candidate
from ensemble_automator.experiments.trial import Fit, Trial
from ensemble_automator.serving.plain import plain_tree, save_plain


class KeptTrials:
    """N.json is trial N. The folder N has its models, for as long as they may join the ensemble."""

    def __init__(self, folder: Path, on_change: Callable[[], None]) -> None:
        self._folder, self._on_change = folder, on_change

    def __iter__(self) -> Iterator[tuple[Trial, Fit | None]]:
        for file in sorted(self._folder.glob("*.json"), key=lambda file: int(file.stem)):
            with suppress(OSError, ValueError, KeyError):  # a damaged trial is run again
                yield self._read(file)

    def _read(self, file: Path) -> tuple[Trial, Fit | None]:
        fields, folder, fit = json.loads(file.read_bytes()), file.with_suffix(""), None
        if folder.exists():
            tree = plain_tree(folder, "fit", json.loads((folder / "fit.json").read_bytes()))
            fit = TypeAdapter(Fit).validate_python(tree)
        rich = {"candidate": Candidate(**fields["candidate"]), "bins": pd.DataFrame(fields["bins"])}
        return Trial(**fields | rich), fit

    def add(self, trial: Trial, wanted: dict[int, Fit]) -> None:
        """`wanted` are all the fits that are still of use."""
        remove(folder := self._folder / str(trial.number))
        if trial.number in wanted:
            save_plain(wanted[trial.number], folder, "fit", {})
        write_whole(folder.with_suffix(".json"), json.dumps(asdict(trial) | {"bins": trial.bins.to_dict("list")}))
        for entry in self._folder.iterdir():
            if entry.name.isdecimal() and int(entry.name) not in wanted:
                remove(entry)
        self._on_change()
