"""Train an ensemble, say how far each prediction can be trusted, and explain it with an equation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ensemble_automator.errors import InputError, InputWarning

if TYPE_CHECKING:
    from ensemble_automator.api import calibrate, load, monitor, open_run, predict, run

__version__ = "0.1.0"  # here, since a Ray job gets the code without its metadata
__all__ = ["InputError", "InputWarning", "calibrate", "load", "monitor", "open_run", "predict", "run"]


def __getattr__(name: str) -> Any:
    # On first use, so that importing `conformal` or `explain` pays for nothing else.
    if name in __all__:
        return getattr(import_module("ensemble_automator.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
