"""What generating and compiling the kernels costs a first fit."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from statistics import median

from benchmarks.measure import Figure

_SCRIPT = """
import time, numpy, skort
from skort._engines.fused import arguments

def timed(*signature, compile=arguments._compiled):
    start = time.perf_counter()
    function = compile(*signature)
    times.append(time.perf_counter() - start)
    return function

times, arguments._compiled = [], timed
X = numpy.random.default_rng(0).normal(size=(200, 20))
skort.{estimator}(max_iter=1).fit(X, X[:, 0] > 0)
print(sum(times))
"""


def _seconds(estimator: str, cache: str) -> float:
    command = [sys.executable, "-c", _SCRIPT.format(estimator=estimator)]
    variables = os.environ | {"SKORT_CACHE_DIR": cache}
    return float(subprocess.check_output(command, env=variables))


def compiling() -> Iterator[Figure]:
    """Generating and compiling a first fit's kernels, with an empty cache."""
    for name, limit in (("ORTSGDClassifier", 50), ("ORTMLPRegressor", 200)):
        runs = []
        for _ in range(5):
            with tempfile.TemporaryDirectory() as cache:
                runs.append([1e3 * _seconds(name, cache) for _ in range(2)])
        cold, warm = map(median, zip(*runs))
        detail = f"{warm:.0f} ms from the cache"
        yield Figure(f"`{name}`", cold, detail, at_most=limit, unit="ms")
