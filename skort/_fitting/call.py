"""What every fit is given besides its settings and its state."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from skort._formulas.links import Link
from skort._runtime.warning import warn
from skort._training.data import Samples

#: An adaptive rate is lowered no further than this.
MIN_ADAPTIVE_RATE = 1e-6
_SMALL = 1 << 14

State = TypeVar("State")


class Criterion(Protocol):
    """How early stopping splits off and scores a network's validation set."""

    @property
    def validation_link(self) -> Link: ...

    def strata(self, y: np.ndarray) -> np.ndarray | None: ...

    def score(self, samples: Samples, predicted: np.ndarray) -> float: ...


class FitCall(NamedTuple):
    """The data of one call of `fit` or `partial_fit`."""

    data: Samples
    validation: Samples | None
    dtype: np.dtype
    n_outputs: int
    random_state: np.random.RandomState
    #: Whether it is a `partial_fit`, and whether it goes on from fitted weights.
    incremental: bool
    resume: bool
    #: Whether a callback looks at the model after each epoch.
    is_watched: bool


class Monitor(Generic[State]):
    """Follows a fit's epochs. This one does nothing."""

    def begin_epoch(self, state: Callable[[], State]) -> None:
        pass

    def end_epoch(self, state: Callable[[], State]) -> bool:
        """Return whether to stop."""
        return False


def absorb_interrupt(call: FitCall) -> None:
    """After Ctrl-C, `fit` keeps the weights reached. In `partial_fit` it goes on up."""
    if call.incremental:
        raise KeyboardInterrupt
    warn("Training interrupted by user.")


def check_validation_weight(weight: np.ndarray | None) -> None:
    if weight is not None and not weight.sum():
        raise ValueError(
            "The sample weights for validation set are all zero, consider using a "
            "different random state."
        )


def refuse_undefined_loss(loss: float | None) -> None:
    if loss is not None and math.isnan(loss):
        raise ValueError(
            "The loss is NaN. Check that it is defined for every target and "
            "prediction, or try scaling X and y."
        )


def is_finite(array: np.ndarray) -> bool:
    if array.size <= _SMALL:
        return np.count_nonzero(np.isfinite(array)) == array.size  # faster than all()
    # A sum takes no memory. Only if it is not finite may it have overflowed.
    total = np.einsum(array, range(array.ndim), ())
    return bool(np.isfinite(total) or np.isfinite([array.min(), array.max()]).all())


def are_finite(arrays: Sequence[np.ndarray]) -> bool:
    if sum([array.size for array in arrays]) <= _SMALL:
        return is_finite(np.concatenate(arrays, axis=None))
    return all(map(is_finite, arrays))
