"""How many threads a piece of work may use, and running tasks on them."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

import joblib
from threadpoolctl import ThreadpoolController

from skort._runtime.fork_guard import fork_guard


def choose_threads(requested: int | None, shares: float) -> int:
    """Return the user's count, or else one thread for each worthwhile share of work."""
    if requested is not None:
        return int(requested)
    return 1 if shares < 2 else min(int(shares), allowed_threads())


def allowed_threads() -> int:
    """Return the tightest limit set by the machine, joblib, OpenMP or threadpoolctl."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    with fork_guard():  # a fork must not inherit the pipes of joblib's first probe
        limits = [_cpu_count(len(cores), os.environ.get("LOKY_MAX_CPU_COUNT"))]
        limits += [pool.num_threads for pool in _thread_pools().lib_controllers]
    variable = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if variable.isdecimal():
        limits.append(int(variable))
    elif joblib.parallel.get_active_backend()[0].nesting_level:
        limits.append(1)  # a joblib worker that was not told its share of the machine
    return min(limit for limit in limits if limit)


def run_tasks(tasks: Sequence[Iterator[object]], n_threads: int) -> None:
    """Advance the tasks in turn until all end, on threads that include the caller's.

    After an error or Ctrl-C, the others stop when they next yield.
    """
    if len(tasks) == 1:
        for _ in tasks[0]:
            pass
        return
    waiting, errors = deque(tasks), list[BaseException]()

    def work() -> None:
        try:
            while not errors and (task := _next_of(waiting)) is not None:
                for _ in islice(task, 1):
                    waiting.append(task)
        except BaseException as error:
            errors.append(error)

    helpers = []
    try:
        with suppress(RuntimeError):  # no more threads can start, as at shutdown
            for _ in range(min(n_threads, len(tasks)) - 1):
                (helper := threading.Thread(target=work)).start()
                helpers.append(helper)
        work()
        for helper in helpers:
            helper.join()
    except BaseException as error:
        errors.append(error)
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]


def _next_of(waiting: deque[Iterator[object]]) -> Iterator[object] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@cache
def _cpu_count(*settings: object) -> int:
    """joblib reads quotas from files, so it is asked only when `settings` change."""
    return joblib.cpu_count(only_physical_cores=True)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
