"""The predictor that a run leaves behind, and its stored form. Imports no Ray, MLflow or torch."""
