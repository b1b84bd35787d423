"""Choosing the rows that early stopping holds out."""

from __future__ import annotations

from math import ceil

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split

from skort._sklearn_private import _approximate_mode
from skort._solvers.loop import FitCall


def validation_split(
    call: FitCall,
    strata: np.ndarray | None,
    fraction: float,
    generator: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray | range]:
    """Return the rows to train on, and those of the data or of `X_val` to score."""
    rows = np.arange(len(call.data.y))
    if call.validation is not None:
        check_validation_weight(call.validation.weight)
        return rows, range(len(call.validation.y))
    if strata is None:
        kept, held = train_test_split(rows, test_size=fraction, random_state=generator)
    else:
        kept, held = stratified_split(strata, fraction, generator)
    check_validation_weight(call.data.targets_of(held).weight)
    return kept, held


def check_validation_weight(weight: np.ndarray | None) -> None:
    if weight is not None and not weight.sum():
        raise ValueError(
            "The sample weights for validation set are all zero, consider using a "
            "different random state."
        )


def stratified_split(
    strata: np.ndarray, fraction: float, generator: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that `StratifiedShuffleSplit` gives, for class numbers or bools.

    That class gathers them in Python lists, which take 40 bytes more for each row.
    """
    codes = strata.ravel()
    sizes = np.bincount(codes)
    codes = codes.astype(np.min_scalar_type(len(sizes)))
    sizes = sizes[sizes > 0]
    n_held_out = ceil(fraction * len(codes))
    n_kept = len(codes) - n_held_out
    if sizes.min() < 2 or min(n_kept, n_held_out) < len(sizes):  # it explains why not
        splitter = StratifiedShuffleSplit(test_size=fraction, random_state=generator)
        return next(splitter.split(strata, strata))

    quotas = _approximate_mode(sizes, n_kept, generator)
    _approximate_mode(sizes - quotas, n_held_out, generator)  # keeps the draws in step
    classes = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    for rows in classes:
        generator.shuffle(rows)
    kept = np.concatenate([rows[:n] for rows, n in zip(classes, quotas)])
    held_out = np.concatenate([rows[n:] for rows, n in zip(classes, quotas)])
    generator.shuffle(kept)
    generator.shuffle(held_out)
    return kept, held_out
