"""The data and settings that the benchmarks share."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize


class Data(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def split(X: Any, y: np.ndarray, n_rows: int) -> Data:
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def regression(n_rows: int, n_features: int, dtype: str) -> Data:
    """Return normal features, and a noisy, bent function of one direction in them."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n_rows + 2000, n_features))
    signal = X @ generator.standard_normal(n_features) / np.sqrt(n_features)
    y = signal + np.tanh(2 * signal) + 0.1 * generator.standard_normal(len(X))
    return split(X.astype(dtype), y.astype(dtype), n_rows)


def sparse_regression(n_rows: int, n_features: int, per_row: int, zipf: bool) -> Data:
    """Return float32 rows of unit norm, with columns as even or as uneven as words."""
    generator = np.random.default_rng(0)
    total = n_rows + 2000
    draws = generator.random(total * per_row)
    columns = (n_features**draws - 1 if zipf else n_features * draws).astype(np.int32)
    starts = np.arange(0, len(columns) + 1, per_row, dtype=np.int32)
    values = generator.random(len(columns), np.float32) + 0.5
    X = sp.csr_array((values, columns, starts), shape=(total, n_features))
    X.sum_duplicates()
    X = normalize(X)
    y = X @ generator.standard_normal(n_features) + 0.1 * generator.normal(size=total)
    return split(X, y.astype(np.float32), n_rows)


class Workload(NamedTuple):
    n_rows: int
    n_features: int
    hidden: tuple[int, ...]
    batch_size: int
    solver: str
    epochs: int

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "hidden_layer_sizes": self.hidden,
            "batch_size": self.batch_size,
            "solver": self.solver,
            "max_iter": self.epochs,
            "n_iter_no_change": self.epochs,
            "random_state": 0,
        }

    def data(self, dtype: str = "float32") -> Data:
        return regression(self.n_rows, self.n_features, dtype)


WORKLOADS = {
    "tiny-batch": Workload(750, 100, (50, 10), 15, "sgd", 100),
    "default": Workload(20_000, 20, (100,), 200, "adam", 20),
    "medium": Workload(20_000, 100, (128, 64), 200, "adam", 10),
    "small-batch": Workload(6_400, 50, (64, 32), 32, "adam", 10),
    "wide": Workload(10_240, 784, (512, 256), 256, "adam", 2),
}
#: Of like size but with awkward shapes, such as a last batch that is smaller.
OTHER_SHAPES = {
    "like tiny-batch": Workload(811, 87, (43, 13), 17, "sgd", 100),
    "like default": Workload(17_389, 23, (90,), 190, "adam", 20),
    "like medium": Workload(18_211, 91, (140, 55), 210, "adam", 10),
    "like small-batch": Workload(7_013, 41, (57, 35), 29, "adam", 10),
    "like wide": Workload(9_001, 701, (450, 300), 250, "adam", 2),
}
