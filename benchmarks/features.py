"""What skort's own options cost, and how well it picks its threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from sklearn.callback import FitCallback

from benchmarks.measure import Figure, alternate, duration, ratio
from benchmarks.workloads import WORKLOADS, Workload, regression
from skort import ORTMLPRegressor, ops


def _fit(workload: Workload, dtype: str = "float32", **own: Any) -> Callable[[], Any]:
    X, y, _, _ = workload.data(dtype)
    return partial(ORTMLPRegressor(**workload.settings | own).fit, X, y)


def half_squared_error(y_true: Any, raw_prediction: Any) -> Any:
    return 0.5 * (y_true - raw_prediction) ** 2


class CustomAdam:
    def init(self, weight: Any) -> Any:
        return ops.zeros_like(weight), ops.zeros_like(weight)

    def update(self, grad: Any, state: Any, weight: Any, rate: Any, step: Any) -> Any:
        m, v = 0.9 * state[0] + 0.1 * grad, 0.999 * state[1] + 0.001 * grad**2
        rate = rate * ops.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        return -rate * (m / (ops.sqrt(v) + 1e-8)), (m, v)


def options() -> Iterator[Figure]:
    """The time of a fit with an option, over the time without it."""
    for name, option, limit in (
        ("`dropout=0.2`", {"dropout": 0.2}, 1.5),
        ("a custom squared error", {"loss": half_squared_error}, 1.15),
        ("a custom Adam", {"solver": CustomAdam()}, 1.15),
    ):
        for key in ("default", "medium"):
            workload = WORKLOADS[key]
            plain, changed = alternate(
                _fit(workload), _fit(workload, **option), rounds=7
            )
            detail = f"{duration(plain)} to {duration(changed)}"
            yield Figure(f"{name}, {key}", ratio(changed, plain), detail, at_most=limit)
    yield _long_fit()


class _EpochClock(FitCallback):
    """A scikit-learn callback that notes when each epoch ends."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def setup(self, estimator: Any, context: Any) -> None: ...

    def teardown(self, estimator: Any, context: Any) -> None: ...

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None: ...

    def on_fit_task_end(self, estimator: Any, context: Any) -> None:
        self.times.append(time.perf_counter())


def _long_fit() -> Figure:
    X, y, _, _ = regression(10_000, 20, "float32")
    X[:, 10:] = 0  # the weights of these features, and their moments, decay to nothing
    ratios = []
    for _ in range(5):
        model = ORTMLPRegressor(max_iter=510, n_iter_no_change=510, random_state=0)
        model.set_callbacks(clock := _EpochClock()).fit(X, y)
        epochs = np.diff(clock.times)
        ratios.append(np.median(epochs[490:509]) / np.median(epochs[1:20]))
    share = np.mean(np.abs(model.coefs_[0]) < 1e-20)
    detail = f"{share:.0%} of the first layer ends below 1e-20"
    return Figure("epoch 500 over epoch 10", median(ratios), detail, at_most=1.1)


def threads() -> Iterator[Figure]:
    """The default thread count's time, over the better of 1 and 2 threads."""
    for name, workload in WORKLOADS.items():
        for dtype in ("float32", "float64"):
            fits = (_fit(workload, dtype, n_threads=n) for n in (None, 1, 2))
            default, one, two = alternate(*fits, rounds=3)
            best = min(one, two, key=median)
            detail = f"{duration(one)} on 1 thread, {duration(two)} on 2"
            yield Figure(f"{name}, {dtype}", ratio(default, best), detail, at_most=1.1)
            if name == "wide":
                label = f"wide, {dtype}: speed-up of 2 threads"
                yield Figure(label, ratio(one, two), at_least=1.6)
