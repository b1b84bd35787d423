"""PyTorch, skorch and JAX on the five float32 workloads: `make bench-peers`.

All train the same architecture, batches, epochs and solver, with their own
initialisation. The peers skip the L2 penalty and all checks of the input, and JAX drops
a last batch that is not full, which these workloads do not have.
"""

from __future__ import annotations

import os
import platform
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import skorch
import torch
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPRegressor

import skort
from benchmarks.measure import alternate, print_table, ratio
from benchmarks.workloads import WORKLOADS, Workload

RATE, MOMENTUM, BETA_1, BETA_2, EPSILON = 1e-3, 0.9, 0.9, 0.999, 1e-8
#: Holds skort and JAX to AVX2. scikit-learn stays as it is.
AVX2 = {
    "SKORT_ISA": "avx2",
    # YNNPACK ignores the limit, and would multiply matrices with AVX-512.
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type=",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

Predict = Callable[[np.ndarray], Any]


def _layer_shapes(w: Workload) -> list[tuple[int, int]]:
    return list(pairwise([w.n_features, *w.hidden, 1]))


def fit_estimator(cls: type, w: Workload, X: np.ndarray, y: np.ndarray) -> Predict:
    return cls(**w.settings).fit(X, y).predict


class _HalfSquaredError(torch.nn.MSELoss):
    def forward(self, input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return super().forward(input, target) / 2


def _torch_parts(w: Workload) -> tuple[torch.nn.Module, Any]:
    torch.manual_seed(0)
    layers = [
        x for s in _layer_shapes(w) for x in (torch.nn.Linear(*s), torch.nn.ReLU())
    ]
    nesterov = partial(torch.optim.SGD, momentum=MOMENTUM, nesterov=True)
    adam = partial(torch.optim.Adam, fused=True)
    return torch.nn.Sequential(*layers[:-1]), adam if w.solver == "adam" else nesterov


def fit_torch(w: Workload, X: np.ndarray, y: np.ndarray) -> Predict:
    module, make_optimizer = _torch_parts(w)
    optimizer, loss = make_optimizer(module.parameters(), lr=RATE), _HalfSquaredError()
    features, targets = torch.from_numpy(X), torch.from_numpy(y[:, None])
    for _ in range(w.epochs):
        for rows in torch.randperm(len(X)).split(w.batch_size):
            optimizer.zero_grad()
            loss(module(features[rows]), targets[rows]).backward()
            optimizer.step()
    return lambda X: module(torch.from_numpy(X)).detach().numpy()


def fit_skorch(w: Workload, X: np.ndarray, y: np.ndarray) -> Predict:
    module, optimizer = _torch_parts(w)
    net = skorch.NeuralNetRegressor(
        module,
        criterion=_HalfSquaredError,
        optimizer=optimizer,
        lr=RATE,
        max_epochs=w.epochs,
        batch_size=w.batch_size,
        train_split=None,
        iterator_train__shuffle=True,
        verbose=0,
    )
    return net.fit(X, y[:, None]).predict


def _jax_forward(layers: Any, X: Any) -> Any:
    for i, (coef, intercept) in enumerate(layers):
        X = (jax.nn.relu(X) if i else X) @ coef + intercept
    return X[:, 0]


@partial(jax.jit, static_argnums=0)
def _jax_epoch(solver: str, state: Any, X: Any, y: Any, batches: Any) -> Any:
    def loss(layers: Any, rows: Any) -> Any:
        return jnp.mean((_jax_forward(layers, X[rows]) - y[rows]) ** 2) / 2

    def step(state: Any, rows: Any) -> tuple[Any, None]:
        layers, m, v, t = state
        g, each = jax.grad(loss)(layers, rows), jax.tree.map
        if solver == "adam":
            m = each(lambda m, g: BETA_1 * m + (1 - BETA_1) * g, m, g)
            v = each(lambda v, g: BETA_2 * v + (1 - BETA_2) * g * g, v, g)
            rate = RATE * jnp.sqrt(1 - BETA_2**t) / (1 - BETA_1**t)
            delta = each(lambda m, v: -rate * m / (jnp.sqrt(v) + EPSILON), m, v)
        else:
            m = each(lambda m, g: MOMENTUM * m - RATE * g, m, g)
            delta = each(lambda m, g: MOMENTUM * m - RATE * g, m, g)
        return (each(jnp.add, layers, delta), m, v, t + 1), None

    return jax.lax.scan(step, state, batches)[0]


def fit_jax(w: Workload, X: np.ndarray, y: np.ndarray, first: bool = False) -> Predict:
    if first:
        jax.clear_caches()
    generator = np.random.default_rng(0)
    layers = [
        [
            (generator.uniform(-1, 1, size) * np.sqrt(6 / sum(shape))).astype(
                np.float32
            )
            for size in (shape, shape[1])
        ]
        for shape in _layer_shapes(w)
    ]
    zeros = jax.tree.map(np.zeros_like, layers)
    state, features, targets = jax.device_put(
        ((layers, zeros, zeros, np.float32(1)), X, y)
    )
    for _ in range(w.epochs):
        order = generator.permutation(len(X))[: len(X) // w.batch_size * w.batch_size]
        batches = order.reshape(-1, w.batch_size)
        state = _jax_epoch(w.solver, state, features, targets, batches)
    return partial(_jax_forward, jax.block_until_ready(state)[0])


LIBRARIES: dict[str, Callable[..., Predict]] = {
    "scikit-learn": partial(fit_estimator, MLPRegressor),
    "skort": partial(fit_estimator, skort.ORTMLPRegressor),
    "PyTorch": fit_torch,
    "skorch": fit_skorch,
    "JAX, first fit": partial(fit_jax, first=True),
    "JAX, compiled": fit_jax,
}


def numpy_flops(size: int = 2048) -> float:
    matrix = np.ones((size, size), np.float32)
    (times,) = alternate(lambda: matrix @ matrix, rounds=10)
    return 2 * size**3 / min(times)


def product_flops(w: Workload) -> float:
    """Count each layer's forward product and two backward ones; the first has one."""
    sizes = [m * n for m, n in _layer_shapes(w)]
    return 2 * (3 * sum(sizes) - sizes[0]) * w.n_rows * w.epochs


def _rows(libraries: list[str], flops: float) -> Iterator[list[str]]:
    for name, w in WORKLOADS.items():
        X, y, X_test, y_test = w.data()
        fits = [partial(LIBRARIES[library], w, X, y) for library in libraries]
        times = alternate(*fits, rounds=3)
        cells = [
            f"{ratio(times[0], own):.2f} ({r2_score(y_test, fit()(X_test)):.2f})"
            for fit, own in zip(fits, times)
        ]
        yield [name, *cells, f"{product_flops(w) / median(times[1]) / flops:.0%}"]


def main() -> None:
    warnings.simplefilter("ignore")
    flops, is_held = numpy_flops(), "SKORT_ISA" in os.environ
    libraries = (
        ["scikit-learn", "skort", "JAX, compiled"] if is_held else list(LIBRARIES)
    )
    print(
        f"torch {torch.__version__}, skorch {skorch.__version__}, jax {jax.__version__}"
    )
    print(f"numpy multiplies large float32 matrices at {flops / 1e9:.0f} GFLOP/s.")
    title = "Speed-up over scikit-learn (and test R²)" + is_held * ", on AVX2"
    print_table(
        title, ["", *libraries, "skort's FLOP/s over numpy's"], _rows(libraries, flops)
    )
    if not is_held and platform.machine() == "x86_64":
        subprocess.run(
            [sys.executable, "-m", __spec__.name], env=os.environ | AVX2, check=True
        )


if __name__ == "__main__":
    main()
