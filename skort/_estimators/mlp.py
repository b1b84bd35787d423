"""Multi-layer perceptrons: `coefs_` and `intercepts_`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from skort._estimators.constraints import hidden_sizes
from skort._estimators.init_model import checked_init, require_equal
from skort._estimators.interop.sklearn_mlp import layers_in_target_units, mlp_to_sklearn
from skort._estimators.limits import check_model_size
from skort._estimators.neural import BaseNeuralEstimator
from skort._models.dense import Perceptron
from skort._runtime.warning import warn
from skort._solvers.loop import FitCall


class BaseMLP(BaseNeuralEstimator):
    _weights_attribute = "coefs_"

    activation: str
    hidden_layer_sizes: Any
    init: Any
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]

    def to_sklearn(self) -> Any:
        """Return this model as a fitted scikit-learn estimator.

        It predicts the same, can train on, and needs no skort to unpickle. An
        activation that scikit-learn lacks is an error. Settings that it lacks and that
        only matter in training, such as `dropout`, are dropped with a warning.

        Returns
        -------
        estimator : MLPRegressor or MLPClassifier
            It shares no array with this one.
        """
        return mlp_to_sklearn(self._snapshot())

    def _weights(self) -> Sequence[Any]:
        return [*self.coefs_, *self.intercepts_]

    def _weight_attributes(self, weights: Sequence[np.ndarray]) -> dict[str, Any]:
        n = len(weights) // 2
        return {
            "coefs_": [*weights[:n]],
            "intercepts_": [*weights[n:]],
            "n_layers_": n + 1,
        }

    def _network(self, weights: Sequence[np.ndarray], dtype: np.dtype) -> Perceptron:
        return _perceptron(tuple([w.shape for w in weights]), dtype, self.activation)

    def _check_resumed(self, call: FitCall) -> None:
        sizes = [len(bias) for bias in self.intercepts_[:-1]]
        if sizes != hidden_sizes(self.hidden_layer_sizes):
            warn(
                f"Training goes on with the hidden layers of coefs_, {sizes}, not with "
                f"hidden_layer_sizes={self.hidden_layer_sizes}."
            )

    def _initialize(self, call: FitCall) -> None:
        units = [
            self.n_features_in_,
            *hidden_sizes(self.hidden_layer_sizes),
            call.n_outputs,
        ]
        check_model_size(sum((m + 1) * n for m, n in pairwise(units)), call.dtype)
        if self.init is None:
            layers = [self._random_layer(call, *shape) for shape in pairwise(units)]
            coefs, intercepts = zip(*layers)
            weights = [*coefs, *intercepts]
        else:
            weights = [w.astype(call.dtype) for w in self._init_weights(units)]
        self.__dict__.update(self._weight_attributes(weights))

    def _random_layer(
        self, call: FitCall, fan_in: int, fan_out: int
    ) -> list[np.ndarray]:
        """Draw Glorot's uniform weights, in scikit-learn's order."""
        bound = np.sqrt(
            (2.0 if self.activation == "logistic" else 6.0) / (fan_in + fan_out)
        )
        return [
            call.random_state.uniform(-bound, bound, shape).astype(
                call.dtype, copy=False
            )
            for shape in ((fan_in, fan_out), fan_out)
        ]

    def _init_weights(self, units: list[int]) -> list[np.ndarray]:
        model = checked_init(self, (self._counterpart, BaseMLP))
        found = [len(model.coefs_[0]), *(len(bias) for bias in model.intercepts_)]
        require_equal("list of layer sizes", found, units)
        require_equal("activation", model.activation, self.activation)
        coefs, intercepts = layers_in_target_units(model)
        if hasattr(self, "target_scale_"):  # start from the same predictions
            coefs[-1] = coefs[-1] / self.target_scale_
            intercepts[-1] = (intercepts[-1] - self.target_mean_) / self.target_scale_
        return [*coefs, *intercepts]


@lru_cache(maxsize=256)
def _perceptron(
    shapes: tuple[tuple[int, ...], ...], dtype: np.dtype, activation: str
) -> Perceptron:
    matrices = shapes[: len(shapes) // 2]
    if matrices and all(len(shape) == 2 for shape in matrices):
        units = (matrices[0][0], *(shape[1] for shape in matrices))
        network = Perceptron(units, dtype, activation)
        if shapes == tuple(weight.shape for weight in network.weights):
            return network
    raise ValueError(
        "coefs_ and intercepts_ do not form a network: their shapes are "
        f"{list(shapes)}."
    )
