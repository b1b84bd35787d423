"""A member of the tabular ensemble, and the ensemble as one network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from skort import ops
from skort._formulas.activations import ACTIVATIONS
from skort._formulas.links import logistic
from skort._graph.network import Network, Weight
from skort._graph.tensor import Tensor

#: The first and the last layer start this much smaller than the others.
_FIRST_GAIN, _LAST_GAIN = 0.5, 0.1
#: The learning rates of the columns' scale and of the biases, over the base rate.
_SCALE_RATE, _BIAS_RATE = 15.0, 0.1


@dataclass(frozen=True)
class Member(Network):
    """A learned scale for each encoded column, SiLU layers, and a linear output."""

    units: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def __post_init__(self) -> None:
        vars(self).update(n_features=self.units[0], n_outputs=self.units[-1])

    @cached_property
    def weights(self) -> Sequence[Weight]:
        weights = [Weight("scale", (self.n_features, 1), True)]
        for i, shape in enumerate(pairwise(self.units)):
            weights.append(Weight(f"coef_{i}", shape, True))
            weights.append(Weight(f"intercept_{i}", shape[1:], False))
        return weights

    @property
    def rates(self) -> tuple[float, ...]:
        """What multiplies the learning rate, for each weight."""
        by_layer = ((fan_in**-0.5, _BIAS_RATE) for fan_in in self.units[:-1])
        return _SCALE_RATE, *(rate for layer in by_layer for rate in layer)

    def draw(self, seed: int, intercept: np.ndarray) -> list[np.ndarray]:
        """Return weights to start from, which predict about `intercept`."""
        generator, gains = np.random.default_rng(seed), np.ones(len(self.units) - 1)
        gains[0], gains[-1] = _FIRST_GAIN, _LAST_GAIN
        weights: list[np.ndarray] = [np.ones((self.n_features, 1))]
        for gain, shape in zip(gains, pairwise(self.units)):
            weights.append(generator.normal(0, gain / shape[0] ** 0.5, shape))
            weights.append(np.zeros(shape[1]))
        weights[-1] += intercept
        return [weight.astype(self.dtype) for weight in weights]

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        return self._layers(X, weights[0], weights[1:])[1]

    def _layers(
        self, X: Tensor, scale: Tensor, layers: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Return what the last layer reads, and what it gives."""
        first, intercept, *rest = layers
        # Scaling the matrix, and not the rows, spares the gradient with respect to X.
        raw = X @ (scale * first) + intercept
        for coef, intercept in zip(rest[::2], rest[1::2]):
            X = ACTIVATIONS["silu"](raw)
            raw = X @ coef + intercept
        return X, raw


@dataclass(frozen=True)
class Ensemble(Network):
    """The raw prediction whose link is the mean of the members' predictions.

    The members compute in float32 and are pooled in float64. After their weights come
    the least and the greatest raw prediction, and an offset for the pooled one.
    """

    member: Member
    n_members: int
    #: 'identity', 'exp', 'logistic' or 'softmax'.
    out_activation: str
    #: Without this only the pooled prediction is clipped. A quantile can then reach an
    #: end before all members do, and the large logits of several classes don't tie.
    clips_members: bool
    dtype = np.dtype(np.float64)

    def __post_init__(self) -> None:
        member = self.member
        vars(self).update(n_features=member.n_features, n_outputs=member.n_outputs)

    @property
    def input_dtype(self) -> np.dtype:
        return self.member.dtype

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [weight.shape for weight in self.weights]

    @cached_property
    def weight_dtypes(self) -> Sequence[np.dtype]:
        return [self.member.dtype] * (len(self.weights) - 3) + [self.dtype] * 3

    @cached_property
    def weights(self) -> Sequence[Weight]:
        return [
            *(
                weight._replace(name=f"member_{i}/{weight.name}")
                for i in range(self.n_members)
                for weight in self.member.weights
            ),
            *(
                Weight(name, (self.n_outputs,), False)
                for name in ("low", "high", "offset")
            ),
        ]

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        *weights, low, high, offset = weights
        weights, size = [w.astype(X.dtype) for w in weights], len(self.member.weights)
        raws = [
            self.member.forward(X, weights[start : start + size]).astype(self.dtype)
            for start in range(0, len(weights), size)
        ]
        if self.clips_members:
            raws = [ops.clip(raw, low, high) for raw in raws]
        if self.out_activation == "identity":
            return ops.clip(_mean(raws) + offset, low, high)
        if self.out_activation == "exp":
            pooled = ops.log(_mean([ops.exp(raw) for raw in raws]))
            return ops.clip(pooled + offset, low, high)
        if self.out_activation == "logistic":
            yes, no = ([logistic(sign * raw) for raw in raws] for sign in (1, -1))
            return ops.log(_mean(yes) / _mean(no))
        pooled = ops.log(_mean([ops.softmax(raw) for raw in raws]))
        return pooled if self.clips_members else ops.clip(pooled, low, high)


def _mean(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0]) / len(terms)
