"""Turning a float16 or bfloat16 model into a float32 one."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from skort._models.imported.detached import value_of
from skort._models.imported.editing import graphs_in, tensors_in

HALF = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
#: The attributes that name an element type.
_TYPES = ("to", "dtype", "output_dtype", "softmax_precision", "stash_type")


def widen(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy with float32 wherever the model has half precision."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for tensor in tensors_in(result.graph):
        if tensor.data_type in HALF:
            values = value_of(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for graph in graphs_in(result.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type in HALF:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        for attribute in (a for node in graph.node for a in node.attribute):
            if attribute.name in _TYPES and attribute.i in HALF:
                attribute.i = TensorProto.FLOAT
    return result
