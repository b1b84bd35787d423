"""Gradient rules, by family. Importing a module adds its rules to the table."""

from skort._autodiff.rules import (  # noqa: F401
    activations,
    arithmetic,
    convolution,
    indexing,
    linear,
    normalization,
    recurrent,
    reductions,
    reshaping,
    resizing,
    selection,
)
