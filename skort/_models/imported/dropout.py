"""Switching off the Dropout nodes of a model that was exported in training mode."""

from __future__ import annotations

import warnings

import onnx
from onnx import numpy_helper

from skort._models.imported.editing import drop_if_unread


def switch_off_dropout(graph: onnx.GraphProto) -> None:
    # Random operators keep their state in the session, which estimators share.
    nodes = [n for n in graph.node if n.op_type == "Dropout" and any(n.input[2:])]
    flags = [node.input.pop() for node in nodes]
    if n_training := sum(not _is_false(graph, flag) for flag in flags):
        warnings.warn(
            f"The model's Dropout in training mode ({n_training} of its nodes) is "
            "switched off. Export the model in eval mode to avoid this warning.",
            UserWarning,
            stacklevel=2,
        )
    for flag in set(flags):
        drop_if_unread(graph, flag)


def _is_false(graph: onnx.GraphProto, name: str) -> bool:
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    tensors += [
        node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.output[0] == name
    ]
    return any(not numpy_helper.to_array(tensor) for tensor in tensors)
