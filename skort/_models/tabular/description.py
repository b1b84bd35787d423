"""What a fitted encoding says of its columns, to users and to an export's clients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from skort._models.tabular.columns import DATES, DURATIONS
from skort._models.tabular.features import Encoding


def column_records(encoding: Encoding, names: Sequence[Any]) -> list[dict[str, Any]]:
    """Return `columns_`."""
    levels = _levels(encoding)
    return [
        {
            "name": name,
            "kind": _kind(encoding, k, levels),
            "format": _format(encoding, k),
            "time_zone": reading["time_zone"],
            "n_levels": len(levels[k]) if k in levels else None,
            "missing_words": list(reading["words"]) or None,
            "reason": encoding["ignored"].get(k),
        }
        for k, (name, reading) in enumerate(zip(names, encoding["readings"]))
    ]


def column_metadata(encoding: Encoding) -> list[dict[str, Any]]:
    """Return what a client needs to feed each column and to check a request."""
    levels, ranges = _levels(encoding), {}
    for x in encoding["quantities"]:
        if x["period"] is None:
            ends = x["low"], x["high"], *x["edges"].tolist()
            ranges[x["column"]] = [min(ends) * x["unit"], max(ends) * x["unit"]]
    entries = []
    for k, reading in enumerate(encoding["readings"]):
        entry = {
            "kind": _kind(encoding, k, levels),
            "levels": [x for x in levels[k] if _is_json(x)] if k in levels else None,
            "range": ranges.get(k),
            "parsed_from": _format(encoding, k),
            "unit": "seconds" if reading["holds"] in (DATES, DURATIONS) else None,
            "time_zone": reading["time_zone"],
        }
        entries.append({key: x for key, x in entry.items() if x is not None})
    return entries


def _levels(encoding: Encoding) -> dict[int, list[Any]]:
    return {
        x["column"]: [level for level in x["levels"] if level is not None]
        for x in encoding["categories"]
    }


def _kind(encoding: Encoding, k: int, levels: dict[int, list[Any]]) -> str:
    if k in encoding["ignored"]:
        return "ignored"
    return "categories" if k in levels else encoding["readings"][k]["holds"]


def _format(encoding: Encoding, k: int) -> str | None:
    reading = encoding["readings"][k]
    return reading["format"] and f"{reading['format']} {reading['unit']}".rstrip()


def _is_json(level: Any) -> bool:
    return not isinstance(level, float) or np.isfinite(level).item()
