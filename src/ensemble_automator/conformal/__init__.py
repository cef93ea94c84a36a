"""Conformal prediction for any model's outputs. Imports no pandas, torch, Ray or MLflow."""

from ensemble_automator.conformal.calibration import rows_needed
from ensemble_automator.conformal.certificates import Certificate, certify
from ensemble_automator.conformal.classifier import ConformalClassifier, confidence, credibility
from ensemble_automator.conformal.cross import CrossConformalClassifier, CrossConformalRegressor
from ensemble_automator.conformal.martingale import ExchangeabilityMartingale
from ensemble_automator.conformal.online import AdaptiveConformal
from ensemble_automator.conformal.regressor import ConformalRegressor
from ensemble_automator.conformal.scores import APS, LAC, RAPS, SAPS, Margin, NearestCentroid, NearestNeighbours
from ensemble_automator.conformal.venn_abers import VennAbers

__all__ = [
    "APS",
    "LAC",
    "RAPS",
    "SAPS",
    "AdaptiveConformal",
    "Certificate",
    "ConformalClassifier",
    "ConformalRegressor",
    "CrossConformalClassifier",
    "CrossConformalRegressor",
    "ExchangeabilityMartingale",
    "Margin",
    "NearestCentroid",
    "NearestNeighbours",
    "VennAbers",
    "certify",
    "confidence",
    "credibility",
    "rows_needed",
]
