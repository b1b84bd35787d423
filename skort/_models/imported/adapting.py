"""Making a network of a user's model, for the columns of a given `X`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from skort._graph.tensor import placeholder, type_to_proto
from skort._models.imported.arrays import Arrays, arrange
from skort._models.imported.columns import Feed, assign_columns, placeholders_for
from skort._models.imported.cutting import cut
from skort._models.imported.detached import detach, frozen_arrays
from skort._models.imported.editing import remove_named, upgraded
from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.heads import Head, append_head, append_pooling
from skort._models.imported.model import UserModel, prepared
from skort._models.imported.precision import HALF, widen
from skort._models.imported.reading import ModelSource
from skort._models.imported.trials import (
    are_same_rows,
    rows_are_independent,
    trial_of,
)
from skort._runtime.warning import warn

_TRIAL_ROWS = 3
_REMEDY = "Pick one with output=."
#: Operators that draw numbers, or round to a grid that their whole batch sets.
_NOISY = "Bernoulli", "Multinomial", "Random", "DynamicQuantize"
_BEYOND_ROUNDING = 0.02


class Changes(NamedTuple):
    """What is done to a model before it trains."""

    output: str | None = None
    pooling: str | None = None
    head: Head | None = None


class Inputs(NamedTuple):
    """The data, and if it is a table, how its columns are chosen."""

    X: Any
    inputs: Mapping[str, Any] | None
    feature_names: Sequence[str] | None


class Adapted(NamedTuple):
    network: GraphNetwork
    #: The present values of its weights.
    weights: list[np.ndarray]
    #: The arrays that the network needs to be held, by key.
    frozen: dict[str, np.ndarray]
    #: The weights of a head, and the number of entries in all float initializers.
    head: tuple[str, ...]
    size: int


def adapt(
    source: ModelSource,
    changes: Changes,
    trainable: str | Iterable[str] | None,
    rows: Inputs,
    head: tuple[str, ...] = (),
) -> Adapted:
    """Make a network of a model. `head` names weights that train in any case."""
    proto, held = detach(prepared(source))
    if changes.output is not None:
        cut(proto.graph, changes.output)
    model = UserModel(proto)
    if _trains_in_half(model, changes, trainable):
        proto, held = detach(widen(proto))
        model = UserModel(proto)
    tensors = model.placeholders()
    if isinstance(rows.X, Arrays):
        types = {name: (x.dtype, x.known_shape) for name, x in tensors.items()}
        feeds = arrange(rows.X, types).feeds
        n_features = sum(len(feed.columns) for feed in feeds)
    else:
        n_features = rows.X.shape[1]
        feeds = assign_columns(tensors, rows.inputs, n_features, rows.feature_names)
    if changes == Changes():
        output = model.choose_output(None, _REMEDY)
    else:
        model, output, head = _changed(proto, changes, feeds)

    if head and trainable is not None:
        trainable = [*([trainable] if isinstance(trainable, str) else trainable), *head]
    names = model.select(trainable, [output])
    values = [model.initializers[name] for name in names]
    for name, value in zip(names, values):
        if not np.isfinite(value).all():
            raise ValueError(f"The weight {name!r} contains NaN or infinity.")
    if node := _quantized_after(model.proto.graph, names):
        raise ValueError(
            f"The model is quantized, at its {node.op_type} node {node.name!r}. "
            "Quantized weights don't train, and no gradient passes through rounded "
            "values. Use the float model, or train only a head, with trainable=."
        )
    batches = (x.shape[0] for x in tensors.values() if x.known_shape)
    fixed_batch = next((size for size in batches if isinstance(size, int)), None)

    structure = _without_weights(model.proto, names)
    if fixed_batch is not None:
        _free_batch(structure.graph, set(tensors), fixed_batch)
    network = GraphNetwork(
        structure.SerializeToString(), tuple(names), feeds, output, n_features, width=1
    )
    values = [value.astype(network.dtype) for value in values]
    width = _width(network, values, fixed_batch)
    _check_rows_independent(network, values, structure.graph)
    size = sum(x.size for x in model.initializers.values() if x.dtype.kind == "f")
    frozen = frozen_arrays(structure.graph)
    del held  # until here, it kept the detached arrays stored
    return Adapted(replace(network, width=width), values, frozen, head, size)


def _check_rows_independent(
    network: GraphNetwork, values: Sequence[np.ndarray], graph: onnx.GraphProto
) -> None:
    """Refuse a model that mixes rows. Warn of one that is only noisy."""
    if rows_are_independent(network, values):
        return
    output = f"The model's output {network.output!r} for a row"
    is_noisy = any(node.op_type.startswith(_NOISY) for node in graph.node)
    if not (is_noisy or rows_are_independent(network, values, _BEYOND_ROUNDING)):
        raise ValueError(
            f"{output} depends on the other rows of its batch. Remove what acts along "
            "the batch axis, or export the model in eval mode."
        )
    warn(f"{output} is random, or is rounded otherwise beside other rows.")


def _trains_in_half(
    model: UserModel, changes: Changes, trainable: str | Iterable[str] | None
) -> bool:
    """Return whether gradients would pass through float16 or bfloat16 weights."""
    half = {t.name: t.data_type for t in model.proto.graph.initializer}
    half = {name: kind for name, kind in half.items() if kind in HALF}
    if not half:
        return False
    if changes.head is not None or onnx.TensorProto.BFLOAT16 in half.values():
        return True
    return not half.keys().isdisjoint(model.select(trainable, model.float_outputs()))


def _quantized_after(
    graph: onnx.GraphProto, weights: Sequence[str]
) -> onnx.NodeProto | None:
    """Return the first node that quantizes values which these weights change."""
    changed = set(weights)
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and changed.intersection(node.input):
            if node.op_type.endswith("QuantizeLinear"):
                return node
            changed.update(filter(None, node.output))
    return None


def _changed(
    proto: onnx.ModelProto, changes: Changes, feeds: Sequence[Feed]
) -> tuple[UserModel, str, tuple[str, ...]]:
    """Return the model with its pooling and head, its output and the head's weights."""
    proto, inputs = upgraded(proto), placeholders_for(feeds)
    model, head = UserModel(proto, inputs), tuple[str, ...]()
    output = model.choose_output(changes.output, _REMEDY)
    result = model.result(output)
    result = placeholder(output, result.dtype, result.known_shape)
    if changes.pooling:
        result = append_pooling(proto.graph, result, changes.pooling, inputs)
    if changes.head:
        result, head = append_head(proto.graph, result, changes.head)
    # Without pooling or a head, the sizes may be those of this X alone.
    shape: Any = result.known_shape and [None] * result.ndim
    if result.name != output:
        shape = [None, *result.shape[1:]]
    declared = type_to_proto(placeholder(result.name, result.dtype, shape))
    del proto.graph.output[:]
    proto.graph.output.append(helper.make_value_info(result.name, declared))
    return UserModel(proto, inputs), result.name, head


