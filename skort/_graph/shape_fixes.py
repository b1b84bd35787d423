"""Restating nodes whose shapes onnx infers otherwise than onnxruntime computes them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._graph.tensor import Tensor, constant, op

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_LARGEST = [np.iinfo(np.int32).max, np.iinfo(np.int64).max]


def reconcile(
    op_type: str, inputs: Sequence[Any], attrs: dict[str, Any]
) -> list[Tensor | None]:
    """Return the inputs of a standard node, which may need its `attrs` edited too."""
    if op_type in _POOLS and attrs.get("ceil_mode"):
        return [_without_empty_windows(inputs[0], attrs)]
    if op_type == "Slice" and len(inputs) == 5 and inputs[4] is not None:
        return [*inputs[:2], _open_ends(inputs[2], inputs[4]), *inputs[3:]]
    if op_type == "Range":  # onnxruntime also takes vectors of one entry
        return [x if x.known_shape != (1,) else _scalar(x) for x in inputs]
    return list(inputs)


def _scalar(x: Tensor) -> Tensor:
    return op("Squeeze", x, [0]) if x.value is None else constant(x.value[0])


def _open_ends(ends: Tensor, steps: Tensor) -> Tensor:
    """Write "to the beginning" as the smallest integer, in a Slice that steps back.

    onnxruntime also reads the largest so, for which shape inference finds no entries.
    """
    if ends.value is None or steps.value is None:
        return ends
    is_open = np.isin(ends.value, _LARGEST) & (steps.value < 0)
    if not is_open.any():
        return ends
    smallest = np.iinfo(ends.dtype.name).min
    return constant(np.where(is_open, smallest, ends.value), ends.dtype)


def _without_empty_windows(x: Tensor, attrs: dict[str, Any]) -> Tensor:
    """Trim a pool's input and `attrs`, so that `ceil_mode` adds no window past `x`.

    PyTorch and recent runtimes leave such a window out, but before opset 22 shape
    inference counts it.
    """
    if attrs.get("auto_pad", b"").startswith(b"SAME"):
        del attrs["ceil_mode"]  # the windows fit exactly
        return x
    kernel = attrs["kernel_shape"]
    rank = len(kernel)
    pads = attrs.get("pads", [0] * 2 * rank)
    strides, dilations = (attrs.get(k, [1] * rank) for k in ("strides", "dilations"))
    for i, size in enumerate((x.known_shape or ())[2:]):
        if not isinstance(size, int):
            continue
        end, extent = pads[i] + size, (kernel[i] - 1) * dilations[i] + 1
        last_start = (
            math.ceil((end + pads[rank + i] - extent) / strides[i]) * strides[i]
        )
        if last_start >= end:
            overhang = last_start - strides[i] + extent - end
            pads[rank + i] = max(overhang, 0)
            if overhang < 0:
                x = op("Slice", x, [0], [overhang], [2 + i])
    return x
