"""Judging `skort.gradient` on the node cases that the onnx package ships."""

import warnings

import numpy as np
import onnx
import onnxruntime
from numpy.testing import assert_allclose
from onnx.backend.test.case.node import collect_testcases

import skort
from skort._models.imported.editing import set_ir_version

FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
# Of each input, this many entries are checked at random, and as many of those with the
# largest gradients.
N_ENTRIES = 3
SIDES = (-1, 1)


def float_names(values):
    return [v.name for v in values if v.type.tensor_type.elem_type in FLOATS]


def runner(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in model.graph.output]
    return lambda feeds: dict(zip(names, session.run(names, feeds)))


def as_feed(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def shipped_cases():
    with warnings.catch_warnings():  # of the overflows in onnx's expected values
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def runnable(cases):
    """Yield the cases that have a float input and output, and that the runtime runs."""
    for case in cases:
        graph = case.model.graph
        if float_names(graph.input) and float_names(graph.output):
            set_ir_version(case.model)
            values = map(as_feed, case.data_sets[0][0])
            feeds = dict(zip((x.name for x in graph.input), values))
            try:
                node_case = NodeCase(case.name, case.model, feeds)
            except Exception:  # onnxruntime's exceptions have no base of their own
                continue
            yield node_case


class NodeCase:
    def __init__(self, name, model, feeds):
        self.name, self.model, self.feeds = name, model, feeds
        self.run = runner(model)
        outputs = self.run(feeds)
        self.outputs = {y: outputs[y] for y in float_names(model.graph.output)}
        self.rng = np.random.default_rng(0)
        self.seeds = {}
        for name, y in self.outputs.items():
            # Attention writes minus infinity as the most negative float.
            is_finite = abs(y) < np.finfo(y.dtype).max
            seed = self.rng.normal(size=y.shape) * is_finite
            self.seeds[name] = np.asarray(seed, y.dtype)

    def derive(self):
        """Differentiate by every float input on which an output depends smoothly."""
        nodes = self.model.graph.node
        settings = {x for n in nodes if n.op_type == "Resize" for x in n.input[1:]}
        wrt = [x for x in float_names(self.model.graph.input) if x not in settings]
        while True:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("error", ".*Dropout in training mode")
                    return wrt, skort.gradient(self.model, wrt, gradients="builtin")
            except ValueError as error:
                rest = [x for x in wrt if f"{x!r} has no differ" not in str(error)]
                if rest in ([], wrt):
                    raise
                wrt = rest

    def check(self, wrt, derived):
        seeds = {f"{name}_grad": seed for name, seed in self.seeds.items()}
        found = runner(derived)({**self.feeds, **seeds})
        for name, y in self.outputs.items():
            tolerance = 10 * np.finfo(y.dtype).resolution
            assert_allclose(found[name], y, tolerance, tolerance, strict=True)
        for name in wrt:
            x, gradient = self.feeds[name], found[f"{name}_grad"]
            assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype), name
            largest = np.argsort(abs(gradient), axis=None)[-N_ENTRIES:]
            for i in {*largest, *self.rng.permutation(x.size)[:N_ENTRIES]}:
                self.check_entry(name, i, gradient.flat[i])

    def check_entry(self, name, i, found):
        """Many cases sit on a tie or a kink: anything from left to right is right."""
        x = self.feeds[name]
        eps = max(float(np.finfo(a.dtype).eps) for a in (x, *self.outputs.values()))
        step = eps ** (1 / 3) / 2 * max(1, abs(float(x.flat[i])) / 10)
        near, error = np.transpose(
            [self.difference(name, i, s * step, eps) for s in SIDES]
        )
        if (near - error).min() <= found <= (near + error).max():
            return
        if not np.isfinite(near).all():  # the entry is infinite, or at a domain's end
            return
        far = [self.difference(name, i, 2 * s * step, eps)[0] for s in SIDES]
        if np.any((abs(near) > 10 * error) & np.isclose(near / 2, far, 0.01, 0)):
            return  # a jump: twice the step changes the outputs no further
        limits = 2 * near - far  # extrapolated to a step of zero
        assert (limits - 3 * error).min() <= found <= (limits + 3 * error).max(), (
            f"The gradient of {name}[{i}] is {found}, but the differences are {limits}."
        )

    @np.errstate(all="ignore")
    def difference(self, name, i, step, eps):
        """Return a one-sided difference, and how much of it may be rounding."""
        moved = self.feeds[name].copy()
        moved.flat[i] += step
        step = np.float64(moved.flat[i]) - self.feeds[name].flat[i]
        outputs = self.run({**self.feeds, name: moved})
        change, rounding = 0.0, 1.0
        for key, before in self.outputs.items():
            after, seed = outputs[key], self.seeds[key]
            if after.shape != before.shape:
                return np.nan, np.nan
            changed = (after != before) & (seed != 0)
            after, seed = after[changed].astype(float), seed[changed]
            change += np.sum(seed * (after - before[changed]))
            rounding += np.linalg.norm(seed * (1 + abs(after)))
        return change / step, 4 * eps * rounding / abs(step)
