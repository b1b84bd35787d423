"""Searches, streams, predictions, and what a new process pays."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import Any

from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor

from benchmarks.measure import Figure, alternate, duration, ratio, repeated
from benchmarks.workloads import regression, sparse_regression
from skort import ORTMLPRegressor, from_sklearn

_GRID = {
    "alpha": [1e-4, 1e-2],
    "learning_rate_init": [1e-3, 3e-3, 1e-2],
    "hidden_layer_sizes": [(50,), (100,)],
}
_FIRST_CALLS = """
import json, time, warnings
import numpy as np, sklearn.neural_network
warnings.simplefilter("ignore")
X = np.random.default_rng(0).random((200, 20), np.float32)
times = [time.perf_counter()]
import skort
times.append(time.perf_counter())
for hidden in [(100,), (64, 32), (64, 32)]:
    skort.ORTMLPRegressor(hidden_layer_sizes=hidden, max_iter=1).fit(X, X[:, 0])
    times.append(time.perf_counter())
print(json.dumps(np.diff(times).tolist()))
"""
_SCRIPT = """
import warnings
from benchmarks.workloads import WORKLOADS
from {module} import {estimator} as Estimator
warnings.simplefilter("ignore")
X, y, _, _ = WORKLOADS["default"].data("float32")
Estimator(**WORKLOADS["default"].settings).fit(X, y)
"""


def search() -> Iterator[Figure]:
    """A grid search: 12 candidates, 3 folds, 5,000 x 20 float32, 30 epochs."""
    X, y, _, _ = regression(5_000, 20, "float32")
    settings: dict[str, Any] = {
        "max_iter": 30,
        "n_iter_no_change": 30,
        "random_state": 0,
    }
    searches = [
        GridSearchCV(cls(**settings), _GRID, cv=3, n_jobs=n_jobs)
        for cls, n_jobs in (
            (MLPRegressor, 1),
            (ORTMLPRegressor, 1),
            (ORTMLPRegressor, 2),
        )
    ]
    slow, one, two = alternate(*(partial(s.fit, X, y) for s in searches), rounds=3)
    scores = " and ".join(f"{s.best_score_:.3f}" for s in searches[:2])
    detail = f"{duration(slow)} to {duration(one)}; best score {scores}"
    yield Figure("`n_jobs=1`", ratio(slow, one), detail, at_least=9)
    detail = f"{duration(one)} to {duration(two)}"
    yield Figure("skort's `n_jobs=2` over its 1", ratio(one, two), detail, at_least=1)


def calls() -> Iterator[Figure]:
    """Other calls, on the default network with 20 float32 features."""
    X, y, X_test, y_test = regression(100_000, 20, "float32")
    models = [cls(random_state=0) for cls in (MLPRegressor, ORTMLPRegressor)]
    batches = [(X[i : i + 32], y[i : i + 32]) for i in range(0, 32 * 500, 32)]

    def stream(model: Any) -> None:
        for batch in batches:
            model.partial_fit(*batch)

    slow, fast = alternate(*(partial(stream, model) for model in models))
    scores = " and ".join(f"{model.score(X_test, y_test):.3f}" for model in models)
    n = len(batches)
    detail = f"{duration(slow, n)} to {duration(fast, n)}; score {scores}"
    yield Figure("`partial_fit` of 32 rows", ratio(slow, fast), detail, at_least=8)
    for n_rows, n, target in ((1, 2000, 4), (100_000, 5, 4)):
        runs = (repeated(partial(model.predict, X[:n_rows]), n) for model in models)
        slow, fast = alternate(*runs)
        detail = f"{duration(slow, n)} to {duration(fast, n)}"
        name = f"`predict` of {n_rows:,} row{'s' * (n_rows > 1)}"
        yield Figure(name, ratio(slow, fast), detail, at_least=target)


def other_calls() -> Iterator[Figure]:
    """Calls on a linear model, and on sparse rows."""
    dense = regression(100_000, 20, "float32")
    sparse = sparse_regression(100_000, 50_000, 30, zipf=True)
    cases = [(SGDRegressor, "partial_fit", dense, 32, 4)]
    cases += [
        (SGDRegressor, "predict", data, n, 1)
        for data in (dense, sparse)
        for n in (1, 1000, 100_000)
    ]
    cases += [(MLPRegressor, "predict", sparse, 20_000, 1)]
    for cls, method, data, n_rows, target in cases:
        theirs = cls(random_state=0).partial_fit(data.X[:200], data.y[:200])
        arguments = (data.X[:n_rows], data.y[:n_rows])[: 1 + (method != "predict")]
        calls = (getattr(model, method) for model in (theirs, from_sklearn(theirs)))
        n = 300 if n_rows <= 1000 else 5
        slow, fast = alternate(*(repeated(partial(f, *arguments), n) for f in calls))
        kind = "dense" if data is dense else "sparse"
        rows = f"{n_rows:,} {kind} row{'s' * (n_rows > 1)}"
        detail = f"{duration(slow, n)} to {duration(fast, n)}"
        name = f"{cls.__name__[:3]}: `{method}` of {rows}"
        yield Figure(name, ratio(slow, fast), detail, at_least=target)


def startup() -> Iterator[Figure]:
    """What a new process pays: in a whole script, and once scikit-learn is imported."""
    scripts = (
        _SCRIPT.format(module="sklearn.neural_network", estimator="MLPRegressor"),
        _SCRIPT.format(module="skort", estimator="ORTMLPRegressor"),
    )
    theirs, ours = alternate(
        *(partial(subprocess.check_call, [sys.executable, "-c", x]) for x in scripts)
    )
    name = "a script that imports, fits *default* in float32, and exits"
    yield Figure(name, ratio(theirs, ours), f"{duration(theirs)} to {duration(ours)}")

    command = [sys.executable, "-c", _FIRST_CALLS]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(5)]
    steps = {
        "`import skort`": "imports onnx and onnxruntime",
        "the first fit": "imports skl2onnx",
        "the first fit of another architecture": "builds a graph and a session",
        "a further fit": "200 rows, 1 epoch, as in the two above",
    }
    for (name, detail), times in zip(steps.items(), zip(*runs)):
        yield Figure(name, 1e3 * median(times), detail, unit="ms")
