"""The rule for Resize.

Resize is linear and treats the axes one by one. Resizing an identity matrix shows the
weights that an axis is resampled with, whatever the mode and the placing of samples.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from skort._autodiff.axes import as_vector, positions, sizes
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import shape_of, size_of, take
from skort._graph.tensor import Tensor, apply, constant, op


@rule("Resize")
def _resize(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    target: Tensor | None = None,
    *,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: bytes | str = "stretch",
    **attrs: Any,
) -> Gradients:
    if text(keep_aspect_ratio_policy) != "stretch":
        raise NotImplementedError("with keep_aspect_ratio_policy")
    if text(attrs.get("coordinate_transformation_mode", "")) != "tf_crop_and_resize":
        roi = None
    if target is not None and target.known_shape != (0,):
        scales = None
    attrs["extrapolation_value"] = 0.0
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]

    def is_kept(axis: int) -> bool:
        if scales is None:
            return x.shape[axis] is not None and x.shape[axis] == out.shape[axis]
        return scales.value is not None and scales.value[axes.index(axis)] == 1

    # onnxruntime resizes channels-last images cubically with its antialiasing kernel,
    # which does not crop axis by axis.
    is_cubic = text(attrs.get("mode", "")) == "cubic" and x.ndim == 4
    may_be_last = is_cubic and 1 in axes and not is_kept(1)
    if roi is not None and (may_be_last or attrs.get("antialias")):
        raise NotImplementedError(
            "with tf_crop_and_resize, if it has antialias or is cubic and channels-last"
        )
    for i, axis in enumerate(axes):
        if is_kept(axis) and roi is None:
            continue
        # onnxruntime copies a tensor whose shape stays, even at a scale such as 1.1.
        # That kernel copies each axis whose size stays.
        is_copy = op("ReduceL1", shape_of(x) - shape_of(out)) == 0
        if scales is None:
            setting = [None, as_vector([1, sizes(x)[axis], sizes(out)[axis], 2])]
        else:
            setting = [_among([1, 1, None, 2], scales, [i])]
            if may_be_last:
                is_last = op("Not", take(scales, axes.index(1)) == 1)
                stays = size_of(x, axis) == size_of(out, axis)
                is_copy = op("Or", is_copy, op("And", is_last, stays))
        region = None
        if roi is not None:
            region = _among([0, 0, None, 0, 1, 1, None, 1], roi, [i, i + len(axes)])
        weights = _weights(x, axis, [region, *setting], attrs, out)
        identity = _eye(positions(out, axis), positions(x, axis), x.dtype)
        weights = op("Where", is_copy, identity, weights)
        order = [*range(x.ndim)]
        order[axis], order[-1] = order[-1], axis
        g = _transposed(_transposed(g, order) @ weights, order)
    return g, NotImplemented, NotImplemented


def _weights(
    x: Tensor, axis: int, settings: list[Any], attrs: dict[str, Any], out: Tensor
) -> Tensor:
    """Return the matrix from an axis of `x`, in its columns, to that axis of `out`.

    The identity is given as one image of a single column for each entry, since some
    modes resize only images. The column is doubled, so that the result is never a copy.
    """
    assert out.node is not None
    index = positions(x, axis)
    images = op("Unsqueeze", _eye(index, index, x.dtype), [0, 3])
    types = [(x.dtype, (1, x.shape[axis], out.shape[axis], 2))]
    (resized,) = apply(
        "Resize", [images, *settings], attrs, types=types, opset=out.node.opset
    )
    return op("Transpose", op("Squeeze", op("Gather", resized, 0, axis=3), [0]))


def _eye(rows: Tensor, columns: Tensor, dtype: np.dtype) -> Tensor:
    return (op("Unsqueeze", rows, [1]) == columns).astype(dtype)


def _among(template: list[int | None], source: Tensor, entries: list[int]) -> Tensor:
    """Return `template`, with these entries of `source` in place of its Nones."""
    numbers = constant([n or 0 for n in template], source.dtype)
    places = [i for i, n in enumerate(template) if n is None]
    return op("ScatterElements", numbers, places, op("Gather", source, entries))


def _transposed(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else op("Transpose", x, perm=order)
