"""Steps that skl2onnx converts. Each becomes a function that the graph calls."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.svm import SVC, NuSVC
from sklearn.tree import BaseDecisionTree

from skort._estimators.base import BaseORTEstimator
from skort._estimators.interop.skl2onnx_hooks import variable_type
from skort._export.frames import dense
from skort._export.lineage import FOREIGN
from skort._export.sparse import written_out
from skort._export.step import Outputs, Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    join,
    numbers,
)
from skort._export.tree_nodes import trees_in
from skort._graph.inline import names_read
from skort._graph.lowering import sigmoid_by_exp
from skort._graph.serialize import to_model
from skort._graph.tensor import OPSET, ROWS, Node, Tensor, apply, op
from skort._graph.walk import transform
from skort._runtime.plain_session import PlainSession

_TARGET_OPSETS = {"": OPSET, "ai.onnx.ml": 3}
_ABOVE_ANY_VALUE = 1e37
_REMEDY = (
    "Replace it with a step that exports, apply it outside the model, or give it a "
    "converter with skl2onnx.update_registered_converter."
)


def transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    # Of several outputs, such as a cluster and the distances, `transform` is the last.
    return columns_of(_call(step, model, table)[-1])


def predictor(step: Step, model: Any, table: Table) -> Outputs:
    if any(isinstance(part, BaseORTEstimator) for part in model.get_params().values()):
        raise UnsupportedStep(
            "skort estimators don't export inside this kind of model. Use bagging, "
            "voting, stacking or OneVsRestClassifier, or export them one by one."
        )
    first, *others = _call(step, model, table)
    if not is_classifier(model):
        return {"variable": first}
    label = op("Squeeze", first, [1]) if first.shape[1] == 1 else first
    if label.dtype != object and model.classes_.dtype.kind in "bf":
        label = label.astype(model.classes_.dtype)
    outputs = {"label": label}
    if hasattr(model, "predict_proba"):
        outputs["probabilities"] = others[0]
        if not (step.needs_scores and hasattr(model, "decision_function")):
            return outputs
        _, *others = _call(step, model, table, {"raw_scores": True})
    if hasattr(model, "decision_function"):
        # For a binary SVC, skl2onnx keeps libsvm's sign, which scikit-learn flips.
        flip = isinstance(model, SVC | NuSVC) and len(model.classes_) == 2
        outputs["scores"] = -others[0] if flip else others[0]
    return outputs


def link(
    inputs: Sequence[Tensor], outputs: Outputs, functions: Sequence[onnx.FunctionProto]
) -> onnx.ModelProto:
    """Return the model for `outputs`, with the functions' nodes in place of calls."""
    # Before 1.30, onnxruntime fuses a float64 `x * Sigmoid(x)` into what it can't run.
    results = transform(written_out(list(outputs.values())), sigmoid_by_exp)
    model = to_model(inputs, dict(zip(outputs, transform(results, _reciprocal))))
    called = {node.op_type for node in model.graph.node if node.domain == FOREIGN}
    model.functions.extend(f for f in functions if f.name in called)
    return _inline_functions(model)


def _reciprocal(node: Node) -> list[Tensor] | None:
    """onnxruntime turns `1 / x * y` into `y / x`, and 1.19.2 can crash on it."""
    if node.op_type != "Div" or node.outputs[0].dtype.kind != "f":
        return None
    one, x = node.inputs
    assert one is not None
    return [op("Reciprocal", x)] if one.known_shape == () and one.value == 1 else None


def _call(
    step: Step, estimator: Any, table: Table, options: Any = None
) -> Sequence[Tensor]:
    """Return the outputs of skl2onnx's model for the estimator, each as a matrix."""
    if all(column.is_text for column in table.columns):
        candidates = [join(table.columns, object)]
    elif any(column.is_text for column in table.columns):
        raise UnsupportedStep(f"it is given both text and numbers. {_REMEDY}")
    else:
        x = numbers(table.columns, _input_type(estimator))
        # Many converters and kernels exist only in float32.
        candidates = [x] if x.dtype == np.float32 else [x, x.astype(np.float32)]
    for x in candidates:
        try:
            model = _convert(estimator, x, options)
            results = _try_out(model, x, table.sample)
            break
        except UnsupportedStep:
            if x is candidates[-1]:
                raise
    x = _take_out_product(model, x)
    name = f"step{len(step.trace.functions)}"
    step.trace.functions.append(_as_function(model, name, results))
    types = [(result.dtype, (ROWS, result.shape[1])) for result in results]
    kind = type(estimator).__name__
    return apply(name, [x], {}, types=types, domain=FOREIGN, opset=1, name=kind)


