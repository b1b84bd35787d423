"""Timing on a noisy machine, and reporting figures beside their targets."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import NamedTuple

#: Long enough for the idle threads of BLAS and of onnxruntime to stop spinning.
PAUSE = 0.2


def seconds(function: Callable[[], object]) -> float:
    time.sleep(PAUSE)
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def alternate(*functions: Callable[[], object], rounds: int = 5) -> list[list[float]]:
    """Warm each function up, time them in turn, and return each one's times."""
    for function in functions:
        function()
    times = [[seconds(function) for function in functions] for _ in range(rounds)]
    return [list(column) for column in zip(*times)]


def ratio(numerators: list[float], denominators: list[float]) -> float:
    """Return the ratio of the median times, which are those that a table shows."""
    return median(numerators) / median(denominators)


def repeated(function: Callable[[], object], n: int) -> Callable[[], None]:
    def run() -> None:
        for _ in range(n):
            function()

    return run


def duration(times: list[float], n_calls: int = 1) -> str:
    value = median(times) / n_calls
    if value >= 1:
        return f"{value:.2f} s"
    return f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.0f} µs"


class Figure(NamedTuple):
    name: str
    value: float
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "x"

    def cells(self) -> list[str]:
        target = met = ""
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", _verdict(self.value >= self.at_least)
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:.4g}", _verdict(self.value <= self.at_most)
        digits = 2 if self.unit == "x" else 0
        return [
            self.name,
            f"{self.value:.{digits}f} {self.unit}",
            target,
            met,
            self.detail,
        ]


def _verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    """Print Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n")
    print("|", " | ".join(header), "|")
    print("|", " | ".join("---" for _ in header), "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
