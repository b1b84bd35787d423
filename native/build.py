"""Compiles the operator library. `python native/build.py --help` lists the options."""

from __future__ import annotations

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
#: Within the package. Python does not import it, so every system has the same name.
LIBRARY = Path("skort", "_runtime", "kernels.bin")
#: PyPI's package of Zig, which holds Clang and the C++ library for every target.
ZIGLANG = "ziglang>=0.17,<0.18"

# Left to itself, Zig compiles for this very processor, and keeps debugging symbols.
_ZIG = [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline", "-s"]
_FLAGS = [
    *("-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-pthread"),
    # One slot of the arena holds matrices of several types in turn.
    *("-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=fast"),
    *("-Wall", "-Wextra"),
]
_X86_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mfma"],
}


def requirements() -> list[str]:
    """Return the packages that `build` needs on this machine."""
    return [] if _system_compiler() else [ZIGLANG]


def build(library: Path, flags: Sequence[str] = (), target: str | None = None) -> None:
    """Compile the kernels once for each instruction set of the machine, and link.

    `flags`, and then those in `$CXXFLAGS`, override the usual ones.
    """
    compiler = [*_ZIG, "-target", target] if target else _system_compiler() or _ZIG
    command = [*compiler, *_FLAGS, *flags, *shlex.split(os.environ.get("CXXFLAGS", ""))]
    units = _units(target.split("-")[0] if target else platform.machine())
    with tempfile.TemporaryDirectory() as folder:
        objects = [str(Path(folder, f"{i}.o")) for i in range(len(units))]
        commands = [[*command, "-c", *x, "-o", o] for x, o in zip(units, objects)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(subprocess.check_call, commands[::-1]))  # the slowest first
        linked = Path(folder, LIBRARY.name)
        subprocess.check_call([*command, "-shared", *objects, "-o", str(linked)])
        library.parent.mkdir(parents=True, exist_ok=True)
        library.unlink(missing_ok=True)  # a running process may have it mapped
        shutil.move(linked, library)


def _system_compiler() -> list[str] | None:
    """Return the command of `$CXX`, GCC or Clang, if there is one."""
    if command := os.environ.get("CXX"):
        return shlex.split(command)
    # There GCC misaligns wide vectors on the stack, and Clang needs Visual Studio.
    if sys.platform == "win32":
        return None
    return next(([x] for x in ("g++", "clang++") if shutil.which(x)), None)


def _units(machine: str) -> list[list[str]]:
    """Return the source and the own flags of each object file."""
    wider = _X86_FLAGS if machine.lower() in ("x86_64", "amd64") else {}
    kernels = str(SOURCES / "kernels" / "kernels.cpp")
    # The baseline comes first: a linker keeps the first copy of an inline function.
    return [[str(path)] for path in sorted(SOURCES.glob("*.cpp"))] + [
        [kernels, f"-DSKORT_CHOOSE=choose_{name}", *own]
        for name, own in {"baseline": [], **wider}.items()
    ]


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
