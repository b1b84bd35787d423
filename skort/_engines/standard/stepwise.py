"""Training a large state with a call for each step, and updating it in place.

A Loop holds several more copies of its state. And onnxruntime takes each of an update's
dozen operators over a whole tensor, at the speed of main memory, where a piece of it
would stay in the cache.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from skort._engines.program import STEPS, Batches, Program, Unshared
from skort._engines.standard.executable import MAX_STEPS, each_batch
from skort._engines.standard.model import flushed, standard_model
from skort._engines.standard.rewrites import square_by_product
from skort._graph.caches import cached
from skort._graph.serialize import to_model
from skort._graph.tensor import Tensor, apply, placeholder
from skort._graph.walk import transform
from skort._runtime.session import Session
from skort._runtime.threads import run_tasks

#: The entries of a state that is large, and of a piece.
LARGE_STATE = 1 << 20
_PIECE = 1 << 15
_ENTRYWISE = {
    "Abs",
    "Add",
    "Cast",
    "Div",
    "Max",
    "Min",
    "Mul",
    "Neg",
    "Pow",
    "Sign",
    "Sqrt",
    "Sub",
    "Where",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
}


def has_large_state(program: Program) -> bool:
    """Return whether a program counts its steps, and has a large state."""
    counts = any(x.name == STEPS for x in program.state)
    return counts and sum(map(_size, program.state)) >= LARGE_STATE


class StepwiseExecutable:
    engine = "standard"

    def __init__(self, program: Program) -> None:
        self._state = list(program.state)
        self._counter = next(x for x in self._state if x.name == STEPS)
        large = {x: new for x, new in program.state.items() if _size(x) > _PIECE}
        self._updates = [_Update(group) for group in _grouped(large)]
        read = [x for update in self._updates for x in update.inputs]
        for update in self._updates:
            update.read_by_others = set(Counter(read) - Counter(update.inputs))
        self._given = [x for x in dict.fromkeys(read) if x not in program.state]

        rest = copy.copy(program)
        rest.inputs = [*program.inputs, *large]
        rest.state = {x: new for x, new in program.state.items() if x not in large}
        rest.outputs = {f"for_update/{i}": x for i, x in enumerate(self._given)}
        self._large, self._small = list(large), list(rest.state)
        model = standard_model(rest, one_step=True)
        self._names = [value.name for value in model.graph.input]
        # Without a pool, a step's activations fragment the heap by about their size.
        self._session = cache(partial(Session, model, plan_memory=False, pooled=True))

    def run(
        self,
        batches: Batches,
        hyperparameters: Sequence[float],
        inputs: Sequence[Any],
        state: Sequence[Any],
        n_threads: int,
    ) -> list[Any]:
        if hyperparameters:
            inputs = [np.array(hyperparameters, np.float64), *inputs]
        values = dict(zip(self._state, state))
        for data in each_batch(batches):
            self._step([*data, *inputs], values, n_threads)
            if values[self._counter] % MAX_STEPS == 0:
                for x in values:
                    (values[x],) = _flusher(x.dtype).run({"x": values[x]})
        return [values[x] for x in self._state]

    def _step(
        self, inputs: list[Any], values: dict[Tensor, np.ndarray], n_threads: int
    ) -> None:
        feeds = [*inputs, *(values[x] for x in (*self._large, *self._small))]
        results = self._session(n_threads).run(dict(zip(self._names, feeds)))
        given = values | dict(zip(self._given, results[len(self._small) :]))
        values.update(zip(self._small, map(np.array, results)))  # out of the pool
        run_tasks([x.run(given, values) for x in self._updates], n_threads)


class _Update:
    """The last, entrywise operators behind some new state of one shape."""

    def __init__(self, state: Mapping[Tensor, Tensor]) -> None:
        self._old = list(state)
        self.read_by_others: set[Tensor] = set()
        self.inputs = list({x: 0 for new in state.values() for x in _sources(new)})
        pieces = {
            x: placeholder(f"x{i}", x.dtype, ("piece",) if x.ndim else ())
            for i, x in enumerate(self.inputs)
        }
        known = dict(pieces)
        results = [_on_pieces(new, known) for new in state.values()]
        results = transform(results, square_by_product)
        outputs = {f"y{i}": x for i, x in enumerate(results)}
        model = to_model(list(pieces.values()), outputs)
        self._session = Session(model, optimize=False, plan_memory=False)

    def run(
        self, given: Mapping[Tensor, np.ndarray], state: dict[Tensor, np.ndarray]
    ) -> Iterator[None]:
        """Put the new arrays into `state`. Yield after each piece."""
        feeds = {f"x{i}": given[x] for i, x in enumerate(self.inputs)}
        flat = {name: x.reshape(-1) for name, x in feeds.items() if x.ndim}
        new = [self._destination(x, state[x]) for x in self._old]
        results = [x.reshape(-1) for x in new]
        for start in range(0, len(results[0]), _PIECE):
            part = slice(start, start + _PIECE)
            feeds.update((name, x[part]) for name, x in flat.items())
            for result, piece in zip(results, self._session.run(feeds)):
                result[part] = piece
            yield
        state.update(zip(self._old, new))

    def _destination(self, x: Tensor, old: np.ndarray) -> np.ndarray:
        if isinstance(old, Unshared) and x not in self.read_by_others:
            return old
        return np.empty(old.shape, old.dtype).view(Unshared)


def _grouped(state: Mapping[Tensor, Tensor]) -> list[dict[Tensor, Tensor]]:
    """Join a weight with its slots, whose updates read the same gradient."""
    groups: dict[Tensor, dict[Tensor, Tensor]] = {}
    for old, new in state.items():
        key = next((x for x in _sources(new) if x.ndim and x.node is not None), old)
        groups.setdefault(key, {})[old] = new
    return list(groups.values())


def _sources(new: Tensor) -> list[Tensor]:
    """Return the scalars and the tensors of its shape that `new` is entrywise in."""
    sources, waiting, seen = [], [new], {new}
    for x in waiting:
        node = x.node
        operands: Any = () if node is None else node.inputs
        if (
            node is not None
            and node.op_type in _ENTRYWISE
            and x.ndim
            and all(y.known_shape in ((), new.shape) for y in operands)
        ):
            waiting += (y for y in dict.fromkeys(operands) if y not in seen)
            seen.update(operands)
        elif x.ndim or x.value is None:
            sources.append(x)
    return sources


def _on_pieces(x: Tensor, known: dict[Tensor, Tensor]) -> Tensor:
    """Return `x` as computed from what stands for its sources in `known`."""
    if x not in known and (node := x.node) is not None:
        operands = [_on_pieces(y, known) for y in node.inputs if y is not None]
        (known[x],) = apply(node.op_type, operands, node.attrs, name=node.name)
    return known.get(x, x)


def _size(x: Tensor) -> int:
    shape: Any = x.shape
    return prod(shape)


@cached
def _flusher(dtype: np.dtype) -> Session:
    x = placeholder("x", dtype, None)
    return Session(to_model([x], {"flushed": flushed(x)}), plan_memory=False)
