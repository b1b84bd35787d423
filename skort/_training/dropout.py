"""Dropout masks.

They are fed, because ONNX's random operators are slower and keep their state in the
session, which clones share.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_LEVELS = 1 << 16
#: The stretch of the generator's stream that is set aside for each step.
_STRIDE = 1 << 40


def mask_name(layer: int) -> str:
    return f"dropout_mask_{layer}"


class Masks:
    """`trainer.ExtraFeeds` of the units to keep, fixed by the seed and the step."""

    def __init__(
        self, seed: int, rate: float, widths: Sequence[int], first_step: int
    ) -> None:
        self._seed = seed
        self._threshold = min(round(rate * _LEVELS), _LEVELS - 1)
        self._widths = widths
        self._first_step = first_step

    def __call__(self, step: int, n_steps: int, n_rows: int) -> dict[str, np.ndarray]:
        generator = np.random.PCG64(self._seed)
        generator.advance((self._first_step + step) * _STRIDE)
        masks = [np.empty((n_steps, n_rows * width), bool) for width in self._widths]
        for i in range(n_steps):
            used = 0
            for mask in masks:
                size = mask.shape[1]
                words = generator.random_raw(-(-size // 4))
                np.greater_equal(words.view(np.uint16)[:size], self._threshold, mask[i])
                used += len(words)
            generator.advance(_STRIDE - used)
        return {  # as bytes, which onnxruntime casts faster than bools
            mask_name(layer): mask.view(np.uint8).reshape(n_steps, n_rows, -1)
            for layer, mask in enumerate(masks)
        }
