"""onnxruntime would drop a float64 constant that is 0 or 1 in float32."""

import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_allclose

import skort

X = np.array([[0.0], [1.0], [2.0]])


@pytest.mark.parametrize(
    ("operator", "constant", "function"),
    [("Add", 1e-100, np.add), ("Mul", 1 + 3e-8, np.multiply)],
)
def test_the_standard_engine_keeps_all_its_digits(operator, constant, function):
    model = onnx.parser.parse_model(f"""
        <opset_import: ["" : 18]>
        line (double[N, 1] x) => (double[N, 1] y)
        <double[1, 1] w = {{1}}, double c = {{{constant!r}}}> {{
            product = MatMul(x, w)
            changed = {operator}(product, c)
            y = Abs(changed)
        }}""")
    est = skort.ORTGraphRegressor(model, engine="standard", max_iter=1)
    est.partial_fit(X, X[:, 0])
    expected = function(X @ est.weights_["w"], constant)[:, 0]
    assert_allclose(est.predict(X), expected, rtol=1e-14)
