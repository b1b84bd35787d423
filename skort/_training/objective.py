"""A network's loss on a batch, and its gradient."""

from __future__ import annotations

from collections.abc import Sequence

from skort import ops
from skort._autodiff.backward import backward
from skort._graph.network import Network
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, scope
from skort._pieces.losses import Loss
from skort._training.compact import CompactBatch
from skort._training.sparse import SparseBatch


def loss_slope(
    loss: Loss, y: Tensor, raw: Tensor, parameter: Tensor, weight: Tensor | float
) -> Tensor:
    """Return `weight` times the loss's derivative at each raw prediction."""
    if loss.slope is not None:
        with scope("gradient/loss"):
            return weight * loss.slope(y, raw, parameter)
    value = loss.entries(y, raw, parameter)
    (slope,) = backward([value], [broadcast_like(weight, raw)], [raw])
    if slope is None:
        raise ValueError("The loss has a gradient of zero everywhere.")
    return slope


def predictions_and_gradients(
    network: Network,
    weights: Sequence[Tensor],
    X: Tensor | SparseBatch,
    y: Tensor,
    *,
    loss: Loss,
    loss_parameter: Tensor,
    row_weight: Tensor,
    gradients: str,
    masks: Sequence[Tensor] = (),
) -> tuple[Tensor, list[Tensor]]:
    """Return the raw predictions, and the gradients of the weighted sum of losses."""
    with scope("forward"):
        compact = None
        if isinstance(X, SparseBatch):
            compact = CompactBatch(X, weights[0])
            X, weights = compact.X, [compact.weight, *weights[1:]]
        raw = network.training_forward(X, weights, masks)
    slope = loss_slope(loss, y, raw, loss_parameter, row_weight.astype(raw.dtype))
    found = backward([raw], [slope], weights, gradients)
    grads = [ops.zeros_like(w) if g is None else g for w, g in zip(weights, found)]
    if compact is not None:
        grads[0] = compact.spread(grads[0])
    return raw, grads
