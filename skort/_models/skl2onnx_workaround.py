"""Lets skl2onnx load beside scikit-learn 1.10, whether skort or the user imports it.

skl2onnx 1.20 imports two classes that scikit-learn 1.10 has removed, to use them as
keys of its tables. Empty classes stand in for them while it loads.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import sklearn

from skort._runtime.import_hook import AroundImport

_REMOVED = "PassiveAggressiveClassifier", "PassiveAggressiveRegressor"


@contextmanager
def _stand_ins() -> Iterator[None]:
    from sklearn import linear_model

    missing = [name for name in _REMOVED if not hasattr(linear_model, name)]
    vars(linear_model).update({name: type(name, (), {}) for name in missing})
    try:
        yield
    finally:
        for name in missing:
            delattr(linear_model, name)


if not sklearn.__version__.startswith(("1.8.", "1.9.")):
    sys.meta_path.insert(0, AroundImport(["skl2onnx"], _stand_ins))
