"""Running a script in a process that has never imported skort, onnx or onnxruntime.

Importing scikit-learn takes most of a short script's time, so the process is a fork of
one that has imported only that. A test of how Python starts or ends needs `subprocess`.
"""

import faulthandler
import gc
import io
import multiprocessing
import os
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout

TIMEOUT = 300


def run_script(script, *arguments):
    """Return what the script prints, or raise what it raises."""
    multiprocessing.set_forkserver_preload(
        ["sklearn.linear_model", "sklearn.neural_network"]
    )
    method = "forkserver" if sys.platform == "linux" else "spawn"
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        return pool.submit(_run, script, arguments, dict(os.environ)).result()


def _run(script, arguments, variables):
    assert not {"skort", "onnx", "onnxruntime"} & set(sys.modules)
    faulthandler.dump_traceback_later(TIMEOUT, exit=True)
    gc.freeze()
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["-c", *map(str, arguments)]
    with redirect_stdout(io.StringIO()) as printed:
        exec(textwrap.dedent(script), {"__name__": "__main__"})
    return printed.getvalue()
