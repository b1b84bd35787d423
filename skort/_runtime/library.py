"""Importing onnxruntime, with its telemetry off, and checking the installation."""

from __future__ import annotations

import os
import warnings
from functools import cache
from importlib import metadata

# Only this variable, read when the runtime starts, fully stops the upload.
_TELEMETRY_OFF = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"

import onnxruntime as ort  # noqa: E402

if _TELEMETRY_OFF:
    ort.disable_telemetry_events()  # for a runtime that was imported before skort

__all__ = ["installed_builds", "ort", "warn_of_mixed_builds"]

_BUILDS = [
    f"onnxruntime{suffix}"
    for suffix in (
        "",
        "-gpu",
        "-training",
        "-training-cpu",
        "-directml",
        "-openvino",
        "-qnn",
        "-rocm",
        "-migraphx",
        "-cann",
        "-silicon",
        "-azure",
        "-webgpu",
    )
]


def installed_builds() -> dict[str, str]:
    """Return the version of each installed distribution of onnxruntime."""
    return {
        name: found.version
        for name in _BUILDS
        for found in metadata.distributions(name=name)
    }


@cache
def warn_of_mixed_builds() -> None:
    """Warn, once, if several builds have written into the `onnxruntime` folder."""
    builds = installed_builds()
    if len(builds) > 1:
        warnings.warn(
            f"{' and '.join(builds)} are installed together and overwrite each other's "
            f"files. Run `pip uninstall -y {' '.join(builds)}`, then install only the "
            "one that you need.",
            RuntimeWarning,
            stacklevel=2,
        )
