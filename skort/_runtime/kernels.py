"""Loading skort's operator library, which is built from native/."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from pathlib import Path
from typing import Any

from skort._runtime.warning import warn

DOMAIN, OPERATOR = "skort", "RunPlan"

_PATH = Path(__file__).with_name("kernels.bin")
_LIMITS = ("", "avx512", "avx2", "baseline")


@cache
def _library() -> ctypes.CDLL:
    """Load it for good: onnxruntime would unload it with the last session."""
    if (limit := os.environ.get("SKORT_ISA", "")) not in _LIMITS:
        raise ValueError(f"SKORT_ISA must be one of {_LIMITS[1:]}. Got {limit!r}.")
    library = ctypes.CDLL(str(_PATH))
    library.skort_instruction_set.restype = ctypes.c_char_p
    return library


def failure() -> str | None:
    """Return why the library can't be loaded, if it can't."""
    try:
        _library()
    except OSError as error:
        return f"skort's operator library can't be loaded ({error}). Reinstall skort."
    return None


@cache
def is_available() -> bool:
    """Return whether the library loads, with one warning if not."""
    if reason := failure():
        warn(f"{reason} Until then it uses the slower standard engine.", RuntimeWarning)
    return not reason


def instruction_set() -> str:
    return failure() or _library().skort_instruction_set().decode()


def register(options: Any) -> None:
    if reason := failure():
        raise ValueError(f"engine='fused' is not available: {reason}")
    options.register_custom_ops_library(str(_PATH))
