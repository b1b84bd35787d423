"""How many threads a piece of work may use, and reading ahead on a spare one."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def choose_threads(requested: int | None, shares: float) -> int:
    """Return the user's count, or else one thread for each worthwhile share of work."""
    if requested is not None:
        return int(requested)
    return 1 if shares < 2 else min(int(shares), allowed_threads())


def allowed_threads() -> int:
    """Return the tightest limit set by the machine, joblib, OpenMP or threadpoolctl."""
    limits = [joblib.cpu_count(only_physical_cores=True)]  # counts affinity and quotas
    limits += [pool.num_threads for pool in _thread_pools().lib_controllers]
    variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if variable.isdecimal():
        limits.append(int(variable))
    elif joblib.parallel.get_active_backend()[0].nesting_level:
        limits.append(1)  # a joblib worker that was not told its share of the machine
    return min(limit for limit in limits if limit)


def read_ahead(
    read: Callable[[_Item], _Result], items: Sequence[_Item], in_thread: bool
) -> Generator[_Result, None, None]:
    """Yield `read` of each item; `in_thread`, read the next while one is in use."""
    if not in_thread:
        yield from map(read, items)
        return
    with ThreadPoolExecutor(1) as pool:
        result = read(items[0])
        for item in items[1:]:
            coming = pool.submit(read, item)
            yield result
            result = coming.result()
    yield result


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
