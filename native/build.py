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
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
#: Within the package. Python does not import it, so every system has the same name.
LIBRARY = Path("skort", "_runtime", "kernels.bin")
#: PyPI's package of Zig, which holds Clang and the C++ library for every target.
ZIGLANG = "ziglang>=0.17,<0.18"

#: The oldest systems that the library loads on, which are onnxruntime's.
GLIBC, MACOS = "2.28", "11.0"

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
    command = [*_compiler(target), *_FLAGS, *flags, *_words("CXXFLAGS")]
    with tempfile.TemporaryDirectory() as folder:
        linked = Path(folder, LIBRARY.name)
        subprocess.check_call([*command, *sorted(SOURCES.glob("*.cpp")), "-o", linked])
        library.parent.mkdir(parents=True, exist_ok=True)
        library.unlink(missing_ok=True)  # a running process may have it mapped
        shutil.move(linked, library)


def wheel_platform(default: str) -> str:
    """Return the tag of a wheel that is built here, given that of this Python."""
    if not default.startswith("macosx"):
        return default
    # A Python for both kinds of Mac gets a library for the one that it runs on.
    return f"macosx_{MACOS.replace('.', '_')}_{platform.machine()}"


def _compiler(target: str | None) -> list[str]:
    is_mac, machine = sys.platform == "darwin", platform.machine()
    if not target and (command := _system_compiler()):
        return [*command, f"-mmacosx-version-min={MACOS}"] if is_mac else command
    if not target and is_mac:
        target = f"{machine.replace('arm64', 'aarch64')}-macos.{MACOS}"
    if not target and platform.libc_ver()[0] == "glibc":
        target = f"{machine}-linux-gnu"
    if target and target.endswith("-linux-gnu"):
        target += f".{GLIBC}"
    return [*_ZIG, "-target", target or "native"]


def _system_compiler() -> list[str] | None:
    """Return the command of `$CXX`, GCC or Clang, if there is one."""
    if command := _words("CXX"):
        return command
    # There GCC's libraries need DLLs beside them, and Clang needs Visual Studio.
    if sys.platform == "win32":
        return None
    for name in filter(shutil.which, ("g++", "clang++")):
        # A Mac without Xcode's tools has stubs of these names, which fail.
        if not subprocess.run([name, "--version"], capture_output=True).returncode:
            return [name]
    return None


def _words(variable: str) -> list[str]:
    """Split an environment variable as a shell does, but keep its backslashes."""
    lexer = shlex.shlex(os.environ.get(variable, ""), posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    return list(lexer)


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
