"""Symbolic tensors: applying an operator records a node and infers its types."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

#: The opset that skort writes. A graph is as new as the newest node that it holds.
OPSET = 18
#: The symbolic size of a batch.
ROWS = "rows"

Dim = int | str | None
Shape = tuple[Dim, ...]
TensorType = tuple[np.dtype, Shape | None]

# Shape inference reads the values of shapes and axes, which are never long.
_MAX_SHAPE_DATA = 64
_ARITHMETIC = {"Add": 2, "Sub": 2, "Mul": 2, "Div": 2, "Pow": 2, "Neg": 1, "Sqrt": 1}
_scope: ContextVar[str] = ContextVar("scope", default="")


@dataclass(eq=False)
class Node:
    """One application of an ONNX operator. An omitted optional input is None."""

    op_type: str
    inputs: tuple[Tensor | None, ...]
    attrs: Mapping[str, Any]
    domain: str
    opset: int
    name: str
    outputs: tuple[Tensor, ...] = field(default=(), repr=False)


@dataclass(eq=False)
class Subgraph:
    """A graph-valued attribute.

    It is closed: `captures` are placeholders for values of the enclosing graph, which
    the owning node lists after its ordinary inputs. All its subgraphs share that list.
    """

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    captures: Sequence[Tensor]


class Tensor:
    """A placeholder, a constant (it has a `value`) or an output of a `node`."""

    __array_ufunc__ = None  # `array * tensor` must come to __rmul__

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Sequence[Dim] | None,
        *,
        name: str = "",
        node: Node | None = None,
        value: np.ndarray | None = None,
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.known_shape = None if shape is None else tuple(shape)
        self.name = name
        self.node = node
        self.value = value

    @property
    def shape(self) -> Shape:
        """Sizes by axis: a number, a symbol, or None where nothing is known."""
        if self.known_shape is None:
            source = self.name or (self.node.name if self.node else "a tensor")
            raise ValueError(f"The number of dimensions of {source!r} is unknown.")
        return self.known_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def astype(self, dtype: DTypeLike) -> Tensor:
        if self.dtype == dtype:
            return self
        if self.value is not None:
            return constant(self.value, dtype)
        attrs = {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype))}
        return apply(
            "Cast", [self], attrs, types=[(np.dtype(dtype), self.known_shape)]
        )[0]

    def __repr__(self) -> str:
        return f"Tensor({self.dtype}, shape={self.known_shape})"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A traced value is neither true nor false. Use skort.ops.where, maximum "
            "or minimum in place of Python's if, max or min."
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            "A traced value holds no data for numpy. Use the functions in skort.ops."
        )

    def __add__(self, other: Operand) -> Tensor:
        return op("Add", *promote(self, other))

    def __radd__(self, other: Operand) -> Tensor:
        return op("Add", *promote(other, self))

    def __sub__(self, other: Operand) -> Tensor:
        return op("Sub", *promote(self, other))

    def __rsub__(self, other: Operand) -> Tensor:
        return op("Sub", *promote(other, self))

    def __mul__(self, other: Operand) -> Tensor:
        return op("Mul", *promote(self, other))

    def __rmul__(self, other: Operand) -> Tensor:
        return op("Mul", *promote(other, self))

    def __truediv__(self, other: Operand) -> Tensor:
        return op("Div", *promote(self, other))

    def __rtruediv__(self, other: Operand) -> Tensor:
        return op("Div", *promote(other, self))

    def __pow__(self, other: Operand) -> Tensor:
        return op("Pow", *promote(self, other))

    def __rpow__(self, other: Operand) -> Tensor:
        return op("Pow", *promote(other, self))

    def __matmul__(self, other: Operand) -> Tensor:
        return op("MatMul", *promote(self, other))

    def __neg__(self) -> Tensor:
        return op("Neg", self)

    def __abs__(self) -> Tensor:
        return op("Abs", self)

    def __lt__(self, other: Operand) -> Tensor:
        return op("Less", *promote(self, other))

    def __le__(self, other: Operand) -> Tensor:
        return op("LessOrEqual", *promote(self, other))

    def __gt__(self, other: Operand) -> Tensor:
        return op("Greater", *promote(self, other))

    def __ge__(self, other: Operand) -> Tensor:
        return op("GreaterOrEqual", *promote(self, other))

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return op("Equal", *promote(self, other))

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return ~(self == other)

    # Dicts and sets of tensors go by identity; `tensor in a_list` raises.
    __hash__ = object.__hash__

    def __and__(self, other: Tensor) -> Tensor:
        return op("And", self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return op("Or", self, other)

    def __invert__(self) -> Tensor:
        return op("Not", self)


Operand = Tensor | float | np.ndarray | np.generic


def placeholder(name: str, dtype: DTypeLike, shape: Sequence[Dim] | None) -> Tensor:
    """Return an input of a graph."""
    return Tensor(dtype, shape, name=name)


def constant(value: Any, dtype: DTypeLike | None = None, name: str = "") -> Tensor:
    """Return an initializer."""
    array = np.asarray(value, dtype=dtype)
    return Tensor(array.dtype, array.shape, name=name, value=array)


def promote(*operands: Operand) -> list[Tensor]:
    """Give the operands of an arithmetic operator one type.

    The narrowest float type among the tensors wins, so that hyperparameters, which are
    float64, never widen a float32 model. Plain numbers and arrays follow the tensors.
    """
    types = [x.dtype for x in operands if isinstance(x, Tensor)]
    plain = [np.asarray(x) for x in operands if not isinstance(x, Tensor)]
    if floats := [t for t in types if t.kind == "f"]:
        dtype = min(floats, key=lambda t: t.itemsize)
    elif (ints := [t for t in types if t.kind in "iu"]) and all(
        x.dtype.kind in "biu" for x in plain
    ):
        dtype = np.result_type(*ints)
    else:
        dtype = np.dtype(np.float64)
    return [
        x.astype(dtype) if isinstance(x, Tensor) else constant(x, dtype)
        for x in operands
    ]


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefix the names of the nodes made in the block."""
    token = _scope.set(f"{_scope.get()}{name}/")
    try:
        yield
    finally:
        _scope.reset(token)


