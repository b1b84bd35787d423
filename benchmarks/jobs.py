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
from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

from benchmarks.measure import Figure, duration, print_table
from benchmarks.scripts import COMMON, OTHERS, Job

JOBS = {job.__name__: job for job in (*COMMON, *OTHERS)}
#: skort's ways to run. The first finds its cache empty, and fills it for the others.
WAYS = "empty cache", "warm cache", "`python -m skort`"
#: For the first two: the targets of the common jobs' geometric mean, and of each one.
TARGETS = (2.2, 1.0), (2.7, 1.2)


class Library:
    """Imports an estimator when a job asks for it."""

    def __init__(self, name: str) -> None:
        self._is_skort = name == "skort"

    def __getattr__(self, name: str) -> Any:
        if self._is_skort:
            return getattr(importlib.import_module("skort"), f"ORT{name}")
        module = "neural_network" if name.startswith("MLP") else "linear_model"
        return getattr(importlib.import_module(f"sklearn.{module}"), name)


def run(job: Job, library: str, cache: str, *launcher: str) -> list[float]:
    """Return the job's seconds and its score."""
    arguments = "-m", "benchmarks.jobs", job.__name__, "--here", library
    settings = {"SKORT_CACHE_DIR": cache, "PYTHONWARNINGS": "ignore"}
    command = sys.executable, *launcher, *arguments
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def rows(jobs: list[Job], rounds: int, found: list[list[float]]) -> Iterator[list[str]]:
    """Yield each job's cells, and add its speed-ups to `found`."""
    for job in jobs:
        runs: list[list[list[float]]] = [[], [], [], []]
        for i in range(rounds):
            with tempfile.TemporaryDirectory() as cache:
                for results, library in zip(runs, ("sklearn", "skort", "skort")):
                    results.append(run(job, library, cache))
                if not i:
                    runs[3].append(run(job, "sklearn", cache, "-m", "skort"))
        theirs, *ours = ([seconds for seconds, _ in results] for results in runs)
        found.append([median(theirs) / median(times) for times in ours])
        cells = [f"{x:.2f} ({duration(times)})" for x, times in zip(found[-1], ours)]
        scores = dict.fromkeys(f"{results[0][1]:.3f}" for results in runs)
        yield [job.__doc__ or "", duration(theirs), *cells, " and ".join(scores)]


def summary(speed_ups: list[list[float]]) -> Iterator[Figure]:
    for way, found, targets in zip(WAYS, zip(*speed_ups), (*TARGETS, (None, None))):
        mean, worst = geometric_mean(found), COMMON[found.index(min(found))].__name__
        yield Figure(f"{way}: geometric mean", mean, at_least=targets[0])
        yield Figure(f"{way}: the least", min(found), worst, at_least=targets[1])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--rounds", type=int, help="3 for the common jobs, else 1")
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
    header = ["job", "scikit-learn", *WAYS, "score"]
    for title, group, rounds in ("Common jobs", COMMON, 3), ("Other jobs", OTHERS, 1):
        found: list[list[float]] = []
        if jobs := [job for job in group if job in chosen]:
            print_table(title, header, rows(jobs, options.rounds or rounds, found))
        if jobs == COMMON:
            columns = ["", "measured", "target", "met", "detail"]
            print_table("Their speed-up", columns, (x.cells() for x in summary(found)))


if __name__ == "__main__":
    main()
