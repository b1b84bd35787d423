"""Wrappers that turn a classifier's responses into other probabilities or labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import calibration

from skort import ops
from skort._export.converters import outputs, ufuncs
from skort._export.converters.intervals import interpolate
from skort._export.frames import on_a_copy
from skort._export.step import Outputs, Step
from skort._export.table import Table
from skort._graph.tensor import Tensor, op

#: From 1.10, scikit-learn prefers probabilities to scores, and calibrates their logits.
_USES_LOGITS = hasattr(calibration, "_ensure_logits")
_METHODS = ["decision_function", "predict_proba"][:: -1 if _USES_LOGITS else 1]


def calibrated_classifier(step: Step, model: Any, table: Table) -> Outputs:
    parts = []
    for k, fold in enumerate(model.calibrated_classifiers_):
        member = step.child(f"calibrated_classifiers_[{k}]", fold.estimator, table)
        method = outputs.first_method(fold.estimator, _METHODS)
        y = outputs.response(member.predict(method), method)
        if method == "predict_proba" and model.method != "isotonic":
            y = _calibrator_input(fold, y, table)
        elif model.method == "temperature" and len(fold.classes) == 2:
            y = outputs.last_column(y) * np.array([-1, 1])
        calibrate = _temperature if model.method == "temperature" else _class_by_class
        parts.append(calibrate(fold, y))
    return outputs.from_probabilities(model, outputs.average(parts))


def _calibrator_input(fold: Any, p: Tensor, table: Table) -> Tensor:
    if not _USES_LOGITS:
        return ops.log(p + 1e-12) if fold.method == "temperature" else p
    dtype = on_a_copy(fold.estimator.predict_proba, table.sample).dtype
    eps = float(np.finfo(dtype).eps)
    p = ufuncs.minimum(ufuncs.maximum(p, eps), 1 - eps)
    if fold.method == "sigmoid":
        return ops.log(p / (1 - p))
    is_binary = len(fold.classes) == 2
    return ops.log(outputs.both_classes(outputs.last_column(p)) if is_binary else p)


def _temperature(fold: Any, y: Tensor) -> Tensor:
    return ops.softmax(float(fold.calibrators[0].beta_) * y)


def _class_by_class(fold: Any, y: Tensor) -> Tensor:
    n_classes, curves = len(fold.classes), fold.calibrators
    if n_classes == 2:
        y = outputs.last_column(y)
    if fold.method == "sigmoid":
        a, b = np.array([(curve.a_, curve.b_) for curve in curves]).T
        p = ufuncs.expit(-(a * y + b))
    else:
        xp = [curve.X_thresholds_.astype(np.float64) for curve in curves]
        p = interpolate(y, xp, [curve.y_thresholds_ for curve in curves])
    if n_classes == 2:
        return outputs.both_classes(p)
    # A fold's rows may have lacked some of the classes.
    seen = np.searchsorted(fold.classes, fold.estimator.classes_)
    p = op("Gemm", p, np.eye(n_classes)[seen])
    total = ops.sum(p, axis=1, keepdims=True)
    return ops.where(total == 0, 1 / n_classes, p / total)


def fixed_threshold(step: Step, model: Any, table: Table) -> Outputs:
    return _with_threshold(step, model, model.threshold, model.pos_label)


def tuned_threshold(step: Step, model: Any, table: Table) -> Outputs:
    positive = model._curve_scorer._get_pos_label()
    return _with_threshold(step, model, model.best_threshold_, positive)


def _with_threshold(step: Step, model: Any, threshold: Any, positive: Any) -> Outputs:
    # A fixed threshold may be put around a fitted classifier, and never fitted itself.
    member = getattr(model, "estimator_", model.estimator)
    method = model.response_method
    if method == "auto":
        method = outputs.first_method(member, ["predict_proba", "decision_function"])
    if threshold == "auto":
        threshold = 0.5 if method == "predict_proba" else 0.0
    result = step.child("estimator", member, step.table).predict(method)
    y = outputs.response(result, method)
    if positive is None or positive == model.classes_[1]:
        is_second = outputs.last_column(y) >= threshold
    elif method == "predict_proba":
        is_second = op("Gather", y, [0], axis=1) < threshold
    else:
        is_second = -outputs.last_column(y) < threshold
    return {**result, "label": outputs.second_if(model, is_second)}
