"""usage: python -m skort [--verbose] (script | -m module) [arguments]

Run a program as `python` would, with scikit-learn's MLP and SGD estimators training on
skort's engine. With no program, time both libraries on the digits data.

  -v, --verbose  say on standard error what trained where, and why
"""

from __future__ import annotations

import sys
from typing import NoReturn

from skort._switch.patch import patch_sklearn
from skort._switch.program import run_module, run_script


def _main(arguments: list[str]) -> None:
    if not arguments:
        from skort._tools.demo import demo

        return demo()
    verbose = arguments[0] in ("-v", "--verbose")
    first, *others = arguments[verbose:] or _refuse(
        "name a script, or a module with -m"
    )
    if first in ("-h", "--help"):
        return print(__doc__, end="")
    if first == "-m" and not others:
        _refuse("-m needs the name of a module")
    if first != "-m" and first.startswith("-"):
        _refuse(f"unknown option {first}. Python's own options go before -m skort")
    patch_sklearn(verbose=verbose)
    if first == "-m":
        return run_module(others[0], others[1:])
    return run_script(first, others)


def _refuse(message: str) -> NoReturn:
    print(
        (__doc__ or "").partition("\n")[0],
        f"skort: {message}",
        sep="\n",
        file=sys.stderr,
    )
    sys.exit(2)


if __name__ == "__main__":
    _main(sys.argv[1:])
