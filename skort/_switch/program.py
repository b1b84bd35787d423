"""Running a script or a module as the `python` command does.

`runpy`'s public functions take `__main__` away again when the program's last line has
run, though its threads and exit handlers may still need it.
"""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

#: What `python -m` itself calls.
_run_module_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def run_module(name: str, arguments: list[str]) -> None:
    sys.argv[:] = ["-m", *arguments]
    _as_main(partial(_run_module_as_main, name))


def run_script(path: str, arguments: list[str]) -> None:
    """Take a file of source, or a folder or zip file with a `__main__.py`."""
    sys.argv[:] = [path, *arguments]
    path = os.path.join(os.getcwd(), path)
    if not sys.flags.safe_path:
        del sys.path[0]  # the working directory, which is there for `-m skort`
    if pkgutil.get_importer(path) is not None:
        sys.path.insert(0, path)
        return _as_main(partial(_run_module_as_main, "__main__", alter_argv=False))
    if not sys.flags.safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    loader = SourceFileLoader("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"skort: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        sys.exit(2)

    def run() -> None:
        names = vars(sys.modules["__main__"])
        names.update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(source, path, "exec", dont_inherit=True), names)

    _as_main(run)


def _as_main(run: Callable[[], None]) -> None:
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    try:
        run()
    except SystemExit:
        raise
    except BaseException as error:
        # The interpreter still reports it, and so gives the exit status.
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        sys.excepthook = partial(_report, sys.excepthook, frames)
        raise


def _report(
    hook: Any, frames: TracebackType | None, cls: type, error: BaseException, _: Any
) -> None:
    """Show an uncaught exception with only the program's own frames."""
    sys.excepthook = hook
    hook(cls, error.with_traceback(frames), frames)
