"""Choosing, for each kernel of a plan, the code to call and its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any

from skort._engines.fused.arguments import Argument, Call, Counter, Literal
from skort._engines.fused.fuse import Kernel
from skort._engines.fused.kernels import entrywise, products, sparse
from skort._engines.fused.kernels.code import INT
from skort._engines.fused.kernels.one_row import Register, each_row
from skort._engines.fused.kernels.operands import LINE, Matrix, Width
from skort._engines.fused.kernels.trees import substitute
from skort._engines.fused.layout import Layout, address, current, length, passed
from skort._engines.fused.map_calls import copy_columns, copy_rows, copy_whole, map_call
from skort._engines.fused.memory import Slot
from skort._engines.fused.plan import Plan
from skort._engines.fused.values import FLOAT64, SCALAR, Value
from skort._graph.tensor import ROWS
from skort._runtime.jit import Target

#: A panel of a product's right factor stays in the L1 cache.
_PANEL_BYTES = 16 << 10
#: A panel of longer rows lies on many pages, and is copied.
_WIDE_BYTES = 1024
_SPARSE: dict[str, Callable[..., None]] = {
    "sparse_product": sparse.sparse_product,
    "sparse_add": sparse.sparse_add,
    "gather": sparse.gather,
    "scatter": sparse.scatter,
}


class Calls:
    def __init__(self, plan: Plan, target: Target) -> None:
        self._plan, self._target = plan, target
        self.layout = Layout(plan, target.vector_bytes)
        self._panel_space = Slot(FLOAT64, (1, _PANEL_BYTES // 8), tile_rows=1)

    def of_kernel(self, kernel: Kernel, split: Any) -> Iterator[Call]:
        """`split` is the rows by which the kernel's job is split, if it is."""
        x, name, layout = kernel.last, kernel.name, self.layout
        if kernel.is_map:
            yield map_call(layout, kernel, split)
        elif x.op == "product":
            yield Call(name, products.product, self._product(x, split))
        elif x.op == "transpose":
            yield Call(name, products.transpose, self._transpose(x, split))
        elif x.op == "input":
            yield copy_whole(layout, name, layout.outside(x), layout.operand(x), x)
        elif x.op == "rows":
            yield copy_rows(
                layout, name, layout.table(x), layout.operand(x, split), x, split
            )
        elif x.op == "write":
            source = layout.operand(x.inputs[0], split)
            yield copy_rows(layout, name, source, layout.table(x), x.inputs[0], split)
        elif x.op == "columns":
            yield from copy_columns(layout, name, x, split)
        elif x.op == "sparse_values":
            arguments = layout.sparse_batch(split), layout.operand(x)
            yield Call(name, sparse.sparse_values, arguments)
        else:
            yield Call(name, _SPARSE[x.op], self._sparse(kernel, split))

    def read_state(self, x: Value) -> Call:
        layout = self.layout
        return copy_whole(
            layout, "state: read", layout.outside(x), layout.operand(x), x
        )

    def write_state(self, x: Value, epoch: Counter) -> Call:
        layout, n_bytes = self.layout, x.size[0] * x.size[1] * x.dtype.itemsize
        data = address(("write", x.option), 0, epoch, n_bytes)
        out = layout.outside(x)._replace(data=data)
        return copy_whole(layout, "state: write", layout.operand(x), out, x)

    def clear(self, x: Value) -> Call:
        return copy_rows(
            self.layout, "state: read", Literal(0.0), self.layout.operand(x), x
        )

    def combine_chunks(self, x: Value) -> Call:
        slot, size = self._plan.slots[x], x.dtype.itemsize
        n = passed(self.layout.copy_bytes(slot) // size)
        is_maximum = x.op == "reduce" and x.option.is_maximum
        reduced = entrywise.Reduced(0, Matrix(x.dtype, address(slot), n), is_maximum)
        arguments = reduced, current(Counter.CHUNKS), Width(n, LINE // size, False)
        return Call(f"{x.part}: combine", entrywise.combine_chunks, arguments)

    def for_each_row(self, step: Sequence[Call]) -> Call:
        """Return one call that takes the step for each row."""
        plan = self._plan
        stored = [*plan.state, *(x for k in plan.kernels for x in k.outputs)]
        numbers = [
            plan.slots[x] for x in stored if x.size == SCALAR and x.op != "write"
        ]
        # A sparse update stores inside its loop, which a register does not allow.
        updated = {plan.slots[k.last] for k in plan.kernels if k.base is not None}
        registers = {
            slot: Register(i, slot.dtype)
            for i, slot in enumerate(dict.fromkeys(numbers))
            if slot not in updated
        }
        counters = {
            Counter.POSITION: Register("position", INT),
            Counter.ENTRIES: Register("entries", INT),
        }
        body = tuple((call.kernel, *call.arguments) for call in step)
        body = substitute(body, Matrix, lambda x: registers.get(x.data.buffer, x))
        body = substitute(body, Argument, lambda x: counters.get(x.counter, x))
        state = tuple(
            (registers[plan.slots[x]], self.layout.operand(x))
            for x in plan.state
            if plan.slots[x] in registers
        )
        ranges = plan.program.sparse and self.layout.entry_ranges()
        rows = current(Counter.POSITION), current(Counter.BATCH_ROWS)
        return Call(
            "step", each_row, (body, state, *rows, ranges), merges_arguments=True
        )

    def _product(self, x: Value, split: Any) -> tuple[Any, ...]:
        """All products of a type have the same signature, and so share their code."""
        layout, (a, b), is_transposed = self.layout, x.inputs, x.option
        out, accumulates = layout.operand(x, split), passed(0)
        right, depth = layout.operand(b), length(b.size[0])
        if not is_transposed:
            left = layout.operand(a, split)
        elif split == ROWS:  # the tile has some of the terms of every entry
            out, accumulates = layout.chunk_sum(x), current(Counter.TILE)
            left, right = layout.operand(a, split), layout.operand(b, split)
            depth = length(ROWS, split)
        else:
            left = _from_tile_column(layout.operand(a), split)
        step = passed(1)
        if is_transposed:
            left, step = left._replace(stride=step), left.stride
        factors = products.Factors(left, step, right._replace(is_padded=True), depth)
        extent = length(x.size[0], split), length(x.size[1])
        return out, factors, *extent, self._panel(b, right.is_padded), accumulates

    def _panel(self, right: Value, is_padded: bool) -> products.Panel:
        (rows, columns), size = right.size, right.dtype.itemsize
        n_vectors = 4 if self._target.n_registers == 32 else 2
        depth = _PANEL_BYTES // (n_vectors * self._target.vector_bytes)
        if isinstance(rows, int):
            n_panels = ceil(rows / depth)
            depth = ceil(rows / n_panels)
        is_copied = not is_padded or columns * size > _WIDE_BYTES
        return products.Panel(
            passed(depth),
            self.layout.lanes(right.dtype),
            n_vectors,
            passed(int(is_copied)),
            address(self._panel_space),
        )

    def _transpose(self, x: Value, split: Any) -> tuple[Any, ...]:
        source = _from_tile_column(self.layout.operand(x.inputs[0]), split)
        extent = length(x.size[0], split), length(x.size[1]), self.layout.lanes(x.dtype)
        return self.layout.operand(x, split), source, *extent

    def _sparse(self, kernel: Kernel, split: Any) -> tuple[Any, ...]:
        layout, x = self.layout, kernel.last
        matrix = x.inputs[0] if kernel.base is None else x.inputs[1]
        operands = layout.operand(x, split), layout.operand(matrix)
        batch = layout.sparse_batch(split, x.size[1])
        return batch, *operands, layout.width(x.dtype, x.size[1])


def _from_tile_column(matrix: Matrix, split: Any) -> Matrix:
    """Return a matrix whose columns are a job's rows, from the tile's first on."""
    if split is None:
        return matrix
    data = matrix.data._replace(counter=Counter.TILE_START, step=matrix.dtype.itemsize)
    return matrix._replace(data=data)
