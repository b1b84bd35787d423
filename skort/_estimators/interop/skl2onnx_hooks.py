"""The hooks that let skl2onnx convert an estimator with nothing registered."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import compose, helper, version_converter

from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, Tensor, op, placeholder

if TYPE_CHECKING:
    from skort._estimators.base import BaseORTEstimator


def apply_estimator(estimator: BaseORTEstimator, X: Tensor) -> dict[str, Tensor]:
    """Return a skort estimator's outputs, computed in the type that `predict` uses."""
    network, _ = estimator._model(estimator._prediction_dtype(X))
    return estimator._inference(X.astype(network.input_dtype))


def variable_type(x: Tensor) -> Any:
    """Return skl2onnx's description of a tensor's type and shape."""
    from skort._models.skl2onnx_import import data_types

    result = data_types.guess_data_type(np.empty(0, x.dtype))[0][1]
    result.shape = [size if isinstance(size, int) else None for size in x.shape]
    return result


def parse(estimator: BaseORTEstimator, scope: Any, inputs: Sequence[Any]) -> list[Any]:
    _consume_options(estimator, scope)
    # The inputs' types are not final yet, and nor are the outputs'.
    estimator = estimator._snapshot()
    X = placeholder("X", np.float64, (ROWS, estimator.n_features_in_))
    return [
        scope.declare_local_variable(name, variable_type(output))
        for name, output in estimator._inference(X).items()
    ]


def _consume_options(estimator: BaseORTEstimator, scope: Any) -> None:
    given = scope.options or {}
    options = {**given.get(type(estimator), {}), **given.get(id(estimator), {})}
    # A Pipeline asks for zipmap by default, so that one can't be refused.
    if unknown := [key for key in options if key != "zipmap" and options[key]]:
        raise ValueError(
            f"{type(estimator).__name__} does not support the skl2onnx option "
            f"{unknown[0]!r}."
        )
    if options:
        # skl2onnx refuses every option of a class that is not in its registry. It
        # finds none for this stand-in.
        stand_in = SimpleNamespace(
            onnx_converter=estimator.onnx_converter,
            onnx_shape_calculator=estimator.onnx_shape_calculator,
        )
        scope.replace_raw_operator(estimator, stand_in, None)


def set_output_types(estimator: BaseORTEstimator, operator: Any) -> None:
    _, outputs = _trace(estimator, operator.inputs)
    for variable, output in zip(operator.outputs, outputs.values()):
        variable.type = variable_type(output)


def convert(
    estimator: BaseORTEstimator, scope: Any, operator: Any, container: Any
) -> None:
    model = to_model(*_trace(estimator, operator.inputs))
    model = _at_most_opset(model, container.target_opset_onnx, estimator)
    prefix = scope.get_unique_variable_name(type(estimator).__name__)
    graph = compose.add_prefix(model, f"{prefix}/").graph
    opsets = {opset.domain: opset.version for opset in model.opset_import}

    for variable, value in zip(operator.inputs, graph.input):
        container.add_node("Identity", variable.full_name, value.name, op_version=1)
    # The container's own method drops the content of string tensors.
    container.initializers.extend(graph.initializer)
    for node in graph.node:
        container.check_white_black_list(node.op_type)
    _add_as_one_block(graph, container)
    container.node_domain_version_pair_sets.update(opsets.items())
    for value, variable in zip(graph.output, operator.outputs):
        container.add_node("Identity", value.name, variable.full_name, op_version=1)


def _add_as_one_block(graph: onnx.GraphProto, container: Any) -> None:
    # skl2onnx ends by sorting the nodes, which fails on an omitted optional input and
    # overlooks what a subgraph reads. One node holds the graph's place until then.
    inputs, outputs = ([x.name for x in side] for side in (graph.input, graph.output))
    block = helper.make_node("Block", inputs, outputs)
    container.nodes.append(block)
    sort = container.ensure_topological_order

    def sort_and_expand() -> None:
        sort()
        position = container.nodes.index(block)
        container.nodes[position : position + 1] = graph.node

    container.ensure_topological_order = sort_and_expand


def _trace(
    estimator: BaseORTEstimator, variables: Sequence[Any]
) -> tuple[list[Tensor], dict[str, Tensor]]:
    """Apply the estimator to skl2onnx's inputs, of which a frame has one per column."""
    estimator = estimator._snapshot()
    name, width = type(estimator).__name__, estimator.n_features_in_
    inputs = []
    for k, variable in enumerate(variables):
        element = variable.type.to_onnx_type().tensor_type.elem_type
        dtype = helper.tensor_dtype_to_np_dtype(element)
        if dtype.kind not in "biuf":
            raise ValueError(
                f"{name} takes numbers, but its input {variable.raw_name!r} is text."
            )
        # Steps that drop columns may declare a wrong width, or none.
        size = width if len(variables) == 1 else variable.get_second_dimension()
        inputs.append(placeholder(f"input_{k}", dtype, (ROWS, size)))
    if all(variable.is_root for variable in variables):
        sizes = [variable.get_second_dimension() for variable in variables]
        if None not in sizes and sum(sizes) != width:
            raise ValueError(
                f"X has {sum(sizes)} features, but {name} is expecting {width} "
                "features as input."
            )
        given = [variable.raw_name for variable in variables]
        fitted = list(getattr(estimator, "feature_names_in_", given))
        if given != fitted and set(given) == set(fitted):
            raise ValueError(
                f"The columns of X must be in the order that {name} had in fit."
            )
    double = any(x.dtype == np.float64 for x in inputs)
    parts = [x.astype(np.float64 if double else np.float32) for x in inputs]
    X = parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)
    return inputs, estimator._guarded_inference(X)


def _at_most_opset(
    model: onnx.ModelProto, opset: int, estimator: BaseORTEstimator
) -> Any:
    needed = next(entry.version for entry in model.opset_import if not entry.domain)
    if needed <= opset:
        return model
    try:
        return version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise ValueError(
            f"This {type(estimator).__name__} cannot be written in opset {opset}. "
            f"Pass target_opset={needed} or more."
        ) from error
