"""Ray and MLflow: where the work runs, and where it is recorded."""
