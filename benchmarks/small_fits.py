"""Fits and streams whose time is mostly around the steps, and not in them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import numpy as np
from sklearn import clone, datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

import skort
from benchmarks.fit import labelled
from benchmarks.measure import Figure, alternate, duration, ratio, repeated, seconds
from benchmarks.workloads import Data, regression, sparse_regression


def speed_up(
    name: str, theirs: Any, data: Data, target: float, n_fits: int = 1, **own: Any
) -> Figure:
    """Time fits of new clones, as a search or an ensemble makes them."""
    models = theirs.set_params(random_state=0), skort.from_sklearn(theirs, **own)
    fitted = {}

    def fits(model: Any) -> None:
        for _ in range(n_fits):
            fitted[model] = type(model)(**params[model]).fit(data.X, data.y)

    params = {model: model.get_params() for model in models}
    slow, fast = alternate(*(partial(fits, model) for model in models))
    epochs = " and ".join(str(model.n_iter_) for model in fitted.values())
    detail = f"{duration(slow, n_fits)} to {duration(fast, n_fits)}; {epochs} epochs"
    return Figure(name, ratio(slow, fast), detail, at_least=target)


def _scaled(name: str) -> Data:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return Data(X := scale(X), y, X, y)


def _words(n_rows: int, n_features: int, per_row: int, n_classes: int = 2) -> Data:
    data = labelled(sparse_regression(n_rows, n_features, per_row, True), n_classes)
    return data._replace(X=data.X.astype(np.float64))


def small_fits() -> Iterator[Figure]:
    """Small fits, in float64 with default settings."""
    data = regression(300, 10, "float64")
    model = MLPRegressor(hidden_layer_sizes=30)
    yield speed_up("MLP of 30 units, 300 x 10", model, data, 12, 5)
    model = MLPClassifier((40, 12), early_stopping=True, n_iter_no_change=40)
    name = "MLP classifier of (40, 12), with early stopping"
    yield speed_up(name, model, labelled(data, 2), 10, 5)
    for name, target, n_fits in (
        ("digits", 3.5, 1),
        ("wine", 1.2, 30),
        ("iris", 1.2, 30),
    ):
        model, data = SGDClassifier(), _scaled(name)
        yield speed_up(f"`SGDClassifier`, scaled {name}", model, data, target, n_fits)
    data = regression(200, 50, "float64")
    yield speed_up("`SGDRegressor`, 200 x 50", SGDRegressor(), data, 1.2, 30)
    data = labelled(regression(2_000, 3, "float64"), 2)
    yield speed_up("`SGDClassifier`, 2,000 x 3", SGDClassifier(), data, 1, 10)
    data = labelled(regression(5_000, 20, "float64"), 5_000)
    model = SGDClassifier(max_iter=1, tol=None)
    yield speed_up("`SGDClassifier`, 5,000 classes, 1 epoch", model, data, 1)


def long_linear_fits() -> Iterator[Figure]:
    """Linear fits of hundreds of epochs, in float64 on one thread."""
    for n_features, target in (64, 2.5), (4, 1.3):
        data = regression(1_500, n_features, "float64")
        cases = {
            "hinge": (SGDClassifier(alpha=1e-6), labelled(data, 2)),
            "squared error": (SGDRegressor(eta0=1e-4), data),
        }
        for loss, (model, rows) in cases.items():
            for tol in None, 1e-7:
                name = f"1,500 x {n_features}, {loss}, `tol={tol}`"
                long = clone(model).set_params(max_iter=400, tol=tol)
                yield speed_up(name, long, rows, target, 3, n_threads=1)


def sparse_fits() -> Iterator[Figure]:
    """`SGDClassifier` on wide sparse rows, in float64 with default settings."""
    for n_rows, bits, target in (4_000, 20, 1.3), (3_000, 18, 1), (3_000, 24, 1):
        data = _words(n_rows, 2**bits, 30)
        for average in False, True:
            name = f"{n_rows:,} x 2^{bits}, `average={average}`"
            yield speed_up(name, SGDClassifier(average=average), data, target, 2)
    data = _words(50_000, 40_000, 8)
    data = data._replace(X=TfidfTransformer().fit_transform(data.X))
    yield speed_up("TF-IDF of 50,000 titles of 8 words", SGDClassifier(), data, 1, 2)


def streams() -> Iterator[Figure]:
    """`partial_fit`, in float64."""
    data = regression(32, 20, "float64")
    classes, words = labelled(data, 3), _words(100, 2**20, 30, 8)
    for name, theirs, (X, y, *_), n_calls, target in (
        ("MLP regressor, 32 rows", MLPRegressor(), data, 300, 6),
        ("MLP classifier, 32 rows", MLPClassifier(), classes, 300, 6),
        ("linear regressor, 32 rows", SGDRegressor(), data, 300, 3),
        ("linear classifier, 32 rows", SGDClassifier(), classes, 300, 3),
        ("8 classes, 100 sparse rows x 2^20", SGDClassifier("log_loss"), words, 20, 1),
        ("the same, averaged", SGDClassifier("log_loss", average=True), words, 5, 1),
    ):
        theirs.set_params(random_state=0).partial_fit(
            X, y, **({"classes": np.unique(y)} if y.dtype.kind == "i" else {})
        )
        calls = (
            partial(x.partial_fit, X, y) for x in (theirs, skort.from_sklearn(theirs))
        )
        slow, fast = alternate(*(repeated(call, n_calls) for call in calls))
        detail = f"{duration(slow, n_calls)} to {duration(fast, n_calls)}"
        yield Figure(name, ratio(slow, fast), detail, at_least=target)


def deep_networks() -> Iterator[Figure]:
    """Setting up an MLP of a new shape, for each of its layers."""
    X, y, *_ = regression(20, 4, "float64")
    widths, shallow = count(3), None

    def set_up(n_layers: int) -> float:
        model = skort.ORTMLPRegressor(hidden_layer_sizes=(next(widths),) * n_layers)
        return seconds(partial(model.partial_fit, X, y))

    set_up(2)
    for n_layers in 30, 300, 600:
        total = median(set_up(n_layers + i) for i in range(3))
        each = 1e3 * total / n_layers
        limit = shallow and 1.5 * shallow
        yield Figure(f"{n_layers} layers", each, duration([total]), None, limit, "ms")
        shallow = shallow or each
