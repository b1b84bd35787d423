"""onnxruntime-training's gradient builder, which other builds lack."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import onnx

from skort._runtime.library import ort

_STDERR = 2
_redirecting = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the redirection
    os.register_at_fork(
        before=_redirecting.acquire,
        after_in_parent=_redirecting.release,
        after_in_child=_redirecting.release,
    )


def has_gradient_builder() -> bool:
    return _builder_class() is not None


def build_gradients(
    model: onnx.ModelProto, outputs: Iterable[str], wrt: Iterable[str]
) -> onnx.ModelProto:
    """Return `model` with an output ``<name>_grad`` for each input in `wrt`.

    Its nodes read ``<output>_grad``, which it does not declare as an input.
    """
    try:
        builder = _builder_class()(
            model.SerializeToString(), set(outputs), set(wrt), ""
        )
        with _without_info_lines():
            builder.build()
    except RuntimeError as error:
        raise ValueError(
            "onnxruntime-training's builder failed on a "
            f"{model.graph.node[0].op_type} node. Use gradients='builtin'."
        ) from error
    return onnx.load_from_string(builder.get_model())


@contextmanager
def _without_info_lines() -> Iterator[None]:
    """Hold back standard error, then pass on all but onnxruntime's INFO lines.

    The builder has a logger of its own, whose level no setting reaches.
    """
    with _redirecting, ExitStack() as stack:
        with suppress(OSError):  # no standard error, or nowhere to hold it
            stderr = stack.enter_context(open(os.dup(_STDERR), "wb"))
            held = stack.enter_context(tempfile.TemporaryFile())

            @stack.callback
            def restore() -> None:
                os.dup2(stderr.fileno(), _STDERR)
                held.seek(0)
                stderr.writelines(x for x in held if b"[I:onnxruntime:" not in x)

            os.dup2(held.fileno(), _STDERR)
        yield


def _builder_class() -> Any:
    # The documented home of this class, onnxruntime.training, can't load without torch.
    return getattr(ort.capi._pybind_state, "GradientGraphBuilder", None)
