"""Small models, and ways to run them, for the tests of graph tools and estimators."""

from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
from onnx import numpy_helper

TORCH = Path(__file__).parents[1] / "data" / "torch"
NETWORKS = ("residual", "embedding", "convolutional", "transformer")
EXPORTERS = ("dynamo", "legacy")


def parse(text, opset=18, **initializers):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(header + text)
    if not model.functions:
        del model.opset_import[1]
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def run(model, **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds)))


def initializers_of(model):
    return {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}


def quadratic(a=(2, 3), b=(0.5, 0.33333), c=1):
    """Return sum(a * x**2 + b * x) + c."""
    return parse(
        """
        quadratic (double[N, 2] x) => (double[N] y) <int64[1] axes = {1}> {
            square = Pow(x, two)
            second = Mul(a, square)
            first = Mul(b, x)
            terms = Add(second, first)
            total = ReduceSum <keepdims = 0> (terms, axes)
            y = Add(total, c)
        }""",
        a=np.float64(a),
        b=np.float64(b),
        c=np.float64(c),
        two=2.0,
    )


def dense(n_features=3, n_outputs=1, dtype=np.float32, batch="N"):
    """Return a network with one hidden layer."""
    rng = np.random.default_rng(0)
    kind = {np.float32: "float", np.float64: "double"}[dtype]
    shapes = {
        "w1": (n_features, 8),
        "b1": (8,),
        "w2": (8, n_outputs),
        "b2": (n_outputs,),
    }
    return parse(
        f"""
        dense ({kind}[{batch}, {n_features}] x) => ({kind}[{batch}, {n_outputs}] y) {{
            z = Gemm(x, w1, b1)
            h = Tanh(z)
            y = Gemm(h, w2, b2)
        }}""",
        **{
            name: rng.normal(0, 0.5, shape).astype(dtype)
            for name, shape in shapes.items()
        },
    )


def torch_reference(network):
    """Return what PyTorch computed, in groups such as "input" and "gradient"."""
    groups = {}
    with np.load(TORCH / f"{network}.npz") as archive:
        for key, array in archive.items():
            group, _, name = key.partition("/")
            groups[group] = {**groups.get(group, {}), name: array} if name else array
    return groups
