"""The switch: scikit-learn's own classes, trained by skort's estimators."""
