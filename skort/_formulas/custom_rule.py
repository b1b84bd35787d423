"""Recording a user's update rule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skort._formulas.optimizers import Slots
from skort._graph.tensor import Shape, Tensor, constant, placeholder
from skort._graph.traced import Traced

_DELTA = "delta"


@dataclass(frozen=True)
class TracedRule:
    """An `UpdateRule`. Rules that record the same graphs are equal."""

    shapes: tuple[Shape, ...]
    #: For each shape: init, update, and the names of the slots.
    graphs: tuple[tuple[Traced, Traced, tuple[str, ...]], ...]

    def init(self, weight: Tensor) -> Slots:
        init, _, _ = self.graphs[self.shapes.index(weight.shape)]
        return init(weight)

    def update(
        self, grad: Tensor, state: Slots, weight: Tensor, rate: Tensor, step: Tensor
    ) -> tuple[Tensor, Slots]:
        _, update, slots = self.graphs[self.shapes.index(weight.shape)]
        results = update(grad, weight, rate, step, *(state[name] for name in slots))
        return results.pop(_DELTA), results


def trace_rule(solver: Any, dtype: np.dtype, shapes: Iterable[Shape]) -> TracedRule:
    if isinstance(solver, type):
        raise TypeError(
            f"Pass an instance, as in solver={solver.__name__}(), not a class."
        )
    distinct = tuple(dict.fromkeys(shapes))
    try:
        return TracedRule(distinct, tuple(_trace(solver, dtype, s) for s in distinct))
    except (TypeError, AttributeError) as error:
        raise TypeError(
            "The custom solver could not be traced. It needs init(weight) -> state and "
            "update(grad, state, weight, learning_rate, step) -> (delta, state), "
            f"written with operators and the functions in skort.ops: {error}"
        ) from error


def _trace(
    solver: Any, dtype: np.dtype, shape: Shape
) -> tuple[Traced, Traced, tuple[str, ...]]:
    grad, weight = (placeholder(name, dtype, shape) for name in ("grad", "weight"))
    rate, step = (placeholder(name, np.float64, ()) for name in ("rate", "step"))
    first = solver.init(weight)
    initial = _flatten(first, dtype)
    slots = {k: placeholder(f"old_{k}", dtype, x.shape) for k, x in initial.items()}
    state = _map_leaves(first, lambda name, _: slots[name])
    result = solver.update(grad, state, weight, rate, step)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("update did not return a pair.")
    delta, updated = _as_tensor(result[0], dtype), _flatten(result[1], dtype)
    if delta.shape != shape:
        raise ValueError(
            f"The custom solver returned a delta of shape {delta.shape} for a weight "
            f"of shape {shape}."
        )
    before, after = ({k: x.shape for k, x in s.items()} for s in (initial, updated))
    if before != after:
        raise ValueError(
            f"The custom solver's state must keep its form, but init gave {before} and "
            f"update gave {after}. Start a slot with skort.ops.zeros_like(weight)."
        )
    update = Traced(
        [grad, weight, rate, step, *slots.values()], {_DELTA: delta, **updated}
    )
    return Traced([weight], initial), update, tuple(slots)


def _as_tensor(value: Any, dtype: np.dtype) -> Tensor:
    if isinstance(value, Tensor):
        return value.astype(dtype)
    if np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(f"it returned {value!r}, which is not a tensor or a number.")
    return constant(value, dtype)


def _flatten(state: Any, dtype: np.dtype) -> Slots:
    leaves: dict[str, Any] = {}
    _map_leaves(state, leaves.__setitem__)
    return {name: _as_tensor(leaf, dtype) for name, leaf in leaves.items()}


def _map_leaves(
    tree: Any, function: Callable[[str, Any], Any], path: str = "state"
) -> Any:
    """Apply `function(path, leaf)` throughout nested dicts, tuples and lists."""
    if tree is None:
        return None
    if isinstance(tree, dict):
        return {k: _map_leaves(x, function, f"{path}.{k}") for k, x in tree.items()}
    if isinstance(tree, tuple | list):
        items = [_map_leaves(x, function, f"{path}.{i}") for i, x in enumerate(tree)]
        return getattr(tree, "_make", type(tree))(items)
    return function(path, tree)
