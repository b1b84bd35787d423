"""Rules for matrix products."""

from __future__ import annotations

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule
from skort._graph.shapes import reshape_like
from skort._graph.tensor import Tensor, op


@rule("Gemm")
def _gemm(
    g: Tensor,
    out: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Gradients:
    def product(left: Tensor, right: Tensor, **transposed: int) -> Tensor:
        flags: dict[str, float] = {name: 1 for name, on in transposed.items() if on}
        return op(
            "Gemm", left, right, **flags, **{"alpha": alpha} if alpha != 1 else {}
        )

    if transA:
        da = product(b, g, transA=transB, transB=1)
    else:
        da = product(g, b, transB=not transB)
    if transB:
        db = product(g, a, transA=1, transB=transA)
    else:
        db = product(a, g, transA=not transA)
    if c is None:
        return da, db
    dc = unbroadcast(g, c)
    return da, db, dc if beta == 1 else dc * beta


@rule("MatMul")
def _matmul(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    if a.ndim == b.ndim == 2:
        return _gemm(g, out, a, b)
    left, right = a, b
    if b.ndim == 1:
        right, g = op("Unsqueeze", b, [1]), op("Unsqueeze", g, [-1])
    if a.ndim == 1:
        left, g = op("Unsqueeze", a, [0]), op("Unsqueeze", g, [-2])
    if right.ndim == 2:
        # One product over all the leading axes, with no sum over them afterwards.
        g = op("Flatten", g, axis=-1)
        da = op("Gemm", g, right, transB=1)
        db = op("Gemm", op("Flatten", left, axis=-1), g, transA=1)
    else:
        da = unbroadcast(g @ _transposed(right), left)
        db = unbroadcast(_transposed(left) @ g, right)
    return reshape_like(da, a), reshape_like(db, b)


def _transposed(x: Tensor) -> Tensor:
    return op("Transpose", x, perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
