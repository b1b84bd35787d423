"""Nodes that deal with input on which a formula has no answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from skort._graph.shapes import expand
from skort._graph.tensor import ROWS, Tensor, apply, constant, op


def never_empty(
    function: Callable[[Tensor], Mapping[Any, Tensor]], x: Tensor
) -> dict[Any, Tensor]:
    """Return `function(x)`, which gets one blank row in place of an empty batch.

    Some of onnxruntime's kernels divide by the number of rows, and kill the process.
    """
    n_rows = op("Shape", x, end=1)
    blank = constant("" if x.dtype == object else 0, x.dtype)
    sizes = op("Concat", (n_rows == 0).astype(np.int64), [x.shape[1]], axis=0)
    filler = expand(blank, sizes, (None, x.shape[1]))
    (padded,) = apply("Concat", [x, filler], {"axis": 0}, types=[_by_rows(x)])
    return {
        name: apply("Slice", [y, [0], n_rows, [0]], {}, types=[_by_rows(y)])[0]
        for name, y in function(padded).items()
    }


def failing_where(condition: Tensor, x: Tensor, name: str) -> Tensor:
    """Return `x`. If `condition` holds anywhere, the run fails at the node `name`."""
    inputs = [constant([0], x.dtype), condition.astype(np.int64)]
    return x + apply("Gather", inputs, {}, name=name)[0]


def _by_rows(x: Tensor) -> tuple[np.dtype, tuple[str | int | None, ...]]:
    return x.dtype, (ROWS, *x.shape[1:])
