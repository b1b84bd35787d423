"""Regressors and classifiers that hold others: pipelines, searches and ensembles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from skort._export.converters.composition import chain
from skort._export.converters.functions import inverse_transform
from skort._export.converters.outputs import (
    average,
    classes,
    from_probabilities,
    response,
    winner,
)
from skort._export.frames import on_a_copy
from skort._export.lineage import set_lineage
from skort._export.step import Outputs, Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    typed_as,
)
from skort._graph.tensor import Tensor, op


def pipeline(step: Step, model: Any, table: Table) -> Outputs:
    *transformers, (name, last) = model.steps
    return step.child(name, last, chain(step, transformers, table)).predict()


def frozen(step: Step, model: Any, table: Table) -> Outputs:
    return step.child(None, model.estimator, table).predict()


def search(step: Step, model: Any, table: Table) -> Outputs:
    return step.child(None, model.best_estimator_, table).predict()


def transformed_target(step: Step, model: Any, table: Table) -> Outputs:
    y = _value(step.child("regressor", model.regressor_, table))
    return {"variable": inverse_transform(model.transformer_, y)}


def bagging_regressor(step: Step, model: Any, table: Table) -> Outputs:
    values = [_value(member) for member in _bagged(step, model, table)]
    return {"variable": average(values)}


def bagging_classifier(step: Step, model: Any, table: Table) -> Outputs:
    votes, scores = [], []
    for member in _bagged(step, model, table):
        outputs = member.predict()
        if "scores" in outputs:
            scores.append(response(outputs, "decision_function"))
        if "probabilities" not in outputs:
            votes.append(_vote(outputs, model))
            continue
        vote = response(outputs, "predict_proba")
        # A member's rows may have lacked some of the classes.
        if len(seen := member.estimator.classes_) < len(model.classes_):
            vote = op("Gemm", vote, np.eye(len(model.classes_))[seen])
        votes.append(vote)
    result = from_probabilities(model, average(votes))
    return (
        {**result, "scores": average(scores)}
        if scores and step.needs_scores
        else result
    )


def voting_regressor(step: Step, model: Any, table: Table) -> Outputs:
    values = [_value(member) for member in _named(step, model, table)]
    return {"variable": average(values, _weights(model))}


def voting_classifier(step: Step, model: Any, table: Table) -> Outputs:
    members = [member.predict() for member in _named(step, model, table)]
    if model.voting == "hard":
        votes = [_vote(outputs, model) for outputs in members]
        return {"label": winner(model, average(votes, _weights(model)))}
    votes = [response(outputs, "predict_proba") for outputs in members]
    return from_probabilities(model, average(votes, _weights(model)))


def stacking(step: Step, model: Any, table: Table) -> Outputs:
    columns: list[Column] = []
    methods = [method for method in model.stack_method_ if method != "drop"]
    for member, method in zip(_named(step, model, table), methods):
        features = _stacked_features(model, member, method)
        set_lineage(member, features)
        columns += features
    if model.passthrough:
        columns += table.columns
    stacked = typed_as(on_a_copy(model.transform, table.sample), columns)
    outputs = step.child("final_estimator", model.final_estimator_, stacked).predict()
    if not is_classifier(model):
        return outputs
    return {**outputs, "label": classes(model, outputs["label"])}


def _stacked_features(model: Any, member: Step, method: str) -> list[Column]:
    outputs = member.predict(method)
    if not is_classifier(member.estimator):
        return columns_of(outputs["variable"])
    if outputs["label"].ndim > 1:
        raise UnsupportedStep(
            "it stacks multilabel classifiers. Export one multilabel classifier, or "
            "one stack for each label."
        )
    columns = columns_of(response(outputs, method))
    return columns[-1:] if len(model.classes_) == 2 else columns


def _bagged(step: Step, model: Any, table: Table) -> Iterator[Step]:
    sample = check_array(
        table.sample, accept_sparse="csr", dtype=None, ensure_all_finite=False
    )
    for k, features in enumerate(model.estimators_features_):
        part = Table([table.columns[j] for j in features], sample[:, features])
        yield step.child(f"estimators_[{k}]", model.estimators_[k], part)


def _named(step: Step, model: Any, table: Table) -> Iterator[Step]:
    for name, member in model.named_estimators_.items():
        if member != "drop":
            yield step.child(name, member, table)


def _weights(model: Any) -> list[float] | None:
    if model.weights is None:
        return None
    members = model.named_estimators_.values()
    return [w for w, member in zip(model.weights, members) if member != "drop"]


def _value(member: Step) -> Tensor:
    return response(member.predict(), "predict")


def _vote(outputs: Outputs, model: Any) -> Tensor:
    """Return a member's label, which is a position in `classes_`, as a one-hot row."""
    label = op("Unsqueeze", outputs["label"].astype(np.int64), [1])
    return (label == np.arange(len(model.classes_))).astype(np.float64)
