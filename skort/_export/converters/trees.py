"""Decision trees, forests and gradient boosting, with their branches for NaN.

ONNX's trees give float32. Here they only find each row's leaves, whose values are then
looked up in float64.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import numpy_helper
from sklearn.base import is_classifier

from skort import ops
from skort._export.converters import foreign, linear, outputs
from skort._export.step import Outputs, Step
from skort._export.table import Table, UnsupportedStep, numbers
from skort._export.tree_nodes import Tree, trees_in
from skort._graph.shapes import take
from skort._graph.tensor import ROWS, Tensor, apply, constant, op


def forest(step: Step, model: Any, table: Table) -> Outputs:
    """A single tree is a forest of one."""
    if is_classifier(model) and model.n_outputs_ > 1:
        return foreign.predictor(step, model, table)
    trees = trees_in(model)
    leaves = _leaf_values(table, np.float32, trees)
    mean = ops.sum(leaves, axis=1) / len(trees)
    if is_classifier(model):
        return outputs.from_probabilities(model, mean)
    return {"variable": mean}


def gradient_boosting(step: Step, model: Any, table: Table) -> Outputs:
    if model.init not in (None, "zero"):
        return foreign.predictor(step, model, table)
    baseline = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    raw = baseline + model.learning_rate * _sum_of_stages(table, np.float32, model)
    if not is_classifier(model):
        return {"variable": raw}
    logits = 2 * raw if model.loss == "exponential" else raw
    return _classifier(model, raw, raw >= 0, logits)


def histogram_boosting(step: Step, model: Any, table: Table) -> Outputs:
    if model.is_categorical_ is not None:
        raise UnsupportedStep(
            "its splits on categories have no ONNX form. Put an OrdinalEncoder before "
            "it, and set categorical_features=None."
        )
    raw = model._baseline_prediction + _sum_of_stages(table, np.float64, model)
    if is_classifier(model):
        return _classifier(model, raw, raw > 0, raw)
    return {"variable": ops.exp(raw) if model.loss in ("gamma", "poisson") else raw}


def _classifier(model: Any, raw: Tensor, is_second: Tensor, logits: Tensor) -> Outputs:
    is_binary = raw.shape[1] == 1
    label = (
        outputs.second_if(model, is_second) if is_binary else outputs.winner(model, raw)
    )
    return {
        "label": label,
        "probabilities": linear.probabilities(logits),
        "scores": raw,
    }


def _sum_of_stages(table: Table, dtype: type, model: Any) -> Tensor:
    trees, width = trees_in(model), model.n_trees_per_iteration_
    leaves = _leaf_values(table, dtype, trees)
    by_stage = op("Reshape", leaves, [-1, len(trees) // width, width])
    return ops.sum(by_stage, axis=1)


def _leaf_values(table: Table, dtype: type, trees: Sequence[Tree]) -> Tensor:
    """Return the values of the leaves that the rows reach, by row and tree."""
    sizes = [len(tree.left) for tree in trees]
    nodes = Tree(*map(np.concatenate, zip(*trees)))
    owner = np.repeat(np.arange(len(trees)), sizes)
    number = np.concatenate([np.arange(size) for size in sizes])
    is_leaf = nodes.left <= 0
    # Of a vocabulary, the trees read few terms.
    read, features = np.unique(np.where(is_leaf, 0, nodes.feature), return_inverse=True)
    x = op("Gather", numbers(table.columns), read, axis=1).astype(dtype)
    integers = {
        "nodes_treeids": owner,
        "nodes_nodeids": number,
        "nodes_featureids": features,
        "nodes_truenodeids": np.where(is_leaf, 0, nodes.left),
        "nodes_falsenodeids": np.where(is_leaf, 0, nodes.right),
        "nodes_missing_value_tracks_true": nodes.missing_goes_left,
        # Each tree is a target of its own, to which a leaf gives its number.
        "target_ids": owner[is_leaf],
        "target_treeids": owner[is_leaf],
        "target_nodeids": number[is_leaf],
    }
    attrs = {
        **{name: values.tolist() for name, values in integers.items()},
        "nodes_modes": [b"LEAF" if leaf else b"BRANCH_LEQ" for leaf in is_leaf],
        "nodes_values_as_tensor": numpy_helper.from_array(nodes.threshold),
        "target_weights_as_tensor": numpy_helper.from_array(1.0 * number[is_leaf]),
        "n_targets": len(trees),
    }
    (leaf,) = apply(
        "TreeEnsembleRegressor",
        [x.astype(np.float64)],
        attrs,
        types=[(np.dtype(np.float32), (ROWS, len(trees)))],
        domain="ai.onnx.ml",
        opset=3,
    )
    first = np.cumsum(sizes) - sizes
    return take(constant(nodes.value), leaf.astype(np.int64) + first)
