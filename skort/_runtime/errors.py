"""Turning onnxruntime's exceptions into errors that name the cause."""

from __future__ import annotations

import re

from skort._runtime.kernels import OPERATOR
from skort._runtime.library import ort

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)")
_NO_OPERATOR = re.compile(
    r"No Op registered for (\w+)|(?<!\S)(\S+?)\(-?\d+\) is not a regis"
)
_NODE = re.compile(r"while running (\w+) node\. Name:'([^']*)' Status Message: ")
_NO_LOCALE = re.compile(r"Failed to construct locale with name:([^:]+)")
_NO_MEMORY = re.compile(r"Failed to allocate memory|bad.alloc|CUDA failure 2:")
# Status codes, C++ source locations and signatures, and failed C++ conditions.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Error in execution: "
    r"|(?<!\S)\S+\.(?:cc|h|cpp):\d+ "
    r"(?:.*\)(?: const)?(?: \[with .*?\])?(?: .*? was false\.)? (?=[A-Z]))?"
)


def explain(error: Exception) -> Exception:
    """Return the exception to raise in place of onnxruntime's."""
    text = str(error)
    runtime = f"onnxruntime {ort.__version__}"
    if isinstance(error, MemoryError) or _NO_MEMORY.search(text):
        return MemoryError(
            "There is not enough memory to run the model. Use a smaller model or "
            "batch_size."
        )
    if match := _NO_KERNEL.search(text):
        return ValueError(
            f"{runtime} cannot run the operator {match[1]} on the types that the model "
            "gives it. Many operators exist only in float32."
        )
    if match := _NO_OPERATOR.search(text):
        return ValueError(f"{runtime} has no operator {match[1] or match[2]}.")
    if match := _NO_LOCALE.search(text):
        return ValueError(f"The model needs the system locale {match[1]}: install it.")
    if nodes := list(_NODE.finditer(text)):
        innermost = nodes[-1]
        reason = _NOISE.sub("", text[innermost.end() :]).strip()
        if innermost[1] == OPERATOR:  # the library's own messages name the cause
            return ValueError(reason)
        return ValueError(
            f"The model's {innermost[1]} node {innermost[2]!r} cannot handle its "
            f"input: {reason}"
        )
    return ValueError(f"The model cannot be run: {_NOISE.sub('', text).strip()}")
