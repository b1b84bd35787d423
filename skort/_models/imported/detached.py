"""Keeping a model's large initializers out of it, so that copying it costs little.

Such an initializer stays in the graph as external data, whose location is its key in
the process's store of arrays.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.external_data_helper import uses_external_data

from skort._graph import store
from skort._graph.tensor import Tensor

#: Smaller ones stay: shapes are inferred from some, and the runtime fuses others.
_MIN_BYTES = 1 << 15


def detach(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[np.ndarray]]:
    """Return the light model, and arrays to hold while it is used. `model` is spent."""
    held = []
    for tensor in model.graph.initializer:
        array = value_of(tensor)
        # Older runtimes can't be fed types that numpy itself lacks.
        is_plain = array.dtype.isbuiltin == 1 and array.dtype.kind != "O"
        if is_plain and array.nbytes >= _MIN_BYTES:
            key = store.key_of(array)
            held.append(store.share(key, array))
            stub = onnx.TensorProto(
                name=tensor.name, dims=tensor.dims, data_type=tensor.data_type
            )
            stub.data_location = onnx.TensorProto.EXTERNAL
            stub.external_data.add(key="location", value=key)
            tensor.CopyFrom(stub)
    # protobuf frees a message's memory only with the message.
    return onnx.load_model_from_string(model.SerializeToString()), held


def attach(graph: onnx.GraphProto) -> None:
    """Put the data back into the graph."""
    for tensor in filter(uses_external_data, graph.initializer):
        tensor.CopyFrom(numpy_helper.from_array(value_of(tensor), tensor.name))


def value_of(tensor: onnx.TensorProto) -> np.ndarray:
    if uses_external_data(tensor):
        return store.fetch(tensor.external_data[0].value)
    return numpy_helper.to_array(tensor)


def stand_ins(graph: onnx.GraphProto) -> dict[str, Tensor]:
    """Return the tensors to trace the graph with, in place of those detached."""
    return {name: store.Stored(f"frozen/{name}", key) for name, key in _keys(graph)}


def frozen_arrays(graph: onnx.GraphProto) -> dict[str, np.ndarray]:
    return {key: store.fetch(key) for _, key in _keys(graph)}


def _keys(graph: onnx.GraphProto) -> list[tuple[str, str]]:
    detached = filter(uses_external_data, graph.initializer)
    return [(tensor.name, tensor.external_data[0].value) for tensor in detached]
