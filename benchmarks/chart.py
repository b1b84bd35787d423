"""Draw docs/performance.png from the networks' speed-ups in docs/performance.md."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROW = re.compile(r"^\| ([\w-]+) \| ([\d.]+) \(.*\| ([\d.]+) \(", re.MULTILINE)


def main() -> None:
    names, *speed_ups = zip(*_ROW.findall(PAGE.read_text()))
    places = np.arange(len(names))
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for offset, dtype, values in zip((-0.2, 0.2), ("float32", "float64"), speed_ups):
        bars = axes.bar(places + offset, np.array(values, float), 0.4, label=dtype)
        axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(places, names)
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="scikit-learn")
    axes.set_ylabel("speed-up of a whole fit")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=120)


if __name__ == "__main__":
    main()
