"""Rules for operators that rearrange, repeat, join or split entries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._autodiff.axes import as_vector, reshape, reshape_as, sizes
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import broadcast_like, take
from skort._graph.tensor import Tensor, apply, op


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(g: Tensor, out: Tensor, x: Tensor, *_: Tensor, **attrs: int) -> Gradients:
    return [reshape_as(g, x)]


@rule("Transpose")
def _transpose(
    g: Tensor, out: Tensor, x: Tensor, perm: Sequence[int] | None = None
) -> Gradients:
    if perm is None:
        return [op("Transpose", g)]
    return [op("Transpose", g, perm=np.argsort(perm).tolist())]


@rule("SpaceToDepth")
def _space_to_depth(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Gradients:
    return [op("DepthToSpace", g, **attrs)]


@rule("DepthToSpace")
def _depth_to_space(
    g: Tensor, out: Tensor, x: Tensor, blocksize: int, mode: bytes | str = "DCR"
) -> Gradients:
    batch, _, height, width = sizes(x)
    blocks = reshape(g, [batch, sizes(out)[1], height, blocksize, width, blocksize])
    depth = [3, 5, 1] if text(mode) == "DCR" else [1, 3, 5]
    return [reshape_as(op("Transpose", blocks, perm=[0, *depth, 2, 4]), x)]


@rule("Expand")
def _expand(g: Tensor, out: Tensor, x: Tensor, shape: Tensor) -> Gradients:
    return [unbroadcast(g, x)]


@rule("Tile")
def _tile(g: Tensor, out: Tensor, x: Tensor, repeats: Tensor) -> Gradients:
    shape = [n for i, size in enumerate(sizes(x)) for n in (take(repeats, i), size)]
    copies = list(range(0, len(shape), 2))
    return [op("ReduceSum", reshape(g, shape), copies, keepdims=0)]


@rule("Concat")
def _concat(g: Tensor, out: Tensor, *parts: Tensor, axis: int) -> Gradients:
    lengths = as_vector([sizes(x)[axis] for x in parts])
    types = [(x.dtype, x.known_shape) for x in parts]
    return apply("Split", [g, lengths], {"axis": axis}, types=types)


@rule("Split", all_outputs=True)
def _split(
    g: Gradients, out: Sequence[Tensor], *_: Tensor, axis: int = 0, **attrs: int
) -> Gradients:
    parts = [broadcast_like(0, x) if dx is None else dx for dx, x in zip(g, out)]
    return [op("Concat", *parts, axis=axis)]
