"""Linear classifiers, whose conversions by skl2onnx lack float64 or the scores."""

from __future__ import annotations

from typing import Any

import numpy as np

from skort import ops
from skort._export.converters import outputs
from skort._export.converters.ufuncs import expit
from skort._export.frames import dense
from skort._export.step import Outputs, Step
from skort._export.table import Table, numbers
from skort._graph.tensor import Tensor, constant, op


def scores(model: Any, x: Tensor) -> Tensor:
    """Return `decision_function`, with one column for two classes."""
    weights = np.atleast_2d(dense(model.coef_))
    dtype = np.result_type(x.dtype, weights)
    terms = [constant(a, dtype) for a in (weights, model.intercept_)]
    return op("Gemm", x.astype(dtype), *terms, transB=1)


def classifier(step: Step, model: Any, table: Table) -> Outputs:
    raw = scores(model, numbers(table.columns))
    if raw.shape[1] == 1:
        return {"label": outputs.second_if(model, raw > 0), "scores": raw}
    return {"label": outputs.winner(model, raw), "scores": raw}


def logistic_regression(step: Step, model: Any, table: Table) -> Outputs:
    result = classifier(step, model, table)
    return {**result, "probabilities": probabilities(result["scores"])}


def probabilities(logits: Tensor) -> Tensor:
    if logits.shape[1] == 1:
        return outputs.both_classes(expit(logits))
    return ops.softmax(logits)
