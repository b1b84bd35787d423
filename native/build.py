"""Compiles the operator library. `python native/build.py --help` lists the options."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
#: Within the package. Python does not import it, so every system has the same name.
LIBRARY = Path("skort", "_runtime", "kernels.bin")
#: PyPI's package of Zig, which holds Clang and the C++ library for every target.
ZIGLANG = "ziglang>=0.17,<0.18"

# Left to itself, Zig compiles for this very processor, and keeps debugging symbols.
_ZIG = [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline", "-s"]
_FLAGS = [
    *("-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"),
    *("-fno-math-errno", "-Wall", "-Wextra"),
]


def requirements() -> list[str]:
    """Return the packages that `build` needs on this machine."""
    return [] if _system_compiler() else [ZIGLANG]


def build(library: Path, flags: Sequence[str] = (), target: str | None = None) -> None:
    """Compile and link. `flags`, and then `$CXXFLAGS`, override the usual ones."""
    compiler = [*_ZIG, "-target", target] if target else _system_compiler() or _ZIG
    command = [*compiler, *_FLAGS, *flags, *shlex.split(os.environ.get("CXXFLAGS", ""))]
    with tempfile.TemporaryDirectory() as folder:
        linked = Path(folder, LIBRARY.name)
        subprocess.check_call([*command, *sorted(SOURCES.glob("*.cpp")), "-o", linked])
        library.parent.mkdir(parents=True, exist_ok=True)
        library.unlink(missing_ok=True)  # a running process may have it mapped
        shutil.move(linked, library)


def _system_compiler() -> list[str] | None:
    """Return the command of `$CXX`, GCC or Clang, if there is one."""
    if command := os.environ.get("CXX"):
        return shlex.split(command)
    # There GCC's libraries need DLLs beside them, and Clang needs Visual Studio.
    if sys.platform == "win32":
        return None
    return next(([x] for x in ("g++", "clang++") if shutil.which(x)), None)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Compile the operator library.",
        epilog="Other options go to the compiler.",
        allow_abbrev=False,
    )
    parser.add_argument("--output", type=Path, default=SOURCES.parent / LIBRARY)
    parser.add_argument("--target", help="use ziglang, as for aarch64-linux-gnu")
    options, flags = parser.parse_known_args()
    build(options.output, flags, options.target)


if __name__ == "__main__":
    main()
