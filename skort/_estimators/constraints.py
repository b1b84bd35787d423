"""The values that parameters may take, declared as scikit-learn declares them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import onnx

from skort._autodiff.backward import SOURCES
from skort._engines.choice import ENGINES
from skort._formulas import losses
from skort._formulas.activations import ACTIVATIONS
from skort._sklearn_private import HasMethods, Interval, Options, StrOptions

Constraints = dict[str, Any]

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_PROPORTION = Interval(Real, 0, 1, closed="both")
_BELOW_ONE = Interval(Real, 0, 1, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="neither")

COMMON: Constraints = {
    "alpha": [_NOT_NEGATIVE],
    "batch_size": [StrOptions({"auto"}), _COUNT],
    "device": [str],
    "dtype": [
        StrOptions({"float32", "float64"}),
        Options(type, {np.float32, np.float64}),
        Options(np.dtype, {np.dtype(np.float32), np.dtype(np.float64)}),
        None,
    ],
    "early_stopping": ["boolean"],
    "engine": [StrOptions(set(ENGINES))],
    "gradients": [StrOptions(set(SOURCES))],
    "init": [HasMethods(["predict"]), None],
    "max_iter": [_COUNT],
    "n_threads": [_COUNT, None],
    "random_state": ["random_state"],
    "shuffle": ["boolean"],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
}

NETWORK: Constraints = {
    **COMMON,
    "beta_1": [_BELOW_ONE],
    "beta_2": [_BELOW_ONE],
    "epsilon": [_POSITIVE],
    "l1_ratio": [_PROPORTION],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive", "cosine"})],
    "learning_rate_init": [_POSITIVE],
    "max_fun": [_COUNT],
    "max_grad_norm": [_POSITIVE, None],
    "momentum": [_PROPORTION],
    "n_iter_no_change": [_COUNT, Options(Real, {np.inf})],
    "nesterovs_momentum": ["boolean"],
    "power_t": [_NOT_NEGATIVE],
    "solver": [StrOptions({"lbfgs", "sgd", "adam"}), HasMethods(["init", "update"])],
    "tol": [_NOT_NEGATIVE],
    "validation_fraction": [_BELOW_ONE],
    "weight_decay": [_NOT_NEGATIVE],
}
NETWORK_REGRESSOR: Constraints = {
    **NETWORK,
    "absolute_ratio": [_PROPORTION],
    "huber_delta": [_POSITIVE],
    "loss": [StrOptions(set(losses.REGRESSION)), callable],
    "quantile": [_FRACTION, "array-like"],
    "scale_target": ["boolean"],
    "tweedie_power": [Interval(Real, 1, 2, closed="neither")],
}
NETWORK_CLASSIFIER: Constraints = {
    **NETWORK,
    "class_weight": [StrOptions({"balanced"}), dict, list, None],
    "loss": [StrOptions({"log_loss"}), callable],
}
PERCEPTRON: Constraints = {
    "activation": [StrOptions(set(ACTIVATIONS))],
    "dropout": [_BELOW_ONE],
    "hidden_layer_sizes": ["array-like", _COUNT],
}

TABULAR: Constraints = {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "hidden_layer_sizes": PERCEPTRON["hidden_layer_sizes"],
    "max_iter": [StrOptions({"auto"}), _COUNT],
    "monotonic_cst": ["array-like", dict, None],
    "n_estimators": [_COUNT],
    "refit": ["boolean"],
    "n_jobs": [Integral, None],
    **{
        name: COMMON[name]
        for name in ("engine", "n_threads", "random_state", "verbose")
    },
    "learning_rate_init": [_POSITIVE],
}
TABULAR_REGRESSOR: Constraints = {
    **TABULAR,
    **{x: NETWORK_REGRESSOR[x] for x in ("quantile", "tweedie_power")},
    "huber_delta": [_POSITIVE, StrOptions({"auto"})],
    "loss": [StrOptions(set(losses.REGRESSION) - {"absolute_squared_error"}), callable],
}
TABULAR_CLASSIFIER: Constraints = {
    **TABULAR,
    **{name: NETWORK_CLASSIFIER[name] for name in ("class_weight", "loss")},
}

LINEAR: Constraints = {
    **COMMON,
    "average": [_COUNT, "boolean"],
    "epsilon": [_NOT_NEGATIVE],
    "eta0": [_POSITIVE],
    "fit_intercept": ["boolean"],
    "l1_ratio": [_PROPORTION, None],
    "learning_rate": [
        StrOptions({"constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"})
    ],
    "n_iter_no_change": [_COUNT],
    "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
    "power_t": [Interval(Real, None, None, closed="neither")],
    "tol": [_NOT_NEGATIVE, None],
    "validation_fraction": [_FRACTION],
}
LINEAR_REGRESSOR: Constraints = {
    **LINEAR,
    "loss": [StrOptions(set(losses.LINEAR_REGRESSION)), callable],
}
LINEAR_CLASSIFIER: Constraints = {
    **LINEAR,
    "class_weight": [StrOptions({"balanced"}), dict, None],
    "loss": [StrOptions(set(losses.LINEAR_CLASSIFICATION)), callable],
    "n_jobs": [Integral, None],
}


def for_graph(network: Constraints) -> Constraints:
    return {
        **{name: x for name, x in network.items() if name not in ("dtype", "init")},
        "model": [onnx.ModelProto, bytes, str, os.PathLike],
        "trainable": [str, list, tuple, np.ndarray, None],
        "inputs": [Mapping, None],
        "output": [str, None],
        "pooling": [StrOptions({"mean", "first"}), None],
        "head": [StrOptions({"linear"}), tuple, list, None],
        "learning_rates": [Mapping, None],
        "warmup_steps": [Interval(Integral, 0, None, closed="left")],
    }


def hidden_sizes(sizes: Any, name: str = "hidden_layer_sizes") -> list[int]:
    sizes = list(sizes) if hasattr(sizes, "__iter__") else [sizes]
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(f"{name} must be > 0, got {sizes}. Use integers.")
    return [int(size) for size in sizes]
