"""Split conformal prediction for any model's outputs. Needs only numpy."""

from ensemble_automator.conformal.calibration import rows_needed
from ensemble_automator.conformal.classifier import ConformalClassifier, confidence, credibility
from ensemble_automator.conformal.regressor import ConformalRegressor
from ensemble_automator.conformal.scores import NearestCentroid

__all__ = ["ConformalClassifier", "ConformalRegressor", "NearestCentroid", "confidence", "credibility", "rows_needed"]
