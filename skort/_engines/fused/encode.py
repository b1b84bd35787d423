"""Writing a plan as the integers that native/plan.cpp reads and checks."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from math import prod
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from skort._engines.fused.fuse import Kernel
from skort._engines.fused.lower import HYPERPARAMETERS
from skort._engines.fused.plan import Plan
from skort._engines.fused.schedule import Job, Stage
from skort._engines.fused.values import FLOAT64, UNARY, Value
from skort._engines.program import ENTRIES
from skort._graph.tensor import ROWS, Tensor, constant, placeholder

# These are in the order of the enumerations in native/plan.h.
_WHOLE, _INDEXED, _SEQUENTIAL, _SPARSE, _INDICES = range(5)
_INSTRUCTIONS = (
    *("fill", "count", "read", "write", "map", "formula", "product", "transpose"),
    *("across", "down", "copy", "sparse_product", "sparse_add", "sparse_values"),
    *("gather", "scatter"),
)
_OPERATIONS = (
    *(*UNARY, "add", "subtract", "multiply", "divide", "maximum", "minimum", "power"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "keep", "drop"),
    *("load", "multiply_add", "multiply_subtract", "select", "clip", "narrow", "widen"),
    *("end", "store", "subtract_reversed", "divide_reversed", "load_scaled"),
    *("add_scaled", "join"),
)
_SYMBOLS: dict[Any, Any] = {ROWS: -1, ENTRIES: -2}
_NONE = -1


class Encoding:
    """A plan's `words`, with the `inputs` and `outputs` of the node that runs it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        #: Those of the program, as `FusedExecutable` feeds them, then any constants.
        self.inputs: list[Tensor] = []
        self.outputs = [*plan.program.state, *plan.program.outputs.values()]
        #: The name of each instruction.
        self.names: list[str] = []
        self._declared: list[list[int]] = []
        self._numbers: dict[Hashable, int] = {}
        self._buffers: dict[Value, int] = {}
        self._declare_inputs()

        state = list(enumerate(plan.state))
        reads = [
            self._emit("state: read", "read", x, p=self._input(x)) for _, x in state
        ]
        before = self._serial(reads) + self._stages(plan.before)
        step = self._stages(plan.step)
        writes = [self._emit("state: write", "write", None, x, p=i) for i, x in state]
        buffers = [self._describe(x) for x in self._buffers]
        outputs = [self._output(x, i >= len(state)) for i, x in enumerate(self.outputs)]
        lists = self._declared, outputs, buffers, before, step, self._serial(writes)
        self.words = [word for items in lists for word in _counted(items)]

    def _declare_inputs(self) -> None:
        program = self._plan.program
        for x in program.tables:
            if program.sparse is not None and x is program.sparse.X:
                self._declare(x, _SPARSE, x.shape[1])
                for name in ("indices", "indptr"):
                    self._declare(placeholder(name, np.int32, None), _INDICES, 1)
            else:
                self._declare(x, _INDEXED, x.shape[1])
        for x in program.streams:
            self._declare(x, _SEQUENTIAL, x.shape[1])
        if n := len(program.scalars):
            self._numbers[HYPERPARAMETERS] = len(self.inputs)
            self._declare(placeholder(HYPERPARAMETERS, FLOAT64, (n,)), _WHOLE, n)
        for x in [*program.inputs, *program.state]:
            self._declare(x, _WHOLE, prod(x.shape))

    def _declare(self, x: Tensor, kind: int, size: Any) -> None:
        self._numbers[x] = len(self.inputs)
        self.inputs.append(x)
        self._declared.append([np_dtype_to_tensor_dtype(x.dtype), kind, size])

    def _input(self, x: Value) -> int:
        if x.option not in self._numbers:
            self._numbers[x.option] = len(self.inputs)
            self._declare(constant(x.option.value, x.dtype), _WHOLE, prod(x.size))
        return self._numbers[x.option]

    def _output(self, x: Tensor, by_row: bool) -> list[Any]:
        shape = x.shape[by_row:]
        return [np_dtype_to_tensor_dtype(x.dtype), by_row, len(shape), *shape]

    def _describe(self, x: Value) -> list[Any]:
        slot = self._plan.slots.get(x.root, _NONE)
        place = [slot, _NONE if slot != _NONE else self._input(x)]
        rows, columns = x.size
        size = _SYMBOLS.get(rows, rows), columns
        return [np_dtype_to_tensor_dtype(x.dtype), *size, *place]

    def _buffer(self, x: Value | None) -> int:
        return _NONE if x is None else self._buffers.setdefault(x, len(self._buffers))

    def _serial(self, instructions: list[list[int]]) -> list[list[int]]:
        return [[1, 0, *_counted(instructions)]] if instructions else []

    def _stages(self, stages: list[Stage]) -> list[list[int]]:
        return [_counted([self._job(job) for job in stage]) for stage in stages]

    def _job(self, job: Job) -> list[int]:
        instructions = [x for kernel in job.kernels for x in self._encode(kernel)]
        return [job.tile, *_counted(instructions)]

    def _emit(
        self,
        name: str,
        code: str,
        out: Value | None,
        a: Value | None = None,
        b: Value | None = None,
        *,
        p: int = 0,
        q: int = 0,
        r: int = 0,
    ) -> list[int]:
        self.names.append(name)
        buffers = map(self._buffer, (out, a, b))
        return [_INSTRUCTIONS.index(code), *buffers, int(p), q, r]

    def _encode(self, kernel: Kernel) -> Iterator[list[int]]:
        x, name = kernel.last, kernel.name
        if kernel.is_map:
            operations = self._plan.operations[kernel]
            condition = x.inputs[2] if x.op == "when" else None
            code, width = ("formula", 4) if kernel.is_formula else ("map", 2)
            words = self._emit(
                name, code, kernel.outputs[0], condition, r=len(operations)
            )
            for op, *operands in operations:
                numbers = [
                    self._buffer(y) if isinstance(y, Value) else ~y for y in operands
                ]
                words += [_OPERATIONS.index(op), *(numbers + [_NONE] * width)[:width]]
            yield words
        elif x.op == "number":
            yield self._emit(
                name, "fill", x, p=np.array(x.option).view(np.int64).item()
            )
        elif x.op in ("input", "rows"):
            yield self._emit(name, "read", x, p=self._input(x))
        elif x.op == "write":
            number = next(i for i, y in enumerate(self.outputs) if y is x.option)
            yield self._emit(name, "write", None, x.inputs[0], p=number)
        elif x.op == "columns":
            at = 0
            for source, (start, length) in zip(x.inputs, x.option):
                yield self._emit(name, "copy", x, source, p=at, q=start, r=length)
                at += length
        else:
            inputs = [
                y for y in x.inputs[kernel.base is not None :] if y.op != "sparse"
            ]
            yield self._emit(name, x.op, x, *inputs, p=bool(x.option))


def _counted(items: list[list[Any]]) -> list[int]:
    return [len(items), *(int(word) for item in items for word in item)]
