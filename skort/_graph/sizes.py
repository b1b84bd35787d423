"""Following the arithmetic that a model does on shapes.

Exporters compute the target of a Reshape from Shape, Gather, Mul and Concat nodes, of
which onnx's inference can follow only some. Here each size is a number or a product of
symbols, so that ``(4, 2 * rows, 4)`` is known to reshape to ``(rows, 32)``. What turns
out to be fixed becomes a constant, and costs nothing in a training loop.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from onnx import helper

from skort._graph.tensor import Dim, Node, Shape, Tensor, apply, constant

_MAX_ENTRIES = 64
_RESHAPES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class _Product:
    """A positive number times one or more symbols."""

    factor: int
    symbols: tuple[str, ...]

    def __str__(self) -> str:
        factor = [str(self.factor)] if self.factor != 1 else []
        return "*".join([*factor, *self.symbols])


#: None stands for a size that is no such product.
_Size = int | _Product | None


class SizeTracker:
    """Sharpens the types of nodes as they are made, in the order that they run."""

    def __init__(self) -> None:
        self._entries: dict[Tensor, np.ndarray] = {}
        self._products: dict[str, _Product] = {}

    def refine(self, outputs: Sequence[Tensor], names: Sequence[str]) -> list[Tensor]:
        """Return what stands for the outputs of a node that nothing reads yet."""
        out, node = outputs[0], outputs[0].node
        assert node is not None
        if not node.domain and len(outputs) == 1:
            if (entries := self._evaluate(node, out)) is not None:
                if all(isinstance(n, int) for n in entries.flat):
                    return [constant(entries, out.dtype)]
                self._entries[out] = entries
                out.known_shape = entries.shape
            elif (shape := self._target(node)) is not None:
                out.known_shape = shape
                outputs = [_with_constant_target(node, out)]
        for x, name in zip(outputs, names):
            if x.known_shape is not None:
                x.known_shape = tuple(
                    f"{name}[{axis}]" if n is None else n
                    for axis, n in enumerate(x.known_shape)
                )
        return list(outputs)

    def _size(self, dim: Dim) -> _Size:
        if isinstance(dim, str):
            return self._products.get(dim) or _Product(1, (dim,))
        return dim

    def _dim(self, size: _Size) -> Dim:
        if isinstance(size, _Product):
            self._products[str(size)] = size
            return str(size)
        return size

    def _known(self, x: Tensor | None) -> np.ndarray | None:
        """Return the entries of a short integer or boolean tensor, as objects."""
        if x is None:
            return None
        if x.value is None:
            return self._entries.get(x)
        short = x.dtype.kind in "ib" and x.value.size <= _MAX_ENTRIES
        return x.value.astype(object) if short else None

    def _evaluate(self, node: Node, out: Tensor) -> np.ndarray | None:
        if out.dtype.kind not in "ib" or not node.inputs or node.inputs[0] is None:
            return None
        if node.op_type == "Shape" and node.inputs[0].known_shape is not None:
            part = slice(node.attrs.get("start"), node.attrs.get("end"))
            return np.array([*map(self._size, node.inputs[0].shape[part])], object)
        if node.op_type == "Size" and node.inputs[0].known_shape is not None:
            return np.array(_multiply(*map(self._size, node.inputs[0].shape)), object)
        arguments: list[Any] = [self._known(x) for x in node.inputs]
        if any(entries is None for entries in arguments):
            return None
        if all(x is not None and x.value is not None for x in node.inputs):
            return _fold(node, out)
        if out.dtype != np.int64 and node.op_type != "Equal":
            return None
        result = _on_symbols(node, out, *arguments)
        return None if result is None else np.asarray(result, object)

    def _target(self, node: Node) -> Shape | None:
        """Return the output's shape, for a node that is given it as a tensor."""
        if node.op_type == "Resize":
            return self._resized(node)
        if node.op_type not in ("Reshape", "Expand", "ConstantOfShape"):
            return None
        x, given = node.inputs[0], node.inputs[-1]
        assert x is not None and given is not None
        if (entries := self._known(given)) is not None:
            target = list(entries)
        elif given.known_shape and isinstance(length := given.shape[0], int):
            target = [None] * length
        else:
            return None
        if node.op_type != "ConstantOfShape":
            if x.known_shape is None:
                return None
            source = [self._size(n) for n in x.shape]
            if node.op_type == "Expand":
                pairs = zip_longest(source[::-1], target[::-1], fillvalue=1)
                target = [_broadcast(*pair) for pair in pairs][::-1]
            else:
                target = _reshaped(source, target, node.attrs.get("allowzero", 0))
        return tuple(map(self._dim, target))

    def _resized(self, node: Node) -> Shape | None:
        """Keep the batch's symbol, so that its axis is known not to be resampled."""
        target = self._known(node.inputs[3]) if len(node.inputs) == 4 else None
        policy = node.attrs.get("keep_aspect_ratio_policy", b"stretch")
        if target is None or "axes" in node.attrs or policy != b"stretch":
            return None
        return tuple(map(self._dim, target)) or None


