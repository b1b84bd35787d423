"""Adding a loss to a model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import onnx
from onnx import helper

from skort import ops
from skort._formulas import losses
from skort._graph.shapes import reshape_like, size_of
from skort._graph.tensor import Tensor, op, placeholder, type_from_proto
from skort._models.imported.editing import (
    as_nodes,
    fresh_name,
    refuse_names_in_use,
    upgraded,
)
from skort._models.imported.last_step import MEANS, PROBABILITIES, last_step
from skort._models.imported.model import UserModel
from skort._models.imported.reading import ModelSource

_REDUCTIONS = ("mean", "sum", "none")


def add_loss(
    model: ModelSource,
    loss: str | Callable[[Any, Any], Any] = "squared_error",
    reduction: str = "mean",
    *,
    output: str | None = None,
    weighted: bool = False,
) -> onnx.ModelProto:
    """Return a model that also computes a loss.

    Parameters
    ----------
    model : onnx.ModelProto, bytes or path-like
        The model. It is not changed.

    loss : str or callable, default="squared_error"
        One of "squared_error" (half the squared residual), "absolute_error", "huber"
        (with delta 1), "quantile" (the median), "absolute_squared_error" (an even mix),
        "poisson", "gamma" and "tweedie" (with power 1.5), for which the output is the
        logarithm of the mean, and "log_loss" (the output
        holds logits, and `y_true` 0/1 indicators: one entry in a row is a binary logit,
        and several share a softmax). Or a function
        ``(y_true, raw_prediction)``, written with :mod:`skort.ops`, that returns a
        value per entry.

        A row's loss is the mean over its entries, or for the last four the sum.

    reduction : {"mean", "sum", "none"}, default="mean"
        How the rows' losses are combined. "none" gives a value per row.

    output : str, default=None
        The output to compare with `y_true`. Needed if there are several float outputs.

    weighted : bool, default=False
        Whether to add an input `sample_weight`, which multiplies each row's loss. The
        mean then divides by the sum of the weights.

    Returns
    -------
    model : onnx.ModelProto
        The model with a new input `y_true`, of the output's type and shape, and a new
        output `loss`.

    Examples
    --------
    >>> import onnx.parser, skort
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     line (float[N] x) => (float[N] y) <float[1] slope = {2}> {
    ...         y = Mul(x, slope)
    ...     }''')
    >>> graph = skort.add_loss(model).graph
    >>> [value.name for value in graph.input], [value.name for value in graph.output]
    (['x', 'y_true'], ['y', 'loss'])
    """
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be one of {_REDUCTIONS}. Got {reduction!r}.")
    loaded = UserModel.load(model)
    output = loaded.choose_output(output, remedy="Pick one with output=.")
    operator, _ = last_step(loaded.proto.graph, output)
    if (loss == "log_loss" and operator in PROBABILITIES) or (
        loss in losses.LOG_LINKED and operator in MEANS
    ):
        raise ValueError(
            f"The output {output!r} comes from {operator}, but loss={loss!r} applies "
            "its own link. Export the model without that step."
        )
    result = upgraded(loaded.proto)
    graph = result.graph
    refuse_names_in_use(graph, ["y_true", "loss", *["sample_weight"] * weighted])

    traced = loaded(loaded.placeholders())[output]
    declared = graph.output[loaded.outputs.index(output)].type
    has_shape = declared.tensor_type.HasField("shape")
    dtype, shape = (
        type_from_proto(declared) if has_shape else (traced.dtype, traced.shape)
    )
    if not shape:
        raise ValueError(f"The output {output!r} is a scalar, with no axis of rows.")
    raw = placeholder(output, dtype, traced.known_shape or shape)
    inputs = [placeholder("y_true", dtype, shape)]
    # Unlike broadcasting, a Reshape refuses a wrong number of rows.
    value = _row_losses(loss, reshape_like(inputs[0], raw), raw)
    if weighted:
        inputs.append(placeholder("sample_weight", dtype, shape[:1]))
        value = value * reshape_like(inputs[1], value)
    if reduction == "mean":
        value = ops.sum(value) / ops.sum(inputs[1]) if weighted else ops.mean(value)
    elif reduction == "sum":
        value = ops.sum(value)

    prefix = fresh_name(graph, "loss/")
    graph.node.extend(as_nodes([raw, *inputs], {"loss": value}, prefix))
    element = helper.np_dtype_to_tensor_dtype(dtype)
    for x in inputs:
        graph.input.append(helper.make_tensor_value_info(x.name, element, x.shape))
    loss_shape = shape[:1] if reduction == "none" else ()
    graph.output.append(helper.make_tensor_value_info("loss", element, loss_shape))
    return result


def _row_losses(loss: Any, y: Tensor, raw: Tensor) -> Tensor:
    if raw.ndim != 2:
        y, raw = op("Flatten", y), op("Flatten", raw)
    width: Any = raw.shape[1]
    if callable(loss):
        found = losses.trace_loss(loss, raw.dtype, width)
    elif loss == "log_loss":
        binary, multiclass = (
            # Clipped probabilities have no gradient.
            replace(kind, reported=None).rows(y, raw, kind.default)
            for kind in (losses.BINARY_LOG_LOSS, losses.MULTICLASS_LOG_LOSS)
        )
        if isinstance(width, int):
            return binary if width == 1 else multiclass
        return ops.where(size_of(raw, 1) == 1, binary, multiclass)
    elif isinstance(loss, str) and loss in losses.REGRESSION:
        found = losses.REGRESSION[loss]
    else:
        names = sorted([*losses.REGRESSION, "log_loss"])
        raise ValueError(f"loss must be a function or one of {names}. Got {loss!r}.")
    return found.rows(y, raw, found.default)
