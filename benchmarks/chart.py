"""Draw docs/performance.png from the first table of docs/performance.md."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROW = re.compile(r"^\| ([\w-]+), (float\d\d) \| ([\d.]+) x \|", re.MULTILINE)


def main() -> None:
    speed_ups: dict[str, dict[str, float]] = {}
    for name, dtype, value in _ROW.findall(PAGE.read_text()):
        speed_ups.setdefault(dtype, {}).setdefault(name, float(value))
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for offset, (dtype, values) in zip((-0.2, 0.2), speed_ups.items()):
        places = np.arange(len(values))
        bars = axes.bar(places + offset, list(values.values()), 0.4, label=dtype)
        axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(places, list(values))
    axes.axhline(1, color="black", linestyle="--", linewidth=1, label="scikit-learn")
    axes.set_ylabel("speed-up of a whole fit")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(PAGE.with_suffix(".png"), dpi=120)


if __name__ == "__main__":
    main()
