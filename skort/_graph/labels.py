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
        # numpy's own strings drop a final NUL.
        texts = [x.decode() if isinstance(x, bytes) else str(x) for x in classes]
        if bad := [x for x in texts if x != x.encode(errors="replace").decode()]:
            raise ValueError(
                f"The label {bad[0]!r} is not valid Unicode, as ONNX's text must be."
            )
        return np.array(texts, object)
    raise ValueError(
        f"ONNX has no type for labels of type {classes.dtype}. To export the model, "
        "fit it on labels that are text, integers or bools."
    )
