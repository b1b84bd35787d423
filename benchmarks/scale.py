"""Memory, growth with the rows, and leaks. Each case has a process of its own.

The figures come from /proc, so they need Linux.
"""

from __future__ import annotations

import gc
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import Figure
from benchmarks.workloads import regression, sparse_regression
from skort import ORTMLPClassifier, ORTMLPRegressor, ORTSGDRegressor

_N_FEATURES = 20
#: A model, and whether its input is a memory map.
_CASES: dict[str, tuple[Any, bool]] = {
    "MLP, array": (ORTMLPRegressor(), False),
    "MLP, memory map": (ORTMLPRegressor(), True),
    "MLP, cast to float64": (ORTMLPRegressor(dtype="float64"), False),
    "MLP, memory map cast to float64": (ORTMLPRegressor(dtype="float64"), True),
    "MLP, early stopping": (ORTMLPRegressor(early_stopping=True), False),
    "MLP, lbfgs": (ORTMLPRegressor(solver="lbfgs"), False),
    "MLP classifier, early stopping": (ORTMLPClassifier(early_stopping=True), False),
    "SGD, array": (ORTSGDRegressor(), False),
    "SGD, memory map cast to float64": (ORTSGDRegressor(dtype="float64"), True),
}


def megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024 / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(
        1, get_context("spawn"), warnings.simplefilter, ("ignore",)
    ) as pool:
        return pool.submit(function, *arguments).result()


def _measure_fit(model: Any, X: Any, y: np.ndarray) -> tuple[float, float, float]:
    """Return a first fit's peak of memory and its bound, and a further fit's time."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    model.set_params(max_iter=2, random_state=0).fit(X, y)
    peak = megabytes("VmHWM") - before
    weights = sum(w.nbytes for w in getattr(model, "coefs_", None) or [model.coef_])
    times = []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return peak, 150 + (40 * X.shape[0] + 16 * weights) / 1e6, min(times)


def _dense_case(name: str, n_rows: int) -> tuple[float, float, float]:
    model, mapped = _CASES[name]
    X = np.random.default_rng(0).standard_normal((n_rows, _N_FEATURES), np.float32)
    y = X[:, 0] + X[:, 1]
    if isinstance(model, ORTMLPClassifier):
        y = (y > 0).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        if mapped:
            np.save(path := Path(folder, "X.npy"), X)
            X = np.load(path, mmap_mode="r")
            X.sum()  # its pages count as the input
        return _measure_fit(model, X, y)


def _sparse_case() -> tuple[float, float, float]:
    X, y, _, _ = sparse_regression(20_000, 50_000, 100, zipf=True)
    return _measure_fit(ORTMLPRegressor(), X, y)


def _growth(action: Callable[[int], object], n: int) -> float:
    """Return the memory that `n` actions add, once others have filled the caches."""
    sizes = []
    for steps in (range(n // 5), range(n // 5, n // 5 + n)):
        for i in steps:
            action(i)
        gc.collect()
        sizes.append(megabytes("VmRSS"))
    return sizes[1] - sizes[0]


def _stream_growth() -> float:
    X, y, _, _ = regression(32, _N_FEATURES, "float32")
    model = ORTMLPRegressor()
    return _growth(lambda _: model.partial_fit(X, y), 10_000)


def _architecture_growth() -> float:
    X, y, _, _ = regression(32, _N_FEATURES, "float32")

    def fit(i: int) -> None:
        hidden = (20 + i % 25, 20 + i // 25)
        ORTMLPRegressor(hidden_layer_sizes=hidden, max_iter=1).fit(X, y).predict(X)

    return _growth(fit, 500)


def memory() -> Iterator[Figure]:
    """Peak memory beyond the input, in a process's first fit of 20 float32 features."""
    for name in _CASES:
        times = []
        for n_rows in (500_000, 5_000_000):
            peak, bound, seconds = in_new_process(_dense_case, name, n_rows)
            times.append(seconds)
            yield Figure(f"{name}, {n_rows:,} rows", peak, at_most=bound, unit="MB")
        detail = f"{times[0]:.2f} s to {times[1]:.2f} s"
        yield Figure(
            f"{name}: time for 10 times the rows",
            times[1] / times[0],
            detail,
            at_most=12,
        )
    peak, bound, _ = in_new_process(_sparse_case)
    yield Figure("MLP, sparse 20,000 x 50,000", peak, at_most=bound, unit="MB")
    for name, case in (
        ("growth over 10,000 `partial_fit` calls", _stream_growth),
        ("growth over 500 architectures", _architecture_growth),
    ):
        yield Figure(name, in_new_process(case), at_most=5, unit="MB")
