"""What the engine needs to know of a model in order to run and train it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skort._graph.tensor import Tensor


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    penalised: bool


class Network(ABC):
    """A function from rows of `X` and trainable weights to raw predictions.

    It describes structure and holds no trainable values. Sessions are cached under it,
    so subclasses are immutable, and equal when they compute the same function.
    """

    n_features: int
    n_outputs: int
    #: The type of the weights and of the raw predictions.
    dtype: np.dtype

    @property
    @abstractmethod
    def weights(self) -> Sequence[Weight]: ...

    @abstractmethod
    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """Map (rows, n_features) to (rows, n_outputs)."""

    def training_forward(
        self, X: Tensor, weights: Sequence[Tensor], masks: Sequence[Tensor]
    ) -> Tensor:
        """Return `forward` with dropout: `masks` is empty, or follows `mask_widths`."""
        return self.forward(X, weights)

    @property
    def input_dtype(self) -> np.dtype:
        """The type in which `X` is fed."""
        return self.dtype

    @property
    def weight_dtypes(self) -> Sequence[np.dtype]:
        """The types in which the weights are fed."""
        return [self.dtype] * len(self.weights)

    @property
    def mask_widths(self) -> tuple[int, ...]:
        """The widths of the layers that dropout applies to."""
        return ()

    @property
    def starts_with_product(self) -> bool:
        """Whether `X` is only read as `X @ weights[0]`, and so can stay sparse."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether all of it is `X @ weights[0] + weights[1]`."""
        return False

    @property
    def n_parameters(self) -> int:
        return sum(int(np.prod(weight.shape)) for weight in self.weights)
