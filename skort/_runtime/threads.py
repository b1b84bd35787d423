"""How many threads a piece of work may use."""

from __future__ import annotations

import os
from functools import cache

import joblib
from threadpoolctl import ThreadpoolController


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


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
