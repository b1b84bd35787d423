"""Choosing, for each kernel of a plan, the code to call and its arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skort._engines.fused.arguments import Argument, Call, Variable
from skort._engines.fused.fuse import Kernel
from skort._engines.fused.kernels import entrywise, products, sparse
from skort._engines.fused.kernels.arithmetic import Formula
from skort._engines.fused.kernels.code import FLOAT64, INT, substitute
from skort._engines.fused.kernels.entrywise import Result, Total
from skort._engines.fused.kernels.one_row import Register, each_row
from skort._engines.fused.kernels.operands import LINE, Matrix, Table, Width
from skort._engines.fused.layout import Layout, address, current, fixed, length
from skort._engines.fused.memory import Slot
from skort._engines.fused.plan import Plan
from skort._engines.fused.values import SCALAR, Size, Value
from skort._graph.tensor import ROWS
from skort._runtime.jit import Target

#: A panel of a product's right factor stays in the L1 cache.
_PANEL_BYTES = 16 << 10
_WIDE_BYTES = 1024
_WORD = np.dtype(np.int32)
#: Other numbers are arguments, so that the code holds nothing of a user's model.
_FIXED_NUMBERS = (0.0, 1.0, -1.0, 0.5, 2.0)


class Calls:
    def __init__(self, plan: Plan, target: Target) -> None:
        self._plan, self._target = plan, target
        self.layout = Layout(plan, target.vector_bytes)
        self._panel_space = Slot(FLOAT64, (1, _PANEL_BYTES // 8), tile_rows=1)

    def of_kernel(self, kernel: Kernel, split: Any) -> Iterator[Call]:
        """`split` is the rows by which the kernel's job is split, if it is."""
        x, name, layout = kernel.last, kernel.name, self.layout
        if kernel.is_map:
            yield self._map(kernel, split)
        elif x.op == "product":
            yield Call(name, products.product, self._product(x, split))
        elif x.op == "transpose":
            yield Call(name, products.transpose, self._transpose(x, split))
        elif x.op == "input":
            yield self._move(name, layout.outside(x), layout.operand(x), x)
        elif x.op == "rows":
            yield self._copy(
                name, layout.outside(x), layout.operand(x, split), x, split
            )
        elif x.op == "write":
            (source,) = x.inputs
            yield self._copy(
                name, layout.operand(source, split), layout.outside(x), source, split
            )
        elif x.op == "columns":
            yield from self._columns(name, x, split)
        else:
            inputs = [
                y for y in x.inputs[kernel.base is not None :] if y.op != "sparse"
            ]
            operands = [layout.operand(x, split), *map(layout.operand, inputs)]
            width = layout.width(x.dtype, x.size[1])
            yield Call(
                name,
                getattr(sparse, x.op),
                (layout.sparse_batch(split), *operands, width),
            )

    def read_state(self, x: Value) -> Call:
        return self._move(
            "state: read", self.layout.outside(x), self.layout.operand(x), x
        )

    def write_state(self, x: Value, epoch: Variable) -> Call:
        n_bytes = x.size[0] * x.size[1] * x.dtype.itemsize
        out = self.layout.outside(x, address(("write", x.option), 0, epoch, n_bytes))
        return self._move("state: write", self.layout.operand(x), out, x)

    def clear(self, x: Value) -> Call:
        return self._copy("state: read", 0.0, self.layout.operand(x), x)

    def combine_chunks(self, x: Value) -> Call:
        slot, size = self._plan.slots[x], x.dtype.itemsize
        n = fixed(self.layout.copy_bytes(slot) // size)
        is_maximum = x.op == "reduce" and x.option.is_maximum
        total = Total(0, Matrix(x.dtype, address(slot), n), is_maximum)
        arguments = total, current(Variable.CHUNKS), Width(n, LINE // size, False)
        return Call(f"{x.part}: combine", entrywise.combine_chunks, arguments)

    def for_each_row(self, step: Sequence[Call]) -> Call:
        """Return one call that takes the step for each row."""
        plan = self._plan
        stored = [*plan.state, *(x for k in plan.kernels for x in k.outputs)]
        updated = {plan.slots[k.last] for k in plan.kernels if k.base is not None}
        numbers = [
            plan.slots[x] for x in stored if x.size == SCALAR and x.op != "write"
        ]
        registers = {
            slot: Register(i, slot.dtype)
            for i, slot in enumerate(dict.fromkeys(numbers))
            if slot not in updated
        }
        counters = {
            Variable.POSITION: Register("position", INT),
            Variable.ENTRIES: Register("entries", INT),
        }
        body = tuple((call.kernel, *call.arguments) for call in step)
        body = substitute(body, Matrix, lambda x: registers.get(x.data.buffer, x))
        body = substitute(body, Argument, lambda x: counters.get(x.variable, x))
        state = tuple(
            (registers[plan.slots[x]], self.layout.operand(x))
            for x in plan.state
            if plan.slots[x] in registers
        )
        ranges = plan.program.sparse and self.layout.entry_ranges()
        rows = current(Variable.POSITION), current(Variable.BATCH_ROWS)
        return Call(
            "step", each_row, (body, state, *rows, ranges), merges_arguments=True
        )

    def _map(self, kernel: Kernel, split: Any) -> Call:
        last, layout, (rows, columns) = kernel.last, self.layout, kernel.size
        is_conditional = last.op == "when"
        computed = [x for x in kernel.values if x.op not in ("reduce", "when")]
        # What is stored or reduced: for a conditional update, its new entries.
        terms = {
            x: x if x in computed else x.inputs[is_conditional] for x in kernel.outputs
        }
        read = [*(y for x in computed for y in x.inputs), *terms.values()]
        inner = set(computed)
        inputs = list(dict.fromkeys(x for x in read if x not in inner))
        place = {x: i for i, x in enumerate([*inputs, *computed])}
        dtype = FLOAT64 if kernel.size == SCALAR else next(iter(terms.values())).dtype
        if is_conditional:
            dtype = last.dtype
        formula = Formula(
            dtype, tuple((x.op, *map(place.get, x.inputs)) for x in computed)
        )

        def operand(x: Value) -> Any:
            if x.op == "number" and x.option in _FIXED_NUMBERS:
                return x.option
            found = layout.operand(x, split)
            is_vector = 1 in (rows, columns) and x.size != SCALAR
            return _as_row(found) if is_vector else found

        def total(x: Value) -> Total:
            if kernel.sums_rows and split == ROWS:
                out, goes_on = layout.chunk_sum(x), current(Variable.TILE)
                return Total(place[terms[x]], out, x.option.is_maximum, goes_on)
            return Total(place[terms[x]], operand(x), x.option.is_maximum)

        by_column = kernel.sums_rows and columns > 1
        function = entrywise.column_by_column if by_column else entrywise.row_by_row
        arguments: tuple[Any, ...] = (
            formula,
            tuple(map(operand, inputs)),
            tuple(
                Result(place[terms[x]], operand(x)) for x in terms if x.op != "reduce"
            ),
            tuple(map(total, kernel.totals)),
            *self._extent(dtype, kernel.size, split),
        )
        if is_conditional:
            arguments = operand(last.inputs[2]), function, *arguments
        return Call(
            kernel.name, entrywise.only_if if is_conditional else function, arguments
        )

    def _extent(self, dtype: np.dtype, size: Size, split: Any) -> tuple[Any, Width]:
        """Return a map's rows and width. It takes a column as one row."""
        if size[1] == 1:
            return 1, self.layout.width(dtype, size[0], split)
        return length(size[0], split), self.layout.width(dtype, size[1])

    def _copy(
        self, name: str, source: Any, out: Any, like: Value, split: Any = None
    ) -> Call:
        dtype, (rows, columns) = like.dtype, like.size
        if (
            columns == 1
            and rows != 1
            and not (isinstance(source, Table) and source.order)
        ):
            source, out = _as_row(source), _as_row(out)
            extent = self._extent(dtype, like.size, split)
        else:
            extent = length(rows, split), self.layout.width(dtype, columns)
        arguments = Formula(dtype), (source,), (Result(0, out),), (), *extent
        return Call(name, entrywise.row_by_row, arguments)

    def _move(self, name: str, source: Any, out: Any, like: Value) -> Call:
        """Copy a whole matrix as 4-byte words, so that one kernel serves them all."""
        if source.dtype != out.dtype:
            return self._copy(name, source, out, like)
        (rows, columns), words = like.size, like.dtype.itemsize // _WORD.itemsize
        rows, columns = (1, rows) if columns == 1 else (rows, columns)

        def as_words(x: Matrix) -> Matrix:
            stride = 0 if rows == 1 else x.stride.constant * words
            return Matrix(_WORD, x.data, fixed(stride), is_padded=False)

        operands = (as_words(source),), (Result(0, as_words(out)),), ()
        width = Width(fixed(columns * words), self.layout.lanes(_WORD), False)
        arguments = Formula(_WORD), *operands, fixed(rows), width
        return Call(name, entrywise.row_by_row, arguments)

    def _columns(self, name: str, x: Value, split: Any) -> Iterator[Call]:
        def from_column(matrix: Value, start: int) -> Any:
            found = self.layout.operand(matrix, split)
            if matrix.size == SCALAR:
                return found
            offset = found.data.constant + start * matrix.dtype.itemsize
            return found._replace(
                data=found.data._replace(constant=offset), is_padded=False
            )

        at = 0
        for source, (start, n) in zip(x.inputs, x.option):
            operands = (from_column(source, start),), (Result(0, from_column(x, at)),)
            extent = length(x.size[0], split), self.layout.width(x.dtype, n)
            yield Call(
                name, entrywise.row_by_row, (Formula(x.dtype), *operands, (), *extent)
            )
            at += n

    def _product(self, x: Value, split: Any) -> tuple[Any, ...]:
        """All products of a type have the same signature, and so share their code."""
        layout, (a, b), is_transposed = self.layout, x.inputs, x.option
        by_chunk = is_transposed and split == ROWS
        left = layout.operand(a, split if by_chunk or not is_transposed else None)
        right, left_step = layout.operand(b, split if by_chunk else None), fixed(1)
        if is_transposed:
            left, left_step = left._replace(stride=left_step), left.stride
            left = left if by_chunk else _from_tile_column(left, split)
        n_vectors = 4 if self._target.n_registers == 32 else 2
        depth = _PANEL_BYTES // (n_vectors * self._target.vector_bytes)
        if isinstance(b.size[0], int):  # panels of equal depth
            depth = -(-b.size[0] // -(-b.size[0] // depth))
        panel = products.Panel(
            fixed(depth),
            layout.lanes(x.dtype),
            n_vectors,
            fixed(int(not right.is_padded or _is_wide(b))),
            address(self._panel_space),
        )
        total_depth = length(b.size[0], split if by_chunk else None)
        return (
            layout.chunk_sum(x) if by_chunk else layout.operand(x, split),
            products.Factors(
                left, left_step, right._replace(is_padded=True), total_depth
            ),
            length(x.size[0], split),
            length(x.size[1]),
            panel,
            current(Variable.TILE) if by_chunk else fixed(0),
        )

    def _transpose(self, x: Value, split: Any) -> tuple[Any, ...]:
        source = _from_tile_column(self.layout.operand(x.inputs[0]), split)
        extent = length(x.size[0], split), length(x.size[1]), self.layout.lanes(x.dtype)
        return self.layout.operand(x, split), source, *extent


def _is_wide(x: Value) -> bool:
    """Return whether a panel of `x` would lie on many pages."""
    return x.size[1] * x.dtype.itemsize > _WIDE_BYTES


def _as_row(column: Any) -> Any:
    if isinstance(column, Table):
        return column._replace(whole=column.whole._replace(has_columns=True))
    return column._replace(stride=None, has_columns=True)


def _from_tile_column(matrix: Matrix, split: Any) -> Matrix:
    """Return a matrix whose columns are a job's rows, from the tile's first on."""
    if split is None:
        return matrix
    data = matrix.data._replace(
        variable=Variable.TILE_START, step=matrix.dtype.itemsize
    )
    return matrix._replace(data=data)
