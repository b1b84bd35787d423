"""Finding a model's last step, which may be one that a loss would apply again."""

from __future__ import annotations

import onnx

#: Steps after which an output holds no logits, and no logarithms.
PROBABILITIES, MEANS = ("Sigmoid", "Softmax"), ("Exp", "Softplus")
#: Operators that only change the shape or the type of a result.
_REPACKAGING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def last_step(graph: onnx.GraphProto, output: str) -> tuple[str, str]:
    """Return the operator that computes an output's values, and its input."""
    makers = {x: node for node in graph.node for x in node.output}
    node = makers.get(output)
    while node is not None and node.op_type in _REPACKAGING:
        node = makers.get(node.input[0])
    return (node.op_type, node.input[0]) if node and node.input else ("", "")
