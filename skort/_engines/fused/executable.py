"""Running a plan, as the one node of a session."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from skort._engines.fused.encode import EncodedPlan
from skort._engines.fused.plan import Plan
from skort._engines.program import Batches
from skort._graph.tensor import OPSET
from skort._runtime import kernels, profiler
from skort._runtime.session import Session

_IN_TURN = np.empty(0, np.int64)
_IR_VERSION = 8


def node_model(encoding: EncodedPlan) -> onnx.ModelProto:
    """Return the model of one RunPlan node. It never leaves the process."""

    def declare(name: str, dtype: Any) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, None)

    given = {f"input_{i}": x for i, x in enumerate(encoding.inputs)}
    inputs = [declare(name, np.int64) for name in ("control", "order")]
    inputs += [declare(name, x.dtype) for name, x in given.items() if x.value is None]
    constants = [
        numpy_helper.from_array(x.value, name)
        for name, x in given.items()
        if x.value is not None
    ]
    outputs = [declare("times", np.float64)]
    outputs += [declare(f"output_{i}", x.dtype) for i, x in enumerate(encoding.outputs)]
    node = helper.make_node(
        kernels.OPERATOR,
        ["control", "order", *given],
        [output.name for output in outputs],
        domain=kernels.DOMAIN,
    )
    node.attribute.add(name="plan", type=onnx.AttributeProto.INTS, ints=encoding.words)
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(kernels.DOMAIN, 1)]
    graph = helper.make_graph([node], "fused", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


@lru_cache(maxsize=64)
def _control(*settings: int) -> np.ndarray:
    return np.array(settings, np.int64)


class _Node:
    def __init__(self, plan: Plan, is_timed: bool = False) -> None:
        encoded = EncodedPlan(plan, is_timed)
        self.names, self._functions = encoded.names, encoded.functions
        model = node_model(encoded)
        self.session = Session(model, optimize=False, plan_memory=False, is_fused=True)
        self.feeds = [value.name for value in model.graph.input]
        self.results = self.session.outputs[1:]


class FusedExecutable:
    engine = "fused"

    def __init__(self, plan: Plan) -> None:
        self._node = _Node(plan)
        self._splits = any(job.rows for stage in plan.step for job in stage)
        self._timed = (
            cache(partial(_Node, plan, True)) if plan.program.one_row else None
        )

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        tables, order, n_rows, batch_size, streams, *epochs = batches
        profile = profiler.current()
        n_threads = n_threads if self._splits else 1
        control = _control(n_rows, batch_size, n_threads, *epochs, profile is not None)
        values = [control, _IN_TURN if order is None else order]
        for x in tables:
            values += (
                (x,) if isinstance(x, np.ndarray) else (x.data, x.indices, x.indptr)
            )
        values += streams
        if hyperparameters:
            values.append(np.array(hyperparameters, np.float64))
        node = self._timed() if profile is not None and self._timed else self._node
        feeds = dict(zip(node.feeds, (*values, *inputs, *state)))
        if profile is None:
            return node.session.run(feeds, node.results)
        times, *results = node.session.run(feeds)
        for name, (seconds, runs) in zip(node.names, times.tolist()):
            profile.kernels.append((name, seconds, int(runs)))
        return results
