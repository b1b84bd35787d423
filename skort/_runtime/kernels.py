"""Loading what the fused engine needs: skort's operator library, and LLVM."""

from __future__ import annotations

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

from skort._runtime import jit
from skort._runtime.warning import warn

DOMAIN, OPERATOR = "skort", "RunPlan"

_PATH = Path(__file__).with_name("kernels.bin")


@cache
def _library() -> ctypes.CDLL:
    """Load it for good: onnxruntime would unload it with the last session."""
    return ctypes.CDLL(str(_PATH))


def failure() -> str | None:
    """Return why the fused engine can't run, if it can't."""
    try:
        library = _library()
    except OSError as error:
        return f"skort's operator library can't be loaded ({error}). Reinstall skort."
    try:
        jit.start(library)
    except (ImportError, OSError) as error:
        return f"skort can't compile kernels with llvmlite ({error})."
    return None


@cache
def is_available() -> bool:
    """Return whether the fused engine can run, with one warning if not."""
    if reason := failure():
        warn(
            f"{reason} Until that is mended it uses the slower standard engine.",
            RuntimeWarning,
        )
    return not reason


def instruction_set() -> str:
    return failure() or jit.target().name


def register(options: Any) -> None:
    options.register_custom_ops_library(str(_PATH))
