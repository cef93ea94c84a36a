"""Takes a user's code to Ray's workers, which have neither the driver's import path nor its `__main__`."""

import importlib
import pickle
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Self, TypeVar

import cloudpickle

from ensemble_automator.errors import InputError

Value = TypeVar("Value")


def import_users(name: str) -> ModuleType:
    """Also from the working folder, which an installed command does not have on its path."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"Cannot import {name!r}: {type(error).__name__}: {error}. It must be installed, or in this folder."
        ) from error


class Carried(Generic[Value]):
    """`value`, with the things in `__main__` that it refers to by name."""

    def __init__(self, value: Value, what: str, named: Iterable[str] = ()) -> None:
        self.value = value
        try:
            self._pickled = cloudpickle.dumps((value, {name: getattr(sys.modules["__main__"], name) for name in named}))
        except Exception as error:
            raise InputError(
                f"Cannot send {what} to Ray's workers: {error}. Define it in a module, and name that module."
            ) from error

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, ([str(Path(folder).resolve()) for folder in sys.path], self._pickled)


def _arrive(path: list[str], pickled: bytes) -> Carried[Any]:
    sys.path += [folder for folder in path if folder not in sys.path]
    carried = Carried.__new__(Carried)
    carried._pickled, (carried.value, named) = pickled, pickle.loads(pickled)
    for name, value in named.items():
        vars(sys.modules["__main__"]).setdefault(name, value)
    return carried
