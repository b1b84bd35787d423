"""The nodes of scikit-learn's two kinds of tree, in one form."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Tree(NamedTuple):
    """Arrays with an entry for each node. A node comes before its children."""

    #: The child for values up to the threshold. For a leaf it is not positive.
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_goes_left: np.ndarray
    #: A row of predictions for each node.
    value: np.ndarray


def trees_in(model: Any) -> list[Tree]:
    """Return the trees of a tree or an ensemble, in order. Other models have none."""
    if "tree_" in vars(model):
        t = model.tree_
        children, value = (
            (t.children_left, t.children_right),
            t.value.reshape(t.node_count, -1),
        )
        return [Tree(*children, t.feature, t.threshold, t.missing_go_to_left, value)]
    if "_predictors" in vars(model):  # histogram gradient boosting
        fields = ("left", "right", "feature_idx", "num_threshold", "missing_go_to_left")
        return [
            Tree._make([*(tree.nodes[k] for k in fields), tree.nodes["value"][:, None]])
            for stage in model._predictors
            for tree in stage
        ]
    members = vars(model).get("estimators_", [])
    if isinstance(members, np.ndarray):  # gradient boosting, by stage and class
        members = members.ravel()
    if all(hasattr(member, "tree_") for member in members):
        return [tree for member in members for tree in trees_in(member)]
    return []
