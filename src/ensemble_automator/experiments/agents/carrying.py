"""Takes a user's code to Ray's workers, which have neither the driver's import path nor its `__main__`."""

import importlib
import pickle
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from ensemble_automator.errors import InputError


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


def _stray_modules() -> dict[str, ModuleType]:
    """Those that a worker cannot import by name: `__main__`, and the user's that were loaded straight from a file."""
    path, stray = {Path(folder).resolve() for folder in sys.path}, {"__main__": sys.modules["__main__"]}
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages(), str(Path(__file__).parents[2]))
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if (
            isinstance(file, str)
            and file.endswith(".py")
            and not file.startswith(installed)
            and module.__name__ == name
        ):
            folders = Path(file).resolve().parents[name.count(".") + file.endswith("__init__.py") :]
            if not (folders and folders[0] in path):
                stray[name] = module
    return stray


class Carried[Value]:
    """`value`, with any code of stray modules that it holds, or that it names as `module:name`."""

    def __init__(self, value: Value, what: str, named: Iterable[Any] = ()) -> None:
        self.value, stray = value, _stray_modules()
        places = [entry.partition(":")[::2] for entry in named if isinstance(entry, str)]
        added = [stray[name] for name in stray.keys() - cloudpickle.list_registry_pickle_by_value()]
        try:
            for module in added:
                cloudpickle.register_pickle_by_value(module)
            found = {place: getattr(stray[place[0]], place[1]) for place in places if place[0] in stray}
            self._pickled = cloudpickle.dumps((value, found))
        except Exception as error:
            raise InputError(
                f"Cannot send {what} to Ray's workers: {error}. Define it in a module, and name that module."
            ) from error
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, ([str(Path(folder).resolve()) for folder in sys.path], self._pickled)


def _arrive(path: list[str], pickled: bytes) -> Carried[Any]:
    sys.path += [folder for folder in path if folder not in sys.path]
    carried = Carried.__new__(Carried)
    carried._pickled, (carried.value, named) = pickled, pickle.loads(pickled)
    for (module, name), value in named.items():
        setattr(sys.modules.setdefault(module, ModuleType(module)), name, value)
    return carried
