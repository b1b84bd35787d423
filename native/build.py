"""Compiles the operator library. `python native/build.py --help` lists the options."""

from __future__ import annotations

import argparse
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
#: Within the package. Python does not import it, so every system has the same name.
LIBRARY = Path("skort", "_runtime", "kernels.bin")
ZIG = [sys.executable, "-m", "ziglang", "c++"]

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


def system_compiler() -> list[str] | None:
    """Return the command of `$CXX`, GCC or Clang, if there is one."""
    if command := os.environ.get("CXX"):
        return shlex.split(command)
    return next(([x] for x in ("g++", "clang++") if shutil.which(x)), None)


def build(
    library: Path, compiler: Sequence[str], machine: str, flags: Sequence[str] = ()
) -> None:
    """Compile the kernels once for each instruction set of `machine`, and link."""
    is_x86 = machine.lower() in ("x86_64", "amd64")
    # The baseline comes first: a linker keeps the first copy of an inline function.
    units = [[str(SOURCES / f"{name}.cpp")] for name in ("operator", "plan", "run")]
    units += [
        [
            str(SOURCES / "kernels" / "kernels.cpp"),
            f"-DSKORT_CHOOSE=choose_{name}",
            *own,
        ]
        for name, own in {"baseline": [], **(_X86_FLAGS if is_x86 else {})}.items()
    ]
    command = [*compiler, *_FLAGS, *flags]
    with tempfile.TemporaryDirectory() as folder:
        objects = [str(Path(folder, f"{i}.o")) for i in range(len(units))]
        commands = [[*command, "-c", *x, "-o", o] for x, o in zip(units, objects)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(subprocess.check_call, commands[::-1]))
        linked = Path(folder, "kernels" + sysconfig.get_config_var("EXT_SUFFIX"))
        subprocess.check_call([*command, "-shared", *objects, "-o", str(linked)])
        library.parent.mkdir(parents=True, exist_ok=True)
        library.unlink(missing_ok=True)  # a running process may have it mapped
        shutil.move(linked, library)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile the operator library.")
    parser.add_argument("--output", type=Path, default=SOURCES.parent / LIBRARY)
    parser.add_argument("--target", help="cross-compile, as for aarch64-linux-gnu")
    options, flags = parser.parse_known_args()
    if options.target:
        compiler = [*ZIG, "-target", options.target]
        build(options.output, compiler, options.target.split("-")[0], flags)
    else:
        build(options.output, system_compiler() or ZIG, platform.machine(), flags)


if __name__ == "__main__":
    main()
