"""`python -m skort` compares both libraries' MLPs on the digits data."""

from __future__ import annotations

import time
import warnings
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from skort._estimators.public.mlp import ORTMLPClassifier
from skort._runtime.kernels import instruction_set


def _timed_fit(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    time.sleep(0.2)  # until the other library's threads stop spinning
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def demo() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    settings: dict[str, Any] = {"batch_size": 32, "max_iter": 50, "random_state": 0}
    print(f"Digits, {len(X)} training rows, float32, {settings}\n")
    print(f"{'':18}{'first fit':>10}{'next fit':>10}{'test accuracy':>15}")
    times = []
    for model in (MLPClassifier(**settings), ORTMLPClassifier(**settings)):
        first, later = (_timed_fit(model, X, y) for _ in range(2))
        name, score = type(model).__name__, model.score(X_test, y_test)
        print(f"{name:18}{first:8.2f} s{later:8.2f} s{score:15.3f}")
        times.append(later)
    print(f"\nskort trained on the {model.engine_} engine ({instruction_set()}).")
    print(f"Its speed-up: {times[0] / times[1]:.1f} times.")
    print("Its first fit in a process also plans the step, and compiles it once.")
