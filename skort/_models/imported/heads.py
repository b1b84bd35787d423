"""Adding pooling and new layers to the end of a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from skort._graph.shapes import is_static
from skort._graph.tensor import ROWS, Tensor, op, placeholder
from skort._models.imported.columns import MASK
from skort._models.imported.editing import as_nodes, fresh_name, names_in
from skort._models.imported.reading import check_size


class Head(NamedTuple):
    #: The width of each layer, of which the last gives the predictions.
    sizes: tuple[int, ...]
    generator: np.random.RandomState


def append_pooling(
    graph: onnx.GraphProto, x: Tensor, pooling: str, inputs: Mapping[str, Tensor]
) -> Tensor:
    """Reduce each row of `x` to a vector, and return the placeholder of that."""
    if x.ndim == 2:
        return x
    if x.ndim < 2 or (pooling == "first" and x.ndim > 3):
        raise ValueError(
            f"pooling={pooling!r} needs an output of shape (batch, positions, "
            f"features), but {x.name!r} has the shape {x.shape}."
        )
    mask = inputs.get(MASK)
    if pooling == "first":
        pooled = op("Gather", x, 0, axis=1)
    elif x.ndim > 3 or mask is None:
        axes = [1] if x.ndim == 3 else list(range(2, x.ndim))
        pooled = op("ReduceMean", x, axes, keepdims=0)
    else:
        pooled = _masked_mean(x, mask)
    return _append(graph, [x, *inputs.values()], pooled, "pooled")


def _masked_mean(x: Tensor, mask: Tensor) -> Tensor:
    sizes = mask.shape[1:2] + x.shape[1:2]
    if mask.ndim != 2 or (is_static(sizes) and sizes[0] != sizes[1]):
        raise ValueError(
            f"pooling='mean' needs an entry of {MASK!r} for each position of the "
            f"output, but their shapes are {mask.shape} and {x.shape}."
        )
    kept = op("Unsqueeze", mask.astype(bool), [2])
    # A model may leave NaN at the padding, so it is not multiplied by zero.
    total = op("ReduceSum", op("Where", kept, x, 0.0), [1], keepdims=0)
    count = op("ReduceSum", kept.astype(x.dtype), [1], keepdims=0)
    return total / op("Max", count, 1.0)


def append_head(
    graph: onnx.GraphProto, x: Tensor, head: Head
) -> tuple[Tensor, tuple[str, ...]]:
    """Add dense layers after `x`. Return their output and their weights' names."""
    row_shape: Any = x.shape[1:]
    if not is_static(row_shape):
        raise ValueError(
            f"A head needs to know the size of the output {x.name!r}, but its shape is "
            f"{x.shape}. Set pooling=, or choose another tensor with output=."
        )
    shapes = list(pairwise((prod(row_shape), *head.sizes)))
    check_size(sum(map(prod, shapes)) * x.dtype.itemsize, "The head")
    weights: dict[str, np.ndarray] = {}
    for i, (n_in, n_out) in enumerate(shapes):
        # The last layer starts at zero, so that no noise reaches the pretrained ones.
        bound = np.sqrt(6 / n_in) if i + 1 < len(head.sizes) else 0.0
        matrix = head.generator.uniform(-bound, bound, (n_in, n_out))
        weights[f"head.{i}.weight"] = matrix.astype(x.dtype)
        weights[f"head.{i}.bias"] = np.zeros(n_out, x.dtype)
    if clashes := names_in(graph).intersection(weights):
        raise ValueError(
            f"The model already has a head, with {min(clashes)!r}. Cut it off with "
            "output=, or train it with head=None."
        )
    graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())

    tensors = [placeholder(name, w.dtype, w.shape) for name, w in weights.items()]
    y = x if x.ndim == 2 else op("Flatten", x, axis=1)
    for i, (weight, bias) in enumerate(zip(tensors[::2], tensors[1::2])):
        y = (op("Relu", y) if i else y) @ weight + bias
    return _append(graph, [x, *tensors], y, "prediction"), tuple(weights)


def _append(
    graph: onnx.GraphProto, inputs: Sequence[Tensor], result: Tensor, stem: str
) -> Tensor:
    name = fresh_name(graph, stem)
    graph.node.extend(as_nodes(inputs, {name: result}, f"{name}/"))
    return placeholder(name, result.dtype, (ROWS, *result.shape[1:]))
