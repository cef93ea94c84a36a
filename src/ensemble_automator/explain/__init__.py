"""Readable equations that stand in for a model, and the reasons that follow from them."""

from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.search import fit_equations

__all__ = ["Equation", "fit_equations"]
