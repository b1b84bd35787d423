"""Penalties on the weights, and limits on their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from skort import ops
from skort._graph.tensor import Tensor, op


def elastic_net(weight: Tensor, l2: Tensor, l1: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return ``l2 * sum(w**2) / 2 + l1 * sum(|w|)`` in float64, and its gradient."""
    value, gradient = 0.5 * l2 * squared_norm(weight), l2 * weight
    if l1 is None:
        return value, gradient
    return value + l1 * absolute_norm(weight), gradient + l1 * ops.sign(weight)


def squared_norm(x: Tensor) -> Tensor:
    return op("ReduceSumSquare", x, keepdims=0).astype(np.float64)


def absolute_norm(x: Tensor) -> Tensor:
    return op("ReduceL1", x, keepdims=0).astype(np.float64)


def clip_by_norm(grads: Sequence[Tensor], limit: Tensor) -> list[Tensor]:
    """Scale the gradients so that their joint Euclidean norm is at most `limit`."""
    norm = ops.sqrt(reduce(add, map(squared_norm, grads)))
    factor = limit / ops.maximum(norm, limit)
    return [factor * g for g in grads]


def truncate(weight: Tensor, owed: Tensor, paid: Tensor) -> Tensor:
    """Move weights towards zero, and no further, by the L1 penalty not yet applied.

    This is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): `owed` is
    what any weight could have received so far, `paid` the signed sum of what it did.
    """
    sign = ops.sign(weight)
    return sign * ops.relu(abs(weight) - (owed + sign * paid))
