"""Whole `fit` calls, with the same settings and epochs in both libraries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

import skort
from benchmarks import workloads
from benchmarks.measure import Figure, alternate, duration, ratio
from benchmarks.workloads import OTHER_SHAPES, WORKLOADS, Data

DTYPES = ("float32", "float64")
TARGETS = {
    "tiny-batch": (8, 6),
    "default": (6, 4),
    "medium": (3.2, 2.2),
    "small-batch": (8, 6),
    "wide": (1.5, 1.3),
}


def speed_up(
    name: str,
    theirs: Any,
    data: Data,
    target: float | None = None,
    rounds: int = 7,
    **own: Any,
) -> Figure:
    ours = skort.from_sklearn(theirs, **own)
    slow, fast = alternate(
        lambda: theirs.fit(data.X, data.y),
        lambda: ours.fit(data.X, data.y),
        rounds=rounds,
    )
    a, b = (model.score(data.X_test, data.y_test) for model in (theirs, ours))
    detail = f"{duration(slow)} to {duration(fast)}; score {a:.3f} and {b:.3f}"
    return Figure(name, ratio(slow, fast), detail, at_least=target)


def networks() -> Iterator[Figure]:
    """Fitting networks."""
    for name, workload in WORKLOADS.items():
        for dtype, target in zip(DTYPES, TARGETS[name]):
            model = MLPRegressor(**workload.settings)
            yield speed_up(f"{name}, {dtype}", model, workload.data(dtype), target)
    X, y = load_digits(return_X_y=True)
    for dtype, target in zip(DTYPES, (3, 2)):
        model = MLPClassifier(max_iter=50, n_iter_no_change=50, random_state=0)
        data = Data(X.astype(dtype), y, X.astype(dtype), y)
        yield speed_up(f"digits, {dtype}", model, data, target)


def shapes() -> Iterator[Figure]:
    """Fitting networks of other shapes."""
    for name, workload in OTHER_SHAPES.items():
        for dtype in DTYPES:
            model = MLPRegressor(**workload.settings)
            yield speed_up(f"{name}, {dtype}", model, workload.data(dtype), rounds=3)
    default = WORKLOADS["default"]
    for dtype in DTYPES:
        for change in (
            {"activation": "tanh"},
            {"activation": "logistic"},
            {"solver": "lbfgs"},
        ):
            model = MLPRegressor(**default.settings | change)
            name = f"default with {next(iter(change.values()))}, {dtype}"
            yield speed_up(name, model, default.data(dtype), rounds=3)
    model = MLPRegressor(max_iter=1, random_state=0)
    data = workloads.sparse_regression(20_000, 50_000, 100, zipf=True)
    yield speed_up("sparse 20,000 x 50,000, 1 epoch", model, data, 1, rounds=3)


def linear() -> Iterator[Figure]:
    """Fitting linear models, for 10 epochs."""
    settings = {"max_iter": 10, "tol": None, "random_state": 0}
    model = SGDRegressor(**settings)
    for dtype, target in zip(DTYPES, (3, 1.5)):
        data = workloads.regression(200_000, 50, dtype)
        yield speed_up(f"200,000 x 50, {dtype}", model, data, target)
    data = workloads.regression(200_000, 50, "float32")
    by_column = data._replace(X=np.asfortranarray(data.X))
    yield speed_up("200,000 x 50, float32, column-major", model, by_column, rounds=3)
    for edges in ([0], [-1, 0, 1]):
        y, y_test = (np.digitize(y, edges) for y in (data.y, data.y_test))
        name = f"200,000 x 50, float32, {len(edges) + 1} classes"
        labelled = data._replace(y=y, y_test=y_test)
        yield speed_up(name, SGDClassifier(**settings), labelled, rounds=3)
    data = workloads.sparse_regression(100_000, 100_000, 20, zipf=False)
    learning = SGDRegressor(learning_rate="constant", eta0=0.3, alpha=1e-7, **settings)
    yield speed_up("sparse 100,000 x 100,000", model, data, 0.7)
    yield speed_up("the same, at a rate that learns it", learning, data, 0.7)
    for n_rows in (20_000, 2_000, 200):
        data = workloads.regression(n_rows, 50, "float32")
        yield speed_up(f"{n_rows:,} x 50, float32", model, data)
    data = workloads.regression(2_000, 50, "float32")
    yield speed_up("2,000 x 50, `batch_size=1`", model, data, rounds=3, batch_size=1)
