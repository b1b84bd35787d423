"""Compare the tabular estimators with gradient boosting on raw tables.

Run `python -m benchmarks.tabular`. It needs the `bench` extra, and prints Markdown.
Every library has its default settings and one thread. Seconds are processor time.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import skort
from benchmarks import rivals, tables
from benchmarks.measure import Figure, print_table
from benchmarks.recipe import significant
from benchmarks.scale import _in_new_process, _megabytes

#: One split of a small table says little, so it gets several.
SMALL_TABLE_ROWS, SMALL_TABLE_SPLITS = 2_000, 2
LARGE_ROWS = 300_000


def ours(
    train: pd.DataFrame, test: pd.DataFrame, classify: bool, seed: int
) -> rivals.Prepared:
    kind = skort.ORTTabularClassifier if classify else skort.ORTTabularRegressor
    return kind(random_state=seed, n_threads=1), train, test


MODELS = {"skort": ours, "boosting": rivals.boosting, "CatBoost": rivals.cat_boost}


def measure(name: str, table: tables.Table, classify: bool) -> tuple[float, float]:
    """Return a model's test error and its fit's seconds, as means over the splits."""
    is_large = table == tables.RAW_LARGE
    X, y = table.raw(2 * LARGE_ROWS if is_large else tables.MAX_ROWS)
    runs = []
    for seed in range(SMALL_TABLE_SPLITS if len(y) < SMALL_TABLE_ROWS else 1):
        train, test, y_train, y_test = train_test_split(
            X,
            y,
            train_size=LARGE_ROWS if is_large else 1 - tables.TEST_SHARE,
            random_state=seed,
            stratify=y if classify else None,
        )
        model, train, test = MODELS[name](train, test, classify, seed)
        with threadpool_limits(1):
            start = time.process_time()
            model.fit(train, y_train)
            seconds = time.process_time() - start
            if classify:
                error = log_loss(y_test, model.predict_proba(test))
            else:
                error = root_mean_squared_error(y_test, model.predict(test))
        runs.append((error, seconds))
    return tuple(np.mean(runs, axis=0))
