"""A session such as a server opens, with none of skort's workarounds."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx

from skort._runtime.errors import explain
from skort._runtime.fork_guard import fork_guard
from skort._runtime.library import ort

_FATAL_ONLY = 4


class PlainSession:
    """Loads a model once, with all of onnxruntime's default optimizations."""

    def __init__(self, model: onnx.ModelProto) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1  # so a child of fork can free it
        options.log_severity_level = _FATAL_ONLY
        self._outputs = [output.name for output in model.graph.output]
        try:
            with fork_guard():
                self._session = ort.InferenceSession(
                    model.SerializeToString(),
                    options,
                    ["CPUExecutionProvider"],
                    enable_fallback=0,
                )
        except Exception as error:
            raise explain(error) from None

    def run(self, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the outputs by name."""
        try:
            with fork_guard():
                return dict(zip(self._outputs, self._session.run(None, feeds)))
        except Exception as error:
            raise explain(error) from None
