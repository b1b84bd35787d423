"""Refusing a model that is too large, before anything is allocated."""

from __future__ import annotations

import numpy as np

from skort._graph.cost import cost_of
from skort._graph.network import Network
from skort._runtime.memory import total_memory

_ONNX_BYTES = 2**31 - 1
#: Training holds the weights, their gradients, the optimizer's slots and temporaries.
_TRAINING_COPIES = 16
_SURELY_FITS = 1 << 24


def is_large(network: Network) -> bool:
    """Return whether a fit's weights, or a batch's values, take many megabytes."""
    cost = cost_of(network)
    return cost.n_parameters + 32 * cost.values >= _SURELY_FITS // 4


def check_model_size(n_parameters: int, dtype: np.dtype) -> None:
    size = n_parameters * dtype.itemsize
    if size < _SURELY_FITS:
        return
    model = f"The model has {n_parameters:,} {dtype} weights, or {size / 1e9:.3g} GB"
    if size > _ONNX_BYTES:
        raise ValueError(
            f"{model}, which is beyond ONNX's limit of 2 GB. Make it smaller."
        )
    if (needed := _TRAINING_COPIES * size) > (memory := total_memory()):
        raise MemoryError(
            f"{model}. Training it takes up to {needed / 1e9:.3g} GB, but there is "
            f"{memory / 1e9:.3g} GB of memory. Make it smaller."
        )
