"""Gradient rules, by family. Importing a module adds its rules to the table."""

from skort._autodiff.rules import arithmetic, linear

__all__ = ["arithmetic", "linear"]
