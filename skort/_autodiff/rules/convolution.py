"""Rules for operators that slide a window over (batch, channel, *space) tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._autodiff.axes import Size, as_vector, reshape, reshape_as, sizes, zeros
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import broadcast_like
from skort._graph.tensor import Tensor, apply, constant, op


class _Windows:
    """Where the windows lie in `x`. `y` has one entry for each of them."""

    def __init__(
        self, x: Tensor, y: Tensor, kernel: Sequence[Any], **attrs: Any
    ) -> None:
        if not all(isinstance(n, int) for n in kernel):
            raise NotImplementedError("with a kernel of unknown size")
        rank = len(kernel)
        self.kernel = list(kernel)
        self.strides = list(attrs.get("strides", [1] * rank))
        self.dilations = list(attrs.get("dilations", [1] * rank))
        self.group = attrs.get("group", 1)
        # The padding that makes the first and last windows just fit. It is negative
        # where they leave the end of `x` unread.
        total = [
            (count - 1) * stride + (width - 1) * dilation + 1 - size
            for size, count, width, stride, dilation in zip(
                sizes(x)[2:], sizes(y)[2:], kernel, self.strides, self.dilations
            )
        ]
        before: list[Size] = list(attrs.get("pads", [0] * rank)[:rank])
        if (mode := text(attrs.get("auto_pad", "NOTSET"))).startswith("SAME"):
            # If the total is below -1, onnxruntime shifts the windows and ONNX doesn't.
            if any(s > width + 1 for s, width in zip(self.strides, kernel)):
                raise NotImplementedError("with auto_pad and strides beyond its kernel")
            before = [_half(n, round_up=mode == "SAME_LOWER") for n in total]
        after = [n - first for n, first in zip(total, before)]
        self._pads = [0, 0, *before, 0, 0, *after]

    def pad(self, x: Tensor) -> Tensor:
        return _pad(x, self._pads)

    def correlate(self, x: Tensor, w: Tensor) -> Tensor:
        """Return each window's product with the kernels `w`."""
        return self._apply("Conv", self.pad(x), w)

    def spread(self, y: Tensor, w: Tensor) -> Tensor:
        """Return the transpose of `correlate` with respect to `x`."""
        return _pad(self._apply("ConvTranspose", y, w), [-n for n in self._pads])

    def kernel_gradient(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the transpose of `correlate` with respect to `w`.

        It is a convolution in which the batch plays the channels, `y` the kernels, and
        strides and dilations change places.
        """
        space = list(range(2, x.ndim))
        x = self.pad(x)
        if self.group == 1:
            x = op("Transpose", x, perm=[1, 0, *space])
        else:
            batch, _, *extent = sizes(x)
            x = reshape(x, [batch, self.group, -1, *extent])
            x = op("Transpose", x, perm=[2, 1, 0, *(axis + 1 for axis in space)])
            x = reshape(x, [-1, batch * self.group, *extent])
        dw = op(
            "Conv",
            x,
            op("Transpose", y, perm=[1, 0, *space]),
            strides=self.dilations,
            dilations=self.strides,
            group=self.group,
        )
        return op("Transpose", dw, perm=[1, 0, *space])

    def _apply(self, op_type: str, x: Tensor, w: Tensor) -> Tensor:
        attrs = {"strides": self.strides, "dilations": self.dilations}
        return op(op_type, x, w, kernel_shape=self.kernel, group=self.group, **attrs)


@rule("Conv")
def _conv(
    g: Tensor, out: Tensor, x: Tensor, w: Tensor, bias: Any = None, **attrs: Any
) -> Gradients:
    windows = _Windows(x, out, w.shape[2:], **attrs)
    return windows.spread(g, w), windows.kernel_gradient(x, g), _bias_gradient(g)


@rule("ConvTranspose")
def _conv_transpose(
    g: Tensor, out: Tensor, x: Tensor, w: Tensor, bias: Any = None, **attrs: Any
) -> Gradients:
    if "output_shape" in attrs or text(attrs.get("auto_pad", "")).startswith("SAME"):
        raise NotImplementedError("with output_shape or auto_pad")
    windows = _Windows(out, x, w.shape[2:], **attrs)
    return windows.correlate(g, w), windows.kernel_gradient(g, x), _bias_gradient(g)


@rule("AveragePool")
def _average_pool(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Gradients:
    _refuse_dilated_auto_pad(**attrs)
    windows = _Windows(x, out, attrs["kernel_shape"], **attrs)
    kernel = constant(np.ones((1, 1, *windows.kernel)), g.dtype)
    # Pooling ones shows each window's divisor, however the padding is counted.
    ones = zeros([1, 1, *sizes(x)[2:]], g.dtype) + 1
    (pooled,) = apply("AveragePool", [ones], attrs, opset=_opset(out))
    share = pooled / windows.correlate(ones, kernel)
    planes = reshape(g * share, [-1, 1, *sizes(out)[2:]])
    return [reshape_as(windows.spread(planes, kernel), x)]


@rule("MaxPool")
def _max_pool(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Gradients:
    _refuse_dilated_auto_pad(**attrs)
    types = [(out.dtype, out.known_shape), (np.dtype(np.int64), out.known_shape)]
    _, winners = apply("MaxPool", [x], {**attrs, "storage_order": 0}, types=types)
    flat = [op("Reshape", y, [-1]) for y in (broadcast_like(0, x), winners, g)]
    return [reshape_as(op("ScatterElements", *flat, reduction="add"), x)]


def _refuse_dilated_auto_pad(
    auto_pad: bytes | str = "", dilations: Sequence[int] = (1,), **_: Any
) -> None:
    # onnxruntime pads a pool as if it had no dilations, unlike ONNX.
    if text(auto_pad).startswith("SAME") and max(dilations) > 1:
        raise NotImplementedError("with auto_pad and dilations")


def _opset(out: Tensor) -> int:
    assert out.node is not None
    return out.node.opset


def _bias_gradient(g: Tensor) -> Tensor:
    return op("ReduceSum", g, [0, *range(2, g.ndim)], keepdims=0)


def _half(total: Size, round_up: bool) -> Size:
    if isinstance(total, int):
        return (max(total, 0) + round_up) // 2
    return (op("Max", total, 0) + int(round_up)) / 2


def _pad(x: Tensor, pads: Sequence[Size]) -> Tensor:
    amounts = as_vector(pads)
    return (
        x
        if amounts.value is not None and not amounts.value.any()
        else op("Pad", x, amounts)
    )
