"""From raw predictions to what `predict` and `predict_proba` return.

Exports hold these nodes, so they use only operators that are the same from opset 13 on.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skort import ops
from skort._graph.tensor import Tensor, op

#: A function of the raw predictions and of any fitted statistics that it needs.
Link = Callable[..., Tensor]


def identity(raw: Tensor) -> Tensor:
    return raw


def rescale(raw: Tensor, scale: Tensor, mean: Tensor) -> Tensor:
    return raw * scale + mean


def rescale_exp(raw: Tensor, scale: Tensor, mean: Tensor) -> Tensor:
    return rescale(ops.exp(raw), scale, mean)


@dataclass(frozen=True)
class Uncrossed:
    """A link whose columns are then put in the order of their `quantiles`.

    Each becomes the middle of the largest up to it and the smallest from it on, which
    leaves columns that are in order as they are.
    """

    link: Link
    quantiles: tuple[float, ...]

    def __call__(self, raw: Tensor, *statistics: Tensor) -> Tensor:
        order = np.argsort(self.quantiles)
        ranks, last = np.argsort(order), len(order) - 1
        high = low = self.link(raw, *statistics)
        for step in 2 ** np.arange(last.bit_length()):
            below, above = (order[(ranks + x).clip(0, last)] for x in (-step, step))
            high = ops.maximum(high, op("Gather", high, below, axis=1))
            low = ops.minimum(low, op("Gather", low, above, axis=1))
        return (high + low) / 2


def logistic(raw: Tensor) -> Tensor:
    # onnxruntime's float32 Sigmoid rounds small probabilities to zero.
    return 1 / (1 + ops.exp(-raw))


def binary_probabilities(raw: Tensor) -> Tensor:
    return _both_classes(logistic(raw))


def one_vs_rest_logistic(raw: Tensor) -> Tensor:
    return _one_vs_rest(logistic(raw))


def one_vs_rest_modified_huber(raw: Tensor) -> Tensor:
    return _one_vs_rest((ops.clip(raw, -1, 1) + 1) / 2)


def class_index(raw: Tensor) -> Tensor:
    if raw.shape[1] == 1:
        return op("Squeeze", indicators(raw), [1])
    return op("ArgMax", raw, axis=1, keepdims=0)


def indicators(raw: Tensor) -> Tensor:
    return (raw > 0).astype(np.int64)


def _both_classes(p: Tensor) -> Tensor:
    return op("Concat", 1 - p, p, axis=1)


def _one_vs_rest(p: Tensor) -> Tensor:
    if p.shape[1] == 1:
        return _both_classes(p)
    p = p + (ops.sum(p, axis=1, keepdims=True) <= 0)  # all zero: equal chances
    return p / ops.sum(p, axis=1, keepdims=True)
