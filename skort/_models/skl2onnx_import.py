"""Importing skl2onnx. That is slow, so import this module only where it is used.

skl2onnx 1.20 imports two classes that scikit-learn 1.10 has removed, to use them as
keys of its tables. Empty classes stand in for them while it loads.
"""

from __future__ import annotations

from sklearn import linear_model

_missing = [
    name
    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor")
    if not hasattr(linear_model, name)
]
vars(linear_model).update({name: type(name, (), {}) for name in _missing})
try:
    import skl2onnx
    from skl2onnx.common import _registration as registration
    from skl2onnx.common import data_types, exceptions
finally:
    for _name in _missing:
        delattr(linear_model, _name)

__all__ = ["data_types", "exceptions", "registration", "skl2onnx"]
