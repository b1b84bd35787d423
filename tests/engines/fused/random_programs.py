"""Random small programs and data for them, with sizes around the vectors' widths."""

import numpy as np
import scipy.sparse as sp

from skort import ops
from skort._autodiff.backward import backward
from skort._engines.program import Batches, Program
from skort._graph.tensor import op

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 64, 65, 100, 130]
#: All are continuous, so that rounding can't change a result by much.
UNARY = [
    *(ops.relu, ops.tanh, ops.sigmoid, ops.softplus, abs, ops.softmax, ops.log_softmax),
    lambda x: ops.sqrt(1 + x**2),
    lambda x: ops.log(1 + abs(x)),
    lambda x: ops.exp(-abs(x)),
    lambda x: (1 + abs(x)) ** 0.3,
    lambda x: op("Sin", x),
    lambda x: ops.clip(x, -0.5, 0.7),
    lambda x: ops.where(x > 0, x, 0.1 * x),
    lambda x: x * (x <= 0),
    lambda x: x - ops.mean(x, 0, True),
    lambda x: ops.where(ops.sum(x * x) >= 0, 0.5 * x, x),
    lambda x: x / (1 + ops.mean(x * x)),
    lambda x: x - op("ReduceMax", x, [1]),
    lambda x: x + op("ReduceMin", x, [0]),
    lambda x: x / (1 + ops.sum(x * x, 1, True)),
    lambda x: x.astype(np.float64).astype(
        np.float32 if x.dtype.itemsize == 4 else x.dtype
    ),
    lambda x: op("Concat", x, ops.sum(x, 1, True), axis=1),
    lambda x: op("Gather", x, [-1, 0], axis=1),
]
BINARY = [
    *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b),
    *(lambda a, b: a / (1 + b * b), ops.maximum, ops.minimum),
]
#: Their gradients need no operator that only the standard engine has.
DIFFERENTIABLE = len(UNARY) - 2


def random_case(seed):
    """Return a program, and the arguments of its `run` but the threads."""
    rng = np.random.default_rng(seed)
    dtype = rng.choice([np.float32, np.float64])
    trains, is_sparse = rng.random() < 0.75, rng.random() < 0.25
    batch_size = 1 if rng.random() < 0.15 else int(rng.choice([*SIZES, 97, 200, 401]))
    program = Program("random", one_row=batch_size == 1)
    n_rows, values = int(rng.integers(1, 4 * batch_size + 2)), []

    def weight(*shape):
        values.append((rng.normal(size=shape) / np.sqrt(shape[0])).astype(dtype))
        return (program.variable if trains else program.input)(
            f"w{len(values)}", dtype, shape
        )

    def size():
        return int(rng.choice(SIZES))

    table = rng.normal(size=(n_rows + 3, size())).astype(dtype)
    x = (program.sparse_table if is_sparse else program.table)(
        "X", dtype, table.shape[1]
    )
    if is_sparse:
        table = sp.csr_array(table * (rng.random(table.shape) < 0.3))
    for _ in range(rng.integers(1, 4)):
        x = x @ weight(x.shape[1], size())
        for _ in range(rng.integers(4)):
            if rng.random() < 0.5:
                x = rng.choice(UNARY[: DIFFERENTIABLE if trains else None])(x)
            else:
                other = [weight(x.shape[1]), weight(1), ops.tanh(x)][rng.integers(3)]
                x = rng.choice(BINARY)(*[x, other][:: rng.choice([1, -1])])

    if trains:
        weights = list(program.state)
        for w, g in zip(
            weights, backward([x], [ops.tanh(x) / program.n_rows], weights)
        ):
            if g is not None:
                values.append(np.zeros(w.shape, dtype))
                velocity = program.variable(f"v{len(values)}", dtype, w.shape)
                program.update(velocity, 0.5 * velocity + g)
                program.update(w, w - 0.05 * [g, velocity][rng.integers(2)])
    else:
        program.outputs["y"] = x
    order = rng.integers(n_rows + 3, size=n_rows) if rng.random() < 0.7 else None
    batches = Batches([table], order, n_rows, batch_size)
    return program, (batches, (), *(((), values) if trains else (values, ())))


def tangled_case(seed):
    """As `random_case`, but values are shared, and any may become any state."""
    rng = np.random.default_rng(seed)
    n, one_row = int(rng.choice([3, 20])), rng.random() < 0.3
    program = Program("tangled", one_row)
    shapes = [(n, n), (n, n), (n, 1), (1, n), (1, n), (1, 1)]
    fixed = [program.variable(f"s{i}", float, x) for i, x in enumerate(shapes)]
    by_row = [program.table("x", float, n), program.table("y", float, 1)]

    def recent(values):
        return values[-1 - min(len(values) - 1, int(rng.exponential(3)))]

    for _ in range(16):
        a, b, c = (recent(fixed) for _ in range(3))
        x, y = recent(by_row), recent(by_row)
        axis, is_large = int(rng.integers(2)), ops.sum(c) > 0.123
        choices = [
            (fixed, a + b),
            (fixed, ops.tanh(a * b)),
            (fixed, ops.mean(a * b, axis, True)),
            (fixed, op("Transpose", a, perm=[1, 0])),
            (fixed, ops.where(is_large, a, b)),
            (fixed, ops.where(is_large, c, b) + ops.where(is_large, a, b)),
            (fixed, 0.01 * op("Gemm", x, y, transA=1)),
            (fixed, a + ops.mean(x, 0, True)),
            (fixed, 0.1 * a @ b if a.shape[1] == b.shape[0] else a),
            (by_row, 0.1 * x @ a if x.shape[1] == a.shape[0] else x),
            (by_row, ops.tanh(x * y)),
            (
                by_row,
                ops.mean(x * op("ReduceMax", y, [1]), 1, True)
                + ops.mean(x * y, 1, True),
            ),
        ]
        values, new = choices[rng.integers(len(choices))]
        values.append(new)
    for old in list(program.state):
        program.update(old, recent([x for x in fixed if x.shape == old.shape]))
    size = 1 if one_row else 100
    tables = [rng.normal(size=(size + 2, width)) for width in (n, 1)]
    state = [0.5 * rng.normal(size=shape) for shape in shapes]
    return program, (Batches(tables, None, size + 2, size), (), (), state)
