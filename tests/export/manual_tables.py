"""The calls in the tables of docs/exports.md, as estimators."""

import re
from pathlib import Path

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.utils import all_estimators

_PAGE = (Path(__file__).parents[2] / "docs" / "exports.md").read_text("utf-8")
_NAMES = {"np": np, **dict(all_estimators())}


def _rows(heading):
    section = _PAGE.partition(f"\n## {heading}\n")[2].partition("\n#")[0]
    return re.findall(r"^\| (.*?) \| (`.*) \|$", section, re.MULTILINE)


def _calls(cell):
    return re.findall("`(.*?)`", cell)


#: The calls that export, by kind.
EXPORTS = {kind: _calls(cell) for kind, cell in _rows("What exports")}
REFUSED, REMEDIES = (
    sorted({call for cell in side for call in _calls(cell)})
    for side in zip(*_rows("What doesn't export"))
)


def build(call, model=None):
    return eval(call, {**_NAMES, "model": model})
