"""Wrappers that hold one model for each target or class."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_array

from skort import ops
from skort._export.converters import outputs
from skort._export.converters.outputs import hstack, last_column, response
from skort._export.frames import on_a_copy
from skort._export.guards import refuse_bad_values
from skort._export.step import Outputs, Step
from skort._export.table import Column, Table, numbers
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor


def multi_output(step: Step, model: Any, table: Table) -> Outputs:
    members = [_member(step, k, table).predict() for k in range(len(model.estimators_))]
    if not is_classifier(model):
        return {"variable": hstack([response(m, "predict") for m in members])}
    result = {"label": hstack([outputs.as_column(m["label"]) for m in members])}
    if hasattr(model, "predict_proba"):
        parts = [response(member, "predict_proba") for member in members]
        result["probabilities"] = hstack(parts)
    return result


def chain(step: Step, model: Any, table: Table) -> Outputs:
    method = getattr(model, "chain_method_", "predict")
    refuse_bad_values(step, model.predict)
    x = numbers(table.columns, np.float64)
    columns = [replace(c, source=x, index=k) for k, c in enumerate(table.columns)]
    sample = check_array(table.sample, accept_sparse="csr", dtype=np.float64)
    members = []
    for k, estimator in enumerate(model.estimators_):
        members.append(_member(step, k, Table(columns, sample)).predict(method))
        columns = [*columns, Column(last_column(response(members[-1], method)))]
        new = on_a_copy(getattr(estimator, method), sample).reshape(sample.shape[0], -1)
        parts = [sample, new[:, -1:]]
        sample = (
            sparse.hstack(parts, "csr") if sparse.issparse(sample) else np.hstack(parts)
        )
    members = [members[k] for k in np.argsort(model.order_)]
    label = "label" if is_classifier(model) else "variable"
    result = {label: _last_columns(members, "predict")}
    if hasattr(model, "predict_proba"):
        result["probabilities"] = _last_columns(members, "predict_proba")
    elif hasattr(model, "decision_function"):
        result["scores"] = _last_columns(members, "decision_function")
    return result


def one_vs_rest(step: Step, model: Any, table: Table) -> Outputs:
    methods = ["decision_function", "predict_proba"]
    is_regression = is_regressor(model.estimator)
    method = "predict" if is_regression else outputs.first_method(model, methods)
    # For a label that never varied, scikit-learn keeps a constant in place of a model.
    fitted = {
        k: _member(step, k, table).predict(method)
        for k, member in enumerate(model.estimators_)
        if is_classifier(member) or is_regressor(member)
    }

    def responses(method: str) -> Tensor:
        columns = {k: last_column(response(m, method)) for k, m in fitted.items()}
        like = next(iter(columns.values()))
        return hstack(
            [
                columns[k] if k in columns else broadcast_like(member.y_[0], like)
                for k, member in enumerate(model.estimators_)
            ]
        )

    y = responses(method)
    has_scores = method == "decision_function"
    is_positive = y > (0.0 if has_scores and 0 in fitted else 0.5)
    if model.multilabel_:
        result = {"label": is_positive.astype(np.int64)}
    elif y.shape[1] == 1:
        result = {"label": outputs.second_if(model, is_positive)}
    else:
        result = {"label": outputs.winner(model, y)}
    if hasattr(model, "predict_proba"):
        p = responses("predict_proba")
        p = outputs.both_classes(p) if p.shape[1] == 1 else p
        if not model.multilabel_:
            total = ops.sum(p, axis=1, keepdims=True)
            p = p / ops.where(total == 0, 1, total)
        result["probabilities"] = p
    return {**result, "scores": y} if has_scores else result


def _member(step: Step, k: int, table: Table) -> Step:
    return step.child(f"estimators_[{k}]", step.estimator.estimators_[k], table)


def _last_columns(members: list[Outputs], method: str) -> Tensor:
    return hstack([last_column(response(member, method)) for member in members])
