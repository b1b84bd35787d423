"""The rule for Resize.

Resize is linear and treats the axes one by one. Resizing a ramp shows where each output
reads an axis, and resizing combs shows with what weights, whatever the mode and the
placing of samples. The weights form a band, of which a long axis keeps small blocks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from skort._autodiff.axes import (
    Size,
    add_at,
    as_vector,
    positions,
    reshape,
    sizes,
    zeros,
)
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import shape_of, size_of, take
from skort._graph.tensor import Tensor, apply, constant, op

#: How far from its centre an output reads, and about how many entries a block reads.
_REACH = {"nearest": 0, "linear": 1, "cubic": 2}
_BLOCK = 32
#: A matrix of this many entries is small beside anything.
_DENSE = 1 << 20

#: Takes positions along an axis, and returns a matrix with a row for each.
_Pattern = Callable[[Tensor], Tensor]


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
            setting = [None, as_vector([sizes(out)[axis], 2])]
        else:
            setting = [_among([1, 1, None, 2], scales, [i]), None]
            if may_be_last:
                is_last = op("Not", take(scales, axes.index(1)) == 1)
                stays = size_of(x, axis) == size_of(out, axis)
                is_copy = op("Or", is_copy, op("And", is_last, stays))
        region = None
        if roi is not None:
            region = _among([0, 0, None, 0, 1, 1, None, 1], roi, [i, i + len(axes)])
        reach = constant(_REACH[text(attrs.get("mode", "nearest"))] + 1, np.int64)
        if attrs.get("antialias"):  # its kernel widens as the axis shrinks
            reach = reach * (op("Div", size_of(x, axis), size_of(out, axis)) + 1)
        resize = partial(_resized, x, out, axis, [region, *setting], attrs, is_copy)
        order, end = [*range(x.ndim)], -1 if _is_short(x, out, axis) else 0
        order[axis], order[end] = order[end], order[axis]
        g = _transposed(g, order)
        if end:
            g = g @ resize(partial(_eye, positions(x, axis))).astype(g.dtype)
        else:
            g = _spread(g, sizes(x)[axis], resize, reach)
        g = _transposed(g, order)
    return g, NotImplemented, NotImplemented


def _is_short(x: Tensor, out: Tensor, axis: int) -> bool:
    """Return whether the axis's dense matrix, which is faster, is known to be small."""
    n_in, n_out = x.shape[axis], out.shape[axis]
    if not isinstance(n_in, int):
        return False
    image = prod(n for n in out.shape if isinstance(n, int))
    return n_in * max(n_in, n_out if isinstance(n_out, int) else 0) <= max(
        _DENSE, image
    )


def _eye(columns: Tensor, rows: Tensor) -> Tensor:
    return op("Unsqueeze", rows, [1]) == columns


def _resized(
    x: Tensor,
    out: Tensor,
    axis: int,
    settings: list[Any],
    attrs: dict[str, Any],
    is_copy: Tensor,
    pattern: _Pattern,
) -> Tensor:
    """Resize each column of a pattern as the node does an axis of `x`.

    They are given as the channels of an image of a single column, since some modes
    resize only images. That column is doubled, so that the result is never a copy.
    """
    assert out.node is not None
    dtype = np.result_type(x.dtype, np.float32)
    given, copied = (pattern(positions(y, axis)).astype(dtype) for y in (x, out))
    image = op("Unsqueeze", op("Transpose", given), [0, 3])
    region, scales, target = settings
    if target is not None:
        target = op("Concat", op("Shape", image, end=2), target, axis=0)
    types = [(dtype, (1, None, out.shape[axis], 2))]
    (resized,) = apply(
        "Resize",
        [image, region, scales, target],
        attrs,
        types=types,
        opset=out.node.opset,
    )
    columns = op("Transpose", op("Squeeze", op("Gather", resized, 0, axis=3), [0]))
    return op("Where", is_copy, copied, columns)


def _spread(
    g: Tensor, size: Size, resize: Callable[[_Pattern], Tensor], reach: Tensor
) -> Tensor:
    """Carry `g` back through a resizing of its first axis, from `size` entries."""
    n_out = size_of(g, 0)
    block = op("Max", op("Min", op("Div", n_out * _BLOCK, size), n_out), 1)
    n_blocks = op("Div", n_out + block - 1, block)

    def in_blocks(rows: Tensor) -> Tensor:
        padded = op("Pad", rows, as_vector([0, 0, n_blocks * block - n_out, 0]))
        return reshape(padded, [n_blocks, block, size_of(rows, 1)])

    # The ramp starts at 1, so that 0 marks the padding and what is extrapolated.
    centres = in_blocks(resize(lambda at: op("Unsqueeze", at + 1, [1])))
    high = op("ReduceMax", centres, [1])
    low = op("ReduceMin", op("Where", centres > 0, centres, high), [1])
    span = op("ReduceMax", high - low, keepdims=0).astype(np.int64)
    width = op("Min", span + 2 * reach + 3, size)
    start = op("Max", op("Min", low.astype(np.int64) - 1 - reach, size - width), 0)

    # A comb has a tooth every `width` entries, so each block reads just one of them.
    combs = op("Range", 0, width, 1)
    weights = resize(lambda at: _eye(combs, op("Mod", at, width)))
    teeth = start + op("Mod", combs - start, width)
    weights = op("Transpose", in_blocks(weights.astype(g.dtype)), perm=[0, 2, 1])
    parts = weights @ in_blocks(op("Flatten", g, axis=1))
    rows = reshape(parts, [n_blocks * width, *sizes(g)[1:]])
    return add_at(rows, op("Reshape", teeth, [-1]), 0, zeros([size], g.dtype))


def _among(template: list[int | None], source: Tensor, entries: list[int]) -> Tensor:
    """Return `template`, with these entries of `source` in place of its Nones."""
    numbers = constant([n or 0 for n in template], source.dtype)
    places = [i for i, n in enumerate(template) if n is None]
    return op("ScatterElements", numbers, places, op("Gather", source, entries))


def _transposed(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else op("Transpose", x, perm=order)
