"""Reading an ONNX model into symbolic tensors."""

from __future__ import annotations

from collections.abc import Mapping

import onnx
from onnx import helper, numpy_helper

from skort._graph.tensor import Tensor, apply, constant


def inline(model: onnx.ModelProto, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Apply a model to tensors. `inputs` may also stand in for initializers."""
    values = {
        tensor.name: constant(numpy_helper.to_array(tensor), name=tensor.name)
        for tensor in model.graph.initializer
    }
    values.update(inputs)
    for node in model.graph.node:
        results = apply(
            node.op_type,
            [values[name] if name else None for name in node.input],
            {a.name: helper.get_attribute_value(a) for a in node.attribute},
            n_outputs=len(node.output),
        )
        values.update(zip(node.output, results))
    return {output.name: values[output.name] for output in model.graph.output}
