"""A pytest plugin that writes to counts.json where the calls of a run trained."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from skort._switch import patch

COUNTS = Counter()


def pytest_configure():
    # Not on import, since the search for doctests imports this file too.
    patch._report = lambda model, reason: COUNTS.update([reason or "skort"])
    np.random.seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    np.random.seed(0)  # many of the tests leave `random_state` out


def pytest_sessionfinish():
    Path("counts.json").write_text(json.dumps(COUNTS))