def _fold(node: Node, out: Tensor) -> np.ndarray | None:
    """Run a node on constants, if its result is short."""
    from onnx.reference import ReferenceEvaluator  # slow to import

    shape: Any = out.known_shape
    if shape is None or not all(isinstance(n, int) for n in shape):
        return None
    if math.prod(shape) > _MAX_ENTRIES or node.op_type in ("If", "Loop", "Scan"):
        return None
    feeds = {str(i): x.value for i, x in enumerate(node.inputs) if x is not None}
    proto = helper.make_node(node.op_type, list(feeds), ["out"], **node.attrs)
    (value,) = ReferenceEvaluator(proto, opsets={"": node.opset}).run(None, feeds)
    # The reference slices as numpy does, unlike ONNX when it steps back from before 0.
    is_right = np.size(value) == math.prod(shape)
    return np.asarray(value).astype(object).reshape(shape) if is_right else None


def _on_symbols(node: Node, out: Tensor, x: np.ndarray, *rest: np.ndarray) -> Any:
    """Run a node on entries of which some are symbolic, or return None."""
    if node.op_type == "Concat":
        return np.concatenate([x, *rest], axis=node.attrs["axis"])
    if function := _ARITHMETIC.get(node.op_type):
        return np.asarray(np.frompyfunc(function, 2, 1)(x, *rest), object)
    if node.op_type == "Where" and all(isinstance(n, int) for n in x.flat):
        return np.where(x.astype(bool), *rest)
    if not all(isinstance(n, int) for entries in rest for n in entries.flat):
        return None
    shape: Any = out.known_shape
    if node.op_type in _RESHAPES and shape is not None and None not in shape:
        return x.reshape(shape)
    if node.op_type == "Gather" and x.ndim == 1:
        return x[rest[0].astype(np.int64)]
    if node.op_type == "Slice" and x.ndim == 1 and (len(rest) < 4 or rest[3][0] > 0):
        return x[rest[0][0] : rest[1][0] : rest[3][0] if len(rest) == 4 else 1]
    return None


def _with_constant_target(node: Node, out: Tensor) -> Tensor:
    """Replace the computed target of a Reshape, if a single -1 can stand for it."""
    x, given = node.inputs[0], node.inputs[-1]
    target = [n if isinstance(n, int) else -1 for n in out.shape]
    if node.op_type != "Reshape" or given is None or given.value is not None:
        return out
    if target.count(-1) > 1 or 0 in target:
        return out
    types = [(out.dtype, out.shape)]
    return apply("Reshape", [x, target], {}, types=types, name=node.name)[0]


def _reshaped(source: list[_Size], target: list[_Size], allowzero: int) -> list[_Size]:
    if not allowzero:
        target = [source[i] if n == 0 else n for i, n in enumerate(target)]
    rest = _multiply(*(n for n in target if n != -1))
    return [_divide(_multiply(*source), rest) if n == -1 else n for n in target]


def _broadcast(a: _Size, b: _Size) -> _Size:
    if b == 1 or a == b or (isinstance(a, int) and a != 1):
        return a
    return b if a == 1 or isinstance(b, int) else None


def _parts(size: int | _Product) -> tuple[int, Counter[str]]:
    if isinstance(size, int):
        return size, Counter()
    return size.factor, Counter(size.symbols)


def _product(factor: int, symbols: Counter[str]) -> _Size:
    if not symbols or not factor:
        return factor
    return _Product(factor, tuple(sorted(symbols.elements()))) if factor > 0 else None


def _multiply(*sizes: _Size) -> _Size:
    if None in sizes:
        return None
    parts = [_parts(n) for n in sizes if n is not None]
    return _product(
        math.prod(p[0] for p in parts), sum((p[1] for p in parts), Counter())
    )


def _divide(a: _Size, b: _Size) -> _Size:
    if a is None or not b:
        return None
    (top, above), (bottom, below) = _parts(a), _parts(b)
    if top % bottom or below - above:
        return None
    return _product(top // bottom, above - below)


def _equal(a: _Size, b: _Size) -> bool | None:
    if a is None or b is None:
        return None
    if a == b or (isinstance(a, int) and isinstance(b, int)):
        return a == b
    # Exporters compare sizes with -1, which no size equals.
    return False if any(isinstance(n, int) and n < 0 for n in (a, b)) else None


_ARITHMETIC: dict[str, Callable[[_Size, _Size], Any]] = {
    "Mul": _multiply,
    "Div": _divide,
    "Equal": _equal,
}
