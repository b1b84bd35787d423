"""Dropout masks.

Their random bits are fed, because ONNX's random operators are slower and keep their
state in the session, which clones share.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from skort._engines.program import Program
from skort._graph.network import Network
from skort._graph.tensor import Tensor

_LEVELS = 1 << 16
#: The stretch of the generator's stream that is set aside for each step.
_STRIDE = 1 << 40


def threshold_of(dropout: float) -> int:
    """Return the least 16-bit number that keeps a unit."""
    return min(round(dropout * _LEVELS), _LEVELS - 1)


def declare_masks(
    program: Program, network: Network, dropout: Tensor, threshold: Tensor
) -> list[Tensor]:
    """Return what multiplies each hidden layer."""
    masks = []
    for layer, width in enumerate(network.mask_widths):
        bits = program.stream(f"dropout_bits_{layer}", np.uint16, width)
        is_kept = bits.astype(network.dtype) >= threshold
        masks.append(is_kept.astype(network.dtype) * (1 / (1 - dropout)))
    return masks


class MaskBits(NamedTuple):
    """Makes the streams of `declare_masks`, which the seed and the step fix."""

    seed: int
    widths: Sequence[int]
    #: The steps that were taken before the step's own count began.
    earlier_steps: int

    def draw(
        self, step: int, n_epochs: int, n_rows: int, batch_size: int
    ) -> list[np.ndarray]:
        generator = np.random.PCG64(self.seed)
        generator.advance((self.earlier_steps + step) * _STRIDE)
        streams = [np.empty((n_epochs, n_rows, x), np.uint16) for x in self.widths]
        for epoch, start in product(range(n_epochs), range(0, n_rows, batch_size)):
            used = 0
            for stream in streams:
                bits = stream[epoch, start : start + batch_size].reshape(-1)
                words = generator.random_raw(-(-len(bits) // 4))
                bits[:] = words.view(np.uint16)[: len(bits)]
                used += len(words)
            generator.advance(_STRIDE - used)
        return [stream.reshape(n_epochs * n_rows, -1) for stream in streams]
