"""ONNX clamps the bounds of a backward slice otherwise than Python does."""

import numpy as np
import onnx.parser
from numpy.testing import assert_allclose

import skort


def test_a_backward_slice_from_before_the_start_takes_the_first_column():
    model = onnx.parser.parse_model("""
        <opset_import: ["" : 18]>
        first (double[N, 3] x) => (double[N, 1] y)
        <double[1] a = {1}, int64[1] far = {-9}, int64[1] last = {-1}> {
            column = Slice(x, far, far, last, last)
            y = Mul(a, column)
        }""")
    X = np.random.default_rng(0).normal(size=(20, 3))
    est = skort.ORTGraphRegressor(model, solver="lbfgs", engine="fused")
    assert_allclose(est.fit(X, 2 * X[:, 0]).predict(X), 2 * X[:, 0], rtol=1e-4)
