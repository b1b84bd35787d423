"""Write a pickle of each estimator in the current format, with what it should predict.

The files stand for models that users have saved, so they are never written again. Run
this when the format number changes, to add a folder:

    python tests/data/pickles/make.py
"""

import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx.parser
from onnx import numpy_helper
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

import skort
from skort._estimators.persistence import FORMAT

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
Y = X @ [1.0, -2.0, 0.5] + 0.1 * rng.normal(size=40)
CLASSES = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]


def network(n_outputs):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 18]>
        network (double[N, 3] x) => (double[N, {n_outputs}] y) {{
            z = MatMul(x, w1)
            h = Tanh(z)
            y = Gemm(h, w2, b2)
        }}""")
    for name, shape in {"w1": (3, 4), "w2": (4, n_outputs), "b2": n_outputs}.items():
        values = rng.normal(0, 0.5, shape)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model.SerializeToString()


def estimators():
    """Return models that between them hold each kind of stored state."""
    common = {"batch_size": 8, "max_iter": 3, "random_state": 0, "shuffle": False}
    nets = {"learning_rate_init": 0.05, **common}
    return [
        skort.ORTMLPRegressor(hidden_layer_sizes=(4, 2), scale_target=True, **nets),
        skort.ORTMLPClassifier((4,), solver="sgd", learning_rate="adaptive", **nets),
        skort.ORTSGDRegressor(average=True, **common),
        skort.ORTSGDClassifier("log_loss", alpha=0.1, **common),
        skort.ORTGraphRegressor(network(1), trainable=["w2", "b2"], **nets),
        skort.ORTGraphClassifier(network(3), **nets),
    ]


def numbers(model):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    folder = Path(__file__).with_name(f"format_{FORMAT}")
    folder.mkdir()
    for model in estimators():
        y = CLASSES if is_classifier(model) else Y
        path = folder / type(model).__name__
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model.fit(X, y), 4))
        np.savez_compressed(
            path,
            X=X,
            y=y,
            predictions=model.predict(X),
            numbers=numbers(model),
            numbers_after_partial_fit=numbers(model.partial_fit(X, y)),
        )


if __name__ == "__main__":
    main()
