"""Rules for matrix products."""

from __future__ import annotations

from string import ascii_letters

from skort._autodiff.axes import reshape_as
from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule, text
from skort._graph.shapes import broadcast_like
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
    return (
        da if da.ndim == a.ndim else reshape_as(da, a),
        db if db.ndim == b.ndim else reshape_as(db, b),
    )


@rule("Einsum")
def _einsum(g: Tensor, out: Tensor, *operands: Tensor, equation: bytes) -> Gradients:
    terms, result = _subscripts(text(equation), operands)
    gradients = []
    for i, (x, term) in enumerate(zip(operands, terms)):
        others = [result, *terms[:i], *terms[i + 1 :]]
        kept = "".join(letter for letter in term if letter in "".join(others))
        formula = f"{','.join(others)}->{kept}"
        dx = op("Einsum", g, *operands[:i], *operands[i + 1 :], equation=formula)
        if kept != term:
            dx = op("Unsqueeze", dx, [k for k in range(x.ndim) if term[k] not in kept])
        gradients.append(broadcast_like(unbroadcast(dx, x), x))
    return gradients


def _subscripts(equation: str, operands: tuple[Tensor, ...]) -> tuple[list[str], str]:
    """Return one letter for each axis of each operand, and of the result."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(c for c in left if c.isalpha() and left.count(c) == 1)
        result = "..." + "".join(once)
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    terms = left.split(",")
    widths = [x.ndim - len(t.replace("...", "")) for x, t in zip(operands, terms)]
    terms = [t.replace("...", spare[:n][::-1]) for t, n in zip(terms, widths)]
    if any(len(set(term)) < len(term) for term in terms):
        raise NotImplementedError("with a subscript repeated in one operand")
    return terms, result.replace("...", spare[: max(widths)][::-1])


def _transposed(x: Tensor) -> Tensor:
    return op("Transpose", x, perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2])
