"""Functions keep their accuracy far from zero, as onnxruntime's do in an export."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose

import skort


@pytest.mark.parametrize(
    ("operator", "function", "arguments"),
    [
        ("Cos", np.cos, [1e4, 1e6 + 1, -1.7e9]),
        ("Softplus", lambda x: np.logaddexp(0, x), [-60, -17, -9, 0, 9]),
    ],
)
def test_a_float32_function_equals_numpys(operator, function, arguments):
    model = onnx.parser.parse_model(f"""
        <opset_import: ["" : 18]>
        curve (float[N, 1] x) => (float[N, 1] y) <float[1] a = {{1}}> {{
            value = {operator}(x)
            y = Mul(a, value)
        }}""")
    X = np.float32(arguments)[:, None]
    est = skort.ORTGraphRegressor(model, engine="fused").partial_fit(X, np.ones(len(X)))
    expected = est.weights_["a"] * function(X[:, 0].astype(np.float64))
    assert_allclose(est.predict(X), expected, rtol=1e-5)
