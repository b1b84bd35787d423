"""Time whole jobs, each in new processes, and print them as Markdown tables.

A job's time has reading its data and importing skort, but not starting Python and
importing scikit-learn and pandas.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean, median
from typing import Any

from benchmarks.measure import Figure, duration, print_table
from benchmarks.scripts import COMMON, OTHERS, Job

JOBS = {job.__name__: job for job in (*COMMON, *OTHERS)}
THEIRS, EMPTY, WARM, SWITCH = "scikit-learn", "empty cache", "warm cache", "the switch"
#: A group's jobs, and how many processes run each in each way.
GROUPS = {
    "Common jobs": (COMMON, {THEIRS: 3, EMPTY: 1, WARM: 3, SWITCH: 1}),
    "Other jobs": (OTHERS, {THEIRS: 1, EMPTY: 1, WARM: 1}),
}
#: Of the common jobs' geometric mean, and of each one.
TARGETS = {EMPTY: (2.2, 1.0), WARM: (2.7, 1.2), SWITCH: (None, None)}


class Library:
    """Imports an estimator when a job asks for it."""

    def __init__(self, name: str) -> None:
        self._is_skort = name == "skort"

    def __getattr__(self, name: str) -> Any:
        if self._is_skort:
            return getattr(importlib.import_module("skort"), f"ORT{name}")
        module = "neural_network" if name.startswith("MLP") else "linear_model"
        return getattr(importlib.import_module(f"sklearn.{module}"), name)


def run(job: Job, way: str, cache: str) -> list[float]:
    """Return the job's seconds and its score."""
    library = "skort" if way in (EMPTY, WARM) else "sklearn"
    command = [sys.executable, *["-m", "skort"] * (way == SWITCH)]
    command += ["-m", "benchmarks.jobs", job.__name__, "--here", library]
    settings = {"SKORT_CACHE_DIR": cache, "PYTHONWARNINGS": "ignore"}
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def row(job: Job, counts: dict[str, int], found: dict[str, list[float]]) -> list[str]:
    """Return the job's cells, and add its speed-ups to `found`."""
    times: dict[str, list[float]] = {way: [] for way in counts}
    scores = {}
    with tempfile.TemporaryDirectory() as caches:
        for i, way in product(range(max(counts.values())), counts):
            if i < counts[way]:  # the first run with an empty cache warms it
                cache = os.path.join(caches, str(i if way == EMPTY else 0))
                seconds, scores[way] = run(job, way, cache)
                times[way].append(seconds)
    cells = [job.__doc__ or "", duration(theirs := times.pop(THEIRS))]
    for way, ours in times.items():
        found[way].append(median(theirs) / median(ours))
        cells.append(f"{found[way][-1]:.1f} ({duration(ours)})")
    return [*cells, " and ".join(dict.fromkeys(f"{x:.3f}" for x in scores.values()))]


def summary(found: dict[str, list[float]]) -> Iterator[Figure]:
    for way, speed_ups in found.items():
        least, (of_mean, of_each) = min(speed_ups), TARGETS[way]
        yield Figure(f"{way}: geometric mean", geometric_mean(speed_ups), "", of_mean)
        worst = COMMON[speed_ups.index(least)].__name__
        yield Figure(f"{way}: the least", least, worst, of_each)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--rounds", type=int, help="run each job so often in each way")
    parser.add_argument(
        "--here", choices=["sklearn", "skort"], help="run them once, in this process"
    )
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    chosen = [JOBS[name] for name in options.jobs or JOBS]
    if options.here:
        for job in chosen:
            start = time.perf_counter()
            score = float(job(Library(options.here)))
            print(json.dumps([time.perf_counter() - start, score]))
        return
    for title, (group, counts) in GROUPS.items():
        if options.rounds:
            counts = dict.fromkeys((THEIRS, *TARGETS), options.rounds)
        found: dict[str, list[float]] = defaultdict(list)
        if jobs := [job for job in group if job in chosen]:
            rows = (row(job, counts, found) for job in jobs)
            print_table(title, ["job", *counts, "score"], rows)
        if jobs == COMMON:
            columns = ["", "measured", "target", "met", "detail"]
            print_table("Their speed-up", columns, (x.cells() for x in summary(found)))


if __name__ == "__main__":
    main()
