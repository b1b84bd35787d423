"""`MLPRegressor` and `MLPClassifier` under the switch."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import unique_labels

from skort._estimators.inputs import FLOAT32
from skort._estimators.interop.sklearn_mlp import (
    is_multilabel,
    label_binarizer,
    optimizer_from_sklearn,
    optimizer_to_sklearn,
)
from skort._estimators.public.mlp import ORTMLPClassifier, ORTMLPRegressor
from skort._sklearn_private import AdamOptimizer, SGDOptimizer
from skort._switch.stand_in import (
    FEATURES,
    Declined,
    hand_back,
    overwrite,
    require,
    stand_in,
    training_dtype,
)

_NETWORK = "coefs_", "intercepts_", "n_layers_", "n_outputs_", "out_activation_"
_PATIENCE = "best_loss_", "best_validation_score_", "_no_improvement_count"
_MODEL = *FEATURES, *_NETWORK, "classes_"


# Warnings name these classes.
class MLPRegressor(ORTMLPRegressor):
    pass


class MLPClassifier(ORTMLPClassifier):
    pass


def predict(cls: type, model: Any, X: Any, check_input: bool = True) -> Any:
    if not check_input:  # scikit-learn is scoring an epoch of its own
        return None
    return _with_network(cls, model, _MODEL).predict(X)


def forward_pass_fast(cls: type, model: Any, X: Any, check_input: bool = True) -> Any:
    if not check_input:
        return None
    return _with_network(cls, model, _MODEL).predict_proba(X)[:, -model.n_outputs_ :]


def fit(
    cls: type,
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    incremental: bool = False,
) -> None:
    resumes = hasattr(model, "coefs_") and (incremental or model.warm_start)
    _check_call(model, X, y, incremental)
    if resumes:
        estimator = _resumed(cls, model, incremental)
    else:  # `partial_fit` has set the classes
        estimator = stand_in(cls, model, ["classes_"] if incremental else [])
        estimator.dtype = training_dtype(X)
    generator = vars(model).get("_random_state")
    # Making a generator takes as long as a small `partial_fit`, so a stream keeps one.
    if not (resumes and incremental and generator):
        generator = estimator.random_state = check_random_state(model.random_state)

    (estimator.partial_fit if incremental else estimator.fit)(X, y, sample_weight)

    model._random_state = generator
    if cls is MLPClassifier and not (resumes or incremental):
        model._label_binarizer = label_binarizer(estimator)
        model.classes_ = model._label_binarizer.classes_
    if model.solver == "lbfgs":
        hand_back(estimator, model, (*_NETWORK, "loss_"))
        _set_packing(model)
    else:
        _hand_back_epochs(estimator, model, resumes)
    if model.early_stopping or not resumes:
        model._best_coefs, model._best_intercepts = model.coefs_, model.intercepts_


def _check_call(model: Any, X: Any, y: Any, incremental: bool) -> None:
    if sp.issparse(y):
        raise Declined("y is sparse")
    if model.solver == "lbfgs":
        if incremental or model.verbose:
            what = "partial_fit" if incremental else "verbose"
            raise Declined(f"it has solver='lbfgs' with {what}")
        if training_dtype(X) == FLOAT32:
            raise Declined("it has solver='lbfgs' with float32 data")
    if isinstance(model, ClassifierMixin):
        if model.loss != "log_loss":
            raise Declined("its loss was set by hand")
        is_warm = incremental and model.warm_start
        if is_warm and len(unique_labels(y)) != len(model.classes_):
            raise Declined("it has warm_start, and y lacks some of the classes")


def _with_network(cls: type, model: Any, names: tuple[str, ...]) -> Any:
    require(model, _NETWORK)
    estimator = stand_in(cls, model, names)
    if cls is MLPClassifier:
        require(model, ["classes_", "_label_binarizer"])
        classes, binarizer = model.classes_, model._label_binarizer
        is_same = classes is binarizer.classes_
        if not (is_same or np.array_equal(classes, binarizer.classes_)):
            raise Declined("its classes_ were changed")
        if binarizer.sparse_input_:
            raise Declined("it was fitted on a sparse y")
        estimator._multilabel = is_multilabel(model)
    return estimator


def _resumed(cls: type, model: Any, incremental: bool) -> Any:
    require(model, ["t_"])
    estimator = _with_network(cls, model, (*_MODEL, *_PATIENCE, "t_"))
    sizes = model.hidden_layer_sizes
    sizes = list(sizes) if hasattr(sizes, "__iter__") else [sizes]
    if sizes != [len(bias) for bias in model.intercepts_[:-1]]:
        raise Declined("hidden_layer_sizes has changed while it trains on")
    if model.solver == "lbfgs":
        return estimator
    require(model, (*_PATIENCE, "loss_curve_"))
    if bool(model.early_stopping) != (model.best_loss_ is None):
        raise Declined("early_stopping has changed while it trains on")
    if model.early_stopping and vars(model).get("_best_coefs") is not model.coefs_:
        raise Declined("it has early_stopping, and coefs_ was replaced")
    estimator.loss_curve_ = []  # it gets only the new epochs
    if incremental and hasattr(model, "_optimizer"):
        if not _follows_parameters(model._optimizer, model):
            raise Declined("its optimizer has other settings than its parameters")
        dtype = estimator._model_dtype()
        estimator._optimizer = optimizer_from_sklearn(model._optimizer, dtype)
    return estimator


def _follows_parameters(optimizer: Any, model: Any) -> bool:
    """scikit-learn's optimizer keeps its first settings; skort follows the model's."""
    rate = model.learning_rate_init
    if model.solver == "adam":
        cls = AdamOptimizer
        expected = {
            "learning_rate_init": rate,
            "beta_1": model.beta_1,
            "beta_2": model.beta_2,
            "epsilon": model.epsilon,
        }
    else:
        cls = SGDOptimizer
        expected = {
            "learning_rate_init": rate,
            "lr_schedule": model.learning_rate,
            "momentum": model.momentum,
            "nesterov": model.nesterovs_momentum,
            "power_t": model.power_t,
        }
        if model.learning_rate == "constant":
            expected["learning_rate"] = rate
        elif model.learning_rate == "invscaling":
            expected["learning_rate"] = float(rate) / (model.t_ + 1) ** model.power_t
    return type(optimizer) is cls and expected.items() <= vars(optimizer).items()


def _hand_back_epochs(estimator: Any, model: Any, resumes: bool) -> None:
    old = [*model.coefs_, *model.intercepts_] if resumes else []
    new = [*estimator.coefs_, *estimator.intercepts_]
    is_in_place = resumes and not model.early_stopping and overwrite(old, new)
    hand_back(
        estimator, model, (*_PATIENCE, "loss_", *([] if is_in_place else _NETWORK))
    )
    if not resumes:
        model.loss_curve_ = []
        model.validation_scores_ = [] if model.early_stopping else None
    model.loss_curve_.extend(estimator.loss_curve_)
    if model.early_stopping:
        model.validation_scores_.extend(estimator.validation_scores_)
    model._optimizer = optimizer_to_sklearn(model, estimator._optimizer)


def _set_packing(model: Any) -> None:
    """Note where each array lies in the vector of scikit-learn's `_loss_grad_lbfgs`."""
    sizes = map(np.size, model.coefs_ + model.intercepts_)
    spans, n = list(pairwise(accumulate(sizes, initial=0))), len(model.coefs_)
    model._coef_indptr = [(*span, w.shape) for span, w in zip(spans, model.coefs_)]
    model._intercept_indptr = spans[n:]
