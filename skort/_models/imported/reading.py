"""Reading a model from a ModelProto, bytes or a file, and checking it."""

from __future__ import annotations

import os
from math import prod
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from skort._models.imported.editing import set_ir_version, standard_opset
from skort._models.imported.external import load_external_data
from skort._runtime.memory import total_memory
from skort._runtime.opsets import check_opset

ModelSource = onnx.ModelProto | bytes | str | os.PathLike[str]
#: The most that reading a model and exporting it again hold at once.
_COPIES = 4


def read_model(source: ModelSource) -> onnx.ModelProto:
    """Return a checked copy that holds all its data and calls no local function."""
    path = None
    if isinstance(source, onnx.ModelProto):
        subject, model = "The model", onnx.ModelProto()
        check_size(_size_of_initializers(source), subject)
        model.CopyFrom(source)
    elif isinstance(source, bytes):
        subject = "The model"
        check_size(len(source), subject)
        model = _parse(source, subject)
    elif isinstance(source, str | os.PathLike):
        subject, path = f"The file {os.fspath(source)!r}", Path(source)
        check_size(path.stat().st_size, subject)
        model = _parse(path.read_bytes(), subject)
    else:
        raise TypeError(
            "model must be an onnx.ModelProto, its bytes or a path. Got "
            f"{type(source).__name__}."
        )
    if not model.graph.output or not model.opset_import:
        raise _damaged(subject, "it lacks a graph, an output or an opset")

    check_size(_size_of_initializers(model), subject)
    load_external_data(model, path)
    for entry in (*model.opset_import, *model.graph.node):
        if entry.domain == "ai.onnx":  # another name of the standard domain
            entry.domain = ""
    if version := standard_opset(model):
        check_opset(version)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    set_ir_version(model)
    _check_graph(model.graph, subject)
    return model


def _size_of_initializers(model: onnx.ModelProto) -> int:
    """Return their bytes, from their shapes alone: external data need not be loaded."""
    known = helper.get_all_tensor_dtypes()
    return sum(
        prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in model.graph.initializer
        if tensor.data_type in known
    )


def check_size(size: int, subject: str) -> None:
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise ValueError(
            f"{subject} holds {size / 1e9:.3g} GB, which is beyond ONNX's limit of 2 "
            "GB. skort keeps a model in one piece, external data included."
        )
    if (needed := _COPIES * size) > (memory := total_memory()):
        raise MemoryError(
            f"{subject} holds {size / 1e9:.3g} GB. Using it takes up to "
            f"{needed / 1e9:.3g} GB, but there is {memory / 1e9:.3g} GB of memory."
        )


def _parse(data: bytes, subject: str) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(data)
    except DecodeError:
        raise _damaged(subject, "it can't be parsed") from None


def _damaged(subject: str, reason: str) -> ValueError:
    return ValueError(f"{subject} is truncated or is not a valid ONNX model: {reason}.")


def _check_graph(graph: onnx.GraphProto, subject: str) -> None:
    # onnx's checker would also refuse models that run well, such as those whose outputs
    # have no declared shape.
    if graph.sparse_initializer:
        raise ValueError(f"{subject} has sparse initializers, which are not supported.")
    for tensor in graph.initializer:
        try:
            numpy_helper.to_array(tensor)
        except (ValueError, TypeError):
            raise _damaged(subject, f"{tensor.name!r} lacks some of its data") from None
    defined = {"", *(value.name for value in (*graph.input, *graph.initializer))}
    for node in graph.node:
        if not node.domain and not onnx.defs.has(node.op_type):
            raise _damaged(subject, f"ONNX has no operator {node.op_type}")
        if missing := set(node.input) - defined:
            reason = f"its {node.op_type} node reads {min(missing)!r} before it is made"
            raise _damaged(subject, reason)
        defined.update(node.output)
    if missing := {output.name for output in graph.output} - defined:
        raise _damaged(subject, f"nothing makes its output {min(missing)!r}")
