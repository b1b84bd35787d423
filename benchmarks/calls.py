"""Searches, streams, predictions, and what a new process pays."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import OneHotEncoder

from benchmarks.measure import Figure, alternate, duration, ratio, repeated
from benchmarks.workloads import regression, sparse_regression
from skort import ORTMLPRegressor, ORTTabularRegressor, from_sklearn

_GRID = {
    "alpha": [1e-4, 1e-2],
    "learning_rate_init": [1e-3, 3e-3, 1e-2],
    "hidden_layer_sizes": [(50,), (100,)],
}
_FIRST_CALLS = """
import json, time, warnings
import numpy as np, sklearn.neural_network
warnings.simplefilter("ignore")
X = np.random.default_rng(0).random((200, 20))
times = [time.perf_counter()]
from skort import ORTMLPRegressor
times.append(time.perf_counter())
for hidden in [(100,), (64,), (64,)]:
    ORTMLPRegressor(hidden_layer_sizes=hidden, max_iter=1).fit(X, X[:, 0])
    times.append(time.perf_counter())
print(json.dumps(np.diff(times).tolist()))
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


def _compared(
    name: str, models: Any, method: str, arguments: Any, n: int, target: float
) -> Figure:
    calls = (partial(getattr(model, method), *arguments) for model in models)
    slow, fast = alternate(*(repeated(call, n) for call in calls), rounds=3)
    detail = f"{duration(slow, n)} to {duration(fast, n)}"
    return Figure(name, ratio(slow, fast), detail, at_least=target)


def calls() -> Iterator[Figure]:
    """Small calls on default models, with 20 float64 features."""
    X, numbers, _, _ = regression(200, 20, "float64")
    frame = pd.DataFrame(X).add_prefix("x")
    for cls in (MLPRegressor, MLPClassifier, SGDRegressor, SGDClassifier):
        y = np.where(numbers > 0, "yes", "no") if is_classifier(cls()) else numbers
        step_target = 6 if cls in (MLPRegressor, MLPClassifier) else 3
        for kind, rows, labels in ("an array", X, y), ("a frame", frame, pd.Series(y)):
            theirs = cls(max_iter=2, random_state=0).fit(rows, labels)
            models = theirs, from_sklearn(theirs)
            name = f"`{cls.__name__}`, {kind}: `predict` of 1 row"
            yield _compared(name, models, "predict", [rows[:1]], 300, 4)
            name = f"`{cls.__name__}`, {kind}: `partial_fit` of 32 rows"
            batch = rows[:32], labels[:32]
            yield _compared(name, models, "partial_fit", batch, 100, step_target)


def tabular_rows() -> Iterator[Figure]:
    """Tabular `predict` of 1 row of a frame, over `HistGradientBoostingRegressor`'s."""
    X, y, _, _ = regression(500, 12, "float64")
    numbers = pd.DataFrame(X).add_prefix("x")
    grades = {k: pd.qcut(numbers[k], 5, list("abcde")) for k in numbers.columns[:4]}
    frames = {
        "12 numbers": numbers,
        "8 numbers, 4 categories": numbers.assign(**grades),
    }
    for name, frame in frames.items():
        classes = HistGradientBoostingRegressor, ORTTabularRegressor
        models = [cls(random_state=0).fit(frame, y) for cls in classes]
        yield _compared(name, models, "predict", [frame[:1]], 50, 4)


def other_calls() -> Iterator[Figure]:
    """Predictions for many rows, and for sparse ones, in float32."""
    dense = regression(100_000, 20, "float32")
    sparse = sparse_regression(100_000, 50_000, 30, zipf=True)
    cases = [(MLPRegressor, dense, 100_000, 3.5), (MLPRegressor, sparse, 20_000, 1)]
    cases += [(SGDRegressor, dense, n, 1) for n in (1000, 100_000)]
    cases += [(SGDRegressor, sparse, n, 1) for n in (1, 1000, 100_000)]
    for cls, data, n_rows, target in cases:
        theirs = cls(random_state=0).partial_fit(data.X[:200], data.y[:200])
        models, n = (theirs, from_sklearn(theirs)), 300 if n_rows <= 1000 else 5
        kind = "dense" if data is dense else "sparse"
        name = f"{cls.__name__[:3]}: {n_rows:,} {kind} row{'s' * (n_rows > 1)}"
        yield _compared(name, models, "predict", [data.X[:n_rows]], n, target)


def one_hot() -> Iterator[Figure]:
    """An MLP's fit of 5,000 one-hot rows: its time on dense rows over sparse ones."""
    generator, model = np.random.default_rng(0), ORTMLPRegressor(max_iter=5)
    for n_levels in (2, 4, 6, 10, 50):
        codes = generator.integers(n_levels, size=(5000, 300 // n_levels))
        X, y = OneHotEncoder().fit_transform(codes), codes[:, 0]
        dense, sparse = alternate(*(partial(model.fit, x, y) for x in (X.toarray(), X)))
        detail = f"{duration(dense)} to {duration(sparse)}"
        yield Figure(f"{n_levels} levels", ratio(dense, sparse), detail, at_least=1)


def startup() -> Iterator[Figure]:
    """What a new process pays, once it has imported scikit-learn."""
    command, runs = [sys.executable, "-c", _FIRST_CALLS], []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"SKORT_CACHE_DIR": cache}
            outputs = [
                subprocess.check_output(command, env=environment) for _ in range(2)
            ]
        runs.append(list(map(json.loads, outputs)))
    empty, warm = 1e3 * np.median(runs, axis=0)
    for cache, times, target in ("warm", warm, 150), ("empty", empty, 450):
        name = f"the import and the first fit, {cache} cache"
        detail = f"{times[0]:.0f} ms and {times[1]:.0f} ms"
        yield Figure(name, times[:2].sum(), detail, at_most=target, unit="ms")
    yield Figure("the first fit of another width", warm[2], unit="ms")
    yield Figure("a further fit", warm[3], "200 rows and 1 epoch, as above", unit="ms")