def _without_weights(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """Return a copy whose last inputs take the place of these initializers."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, chosen = result.graph, set(names)
    for field in (graph.initializer, graph.input, graph.value_info):
        remove_named(field, chosen)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name in names:
        tensor = tensors[name]
        graph.input.append(
            helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
        )
    return result


def _free_batch(graph: onnx.GraphProto, inputs: set[str], size: int) -> None:
    for value in (*(x for x in graph.input if x.name in inputs), *graph.output):
        for first in value.type.tensor_type.shape.dim[:1]:
            first.dim_param = (
                "batch" if value.name in inputs or first.dim_value == size else ""
            )
    for value in graph.value_info:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()


def _width(
    network: GraphNetwork, values: Sequence[np.ndarray], fixed_batch: int | None
) -> int:
    """Run the model on two numbers of rows, and return its output's entries per row."""
    n_rows = fixed_batch or _TRIAL_ROWS
    try:
        run, X = trial_of(network), network.trial_rows(n_rows + 2)
        few = run(X[2:], values)
    except ValueError as error:
        raise ValueError(
            f"The model failed a trial on rows of {network.n_features} features, as X "
            f"has. {error}"
        ) from None
    try:
        many = run(X, values)
    except ValueError as error:
        raise _fixed_batch_error(n_rows) from error

    width = few.size // n_rows
    if width and (few.size, many.size) == (n_rows * width, len(X) * width):
        if fixed_batch is None and many.shape == (len(X), *few.shape[1:]):
            return width
        # skl2onnx gives several outputs as one long column, which also passes this.
        if are_same_rows(few, many.ravel()[2 * width :]):
            return width
    if fixed_batch is not None:
        raise _fixed_batch_error(fixed_batch)
    raise ValueError(
        f"The model's output {network.output!r} must have a row for each row of X, but "
        f"its shapes for {n_rows} and {len(X)} rows are {few.shape} and {many.shape}."
    )


def _fixed_batch_error(size: int) -> ValueError:
    return ValueError(
        f"The model was exported for a fixed batch of {size} rows, and does not give "
        "the same rows at another size. Export it with a dynamic batch, as in "
        "torch.onnx.export(module, (x,), path, dynamic_shapes=[{0: "
        "torch.export.Dim('batch')}])."
    )
