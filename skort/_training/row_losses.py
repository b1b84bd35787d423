"""Evaluating a loss, or its derivative, on given predictions."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder
from skort._pieces.losses import Loss
from skort._runtime.session import CACHE_SIZE, Session
from skort._training.objective import loss_slope
from skort._training.source import CHUNK_BYTES, cast


@lru_cache(maxsize=CACHE_SIZE)
def _compile(loss: Loss, dtype: np.dtype, n_outputs: int, slope: bool) -> Session:
    y, raw = (placeholder(name, dtype, (ROWS, n_outputs)) for name in ("y", "raw"))
    parameter = placeholder("parameter", np.float64, ())
    if slope:
        result = loss_slope(loss, y, raw, parameter, 1.0)
    else:
        result = loss.rows(y, raw, parameter)
    return Session(to_model([y, raw, parameter], {"result": result}))


def evaluate_loss(
    loss: Loss, parameter: float, y: np.ndarray, raw: np.ndarray, slope: bool = False
) -> np.ndarray:
    """Return each row's reported loss, or with `slope` each entry's derivative.

    `y` has the shape of `raw`, or is a vector of class numbers.
    """
    session = _compile(loss, raw.dtype, raw.shape[1], slope)
    size = max(1, CHUNK_BYTES // raw[0].nbytes)
    results = []
    for start in range(0, len(raw), size):
        target = y[start : start + size]
        if target.ndim == 1:
            target = target[:, None] == np.arange(raw.shape[1])
        feeds = {
            "y": cast(target, raw.dtype, "y"),
            "raw": raw[start : start + size],
            "parameter": np.array(parameter, np.float64),
        }
        results += session.run(feeds)
    return np.concatenate(results)
