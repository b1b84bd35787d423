"""Rules for matrix products."""

from __future__ import annotations

from skort._autodiff.table import Gradients, rule
from skort._graph.tensor import Tensor, op


@rule("MatMul")
def _matmul(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Gradients:
    return op("Gemm", g, b, transB=1), op("Gemm", a, g, transA=1)
