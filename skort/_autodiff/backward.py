"""The backward pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from skort._autodiff import rules  # noqa: F401  (fills the table)
from skort._autodiff.axes import with_shape
from skort._autodiff.branches import SELECTING, continues_branch, guarded, needs_guard
from skort._autodiff.builder import builder_refusal, by_builder
from skort._autodiff.scan import by_scan, stand_in
from skort._autodiff.table import ALL_OUTPUTS, FLAT, FORMULAS, RULES, Gradients
from skort._graph.functions import expand_function
from skort._graph.tensor import Node, Tensor, scope
from skort._graph.walk import nodes_of, transform
from skort._runtime.gradient_builder import has_gradient_builder

SOURCES = ("auto", "builtin", "onnxruntime-training")

_INSTALL = (
    "the training build of onnxruntime (pip uninstall onnxruntime, then pip install "
    "onnxruntime-training-cpu)"
)


def backward(
    outputs: Sequence[Tensor],
    seeds: Sequence[Tensor],
    wrt: Sequence[Tensor],
    gradients: str = "builtin",
) -> list[Tensor | None]:
    """Return the gradient of ``sum(seed * output)`` for each tensor in `wrt`.

    A seed has its output's shape. None stands for a gradient that is always zero.
    """
    check_source(gradients)
    nodes = nodes_of(outputs)
    active = _varying(wrt, nodes)
    grads: dict[Tensor, Tensor] = {}
    in_branch: set[Tensor | None] = set()

    def accumulate(x: Tensor | None, g: Tensor | None) -> None:
        if x is not None and g is not None and x in active:
            g = with_shape(g, x.known_shape)
            grads[x] = grads[x] + g if x in grads else g

    for output, seed in zip(outputs, seeds):
        accumulate(output, seed)
    for node in reversed(nodes):
        incoming = tuple(grads.get(x) for x in node.outputs)
        if all(g is None for g in incoming) or active.isdisjoint(node.inputs):
            continue
        may_be_unused = not in_branch.isdisjoint(node.outputs)
        if node.op_type in SELECTING or (may_be_unused and continues_branch(node)):
            in_branch.update(node.inputs)
        with scope(f"gradient/{node.name}"):
            found = _derive(node, incoming, active, gradients, may_be_unused)
            for x, dx in zip(node.inputs, found):
                accumulate(x, dx)
    return [grads.get(x) for x in wrt]


def influences(outputs: Sequence[Tensor]) -> set[Tensor]:
    """Return the tensors of which a small change can change `outputs`."""
    reached = {x for x in outputs if _is_float(x)}
    for node in reversed(nodes_of(outputs)):
        if node.op_type not in FLAT and not reached.isdisjoint(node.outputs):
            reached.update(x for x in node.inputs if x is not None and _is_float(x))
    return reached


def _varying(sources: Iterable[Tensor], nodes: Iterable[Node]) -> set[Tensor]:
    """Return `sources` and the tensors that a small change of them changes."""
    reached = set(sources)
    for node in nodes:
        if node.op_type not in FLAT and not reached.isdisjoint(node.inputs):
            reached.update(x for x in node.outputs if _is_float(x))
    return reached


def _is_float(x: Tensor) -> bool:
    return x.dtype.kind == "f" or x.dtype.name == "bfloat16"


def check_source(gradients: str) -> None:
    if gradients not in SOURCES:
        raise ValueError(f"gradients must be one of {SOURCES}. Got {gradients!r}.")
    if gradients == "onnxruntime-training" and not has_gradient_builder():
        raise ValueError(
            f"gradients='onnxruntime-training' needs {_INSTALL}. With the installed "
            "build, use gradients='auto'."
        )


def _derive(
    node: Node,
    incoming: Gradients,
    active: set[Tensor],
    gradients: str,
    may_be_unused: bool,
) -> Gradients:
    if gradients == "onnxruntime-training":
        if refusal := builder_refusal(node, active):
            raise ValueError(
                f"gradients='onnxruntime-training' can't differentiate the "
                f"{node.op_type} node {node.name!r}: {refusal}. Use gradients='auto'."
            )
        return by_builder(node, incoming, active)
    try:
        if may_be_unused and needs_guard(node) and incoming[0] is not None:
            return guarded(node, incoming[0], active)
        return _built_in(node, incoming, active, gradients)
    except NotImplementedError as error:
        operator = " ".join([node.op_type, *error.args])
    except ValueError as error:
        raise ValueError(
            f"skort can't differentiate the {node.op_type} node {node.name!r}. {error}"
        ) from None
    remedy = (
        "Write that step with other operators, or train only weights that come after it"
    )
    if not builder_refusal(node, active):
        if gradients == "auto" and has_gradient_builder():
            return by_builder(node, incoming, active)
        remedy += ", or use gradients='auto'"
        remedy += "" if has_gradient_builder() else f" with {_INSTALL}"
    raise ValueError(
        f"skort has no gradient rule for the operator {operator}, at the node "
        f"{node.name!r}. {remedy}."
    )


def _built_in(
    node: Node, incoming: Gradients, active: set[Tensor], gradients: str
) -> Gradients:
    if node.domain:
        raise NotImplementedError(f"of the domain {node.domain}")
    if node.op_type == "Scan":
        return by_scan(node, incoming, active, partial(backward, gradients=gradients))
    if node.op_type in ALL_OUTPUTS:
        return RULES[node.op_type](incoming, node.outputs, *node.inputs, **node.attrs)
    if node.op_type not in RULES or any(g is not None for g in incoming[1:]):
        return _by_expansion(node, incoming, active, gradients)
    rule = RULES[node.op_type]
    found = rule(incoming[0], node.outputs[0], *node.inputs, **node.attrs)
    for i, (x, dx) in enumerate(zip(node.inputs, found), start=1):
        if dx is NotImplemented and x in active:
            raise NotImplementedError(f"by its input number {i}")
    return found


def _by_expansion(
    node: Node, incoming: Gradients, active: set[Tensor], gradients: str
) -> Gradients:
    """Differentiate the operator's formula, or else its ONNX function body."""
    inner = [
        x if x is None or (x.value is not None and x not in active) else stand_in(x)
        for x in node.inputs
    ]
    outputs: Sequence[Tensor] | None
    if node.op_type in FORMULAS:
        outputs = FORMULAS[node.op_type](*inner, **node.attrs)
    elif (outputs := expand_function(replace(node, inputs=tuple(inner)))) is None:
        if node.op_type in RULES:
            raise NotImplementedError("through its optional outputs")
        raise NotImplementedError
    given = [(y, g) for y, g in zip(outputs, incoming) if g is not None]
    seeds = {stand_in(g): g for _, g in given}
    outer = {
        y: x for y, x in zip(inner, node.inputs) if x is not None and y is not None
    }
    wrt = [y for y, x in outer.items() if x in active]
    found = dict(zip(wrt, backward([y for y, _ in given], [*seeds], wrt, gradients)))
    known = {y: g for y, g in found.items() if g is not None}
    results = dict(zip(known, transform([*known.values()], replace=outer | seeds)))
    return [None if y is None else results.get(y) for y in inner]
