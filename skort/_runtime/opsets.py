"""Which opsets the installed onnxruntime runs."""

from __future__ import annotations

from functools import cache

from onnx import TensorProto, helper

from skort._runtime.library import ort
from skort._runtime.session import Session

_OLDEST_IR = 7


def check_opset(version: int) -> None:
    """Refuse a standard opset that is newer than the runtime."""
    if not _runs(version):
        newest = 13
        while _runs(newest + 1):
            newest += 1
        raise ValueError(
            f"The model uses opset {version}, but onnxruntime {ort.__version__} stops "
            f"at opset {newest}. Export the model with an older opset, or upgrade "
            "onnxruntime."
        )


@cache
def _runs(version: int) -> bool:
    # onnxruntime does not publish its limit.
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in "xy")
    graph = helper.make_graph(
        [helper.make_node("Neg", ["x"], ["y"])], "probe", [x], [y]
    )
    opsets = [helper.make_opsetid("", version)]
    try:
        Session(helper.make_model(graph, opset_imports=opsets, ir_version=_OLDEST_IR))
    except ValueError:
        return False
    return True
