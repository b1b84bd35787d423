"""Uses of each operator that has a gradient rule."""

import zlib
from typing import NamedTuple

import numpy as np

from skort._graph.tensor import apply, op


class Values(NamedTuple):
    """An input to differentiate. Its entries are distinct, and so away from ties."""

    shape: tuple
    low: float = -2.0
    high: float = 2.0

    def draw(self, rng):
        # Off centre, so that no entry is at a kink such as 0 or 1.
        size = int(np.prod(self.shape))
        steps = (rng.permutation(size) + rng.uniform(0.15, 0.3, size)) / size
        return (self.low + (self.high - self.low) * steps).reshape(self.shape)


def x(*shape):
    return Values(shape)


def positive(*shape):
    return Values(shape, 0.5, 2.0)


class Case:
    """A node. Inputs other than `Values` are constants."""

    def __init__(self, op_type, *inputs, n_outputs=1, **attrs):
        self.op_type, self.inputs, self.attrs = op_type, inputs, attrs
        self.n_outputs = n_outputs
        self.dtype = np.float32 if self._lacks_float64() else np.float64

    def _lacks_float64(self):
        if self.op_type == "Gelu":
            return self.attrs.get("approximate") != "tanh"
        return self.op_type in FLOAT32_ONLY

    def __repr__(self):
        parts = [v.shape if isinstance(v, Values) else v for v in self.inputs]
        parts += [f"{key}={value}" for key, value in self.attrs.items()]
        return "".join(f"{self.op_type}({','.join(map(str, parts))})".split())

    def arrays(self, dtype=None):
        rng = np.random.default_rng(zlib.crc32(repr(self).encode()))
        drawn = [v.draw(rng) for v in self.inputs if isinstance(v, Values)]
        return [np.asarray(array, dtype or self.dtype) for array in drawn]

    def __call__(self, *tensors):
        remaining = iter(tensors)
        inputs = [next(remaining) if isinstance(v, Values) else v for v in self.inputs]
        outputs = apply(
            self.op_type, inputs, self.attrs, n_outputs=self.n_outputs, opset=20
        )
        if self.op_type == "Split":  # the first part is left without a gradient
            return op("Concat", *outputs[:0:-1], axis=self.attrs.get("axis", 0))
        if self.op_type in ("GRU", "LSTM", "RNN"):
            return op("Concat", *(op("Reshape", y, [-1]) for y in outputs), axis=0)
        return outputs[0]


FLOAT32_ONLY = {
    *("Acos", "Asin", "Atan", "Celu", "Erf", "InstanceNormalization", "ReduceProd"),
    *("AveragePool", "Conv", "ConvTranspose"),
    *("GRU", "LSTM", "RNN", "Resize"),
}
BROADCASTS = [
    ((3, 4), (3, 4)),
    ((3, 4), (4,)),
    ((3, 1), (1, 4)),
    ((), (2, 3)),
    ((2, 1, 4), (3, 1)),
    ((1,), (1, 1)),
]
MASK = np.array([[True, False, True, True], [False, False, True, False], [True] * 4])

