"""Moving a perceptron's fitted state to and from scikit-learn.

scikit-learn keeps the optimizer and the label encoding in private attributes. Only this
module and the switch know them.
"""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelBinarizer

from skort._estimators.interop.sklearn_common import copy_attributes, make_counterpart
from skort._sklearn_private import AdamOptimizer, SGDOptimizer
from skort._solvers.network_state import Optimizer

if TYPE_CHECKING:
    from skort._estimators.mlp import BaseMLP

_ATTRIBUTES = (
    "coefs_",
    "intercepts_",
    "n_layers_",
    "n_outputs_",
    "out_activation_",
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "_no_improvement_count",
)
#: For each solver, skort's names for its slots and scikit-learn's.
_SLOTS = {"adam": {"m": "ms", "v": "vs"}, "sgd": {"velocity": "velocities"}}
_ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
_SHARED_CHOICES = {
    "loss": ("squared_error", "poisson", "log_loss"),
    "solver": ("adam", "sgd", "lbfgs"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
}
_OWN_SETTINGS = (
    "dropout",
    "l1_ratio",
    "weight_decay",
    "max_grad_norm",
    "class_weight",
    "scale_target",
)


def mlp_from_sklearn(model: Any, estimator: BaseMLP) -> None:
    copy_attributes(model, estimator, _ATTRIBUTES)
    dtype = estimator._model_dtype()
    estimator.coefs_, estimator.intercepts_ = layers_in_target_units(estimator, dtype)
    if is_classifier(model):
        estimator._multilabel = is_multilabel(model)
    optimizer = getattr(model, "_optimizer", None)
    if optimizer is not None and model.solver != "lbfgs":
        estimator._optimizer = copy.deepcopy(optimizer_from_sklearn(optimizer, dtype))


def is_multilabel(model: Any) -> bool:
    return model._label_binarizer.y_type_ == "multilabel-indicator"


def optimizer_from_sklearn(optimizer: Any, dtype: np.dtype) -> Optimizer:
    """Return the optimizer's state. It shares the arrays that are of this type."""
    solver = "adam" if hasattr(optimizer, "ms") else "sgd"
    slots = _SLOTS[solver]
    return {
        "solver": solver,
        "step": getattr(optimizer, "t", 0),
        "base_rate": float(optimizer.learning_rate_init),
        "rate": float(optimizer.learning_rate),
        "slots": [
            {name: x.astype(dtype, copy=False) for name, x in zip(slots, arrays)}
            for arrays in zip(*[getattr(optimizer, name) for name in slots.values()])
        ],
    }


def mlp_to_sklearn(estimator: BaseMLP) -> Any:
    cls = estimator._counterpart
    if estimator.activation not in _ACTIVATIONS:
        raise ValueError(
            f"{cls.__name__} has no activation={estimator.activation!r}, so it cannot "
            "represent this model. Use to_onnx() to deploy it without skort."
        )
    if getattr(estimator, "_quantiles", ()):
        raise ValueError(
            f"{cls.__name__} cannot keep a list of quantiles from crossing, so it "
            "would predict otherwise. Use to_onnx() to deploy it without skort."
        )
    unsupported = [
        *(
            k
            for k, known in _SHARED_CHOICES.items()
            if getattr(estimator, k) not in known
        ),
        *(k for k in _OWN_SETTINGS if getattr(estimator, k, None)),
    ]
    model = make_counterpart(estimator, cls, unsupported)
    copy_attributes(estimator, model, _ATTRIBUTES)
    layers = layers_in_target_units(estimator, estimator._model_dtype())
    model.coefs_, model.intercepts_ = model._best_coefs, model._best_intercepts = layers
    model.n_layers_, model.n_outputs_ = (
        len(model.coefs_) + 1,
        len(model.intercepts_[-1]),
    )
    model.out_activation_ = estimator._task.out_activation
    if unsupported and getattr(model, "best_loss_", None) is not None:
        # The losses to come can't be compared with those so far.
        model.best_loss_, model._no_improvement_count = np.inf, 0
    if is_classifier(model):
        model._label_binarizer = label_binarizer(estimator)
    state = estimator._optimizer
    if state and _suits(state, model) and not hasattr(estimator, "target_scale_"):
        model._optimizer = optimizer_to_sklearn(model, copy.deepcopy(state))
    return model


def label_binarizer(estimator: Any) -> LabelBinarizer:
    classes = np.asarray(estimator.classes_)
    example = np.eye(len(classes), dtype=int) if estimator._multilabel else classes
    return LabelBinarizer().fit(example)


def _suits(state: Optimizer, model: Any) -> bool:
    """Tell whether the solver and the shapes are still those that were trained."""
    if state["solver"] != model.solver:
        return False
    shapes = [next(iter(slots.values())).shape for slots in state["slots"]]
    return shapes == [weight.shape for weight in model.coefs_ + model.intercepts_]


def optimizer_to_sklearn(model: Any, state: Optimizer) -> Any:
    """Return the model's optimizer, in this state. It shares the arrays."""
    start = (), model.learning_rate_init
    if model.solver == "adam":
        optimizer = AdamOptimizer(*start, model.beta_1, model.beta_2, model.epsilon)
        optimizer.t = t = state["step"]
        if t:
            correction = math.sqrt(1 - model.beta_2**t) / (1 - model.beta_1**t)
            optimizer.learning_rate *= correction
    else:
        optimizer = SGDOptimizer(
            *start,
            model.learning_rate,
            model.momentum,
            model.nesterovs_momentum,
            model.power_t,
        )
        optimizer.iteration_ends(model.t_)
        same_start = state["base_rate"] == model.learning_rate_init
        if model.learning_rate == "adaptive" and same_start:
            optimizer.learning_rate = state["rate"]
    for ours, theirs in _SLOTS[model.solver].items():
        setattr(optimizer, theirs, [slots[ours] for slots in state["slots"]])
    return optimizer


def layers_in_target_units(
    model: Any, dtype: DTypeLike = np.float64
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return copies of the layers, with any scaling of targets folded into the last."""
    coefs, intercepts = (
        [np.array(x, dtype) for x in xs] for xs in (model.coefs_, model.intercepts_)
    )
    if hasattr(model, "target_scale_"):
        coefs[-1] *= model.target_scale_
        intercepts[-1] *= model.target_scale_
        intercepts[-1] += model.target_mean_
    return coefs, intercepts
