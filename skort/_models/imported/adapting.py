"""Making a network of a user's model, for the columns of a given `X`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from skort._models.imported.columns import assign_columns
from skort._models.imported.graph_network import GraphNetwork
from skort._models.imported.model import UserModel
from skort._models.imported.reading import ModelSource
from skort._models.imported.trials import (
    are_same_rows,
    rows_are_independent,
    trial_of,
)

_TRIAL_ROWS = 3


def adapt(
    source: ModelSource,
    trainable: str | Iterable[str] | None,
    inputs: Mapping[str, Any] | None,
    n_features: int,
    feature_names: Sequence[str] | None,
) -> tuple[GraphNetwork, list[np.ndarray]]:
    """Return the network, and the present values of its weights."""
    model = UserModel.load(source)
    output = model.choose_output(
        None, remedy="onnx.utils.extract_model cuts a model down to one output."
    )
    names = model.select(trainable, [output])
    values = [model.initializers[name] for name in names]
    for name, value in zip(names, values):
        if value.dtype not in (np.float32, np.float64):
            raise ValueError(
                f"The weight {name!r} is {value.dtype}. Export the model in float32 or "
                "float64 to train it."
            )
        if not np.isfinite(value).all():
            raise ValueError(f"The weight {name!r} contains NaN or infinity.")
    tensors = model.placeholders()
    feeds = assign_columns(tensors, inputs, n_features, feature_names)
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
    if not rows_are_independent(network, values):
        warnings.warn(
            f"The model's output {output!r} for a row depends on the other rows of its "
            "batch, or is random. Training and predictions will change with how the "
            "rows are split into batches. Remove what acts along the batch axis, or "
            "export the model in eval mode.",
            stacklevel=2,
        )
    return replace(network, width=width), values


def _without_weights(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """Return a copy whose last inputs take the place of these initializers."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph, chosen = result.graph, set(names)
    for field in (graph.initializer, graph.input, graph.value_info):
        for index in reversed(range(len(field))):
            if field[index].name in chosen:
                del field[index]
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
