"""A program as a model of standard operators.

Without state, the model computes one batch. With state, it loops over the batches of
its input `index`. Both their number and their size are free, so one session serves any
data set, any batch size, and the smaller batch that ends an epoch.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from skort._engines.program import ENTRIES, Program
from skort._engines.standard import sparse
from skort._engines.standard.loop import loop
from skort._engines.standard.rewrites import tuned
from skort._graph.serialize import to_model
from skort._graph.shapes import size_of, take
from skort._graph.tensor import ROWS, Tensor, apply, placeholder
from skort._graph.walk import transform

_STEPS = "steps"


def standard_model(program: Program, one_step: bool = False) -> onnx.ModelProto:
    """Its inputs: the data, the hyperparameters, the program's inputs and its state.

    With `one_step` it takes one batch even if there is state, and flushes none of that.
    """
    batch = _Loop(program) if program.state and not one_step else _Batch(program)
    inputs = list(batch.inputs)
    replace = batch.replace | {program.n_rows: batch.n_rows.astype(np.float64)}
    if program.scalars:
        numbers = placeholder("hyperparameters", np.float64, (len(program.scalars),))
        replace |= {x: take(numbers, i) for i, x in enumerate(program.scalars)}
        inputs.append(numbers)

    results = [*program.state.values(), *program.outputs.values()]
    if program.sparse is not None:
        results = transform(results, sparse.products(program.sparse, *batch.sparse))
        replace |= sparse.stand_ins(program.sparse, *batch.sparse)
    results = transform(tuned(results, batch.n_rows), replace=replace)
    if isinstance(batch, _Loop):
        state = loop(batch.iteration, batch.n_steps, list(program.state), results)
        outputs = {
            f"new/{old.name}": flushed(x) for old, x in zip(program.state, state)
        }
    else:
        names = [*(f"new/{old.name}" for old in program.state), *program.outputs]
        outputs = dict(zip(names, results))
    return to_model([*inputs, *program.inputs, *program.state], outputs, program.name)


class _Batch:
    def __init__(self, program: Program) -> None:
        self.replace: dict[Tensor, Tensor] = {}
        self.inputs = [*program.tables, *program.streams]
        self.n_rows = size_of(program.tables[0], 0)
        if program.sparse is not None:
            self.n_rows = placeholder("batch_size", np.int64, ())
            entries = _entries(program.sparse.X)
            self.inputs = _in_place_of(
                program.sparse.X, [*entries, self.n_rows], self.inputs
            )
            self.sparse = entries, self.n_rows


class _Loop:
    def __init__(self, program: Program) -> None:
        self.iteration = i = placeholder("iteration", np.int64, ())
        index = placeholder("index", np.int64, (_STEPS, ROWS))
        self.n_steps, self.n_rows = size_of(index, 0), size_of(index, 1)
        self.inputs, self.replace, rows = [index], {}, take(index, i)
        for x in program.tables:
            if program.sparse is not None and x is program.sparse.X:
                bounds = placeholder(f"{x.name}_bounds", np.int64, (_STEPS, 2, 1))
                self.inputs += [*(entries := _entries(x)), bounds]
                ends = take(take(bounds, i), 0), take(take(bounds, i), 1)
                parts = (
                    apply("Slice", [y, *ends], {}, types=[(y.dtype, (ENTRIES,))])[0]
                    for y in entries
                )
                self.sparse = sparse.Entries(*parts), self.n_rows
            else:
                self.inputs.append(
                    placeholder(x.name, x.dtype, ("samples", x.shape[1]))
                )
                self.replace[x] = take(self.inputs[-1], rows)
        for x in program.streams:
            self.inputs.append(placeholder(x.name, x.dtype, (_STEPS, *x.shape)))
            self.replace[x] = take(self.inputs[-1], i)


def _entries(X: Tensor) -> sparse.Entries:
    kinds = zip(sparse.Entries._fields, (X.dtype, np.int64, np.int64))
    return sparse.Entries(
        *(placeholder(f"{X.name}_{name}", kind, ("stored",)) for name, kind in kinds)
    )


def _in_place_of(
    old: Tensor, new: Sequence[Tensor], xs: Sequence[Tensor]
) -> list[Tensor]:
    return [y for x in xs for y in (new if x is old else [x])]


def flushed(x: Tensor) -> Tensor:
    """Zero the numbers that are about to become denormal, and so slow on many CPUs.

    Moments, and the weights of dead units, decay that far in a long fit. The runtime's
    own switch for this would change the arithmetic of the whole calling thread.
    """
    limits = np.finfo(x.dtype.name)
    return x * (abs(x) >= float(limits.tiny / limits.eps))
