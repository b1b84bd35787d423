"""Rules for arithmetic on entries."""

from __future__ import annotations

from skort._autodiff.broadcast import unbroadcast
from skort._autodiff.table import Gradients, rule
from skort._graph.tensor import Tensor


@rule("Add")
def _add(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return unbroadcast(g, a), unbroadcast(g, b)


@rule("Sub")
def _sub(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return unbroadcast(g, a), -unbroadcast(g, b)


@rule("Mul")
def _mul(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return unbroadcast(g * b, a), unbroadcast(g * a, b)
