"""What an export does with rows that have no answer, and with a batch of no rows."""

from __future__ import annotations

import numpy as np

from skort._export.step import Outputs
from skort._graph.shapes import expand
from skort._graph.tensor import ROWS, Node, Tensor, TensorType, apply, constant, op
from skort._graph.walk import nodes_of, transform

# onnxruntime's error shows the name of the node that fails.
KNOWN_CATEGORIES = "known_categories"
WITHIN_KNOTS = "within_knots"


def look_up(values: Tensor, index: Tensor, name: str) -> Tensor:
    """Return `values[index]`. An index beyond them fails the run at node `name`."""
    return apply("Gather", [values, index], {}, name=name)[0]


def never_empty(outputs: Outputs) -> Outputs:
    """Return the outputs of a graph that runs on one blank row in place of none.

    Some of onnxruntime's kernels divide by the number of rows, and kill the process.
    """
    read = (
        x for node in nodes_of(outputs.values()) for x in node.inputs if x is not None
    )
    inputs = list(dict.fromkeys(x for x in read if x.node is None and x.value is None))
    n_rows = op("Shape", inputs[0], end=1)
    n_blanks = (n_rows == 0).astype(np.int64)

    def accept_blanks(node: Node) -> list[Tensor] | None:
        if not node.name.startswith((KNOWN_CATEGORIES, WITHIN_KNOTS)):
            return None
        values, index = node.inputs
        assert values is not None and index is not None
        return [look_up(values, index * (1 - n_blanks), node.name)]

    padded = {x: _padded(x, n_blanks) for x in inputs}
    results = transform(list(outputs.values()), accept_blanks, padded)
    return {
        name: apply("Slice", [y, [0], n_rows, [0]], {}, types=[_by_rows(y)])[0]
        for name, y in zip(outputs, results)
    }


def _padded(x: Tensor, n_blanks: Tensor) -> Tensor:
    blank = constant("" if x.dtype == object else 0, x.dtype)
    sizes = op("Concat", n_blanks, [x.shape[1]], axis=0)
    blanks = expand(blank, sizes, (None, x.shape[1]))
    return apply("Concat", [x, blanks], {"axis": 0}, types=[_by_rows(x)])[0]


def _by_rows(x: Tensor) -> TensorType:
    return x.dtype, (ROWS, *x.shape[1:])
