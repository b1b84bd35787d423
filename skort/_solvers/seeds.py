"""Random generators, and scikit-learn's order of rows in linear SGD."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from numbers import Integral

import numpy as np
from scipy.linalg.lapack import dlaswp
from sklearn.utils import check_random_state

Seed = int | np.random.RandomState | None

MAX_SEED = 2**31 - 1
_BLOCK = 2048
_spare_generators: list[np.random.RandomState] = []


@contextmanager
def seeded(random_state: Seed) -> Iterator[np.random.RandomState]:
    """Lend what `check_random_state` gives. If the block fails, it drew nothing.

    Making a generator takes as long as a small `partial_fit`, so they are reseeded.
    """
    if isinstance(random_state, np.random.RandomState):
        before = random_state.get_state(legacy=False)
        try:
            yield random_state
        except BaseException:
            random_state.set_state(before)
            raise
    elif isinstance(random_state, int | Integral):
        try:
            generator = _spare_generators.pop()
        except IndexError:
            generator = np.random.RandomState()
        generator.seed(int(random_state))
        yield generator
        _spare_generators.append(generator)
    else:
        yield check_random_state(random_state)


def index_type(n_rows: int) -> np.dtype:
    """Return the type for row numbers: numpy's fastest, unless memory matters more."""
    return np.dtype(np.int64 if n_rows <= 1 << 18 else np.int32)


def class_permutation(seed: int, n_rows: int) -> np.ndarray:
    """Return the shuffle of a class that is trained against the rest."""
    return sgd_permutation(_shuffle_seed(seed), n_rows)


@lru_cache(maxsize=256)
def _shuffle_seed(seed: int) -> int:
    with seeded(seed) as generator:
        generator.randint(1, MAX_SEED)
        return generator.randint(MAX_SEED)


def sgd_permutation(seed: int, n_rows: int) -> np.ndarray:
    """Return the shuffle that scikit-learn's SGD applies to its order in every epoch.

    It is Fisher and Yates's, on the low 31 bits of Marsaglia's 32-bit xorshift.
    """
    return (_recent_permutation if n_rows <= _BLOCK else _permutation)(seed, n_rows)


def _permutation(seed: int, n_rows: int) -> np.ndarray:
    partners = np.empty(n_rows, np.int32)
    state = seed or 1
    for start in range(0, n_rows, _BLOCK):
        places = np.arange(start, min(start + _BLOCK, n_rows), dtype=np.uint32)
        states = _sequence(state, _sequences_of_bits()[:, : len(places)])
        offsets = (states & 2**31 - 1) % (n_rows - places)
        partners[start : start + _BLOCK] = places + offsets
        state = int(states[-1])
    # LAPACK's row interchanges are just these swaps, made in turn.
    rows = np.arange(n_rows, dtype=np.float64)[:, None]
    return dlaswp(rows, partners, overwrite_a=True).ravel().astype(index_type(n_rows))


#: With a fixed `random_state`, each call of a stream shuffles alike.
_recent_permutation = lru_cache(maxsize=32)(_permutation)


def _sequence(seed: int, of_bits: np.ndarray) -> np.ndarray:
    """Return the states after a seed, which are the xor of those after its bits."""
    return np.bitwise_xor.reduce(of_bits[seed >> np.arange(32, dtype=np.int64) & 1 > 0])


@cache
def _sequences_of_bits() -> np.ndarray:
    """Return the states after each one-bit seed."""
    state = np.uint32(1) << np.arange(32, dtype=np.uint32)
    state ^= state << 13
    state ^= state >> 17
    sequences = (state ^ state << 5)[:, None]
    while sequences.shape[1] < _BLOCK:  # each goes on as the seed that it has reached
        more = [_sequence(seed, sequences) for seed in sequences[:, -1].tolist()]
        sequences = np.hstack([sequences, more])
    return sequences
