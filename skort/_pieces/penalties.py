"""Penalties on the weights, and limits on their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from skort import ops
from skort._graph.tensor import Tensor, op


def elastic_net(
    weight: Tensor, mask: np.ndarray, l2: Tensor, l1: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """Return the gradient of ``l2 * w**2 / 2 + l1 * |w|`` where `mask` is 1.

    Also returns the norms from which `elastic_net_value` takes the penalty itself. They
    are norms of the gradient's terms, which saves a pass over the weights in each step.
    """
    shrink = weight * (l2.astype(weight.dtype) * mask)
    norms = [op("ReduceSumSquare", shrink, keepdims=0)]
    if l1 is None:
        return shrink, norms
    push = ops.sign(weight) * (l1.astype(weight.dtype) * mask)
    return shrink + push, [*norms, ops.sum(push * weight)]


def elastic_net_value(norms: Sequence[Tensor], l2: Tensor) -> Tensor:
    squares, *absolute = (norm.astype(np.float64) for norm in norms)
    return reduce(add, absolute, squares / ops.where(l2 == 0, 1, 2 * l2))


def clip_by_norm(grads: Sequence[Tensor], limit: Tensor) -> list[Tensor]:
    """Scale the gradients so that their joint Euclidean norm is at most `limit`."""
    norm = ops.sqrt(reduce(add, (op("ReduceSumSquare", g, keepdims=0) for g in grads)))
    factor = limit / ops.maximum(norm, limit)
    return [factor * g for g in grads]


def truncate(weight: Tensor, owed: Tensor, paid: Tensor) -> Tensor:
    """Move weights towards zero, and no further, by the L1 penalty not yet applied.

    This is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): `owed` is
    what any weight could have received so far, `paid` the signed sum of what it did.
    """
    sign = ops.sign(weight)
    return sign * ops.relu(abs(weight) - (owed + sign * paid))
