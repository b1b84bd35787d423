"""Checking the columns of `X` that a model reads as integers or as indices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from skort._graph.serialize import to_model
from skort._graph.shapes import is_static
from skort._graph.tensor import ROWS, Node, Tensor, constant
from skort._graph.walk import nodes_of, transform
from skort._models.imported.columns import MASK, Feed
from skort._runtime.session import Session

_REARRANGE = {
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
}
_ROWS_PER_CHECK = 1 << 14
#: If `X` is fed as float64, any larger integer may be a rounded one.
_MAX_EXACT = 2**53 - 1


class IntegerColumns:
    """The columns that must hold whole numbers, and the range of each."""

    def __init__(self, X: Tensor, output: Tensor, feeds: Sequence[Feed]) -> None:
        width: Any = X.shape[1]
        low, high = np.full(width, -np.inf), np.full(width, np.inf)
        self._inputs = {c: feed.name for feed in feeds for c in feed.columns}
        self._feeds = feeds
        largest = np.inf if X.dtype.kind == "i" else _MAX_EXACT
        for feed in feeds:
            if np.dtype(feed.dtype).kind in "iu":
                limits = np.iinfo(feed.dtype)
                np.maximum.at(low, list(feed.columns), max(limits.min, -largest))
                np.minimum.at(high, list(feed.columns), min(limits.max, largest))
                self._inputs.update(dict.fromkeys(feed.columns, feed.name))
        for columns, offsets, size in _lookups(X, output):
            np.maximum.at(low, columns, np.maximum(-offsets, 0))
            np.minimum.at(high, columns, size - 1 - offsets)
        self._bounds = low, high
        self.columns = np.flatnonzero(np.isfinite(low))
        self._low, self._high = low[self.columns], high[self.columns]

    def made_valid(self, X: np.ndarray) -> np.ndarray:
        """Turn the values in these columns, between 0 and 1, into small integers."""
        X[:, self.columns] = np.clip(
            (4 * X[:, self.columns]).round(), self._low, self._high
        )
        for feed in self._feeds:
            if feed.name == MASK:
                X[:, feed.columns] = 1
        return X

    def check(self, X: Any) -> None:
        """Refuse a dense or CSR matrix with a value that the model would misread."""
        for start in range(0, X.shape[0] if len(self.columns) else 0, _ROWS_PER_CHECK):
            block = X[start : start + _ROWS_PER_CHECK][:, self.columns]
            block = block if isinstance(block, np.ndarray) else block.toarray()
            wrong = (block < self._low) | (block > self._high) | (block % 1 != 0)
            if wrong.any():
                row, k = np.argwhere(wrong)[0]
                raise ValueError(
                    f"The model's input {self._inputs[self.columns[k]]!r} takes whole "
                    f"numbers from {self._low[k]:.0f} to {self._high[k]:.0f} from "
                    f"column {self.columns[k]} of X, but row {start + row} holds "
                    f"{block[row, k]}."
                )

    def check_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Do the same for arrays by input name, whose open sizes may be others."""
        for name, columns, row_shape, _ in self._feeds:
            low, high = (x[list(columns)].reshape(row_shape) for x in self._bounds)
            if np.isinf(low).all():
                continue
            if (array := arrays[name]).shape[1:] != row_shape:
                low, high = low.min(), high.max()
            low, high = (np.broadcast_to(x, array.shape[1:]) for x in (low, high))
            wrong = (array < low) | (array > high)
            if array.dtype.kind == "f":
                wrong |= (array % 1 != 0) & np.isfinite(low)
            if wrong.any():
                row, *place = np.argwhere(wrong)[0]
                raise ValueError(
                    f"The model's input {name!r} takes whole numbers from "
                    f"{low[*place]:.0f} to {high[*place]:.0f}, but row {row} holds "
                    f"{array[row, *place]}."
                )


def _lookups(X: Tensor, output: Tensor) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Yield, for each table that `X` indexes: columns, their offsets, its length."""
    copies = {X}
    # What is computed from constants, and from the shapes of copies.
    fixed: set[Tensor] = set()
    lengths: dict[Tensor, int] = {}
    for node in nodes_of(transform([output], _shape_for_one_row)):
        is_fixed = [x is None or x.value is not None or x in fixed for x in node.inputs]
        if all(is_fixed) or (node.op_type == "Shape" and node.inputs[0] in copies):
            fixed.update(node.outputs)
        if node.op_type in ("Gather", "GatherElements") and node.inputs[1] in copies:
            table, index = node.inputs
            assert table is not None and index is not None
            size = table.known_shape and table.shape[node.attrs.get("axis", 0)]
            if isinstance(size, int):
                lengths[index] = min(size, lengths.get(index, size))
        elif _copies_entries(node, copies, is_fixed):
            copies.update(node.outputs)
    if not lengths:
        return
    # A row of zeros shows the offsets, and a row of column numbers the columns.
    session = Session(to_model([X], {f"index_{i}": x for i, x in enumerate(lengths)}))
    width: Any = X.shape[1]
    numbers = np.arange(width, dtype=X.dtype)[None]
    runs = session.run({X.name: 0 * numbers}), session.run({X.name: numbers})
    for offsets, shifted, size in zip(*runs, lengths.values()):
        yield (shifted - offsets).ravel(), offsets.ravel(), size


def _shape_for_one_row(node: Node) -> list[Tensor] | None:
    x = node.inputs[0] if node.op_type == "Shape" else None
    if x is None or x.known_shape is None:
        return None
    part = x.shape[node.attrs.get("start") : node.attrs.get("end")]
    sizes = [1 if n == ROWS else n for n in part]
    return [constant(sizes, np.int64)] if is_static(sizes) else None


def _copies_entries(node: Node, copies: set[Tensor], is_fixed: list[bool]) -> bool:
    """Return whether each entry of the outputs is an entry of `X` plus a constant."""
    if node.op_type in _REARRANGE:
        return node.inputs[0] in copies and all(is_fixed[1:])
    if node.op_type == "Cast":
        return node.inputs[0] in copies and node.outputs[0].dtype.itemsize >= 4
    if node.op_type in ("Add", "Sub") and node.outputs[0].dtype.kind == "i":
        a, b = node.inputs
        if node.op_type == "Add" and b in copies:
            a, b = b, a
        return a in copies and b is not None and b.value is not None
    return node.op_type == "Concat" and copies.issuperset(node.inputs)
