"""A classifier's labels, in a type that ONNX has."""

from __future__ import annotations

import numpy as np


def exportable_labels(classes: np.ndarray) -> np.ndarray:
    """Return `classes` as bools, floats, 64-bit integers or strings."""
    kind = classes.dtype.kind
    if kind in "iu":
        wide_unsigned = kind == "u" and classes.dtype.itemsize == 8
        return classes.astype(np.uint64 if wide_unsigned else np.int64)
    if kind in "bf":
        return classes.astype(classes.dtype.newbyteorder("="))
    if kind in "OSU":
        return classes.astype(str).astype(object)
    raise ValueError(
        f"ONNX has no type for labels of type {classes.dtype}. To export the model, "
        "fit it on labels that are text, integers or bools."
    )
