"""Large constants, each held once in the process and in no graph.

A graph knows such an array by a key, which is a digest of its contents. So caches of
graphs and sessions don't keep it alive: it goes with the last model that holds it.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterable
from weakref import WeakValueDictionary

import numpy as np

from skort._graph.tensor import Tensor
from skort._graph.walk import nodes_of

_arrays: WeakValueDictionary[str, np.ndarray] = WeakValueDictionary()
_sharing = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit it held
    os.register_at_fork(
        before=_sharing.acquire,
        after_in_parent=_sharing.release,
        after_in_child=_sharing.release,
    )


class Stored(Tensor):
    """A placeholder for the stored array with this key."""

    def __init__(self, name: str, key: str) -> None:
        array = fetch(key)
        super().__init__(array.dtype, array.shape, name=name)
        self.key = key


def key_of(array: np.ndarray) -> str:
    digest = hashlib.sha512(f"{array.dtype}{array.shape}".encode())
    digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def share(key: str, array: np.ndarray) -> np.ndarray:
    """Return the one array with this key. It is stored while the caller holds it."""
    with _sharing:
        return _arrays.setdefault(key, array)


def fetch(key: str) -> np.ndarray:
    return _arrays[key]


def stored_in(outputs: Iterable[Tensor]) -> list[Stored]:
    """Return the stored tensors that `outputs` need."""
    results = list(outputs)
    read = [*(x for node in nodes_of(results) for x in node.inputs), *results]
    return list(dict.fromkeys(x for x in read if isinstance(x, Stored)))
