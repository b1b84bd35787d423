"""Comparing the backward pass with central differences."""

import numpy as np

from skort._autodiff.backward import backward
from skort._graph.serialize import to_model
from skort._graph.tensor import placeholder
from skort._runtime.session import Session

# The step, and the error allowed beside gradients of about 1.
PRECISION = {np.dtype("float64"): (1e-6, 1e-6), np.dtype("float32"): (4e-3, 4e-3)}


class Function:
    """A traced function of arrays, with a random weight on each output entry."""

    def __init__(self, function, arrays, static=True):
        self.feeds = {f"x{i}": np.array(a) for i, a in enumerate(arrays)}
        self.inputs = [
            placeholder(name, a.dtype, a.shape if static else [None] * a.ndim)
            for name, a in self.feeds.items()
        ]
        self.output = function(*self.inputs)
        self._forward = Session(to_model(self.inputs, {"y": self.output}))
        value = self()
        self.seed = (
            np.random.default_rng(0).normal(size=value.shape).astype(value.dtype)
        )

    def __call__(self):
        return self._forward.run(self.feeds)[0]

    def gradients(self, source="builtin", n_threads=1):
        seed = placeholder("seed", self.output.dtype, self.output.known_shape)
        found = backward([self.output], [seed], self.inputs, source)
        outputs = {f"g{i}": g for i, g in enumerate(found) if g is not None}
        values = {}
        if outputs:
            session = Session(to_model([*self.inputs, seed], outputs), n_threads)
            values = dict(zip(outputs, session.run({**self.feeds, "seed": self.seed})))
        return [
            values.get(f"g{i}", np.zeros_like(a))
            for i, a in enumerate(self.feeds.values())
        ]

    def differences(self, array, step):
        result = np.empty(array.shape)
        for index in np.ndindex(array.shape):
            centre = array[index]
            array[index] = centre + step
            above = self().astype(np.float64)
            array[index] = centre - step
            below = self().astype(np.float64)
            array[index] = centre
            result[index] = np.sum(self.seed * (above - below)) / (2 * step)
        return result


def check_gradients(function, *arrays, static=True, source="builtin"):
    traced = Function(function, arrays, static)
    step, tolerance = max(PRECISION[x.dtype] for x in [*traced.inputs, traced.output])
    for array, gradient in zip(traced.feeds.values(), traced.gradients(source)):
        assert (gradient.shape, gradient.dtype) == (array.shape, array.dtype)
        expected = traced.differences(array, step)
        np.testing.assert_allclose(
            gradient, expected, rtol=tolerance, atol=tolerance, equal_nan=False
        )
