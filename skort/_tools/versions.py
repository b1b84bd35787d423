"""What a bug report needs to say of the installation."""

from __future__ import annotations

import os
import platform
from importlib import metadata

from skort._runtime.gradient_builder import has_gradient_builder
from skort._runtime.kernels import instruction_set
from skort._runtime.library import installed_builds, ort
from skort._runtime.threads import allowed_threads
from skort._version import __version__

_PACKAGES = (
    "scikit-learn",
    "numpy",
    "scipy",
    "onnx",
    "skl2onnx",
    "llvmlite",
    "protobuf",
    "pandas",
)


def show_versions() -> None:
    """Print the packages, the runtime, the kernels' instruction set and thread limits.

    Examples
    --------
    >>> import skort
    >>> skort.show_versions()  # doctest: +ELLIPSIS
    System...
    """
    builds = [f"{name} {version}" for name, version in installed_builds().items()]
    sections = {
        "System": {
            "python": platform.python_version(),
            "platform": platform.platform(),
        },
        "Packages": {"skort": __version__, **{x: _version(x) for x in _PACKAGES}},
        "Runtime": {
            "onnxruntime": ort.__version__,
            "build": ", ".join(builds) or "unknown",
            "providers": ", ".join(ort.get_available_providers()),
            "fused kernels": instruction_set(),
            "gradient builder": "yes" if has_gradient_builder() else "no",
        },
        "Threads": {
            "logical CPUs": str(os.cpu_count()),
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "not set"),
            "allowed": str(allowed_threads()),
        },
    }
    for title, entries in sections.items():
        print(title)
        for name, value in entries.items():
            print(f"{name:>18}: {value}")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
