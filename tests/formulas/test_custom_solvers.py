import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from graph_examples import parse
from numpy.testing import assert_allclose
from small_fits import CLASSES, NETWORK_KINDS, VALUES, X, assert_same_model, fit

import skort
from skort import ops
from skort._runtime.session import Session


@dataclass
class Adam:
    beta_1: float = 0.9

    def init(self, weight):
        return ops.zeros_like(weight), {"v": ops.zeros_like(weight)}

    def update(self, grad, state, weight, learning_rate, step):
        m = self.beta_1 * state[0] + (1 - self.beta_1) * grad
        v = 0.999 * state[1]["v"] + 0.001 * grad**2
        rate = learning_rate * ops.sqrt(1 - 0.999**step) / (1 - self.beta_1**step)
        return -rate * m / (ops.sqrt(v) + 1e-8), (m, {"v": v})


class Descent:
    def init(self, weight):
        return None

    def update(self, grad, state, weight, learning_rate, step):
        return -learning_rate * grad, state


@dataclass
class ByLayer:
    """Reads each tensor's shape, and has slots of other shapes than the weight's."""

    m: object

    def init(self, weight):
        return {"norm": 1.0, "columns": self.m.sum(weight**2, axis=0, keepdims=True)}

    def update(self, grad, state, weight, learning_rate, step):
        norm = state["norm"] + self.m.sum(grad**2)
        columns = state["columns"] + self.m.mean(grad**2, axis=0, keepdims=True)
        delta = -learning_rate * weight.ndim * grad / self.m.sqrt(norm + columns)
        return delta - 0.1 * weight / step, {"norm": norm, "columns": columns}


@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_rule_equal_to_adam_gives_the_same_model_and_pickles(kind):
    custom, builtin = fit(kind, solver=Adam()), fit(kind)
    assert_same_model(custom, builtin)
    loaded = pickle.loads(pickle.dumps(custom))
    assert_same_model(loaded.partial_fit(X, CLASSES), builtin.partial_fit(X, CLASSES))


@pytest.mark.parametrize(
    "params",
    [
        {"learning_rate": "invscaling"},
        {"learning_rate": "cosine", "weight_decay": 0.5, "max_grad_norm": 0.1},
        {"dtype": np.float32, "early_stopping": True},
    ],
)
def test_rule_without_state_follows_the_other_settings(params):
    params = {"learning_rate_init": 0.1, **params}
    assert_same_model(
        fit("MLPRegressor", solver=Descent(), **params),
        fit("MLPRegressor", solver="sgd", momentum=0, **params),
        1e-6,
    )


def test_rule_sees_each_weight_in_its_own_shape():
    weights = {"w": np.full((3, 2), 0.5), "b": np.ones(2)}
    model = parse(
        "f (double[N, 3] x) => (double[N, 2] y) { y = Gemm(x, w, b) }", **weights
    )
    targets = np.c_[VALUES, CLASSES]
    est = skort.ORTGraphRegressor(
        model, solver=ByLayer(ops), learning_rate_init=0.3, batch_size=20, shuffle=False
    )
    est.partial_fit(X, targets).partial_fit(X, targets)

    rule = ByLayer(np)
    states = {name: rule.init(weight) for name, weight in weights.items()}
    for step, rows in enumerate([slice(20), slice(20, 40)] * 2, 1):
        slope = (X[rows] @ weights["w"] + weights["b"] - targets[rows]) / 20
        for name, grad in {"w": X[rows].T @ slope, "b": slope.sum(axis=0)}.items():
            delta, states[name] = rule.update(
                grad, states[name], weights[name], 0.3, step
            )
            weights[name] = weights[name] + delta
    for name, expected in weights.items():
        assert_allclose(est.weights_[name], expected)


def test_cache_is_keyed_by_what_was_traced(monkeypatch):
    solver = Adam()
    first = fit("MLPRegressor", solver=solver)
    solver.beta_1 = 0.5
    assert_same_model(
        fit("MLPRegressor", solver=solver), fit("MLPRegressor", beta_1=0.5)
    )

    monkeypatch.setattr(Session, "__init__", lambda *_: pytest.fail("Not cached."))
    assert_same_model(fit("MLPRegressor", solver=Adam()), first, 0)


def test_local_class_names_the_remedy_when_pickled():
    class Local(Descent):
        pass

    with pytest.raises(
        (pickle.PicklingError, AttributeError), match=r"custom solver.*module level"
    ):
        pickle.dumps(fit("GraphRegressor", solver=Local()))


@pytest.mark.parametrize(
    ("update", "error", "message"),
    [
        (lambda g, s, w, rate, t: (np.sign(g), s), TypeError, "skort.ops"),
        (lambda g, s, w, rate, t: (g if t > 1 else -g, s), TypeError, "ops.where"),
        (lambda g, s, w, rate, t: -g, TypeError, "did not return a pair"),
        (lambda g, s: (g, s), TypeError, r"update\(grad, state, weight"),
        (lambda g, s, w, rate, t: (None, s), TypeError, "not a tensor or a number"),
        (lambda g, s, w, rate, t: (g, "s"), TypeError, "not a tensor or a number"),
        (lambda g, s, w, rate, t: (ops.sum(g), s), ValueError, r"delta of shape \(\)"),
        (lambda g, s, w, rate, t: (g, s + g), ValueError, "must keep its form"),
        (lambda g, s, w, rate, t: (g, None), ValueError, "must keep its form"),
    ],
)
def test_faulty_rule_names_the_cause(update, error, message):
    with pytest.raises(error, match=message):
        fit("MLPRegressor", solver=SimpleNamespace(init=lambda w: 0, update=update))


def test_class_in_place_of_an_instance_is_named():
    with pytest.raises(TypeError, match=r"solver=Descent\(\)"):
        fit("MLPRegressor", solver=Descent)