def _take_out_product(model: onnx.ModelProto, x: Tensor) -> Tensor:
    """If the model starts with a product, cut that off and return it as the input.

    In skort's own graph, the product of a sparse matrix costs only its entries.
    """
    graph, name, y = model.graph, "X", x
    constants = {tensor.name: tensor for tensor in graph.initializer}
    before: list[onnx.NodeProto] = []
    while len(readers := [node for node in graph.node if name in node.input]) == 1:
        (node,) = readers
        if node.op_type == "MatMul" and node.input[1] in constants:
            weights = numpy_helper.to_array(constants[node.input[1]])
            if weights.ndim != 2:
                break
            node.CopyFrom(helper.make_node("Identity", ["X"], node.output))
            for each in before:
                graph.node.remove(each)
            return y @ weights
        if node.op_type != "Cast":
            break
        y = y.astype(helper.tensor_dtype_to_np_dtype(node.attribute[0].i))
        before, name = [*before, node], node.output[0]
    return x


def _input_type(estimator: Any) -> type | None:
    """Return the type that scikit-learn converts the input to, where that matters."""
    if hasattr(estimator, "kneighbors"):
        return np.float64
    return np.float32 if trees_in(estimator) else None


def _convert(estimator: Any, x: Tensor, options: Any) -> onnx.ModelProto:
    from skort._models.skl2onnx_import import exceptions, skl2onnx

    try:
        model = skl2onnx.to_onnx(
            _convertible_copy(estimator),
            initial_types=[("X", variable_type(x))],
            target_opset=dict(_TARGET_OPSETS),
            options=options,
            black_op={"LinearRegressor"},
        )
    except (exceptions.MissingConverter, exceptions.MissingShapeCalculator) as error:
        raise UnsupportedStep(
            f"skl2onnx has no converter for it, or for a part of it. {_REMEDY}"
        ) from error
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".")[:200]
        raise UnsupportedStep(
            f"skl2onnx fails on it ({type(error).__name__}: {reason}). {_REMEDY}"
        ) from error
    model = _inline_functions(model)
    graph = model.graph
    # Probabilities come as a list of dicts, and declared types are often wrong.
    names = [output.name for output in graph.output]
    for node in [node for node in graph.node if node.op_type == "ZipMap"]:
        names = [node.input[0] if name in node.output else name for name in names]
        graph.node.remove(node)
    graph.ClearField("value_info")
    graph.ClearField("output")
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def _convertible_copy(estimator: Any) -> Any:
    """Return a copy, since some converters write to what they are given."""
    parts: dict[int, Any] = {}
    twin = copy.deepcopy(estimator, parts)
    for part in parts.values():
        # A tree splits NaN off at infinity, on which skl2onnx loops for ever.
        if isinstance(part, BaseDecisionTree) and hasattr(part, "tree_"):
            thresholds = part.tree_.threshold
            thresholds[np.isposinf(thresholds)] = _ABOVE_ANY_VALUE
    return twin


def _try_out(model: onnx.ModelProto, x: Tensor, sample: Any) -> list[np.ndarray]:
    """Run the model to learn its outputs' types and widths."""
    values = dense(sample[:3] if sparse.issparse(sample) else sample)
    values = values.reshape(len(values), -1)
    if x.dtype == object:
        values = values.astype(str)
    try:
        results = [*PlainSession(model).run({"X": values.astype(x.dtype)}).values()]
    except ValueError as error:
        raise UnsupportedStep(
            f"skl2onnx's model for it does not work. {error} {_REMEDY}"
        ) from None
    if any(isinstance(x, list) or x.size % len(values) for x in results):
        raise UnsupportedStep(
            f"skl2onnx's model for it does not give a row for each sample. {_REMEDY}"
        )
    return [result.reshape(len(values), -1) for result in results]


def _as_function(
    model: onnx.ModelProto, name: str, results: Sequence[np.ndarray]
) -> onnx.FunctionProto:
    graph = model.graph
    read = {name for node in graph.node for name in names_read(node)}
    constants = [x for x in graph.initializer if x.name in read]
    nodes = [helper.make_node("Constant", [], [x.name], value=x) for x in constants]
    nodes += graph.node
    outputs = [f"{name}/output{k}" for k in range(len(results))]
    for value, output, result in zip(graph.output, outputs, results):
        shape = f"{output}/shape"
        nodes += [
            helper.make_node("Constant", [], [shape], value_ints=[-1, result.shape[1]]),
            helper.make_node("Reshape", [value.name, shape], [output]),
        ]
    return helper.make_function(
        FOREIGN, name, ["X"], outputs, nodes, model.opset_import
    )


def _inline_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    if not model.functions:
        return model
    # The inliner wants one version of each domain. skl2onnx declares the oldest that
    # has the operators it used, and they mean the same in the newer ones.
    owners: list[Any] = [model, *model.functions]
    opsets: dict[str, int] = {}
    for opset in [opset for owner in owners for opset in owner.opset_import]:
        opsets[opset.domain] = max(opset.version, opsets.get(opset.domain, 0))
    for owner in owners:
        _set_opsets(owner, opsets)
    local = {function.domain for function in model.functions}
    model = inliner.inline_local_functions(model)
    _set_opsets(model, {name: opsets[name] for name in opsets if name not in local})
    return model


def _set_opsets(owner: Any, opsets: dict[str, int]) -> None:
    owner.ClearField("opset_import")
    owner.opset_import.extend(helper.make_opsetid(*item) for item in opsets.items())
