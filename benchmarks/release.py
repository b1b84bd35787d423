"""This checkout against an earlier commit: `python -m benchmarks.release [COMMIT]`.

Each has a process of its own, and they take turns. The commit is the last release by
default, and is built in a temporary folder.
"""

from __future__ import annotations

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.measure import Figure, alternate, duration, print_table, ratio
from benchmarks.workloads import OTHER_SHAPES, WORKLOADS, regression

RELEASE = "dc7921c"
ROOT = Path(__file__).parents[1]
TARGETS = {
    "tiny-batch": (1.2, 1.2),
    "default": (1.6, 1.4),
    "medium": (1.1, 1.1),
    "small-batch": (1.2, 1.2),
    "wide": (1, 1),
}
_PREDICT = """
import pickle, time, numpy, sklearn.neural_network
start = time.perf_counter()
with open({path!r}, "rb") as file:
    model = pickle.load(file)
model.predict(numpy.zeros((1, model.n_features_in_)))
print(time.perf_counter() - start)
"""
_data = cache(regression)


def fit(name: str, dtype: str) -> None:
    import skort

    workload = (WORKLOADS | OTHER_SHAPES)[name]
    X, y, _, _ = _data(workload.n_rows, workload.n_features, dtype)
    skort.ORTMLPRegressor(**workload.settings).fit(X, y)


def random_architectures() -> list[float]:
    """Return the seconds of 20 small fits, each of new widths, after 20 others."""
    import skort

    generator, times = np.random.default_rng(0), []
    X, y, _, _ = _data(200, 20, "float64")
    for _ in range(40):
        widths = generator.integers(8, 200, size=generator.integers(1, 4)).tolist()
        start = time.perf_counter()
        skort.ORTMLPRegressor(hidden_layer_sizes=widths, max_iter=1).fit(X, y)
        times.append(time.perf_counter() - start)
    return times[20:]


class _Checkout:
    """Calls this module's functions in a process that imports skort from a folder."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._options = {
            "cwd": folder,
            "env": os.environ | {"PYTHONPATH": folder, "SKORT_CACHE_DIR": cache},
        }
        self._cache = cache
        command = [sys.executable, "-m", "benchmarks.release", "--serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, **pipes, **self._options)

    def call(self, *request: str) -> list[float]:
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def first_prediction(self) -> float:
        shutil.rmtree(self._cache, ignore_errors=True)
        path = ROOT / "tests/data/pickles/format_2/ORTMLPRegressor.pickle"
        command = [sys.executable, "-c", _PREDICT.format(path=str(path))]
        return float(subprocess.check_output(command, **self._options))


def _serve() -> None:
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
        sys.stdout.flush()


def _figures(*both: _Checkout) -> Iterator[Figure]:
    old, new = (x.call("random_architectures") for x in both)
    extra = 1e3 * median(np.subtract(new, old))
    name, detail = "other widths: more time", f"{duration(old)} to {duration(new)}"
    yield Figure(name, extra, detail, at_most=5, unit="ms")
    for name in WORKLOADS | OTHER_SHAPES:
        targets = TARGETS[name.removeprefix("like ")]
        for dtype, target in zip(("float32", "float64"), targets):
            old, new = alternate(*(partial(x.call, "fit", name, dtype) for x in both))
            detail = f"{duration(old)} to {duration(new)}"
            yield Figure(f"{name}, {dtype}", ratio(old, new), detail, at_least=target)
    old, new = zip(*([x.first_prediction() for x in both] for _ in range(7)))
    name = "loading a pickle and predicting a row, with an empty cache"
    yield Figure(name, ratio(old, new), f"{duration(old)} to {duration(new)}", 1)


def main(commit: str = RELEASE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        old, archive = Path(folder, "old"), Path(folder, "old.tar")
        subprocess.check_call(["git", "archive", "-o", archive, commit], cwd=ROOT)
        shutil.unpack_archive(archive, old)
        shutil.copytree(ROOT / "benchmarks", old / "benchmarks", dirs_exist_ok=True)
        subprocess.check_call([sys.executable, old / "native" / "build.py"])
        both = [_Checkout(x, Path(folder, f"{x.name} cache")) for x in (old, ROOT)]
        with both[0].process, both[1].process:
            header = ["", "measured", "target", "met", "detail"]
            rows = (figure.cells() for figure in _figures(*both))
            print_table(f"Speed-up over {commit}", header, rows)


if __name__ == "__main__":
    _serve() if sys.argv[1:] == ["--serve"] else main(*sys.argv[1:])
