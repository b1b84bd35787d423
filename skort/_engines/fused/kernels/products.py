"""Matrix products and transposes.

Each entry of a product adds its terms in order, so its bits depend on neither the
blocks nor the tiles.
"""

from __future__ import annotations

from typing import NamedTuple

from skort._engines.fused.kernels.code import Code, Index, Term, shuffle, smaller, where
from skort._engines.fused.kernels.operands import Matrix, Vector

#: The heights of a block. A lower one would be no faster: it waits for its own sums.
_TALL, _SHORT = 6, 4


class Factors(NamedTuple):
    #: Its entry (i, k) is at ``i * left.stride + k * left_step``.
    left: Matrix
    left_step: Index
    right: Matrix
    depth: Index


class Panel(NamedTuple):
    """The part of the right factor that a column of blocks reads, from the L1 cache."""

    depth: Index
    lanes: int
    #: Its width, in vectors. A block of that width fills most of the registers.
    n_vectors: int
    #: Unless it is 0, the panel is first copied to `space`, where it is padded.
    is_copied: Term
    space: Term


def product(
    code: Code,
    out: Matrix,
    factors: Factors,
    rows: Term,
    columns: Term,
    panel: Panel,
    accumulates: Term,
) -> None:
    """Multiply. Unless `accumulates` is 0, add the product to what `out` holds."""
    left, left_step, right, depth = factors
    with code.loop(0, depth, panel.depth) as k:
        part = Factors(
            left.from_column(k * left_step),
            left_step,
            right.from_column(k * right.stride),
            smaller(panel.depth, depth - k),
        )
        adds = (accumulates | k) != 0
        j = code.variable(0)
        for n_vectors in range(panel.n_vectors, 0, -1):
            vectors = [Vector(v * panel.lanes, panel.lanes) for v in range(n_vectors)]
            with code.repeat(lambda: j + vectors[-1].start < columns):  # noqa: B023
                placed = _panel_at(code, part, j, columns, vectors, panel)
                _column_of_blocks(code, out.from_column(j), placed, rows, vectors, adds)
                j += n_vectors * panel.lanes


def _panel_at(
    code: Code,
    part: Factors,
    j: Term,
    columns: Term,
    vectors: list[Vector],
    panel: Panel,
) -> Factors:
    right = part.right.from_column(j)._replace(is_padded=False)
    copy = Matrix(right.dtype, panel.space, len(vectors) * panel.lanes)
    last = vectors[-1]._replace(n_filled=columns - j - vectors[-1].start)
    is_copied = panel.is_copied != 0
    with code.loop(0, where(is_copied, part.depth, 0)) as k:
        source, target = right.row(k), copy.row(k)
        for at in [*vectors[:-1], last]:
            target.store(source.load(at), at)
    data = where(is_copied, copy.data, right.data)
    stride = where(is_copied, copy.stride, right.stride)
    return part._replace(right=Matrix(right.dtype, data, stride))


def _column_of_blocks(
    code: Code,
    out: Matrix,
    factors: Factors,
    rows: Term,
    vectors: list[Vector],
    adds: Term,
) -> None:
    i = code.variable(0)

    def take_block(height: int) -> None:
        # One that is too high computes the last row more than once.
        numbers = [i.value, *(smaller(i + r, rows - 1) for r in range(1, height))]
        _block(code, out, factors, numbers, vectors, adds)
        i.set(i + height)

    # Tall blocks, until one or two short ones waste fewer rows.
    with code.repeat(lambda: _suits_tall_block(rows - i)):
        take_block(_TALL)
    with code.repeat(lambda: i < rows):
        take_block(_SHORT)


def _suits_tall_block(n_rows: Term) -> Term:
    return (n_rows > 2 * _SHORT) | ((n_rows > _SHORT) & (n_rows <= _TALL))


def _block(
    code: Code,
    out: Matrix,
    factors: Factors,
    rows: list[Index],
    vectors: list[Vector],
    adds: Term,
) -> None:
    """Compute some rows and vectors of the product, in registers."""
    left, left_step, right, depth = factors
    zero = code.constant(0, out.dtype, vectors[0].lanes)
    with code.scope():
        sums = [[code.variable(zero) for _ in vectors] for _ in rows]
        with code.when(adds):
            for i, row_sums in zip(rows, sums):
                out_row = out.row(i)
                for at, total in zip(vectors, row_sums):
                    total.set(out_row.load(at))
        left_rows = [left.row(i) for i in rows]
        with code.loop(0, depth) as k:
            right_row, column = right.row(k), Vector(k * left_step)
            ys = [right_row.load(at) for at in vectors]
            for left_row, row_sums in zip(left_rows, sums):
                x = left_row.load(column).broadcast(zero.lanes)
                for y, total in zip(ys, row_sums):
                    total += x * y
        for i, row_sums in zip(rows, sums):
            out_row = out.row(i)
            for at, total in zip(vectors, row_sums):
                out_row.store(total, at)


def transpose(
    code: Code, out: Matrix, source: Matrix, rows: Term, columns: Term, lanes: int
) -> None:
    """Fill `out`, of these rows and columns, a square of vectors at a time."""
    halves = [
        [lane + offset for lane in half for offset in (0, lanes)]
        for half in (range(lanes // 2), range(lanes // 2, lanes))
    ]
    with code.loop(0, columns, lanes) as j:
        source_rows = [source.row(smaller(j + r, columns - 1)) for r in range(lanes)]
        with code.loop(0, rows, lanes) as i:
            square = [row.load(Vector(i, lanes)) for row in source_rows]
            # Interleaving the upper half with the lower, log2(lanes) times, transposes.
            for _ in range(lanes.bit_length() - 1):
                pairs = zip(square, square[lanes // 2 :])
                square = [shuffle(a, b, half) for a, b in pairs for half in halves]
            # Rows past the end land on the last one, before its own entries do.
            for r in reversed(range(lanes)):
                out.row(smaller(i + r, rows - 1)).store(square[r], Vector(j, lanes))
