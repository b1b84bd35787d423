"""onnxruntime-training's gradient builder, which other builds lack."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import onnx

from skort._runtime.library import ort

_WARNINGS = 2


def has_gradient_builder() -> bool:
    return _builder_class() is not None


def build_gradients(
    model: onnx.ModelProto, outputs: Iterable[str], wrt: Iterable[str]
) -> onnx.ModelProto:
    """Return `model` with an output ``<name>_grad`` for each input in `wrt`.

    Its nodes read ``<output>_grad``, which it does not declare as an input.
    """
    # The builder reports its progress to the process-wide logger.
    ort.set_default_logger_severity(_WARNINGS)
    try:
        builder = _builder_class()(
            model.SerializeToString(), set(outputs), set(wrt), ""
        )
        builder.build()
    except RuntimeError as error:
        raise ValueError(
            "onnxruntime-training's builder failed on a "
            f"{model.graph.node[0].op_type} node. Use gradients='builtin'."
        ) from error
    return onnx.load_from_string(builder.get_model())


def _builder_class() -> Any:
    # The documented home of this class, onnxruntime.training, can't load without torch.
    return getattr(ort.capi._pybind_state, "GradientGraphBuilder", None)
