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
import pandas as pd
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
        skort.ORTGraphClassifier(network(2), head=(3,), warmup_steps=20, **nets),
    ]


def table():
    """Return a column of each kind that the tabular estimators encode."""
    hours = np.round(3000 * X[:, 1]).astype("timedelta64[h]")
    return {
        "number": np.where(X[:, 0] > 1, np.nan, X[:, 0]),
        "flag": X[:, 1] > 0,
        "few": np.array(["thé", "café"])[(X[:, 2] > 0).astype(int)],
        "many": np.char.add("shop ", (np.arange(len(X)) % 7).astype(str)),
        "date": np.datetime64("2020-01-01", "s") + hours,
        "price": np.array([f"{x:.2f} €".replace(".", ",") for x in X[:, 2]]),
        "day": np.array([f"{i % 28 + 1}.{i % 11 + 1}.2021" for i in range(len(X))]),
    }


def numbers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def save(model, folder, X):
    """Fit and pickle a model. Return what it predicts."""
    y = CLASSES if is_classifier(model) else Y
    path = folder / f"{type(model).__name__}.pickle"
    path.write_bytes(pickle.dumps(model.fit(X, y), 4))
    return {"y": y, "predictions": model.predict(X), "numbers": numbers(model, X)}


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    folder = Path(__file__).with_name(f"format_{FORMAT}")
    (tables := folder / "tables").mkdir(parents=True)
    for model in estimators():
        saved = save(model, folder, X)
        after = numbers(model.partial_fit(X, saved["y"]), X)
        path = folder / type(model).__name__
        np.savez_compressed(path, X=X, **saved, numbers_after_partial_fit=after)
    np.savez_compressed(tables / "X", **table())
    for cls in (skort.ORTTabularRegressor, skort.ORTTabularClassifier):
        model = cls(n_estimators=2, hidden_layer_sizes=(4,), random_state=0)
        saved = save(model, tables, pd.DataFrame(table()))
        np.savez_compressed(tables / cls.__name__, **saved)


if __name__ == "__main__":
    main()