def op(op_type: str, *inputs: Any, **attrs: Any) -> Tensor:
    """Apply a standard operator that has one output.

    A Python float takes the type of the first float tensor; integers and sequences of
    them, such as axes, become int64.
    """
    return apply(op_type, inputs, attrs)[0]


def apply(
    op_type: str,
    inputs: Sequence[Any],
    attrs: Mapping[str, Any],
    *,
    n_outputs: int = 1,
    types: Sequence[TensorType] | None = None,
    domain: str = "",
    opset: int = OPSET,
    name: str = "",
) -> tuple[Tensor, ...]:
    """Apply any operator. The outputs' `types` are inferred unless given."""
    tensors = tuple(_as_input(x, inputs) for x in inputs)
    node = Node(op_type, tensors, attrs, domain, opset, name or _scope.get() + op_type)
    node.outputs = tuple(
        Tensor(dtype, shape, node=node)
        for dtype, shape in (_infer(node, n_outputs) if types is None else types)
    )
    return node.outputs


def type_to_proto(tensor: Tensor) -> onnx.TypeProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_type_proto(element, tensor.known_shape)


def type_from_proto(proto: onnx.TypeProto) -> TensorType:
    tensor = proto.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, tuple(
        dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None
        for dim in tensor.shape.dim
    )


def _as_input(x: Any, siblings: Sequence[Any]) -> Tensor | None:
    if x is None or isinstance(x, Tensor):
        return x
    if isinstance(x, np.ndarray):
        return constant(x)
    if isinstance(x, float):
        floats = (s for s in siblings if isinstance(s, Tensor) and s.dtype.kind == "f")
        return constant(x, next(floats).dtype)
    return constant(x, np.int64)


def _plain_type(node: Node) -> TensorType | None:
    """Return the type of plain arithmetic, of which onnx's inference is slow."""
    if node.domain or node.attrs or len(node.inputs) != _ARITHMETIC.get(node.op_type):
        return None
    dtypes = {x.dtype.char if x is not None else "" for x in node.inputs}
    shapes = {x.known_shape for x in node.inputs if x is not None} - {()} or {()}
    if dtypes not in ({"f"}, {"d"}) or len(shapes) > 1:
        return None
    return np.dtype(dtypes.pop()), shapes.pop()


def _infer(node: Node, n_outputs: int) -> list[TensorType]:
    if n_outputs == 1 and (plain := _plain_type(node)):
        return [plain]
    names = ["" if x is None else f"i{k}" for k, x in enumerate(node.inputs)]
    given = {name: x for name, x in zip(names, node.inputs) if x is not None}
    outputs = [f"o{k}" for k in range(n_outputs)]
    proto = helper.make_node(node.op_type, names, outputs, None, None, node.domain)
    proto.attribute.extend(helper.make_attribute(*item) for item in node.attrs.items())
    try:
        inferred = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, node.opset, node.domain),
            proto,
            {name: type_to_proto(x) for name, x in given.items()},
            {
                name: numpy_helper.from_array(x.value)
                for name, x in given.items()
                if x.value is not None and x.value.size <= _MAX_SHAPE_DATA
            },
            opset_imports=[helper.make_opsetid(node.domain, node.opset)],
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise ValueError(
            f"{node.op_type} cannot be applied to {list(given.values())}: {error}"
        ) from None
    return [type_from_proto(inferred[name]) for name in outputs]
