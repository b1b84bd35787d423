"""Rules for normalisation layers."""

from __future__ import annotations

from skort._autodiff.branches import discard
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule
from skort._graph.tensor import Tensor, op


@rule("LayerNormalization")
def _layer(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Gradients:
    axes = list(range(axis % x.ndim, x.ndim))
    normal, dx = _standardise(g * scale, x, axes, epsilon)
    d_bias = None if bias is None else unbroadcast(g, bias)
    return dx, unbroadcast(g * normal, scale), d_bias


@rule("InstanceNormalization")
def _instance(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    epsilon: float = 1e-5,
) -> Gradients:
    axes = list(range(2, x.ndim))
    normal, dx = _standardise(g * _by_channel(scale, x), x, axes, epsilon)
    return dx, _channel_sums(g * normal), _channel_sums(g)


@rule("BatchNormalization")
def _batch(
    g: Tensor,
    out: Tensor,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Gradients:
    if training_mode:
        raise NotImplementedError("in training mode (export the model in eval mode)")
    inverse = 1 / op("Sqrt", variance + epsilon)
    gain = scale * inverse
    d_bias = _channel_sums(g)
    d_scale = _channel_sums(g * (x - _by_channel(mean, x))) * inverse
    d_variance = -0.5 * d_scale * gain * inverse
    return g * _by_channel(gain, x), d_scale, d_bias, -d_bias * gain, d_variance


@rule("LpNormalization")
def _lp(g: Tensor, out: Tensor, x: Tensor, axis: int = -1, p: int = 2) -> Gradients:
    norm = op(f"ReduceL{p}", x, [axis])
    d_norm = out if p == 2 else op("Sign", x)
    return [discard(norm == 0, (g - d_norm * op("ReduceSum", g * out, [axis])) / norm)]


def _standardise(
    g: Tensor, x: Tensor, axes: list[int], epsilon: float
) -> tuple[Tensor, Tensor]:
    """Return `x` standardised over `axes`, and the gradient of `x` given that one's."""

    def mean(y: Tensor) -> Tensor:
        return op("ReduceMean", y, axes)

    centred = x - mean(x)
    inverse = 1 / op("Sqrt", mean(centred * centred) + epsilon)
    normal = centred * inverse
    return normal, inverse * (g - mean(g) - normal * mean(g * normal))


def _by_channel(vector: Tensor, x: Tensor) -> Tensor:
    return op("Unsqueeze", vector, list(range(1, x.ndim - 1))) if x.ndim > 2 else vector


def _channel_sums(g: Tensor) -> Tensor:
    # A vector counts as one channel.
    return op("ReduceSum", g, [0, *range(2, g.ndim)], keepdims=int(g.ndim == 1))
