"""From a program's ONNX graph to values.

Ensures that every value has fixed columns, that a sparse batch is only multiplied, and
that each part of the state has a new value of its own, computed in the step.
"""

from __future__ import annotations

from typing import NamedTuple

from skort._engines.fused.operators import OPERATORS, Values, float_type
from skort._engines.fused.values import (
    FLOAT64,
    SCALAR,
    UnsupportedError,
    Value,
    values_of,
)
from skort._engines.program import Program
from skort._graph.lowering import formula_of
from skort._graph.tensor import Node, Tensor
from skort._graph.walk import nodes_of

#: The scopes that a step names its nodes by. A model's own nodes have other names.
_PARTS = ("data", "loss", "reported_loss", "gradient", "penalty", "update")


class Lowered(NamedTuple):
    #: Each part of the state, and its new value.
    state: dict[Value, Value]
    outputs: list[Value]

    @property
    def results(self) -> list[Value]:
        return [*self.state.values(), *self.outputs]


def lower(program: Program) -> Lowered:
    v = _inputs(program)
    _lower_nodes(v, [*program.state.values(), *program.outputs.values()])
    state: dict[Value, Value] = {}
    for old, tensor in program.state.items():
        new = v.full(v(tensor), old.dtype, v(old).size)
        is_shared = new.op in ("state", "view") or new in state.values()
        if new is not v(old) and (is_shared or not new.varies):
            new = Value("same", (new,), new.dtype, new.size, None, "update", True)
        state[v(old)] = new
    outputs = [
        v.make(
            "write", [v.full(v(x), v(x).dtype, v.size_of(x))], FLOAT64, v.size_of(x), x
        )
        for x in program.outputs.values()
    ]
    step = Lowered(state, outputs)
    for value in values_of(step.results):
        if not isinstance(value.size[1], int):
            raise UnsupportedError("a product that mixes the rows of a batch")
        if value.op != "sparse_product" and any(x.op == "sparse" for x in value.inputs):
            raise UnsupportedError("sparse rows outside a matrix product")
    return step


def _inputs(program: Program) -> Values:
    v = Values(program.one_row)
    v.known[program.n_rows] = v.batch_size
    kinds = {"rows": program.tables + program.streams, "input": program.inputs}
    for op, tensors in (kinds | {"state": list(program.state)}).items():
        for x in tensors:
            try:
                v.known[x] = v.make(op, (), float_type(x), v.size_of(x), x)
            except UnsupportedError:
                what = f"the {x.dtype} tensor {x.name!r}, of shape {x.shape}"
                raise UnsupportedError(what) from None
    for x in program.scalars:
        v.known[x] = v.make("input", (), FLOAT64, SCALAR, x)
    if program.sparse is not None:
        X, values, v.stored_columns = program.sparse
        v.known[X] = v.make("sparse", (), X.dtype, v.size_of(X))
        v.known[values] = v.make("sparse_values", (), X.dtype, v.size_of(values))
    return v


def _lower_nodes(v: Values, results: list[Tensor], part: str | None = None) -> None:
    """A failure counts only where its value is read, which a shape's never is."""
    for node in nodes_of(results):
        if node.outputs[0] in v.known:
            continue
        first = node.name.partition("/")[0]
        v.part = part or (first if first in _PARTS else "forward")
        try:
            v.known.update(zip(node.outputs, _lower_node(v, node)))
        except UnsupportedError as error:
            if not error.args:
                what = f"the operator {node.op_type}, at the node {node.name!r}"
                error = UnsupportedError(what)
            v.known.update(dict.fromkeys(node.outputs, error))


def _lower_node(v: Values, node: Node) -> list[Value]:
    if node.domain:
        raise UnsupportedError
    if node.op_type != "Softplus" and (formula := formula_of(node)) is not None:
        _lower_nodes(v, [formula], v.part)
        return [v(formula)]
    if node.op_type not in OPERATORS:
        raise UnsupportedError
    out = node.outputs if len(node.outputs) > 1 else node.outputs[0]
    result = OPERATORS[node.op_type](v, out, *node.inputs, **node.attrs)
    return result if isinstance(result, list) else [result]
