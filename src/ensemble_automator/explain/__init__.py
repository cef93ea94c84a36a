"""Readable equations for a column or a model, and the reasons that follow from them."""

from typing import TYPE_CHECKING, Any

from ensemble_automator.explain.equation import Equation

if TYPE_CHECKING:
    from ensemble_automator.explain.estimator import EquationRegressor

__all__ = ["Equation", "EquationRegressor"]


def __getattr__(name: str) -> Any:
    # On first use, so that predicting loads neither the search nor scikit-learn.
    if name == "EquationRegressor":
        from ensemble_automator.explain.estimator import EquationRegressor

        return EquationRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
