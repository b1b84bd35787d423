"""Public functions that work on graphs and on estimators."""
