"""Importing skl2onnx. That is slow, so import this module only where it is used."""

from __future__ import annotations

import skort._models.skl2onnx_workaround  # noqa: F401

# isort: split
import skl2onnx
from skl2onnx.common import _registration as registration
from skl2onnx.common import data_types, exceptions

__all__ = ["data_types", "exceptions", "registration", "skl2onnx"]
