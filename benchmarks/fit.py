"""Whole `fit` calls, with the same settings and epochs in both libraries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_iris
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor

import skort
from benchmarks import workloads
from benchmarks.measure import Figure, alternate, duration, ratio
from benchmarks.workloads import OTHER_SHAPES, WORKLOADS, Data

DTYPES = ("float32", "float64")
TARGETS = {
    "tiny-batch": (18, 15),
    "default": (11, 6),
    "medium": (4.5, 3.2),
    "small-batch": (16, 9),
    "wide": (1.8, 1.5),
}


def speed_up(
    name: str,
    theirs: Any,
    data: Data,
    target: float | None = None,
    rounds: int = 5,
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
    for dtype, target in zip(DTYPES, (5, 3.5)):
        model = MLPClassifier(max_iter=50, n_iter_no_change=50, random_state=0)
        data = Data(X.astype(dtype), y, X.astype(dtype), y)
        yield speed_up(f"digits, {dtype}", model, data, target)
    default = WORKLOADS["default"]
    for dtype, target in zip(DTYPES, (6, 4)):
        model = MLPRegressor(**default.settings, activation="tanh")
        yield speed_up(
            f"default with tanh, {dtype}", model, default.data(dtype), target
        )


def shapes() -> Iterator[Figure]:
    """Fitting networks of other shapes."""
    for name, workload in OTHER_SHAPES.items():
        for dtype, target in zip(DTYPES, TARGETS[name.removeprefix("like ")]):
            model, data = MLPRegressor(**workload.settings), workload.data(dtype)
            yield speed_up(f"{name}, {dtype}", model, data, target, rounds=3)
    default = WORKLOADS["default"]
    for dtype in DTYPES:
        for change in (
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
    for dtype, target in zip(DTYPES, (3.5, 2.5)):
        data = workloads.regression(200_000, 50, dtype)
        yield speed_up(f"200,000 x 50, {dtype}", model, data, target)
    frame = data._replace(X=pd.DataFrame(data.X))
    yield speed_up("200,000 x 50, a float64 data frame", model, frame, 1.8, rounds=3)
    data = workloads.regression(200_000, 50, "float32")
    for n_classes, target in ((2, 2.5), (4, 4)):
        name, classifier = (
            f"200,000 x 50, {n_classes} classes",
            SGDClassifier(**settings),
        )
        yield speed_up(name, classifier, labelled(data, n_classes), target, rounds=3)
    for n_rows, target in ((2_000, 1.3), (200, 1)):
        data = workloads.regression(n_rows, 50, "float32")
        yield speed_up(f"{n_rows:,} x 50", model, data, target, rounds=11)
    X, y = load_iris(return_X_y=True)
    iris = Data(X, y, X, y)
    yield speed_up(
        "iris: 150 x 4, 3 classes", SGDClassifier(**settings), iris, rounds=11
    )
    data = workloads.sparse_regression(50_000, 2**20, 30, zipf=False)
    for n_classes in (2, 20):
        name, classifier = (
            f"sparse 50,000 x 2^20, {n_classes} classes",
            SGDClassifier(**settings),
        )
        yield speed_up(name, classifier, labelled(data, n_classes), 1.5, rounds=3)


def labelled(data: Data, n_classes: int) -> Data:
    edges = np.quantile(data.y, np.arange(1, n_classes) / n_classes)
    return data._replace(
        y=np.digitize(data.y, edges), y_test=np.digitize(data.y_test, edges)
    )
