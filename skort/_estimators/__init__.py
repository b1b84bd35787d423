"""scikit-learn's contract: parameters, validation, fitted attributes, pickling."""
