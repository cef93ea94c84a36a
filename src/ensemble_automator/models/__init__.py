"""Models, their training, and the ensemble that joins them. Only training imports torch."""
