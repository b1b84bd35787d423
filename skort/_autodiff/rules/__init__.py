"""Gradient rules, by family. Importing a module adds its rules to the table."""

from skort._autodiff.rules import (  # noqa: F401
    activations,
    arithmetic,
    indexing,
    linear,
    reductions,
    reshaping,
    selection,
)