ARITHMETIC = [
    *(
        Case(name, x(*a), x(*b))
        for name in ("Add", "Sub", "Mul", "Sum", "Mean")
        for a, b in BROADCASTS
    ),
    *(Case("Div", x(*a), positive(*b)) for a, b in BROADCASTS),
    *(Case("Pow", positive(*a), x(*b)) for a, b in BROADCASTS),
    *(Case("Pow", x(2, 3), power) for power in (0.0, 1.0, 2.0, 3.0, 3)),
    *(Case("Pow", positive(2, 3), power) for power in (0.5, -1.5)),
    *(Case(name, x(2, 3), x(3), x(2, 1)) for name in ("Sum", "Mean")),
    *(
        Case(name, x(2, 3))
        for name in (
            *("Identity", "Neg", "Abs", "Exp", "Erf", "Sin", "Cos", "Atan"),
            *("Sinh", "Cosh", "Asinh"),
        )
    ),
    *(Case(name, positive(2, 3)) for name in ("Reciprocal", "Sqrt", "Log")),
    *(
        Case(name, Values((2, 3), -0.8, 0.8))
        for name in ("Tan", "Asin", "Acos", "Atanh")
    ),
    Case("Acosh", Values((2, 3), 1.3, 3)),
    Case("Cast", x(2, 3), to=1),
    Case("CastLike", x(2, 3), np.zeros(1, np.float32)),
]
ACTIVATIONS = [
    *(
        Case(name, Values((3, 4), -4, 4))
        for name in (
            *("Relu", "ThresholdedRelu", "Tanh", "Sigmoid", "Softplus", "Softsign"),
            *("LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Mish"),
            *("Gelu", "Softmax", "LogSoftmax"),
        )
    ),
    *(
        Case(name, x(3, 4), alpha=0.625)
        for name in ("ThresholdedRelu", "LeakyRelu", "Elu", "Selu", "Celu")
    ),
    Case("Selu", x(3, 4), gamma=2.0),
    Case("HardSigmoid", x(3, 4), alpha=0.5, beta=0.25),
    Case("Gelu", x(3, 4), approximate="tanh"),
    *(Case("PRelu", x(2, 3, 2), x(*slope)) for slope in [(1,), (3, 1), (2,)]),
    *(
        Case(name, x(2, 3, 2), axis=axis)
        for name in ("Softmax", "LogSoftmax")
        for axis in (0, 1)
    ),
]
SELECTION = [
    *(Case(name, x(*a), x(*b)) for name in ("Max", "Min") for a, b in BROADCASTS[1:5]),
    Case("Max", x(2, 3), x(3), x(2, 1)),
    Case("Min", x(2, 3)),
    Case("Clip", x(3, 4), Values((), -1, -0.5), Values((), 0.5, 1)),
    Case("Clip", x(3, 4), Values((), 0.5, 1), Values((), -1, -0.5)),
    Case("Clip", x(3, 4), Values((), -1, -0.5)),
    Case("Clip", x(3, 4), None, Values((), 0.5, 1)),
    Case("Clip", x(3, 4), -1.0, 1.0),
    Case("Where", MASK, x(3, 4), x(3, 4)),
    Case("Where", MASK, x(4), x()),
    Case("Where", MASK[1], x(3, 1), x(2, 1, 4)),
    Case("Dropout", x(3, 4), 0.5),
    Case("Trilu", x(2, 3, 3)),
    Case("Trilu", x(3, 4), 1, upper=0),
]
LINEAR = [
    *(
        Case("MatMul", x(*a), x(*b))
        for a, b in [
            ((2, 3), (3, 4)),
            ((3,), (3, 4)),
            ((2, 3), (3,)),
            ((3,), (3,)),
            ((2, 2, 3), (3, 4)),
            ((2, 3), (2, 3, 4)),
            ((2, 2, 3), (3,)),
            ((3,), (2, 3, 4)),
            ((2, 1, 2, 3), (3, 3, 2)),
        ]
    ),
    Case("Gemm", x(2, 3), x(3, 4)),
    Case("Gemm", x(3, 2), x(3, 4), x(4), transA=1),
    Case("Gemm", x(2, 3), x(4, 3), x(2, 1), transB=1, alpha=0.5),
    Case("Gemm", x(3, 2), x(4, 3), x(), transA=1, transB=1, alpha=2.0, beta=0.25),
    Case("Einsum", x(2, 3), x(3, 4), equation="ij,jk->ki"),
    Case("Einsum", x(2, 3), x(3, 4), equation="ij,jk"),
    Case("Einsum", x(2, 3, 2), x(3), equation="ijk, j -> i"),
    Case("Einsum", x(2, 1, 3), x(2, 4, 3), equation="...j,...j->..."),
    Case("Einsum", x(2, 3), x(3, 2), x(2), equation="ij,jk,k->i"),
    Case("Einsum", x(2, 3), equation="ij->j"),
]
REDUCTIONS = [
    *(
        Case(
            f"Reduce{name}",
            positive(2, 3, 2) if name == "LogSum" else x(2, 3, 2),
            *axes,
            **attrs,
        )
        for name in (
            *("Sum", "Mean", "Max", "Min", "Prod", "SumSquare"),
            *("L1", "L2", "LogSum", "LogSumExp"),
        )
        for axes, attrs in [
            ([], {}),
            ([], {"keepdims": 0}),
            ([[1]], {}),
            ([[-1, 0]], {"keepdims": 0}),
        ]
    ),
    Case("ReduceSum", x(2, 3), [], noop_with_empty_axes=1),
    Case("ReduceMean", x(3, 3), [0], keepdims=0),
    Case("GlobalAveragePool", x(2, 2, 3, 2)),
    Case("GlobalMaxPool", x(2, 2, 3)),
    Case("CumSum", x(2, 3), 1),
    Case("CumSum", x(3, 2), 0, exclusive=1, reverse=1),
]
RESHAPING = [
    Case("Reshape", x(2, 3, 2), [0, -1]),
    Case("Reshape", x(), [1, 1]),
    Case("Flatten", x(2, 3, 2), axis=2),
    Case("Squeeze", x(2, 1, 3), [1]),
    Case("Squeeze", x(1, 3, 1)),
    Case("Unsqueeze", x(2, 3), [0, -1]),
    Case("Transpose", x(2, 3, 4)),
    Case("Transpose", x(2, 3, 4), perm=[1, 2, 0]),
    Case("Expand", x(3, 1), [2, 1, 4]),
    Case("Expand", x(2, 3), [3]),
    Case("SpaceToDepth", x(2, 2, 4, 2), blocksize=2),
    Case("DepthToSpace", x(2, 8, 1, 3), blocksize=2),
    Case("DepthToSpace", x(1, 8, 3, 2), blocksize=2, mode="CRD"),
    Case("Tile", x(2, 3), [3, 2]),
    Case("Concat", x(2, 3), x(2, 1), x(2, 2), axis=-1),
    Case("Concat", x(2, 3), axis=0),
    Case("Split", x(2, 6), [1, 2, 3], axis=1, n_outputs=3),
    Case("Split", x(5, 2), num_outputs=3, n_outputs=3),
]
INDEXING = [
    Case("Gather", x(4), [3, 0, 3, -1]),
    Case("Gather", x(4, 3), [[1, 1], [2, 1]]),
    Case("Gather", x(2, 4, 3), -1, axis=1),
    Case("Gather", x(2, 4), [[1]], axis=-1),
    Case("Gather", x(2, 4), np.array([[0, 3, 0]], np.int32), axis=-1),
    Case("GatherND", x(3, 2, 2), [[2], [0], [2]]),
    Case("GatherND", x(3, 2), [[[2, 1], [-1, 1]]]),
    Case("GatherND", x(2, 3, 2), [[[1], [1]], [[2], [0]]], batch_dims=1),
    Case("GatherElements", x(2, 3), [[2, 2, 0, 2], [1, 0, -1, 1]], axis=1),
    Case("GatherElements", x(3, 3), [[1, 2]]),
    Case(
        "ScatterElements", x(2, 3), [[2, 2], [0, 1]], x(2, 2), axis=1, reduction="add"
    ),
    Case("ScatterElements", x(3, 2), [[2, 0]], x(1, 2)),
    Case("ScatterND", x(4, 2), [[2], [0]], x(2, 2)),
    Case("ScatterND", x(4, 2), [[2, 1], [-1, 0]], x(2)),
    Case("ScatterND", x(3, 2), [[1], [1]], x(2, 2), reduction="add"),
    Case("TopK", x(2, 4), [2], n_outputs=2),
    Case("TopK", x(4, 2), [3], axis=0, largest=0, n_outputs=2),
    Case("Slice", x(4, 5), [1, -3], [3, 99]),
    Case("Slice", x(2, 7), [1], [6], [-1], [2]),
    Case("Slice", x(5, 4), [-1, 3], [-99, 0], [0, 1], [-1, -2]),
    Case("Pad", x(2, 3), [1, 0, 0, 2]),
    Case("Pad", x(3, 4), [1, -1, -1, 2], x()),
    Case("Pad", x(2, 3), [1, 2], None, [-1]),
    *(Case("Pad", x(3, 4), [1, 2, 0, 1], mode=m) for m in ("reflect", "edge", "wrap")),
]
NORMALIZATION = [
    Case("LayerNormalization", x(3, 4), x(4), x(4)),
    Case("LayerNormalization", x(2, 3, 2), x(3, 2), axis=1, epsilon=0.125),
    Case("LayerNormalization", x(3, 4), x(4), x(4), n_outputs=3),
    Case("LpNormalization", x(3, 4)),
    Case("LpNormalization", x(2, 3, 2), axis=1, p=1),
    Case("InstanceNormalization", x(2, 2, 3, 2), x(2), x(2), epsilon=0.125),
    *(
        Case("BatchNormalization", x(*shape), x(3), x(3), x(3), positive(3))
        for shape in [(4, 3), (2, 3, 2), (2, 3, 2, 2)]
    ),
]
WINDOWS = [
    Case("Conv", x(2, 2, 5), x(3, 2, 2), x(3)),
    Case("Conv", x(2, 2, 8), x(3, 2, 3), strides=[2], pads=[2, 1]),
    Case("Conv", x(2, 2, 5, 4), x(2, 2, 3, 2), x(2), pads=[1, 0, 1, 1]),
    Case("Conv", x(1, 2, 7, 6), x(2, 2, 2, 2), strides=[3, 2], dilations=[2, 1]),
    Case("Conv", x(3, 4, 4, 3), x(6, 2, 2, 2), x(6), group=2),
    Case("Conv", x(2, 3, 5), x(3, 1, 2), group=3, dilations=[2]),
    Case("Conv", x(1, 1, 3, 3, 3), x(2, 1, 2, 2, 2)),
    *(
        Case("Conv", x(2, 1, 5, 6), x(2, 1, 2, 3), auto_pad=mode, strides=[1, 2])
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ),
    Case(
        "ConvTranspose", x(2, 2, 3), x(2, 3, 2), x(3), strides=[2], output_padding=[1]
    ),
    Case("ConvTranspose", x(2, 4, 3, 2), x(4, 1, 2, 2), group=2, pads=[1, 0, 0, 1]),
    *(
        Case(name, x(*shape), **attrs)
        for name in ("AveragePool", "MaxPool")
        for shape, attrs in [
            ((2, 2, 7), {"kernel_shape": [2], "strides": [2]}),
            ((1, 2, 4, 4), {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
            ((1, 1, 6, 5), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
            ((2, 1, 7), {"kernel_shape": [2], "dilations": [2]}),
            ((2, 1, 5), {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}),
        ]
    ),
    Case("AveragePool", x(2, 1, 5), kernel_shape=[3], pads=[1, 1], count_include_pad=1),
    Case("MaxPool", x(2, 1, 3, 4), kernel_shape=[2, 2], storage_order=1, n_outputs=2),
]
PLACINGS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
RESIZING = [
    *(
        Case(
            "Resize",
            x(2, 1, 3, 5),
            *setting,
            mode=mode,
            coordinate_transformation_mode=placing,
        )
        for mode in ("nearest", "linear", "cubic")
        for placing, setting in zip(
            PLACINGS,
            [
                (None, np.float32([1, 1, 2.5, 0.7])),
                (None, None, [2, 1, 1, 8]),
                (None, None, [2, 1, 7, 3]),
                (None, np.float32([1, 1, 1.25, 2])),
            ],
        )
    ),
    Case("Resize", x(2, 2, 3), None, np.float32([1, 1, 2]), mode="linear"),
    Case("Resize", x(3, 4), None, np.float32([1.1, 1.1]), mode="linear"),
    Case("Resize", x(2, 3), None, np.float32([2, 1.5]), nearest_mode="ceil"),
    Case("Resize", x(1, 2, 2, 3, 2), None, None, [1, 2, 3, 4, 5], mode="linear"),
    Case("Resize", x(1, 2, 3, 4), None, None, [3, 5], axes=[3, 2], mode="linear"),
    Case("Resize", x(1, 1, 7, 6), None, None, [1, 1, 2, 4], mode="linear", antialias=1),
    Case(
        "Resize",
        x(1, 1, 4, 3),
        np.float32([0, 0, 0.25, -0.5, 1, 1, 1.5, 0.75]),
        None,
        [1, 1, 4, 5],
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=2.0,
    ),
]


def recurrent(op_type, optional=False, lengths=None, **attrs):
    """Return a layer of 2 units, on 3 rows of 4 steps of 2 features."""
    n = 2 if attrs.get("direction") == "bidirectional" else 1
    gates, n_states = {"RNN": (2, 1), "GRU": (6, 1), "LSTM": (8, 2)}[op_type]
    shapes = [(4, 3, 2), (n, gates, 2), (n, gates, 2)]
    if optional:
        shapes += [(n, 2 * gates), *[(n, 3, 2)] * n_states]
        shapes += [(n, 6)] if op_type == "LSTM" else []
    inputs = [Values(shape, -1, 1) for shape in shapes]
    if optional:
        inputs.insert(4, lengths and np.int32(lengths))
    return Case(op_type, *inputs, hidden_size=2, n_outputs=1 + n_states, **attrs)


RECURRENT = [
    *(
        case
        for name in ("RNN", "GRU", "LSTM")
        for case in (
            recurrent(name),
            recurrent(name, optional=True, direction="reverse"),
            recurrent(name, True, lengths=[4, 1, 2], direction="bidirectional"),
            # onnxruntime 1.19.2's RNN leaves the result of an empty sequence unset.
            recurrent(name, True, lengths=[3, int(name == "RNN"), 2]),
            recurrent(name, optional=True, clip=0.75),
        )
    ),
    recurrent("RNN", direction="bidirectional", activations=["Relu", "Softsign"]),
    recurrent("GRU", optional=True, linear_before_reset=1),
    recurrent("LSTM", optional=True, input_forget=1),
    recurrent("LSTM", activations=["Tanh", "Softplus", "Sigmoid"]),
]
CASES = [
    *(ARITHMETIC + ACTIVATIONS + SELECTION + LINEAR + REDUCTIONS),
    *(RESHAPING + INDEXING + NORMALIZATION + WINDOWS + RESIZING + RECURRENT),
]
