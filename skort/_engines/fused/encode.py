"""Compiling a plan's kernels, and listing their calls as native/plan.h reads them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from math import prod
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from skort._engines.fused import layout
from skort._engines.fused.arguments import Call, Counter
from skort._engines.fused.calls import Calls
from skort._engines.fused.memory import Slot
from skort._engines.fused.plan import Plan
from skort._engines.fused.schedule import MAX_CHUNKS, ROW_MULTIPLE, Job, Stage
from skort._engines.fused.values import FLOAT64
from skort._graph.tensor import ROWS, Tensor, placeholder
from skort._runtime import jit

# These are in the order of the enumerations in native/plan.h.
_WHOLE, _INDEXED, _SEQUENTIAL, _SPARSE, _INDICES = range(5)
_BY_ROW, _BY_EPOCH, _BY_KEPT_EPOCH = range(1, 4)

Words = list[int]


class EncodedPlan:
    """A plan's `words`, with the `inputs` and `outputs` of the node that runs it.

    The words hold the addresses of machine code, which lives as long as `functions`.
    With `is_timed` each kernel is a call of its own, even in a step of one row.
    """

    def __init__(self, plan: Plan, is_timed: bool = False) -> None:
        program = plan.program
        self._target = jit.target(any(k.last.op == "product" for k in plan.kernels))
        self._calls_of = calls = Calls(plan, self._target)
        #: Those of the program, as `FusedExecutable` feeds them, then any constants.
        self.inputs: list[Tensor] = []
        self.outputs = [*program.state, *program.outputs.values()]
        self._buffers: dict[Hashable, int] = {
            None: 0,
            layout.ORDER: 1,
            layout.ENTRY_RANGES: 2,
        }
        inputs = self._declare_inputs(plan)
        self._n_buffers = len(self._buffers) + len(self.outputs)
        self._buffers |= {
            ("write", x): i for i, x in enumerate(self.outputs, len(self._buffers))
        }
        #: The name of each call.
        self.names: list[str] = []
        self.functions: list[jit.Function] = []
        self._slots: list[Words] = []
        self._arguments: list[Words] = []
        self._increments: list[Words] = []
        self._calls: list[Words] = []

        totals = [x for x in plan.state if x.option in set(program.totals)]
        others = [x for x in plan.state if x not in totals]
        step_loops = program.one_row and not is_timed
        if step_loops:
            each = [x for kernel in plan.kernels for x in calls.of_kernel(kernel, None)]
            step = self._serial([calls.for_each_row(each)])
        else:
            step = self._stages(plan.step)
        parts = [
            inputs,
            [_output(x, program.totals, program.state) for x in self.outputs],
            *(self._slots, self._arguments, self._increments, self._calls),
            self._serial(map(calls.read_state, plan.state)) + self._stages(plan.before),
            self._serial(map(calls.clear, totals)),
            step,
            self._serial(calls.write_state(x, Counter.EPOCH) for x in totals),
            self._serial(calls.write_state(x, Counter.KEPT_EPOCH) for x in others),
        ]
        self.words = [ROW_MULTIPLE, int(step_loops)]
        for part in parts:
            self.words += _counted(part)

    def _declare_inputs(self, plan: Plan) -> list[Words]:
        program, declared = plan.program, []

        def declare(key: Hashable, x: Tensor, kind: int, size: Any) -> None:
            self._buffers[key] = len(self._buffers)
            self.inputs.append(x)
            declared.append([np_dtype_to_tensor_dtype(x.dtype), kind, size])

        for x in program.tables:
            is_sparse = program.sparse is not None and x is program.sparse.X
            declare(("rows", x), x, _SPARSE if is_sparse else _INDEXED, x.shape[1])
            for name in (layout.INDICES, layout.INDPTR) if is_sparse else ():
                declare(name, placeholder(name, np.int32, None), _INDICES, 1)
        for x in program.streams:
            declare(("rows", x), x, _SEQUENTIAL, x.shape[1])
        if n := len(program.scalars):
            name = layout.HYPERPARAMETERS
            declare(name, placeholder(name, FLOAT64, (n,)), _WHOLE, n)
        for op, tensors in (("input", program.inputs), ("state", program.state)):
            for x in tensors:
                declare((op, x), x, _WHOLE, prod(x.shape))
        kernels = [*plan.before[0][0].kernels, *plan.kernels]
        read = (y.root for k in kernels for y in k.inputs if y.root.op == "input")
        for x in dict.fromkeys(y.option for y in read if y.option.value is not None):
            declare(("input", x), x, _WHOLE, prod(x.shape))
        return declared

    def _stages(self, stages: list[Stage]) -> list[Words]:
        encoded = []
        for stage in stages:
            encoded.append(_counted([self._job(job) for job in stage]))
            sums = [x for job in stage for x in job.chunk_sums]
            encoded += self._serial(map(self._calls_of.combine_chunks, sums))
        return encoded

    def _job(self, job: Job) -> Words:
        calls = (x for k in job.kernels for x in self._calls_of.of_kernel(k, job.rows))
        if job.rows is None:
            return self._unsplit(calls)
        rows = 0 if job.rows == ROWS else job.rows
        max_chunks = MAX_CHUNKS if job.chunk_sums else 0
        return [rows, job.tile_rows, job.min_chunk_rows, max_chunks, *self._add(calls)]

    def _unsplit(self, calls: Iterable[Call]) -> Words:
        return [1, 0, 0, 0, *self._add(calls)]

    def _serial(self, calls: Iterable[Call]) -> list[Words]:
        """Return a stage of one job, or none if there is nothing to call."""
        listed = list(calls)
        return [_counted([self._unsplit(listed)])] if listed else []

    def _add(self, calls: Iterable[Call]) -> tuple[int, int]:
        """List the calls, and return where they begin and end in that list."""
        first = len(self._calls)
        for call in calls:
            function, arguments = call.compile(self._target)
            starts = len(self._arguments), len(self._increments)
            for x in arguments:
                if x.counter is not None:
                    self._increments.append([len(self._arguments), x.counter, x.step])
                self._arguments.append([self._number_of(x.buffer), x.constant])
            self._calls.append([function.address, *starts, len(self._increments)])
            self.functions.append(function)
            self.names.append(call.name)
        return first, len(self._calls)

    def _number_of(self, buffer: Hashable) -> int:
        if buffer not in self._buffers:
            assert isinstance(buffer, Slot)
            self._buffers[buffer] = self._n_buffers + len(self._slots)
            sizes = self._calls_of.layout.slot_bytes(buffer)
            self._slots.append([*sizes, int(buffer.tile_rows > 0)])
        return self._buffers[buffer]


def _output(x: Tensor, totals: list[Tensor], state: dict[Tensor, Tensor]) -> Words:
    shape: Any = x.shape
    if x in state:
        return [_BY_EPOCH if x in set(totals) else _BY_KEPT_EPOCH, x.ndim, *shape]
    return [_BY_ROW, x.ndim - 1, *shape[1:]]


def _counted(items: list[Words]) -> Words:
    return [len(items), *(word for item in items for word in item)]
