"""Each estimator and wrapper, from a pickle to a process with only onnxruntime."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import plain_serving
import pytest
from export_helpers import (
    BINARY,
    CLASSES,
    X_NEW,
    Y2,
    X,
    Y,
    assert_exports,
    assert_portable,
    assert_same_answers,
    graph,
    graph_classifier,
    houses,
    mlp,
    mlp_classifier,
    plain_table,
    sgd,
    sgd_classifier,
)
from new_process import run_script
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import skort

GRID = {"alpha": [1e-4, 1.0]}
RARE_CLASS = np.where(np.arange(len(Y)) == 0, "extra", CLASSES)


def scaled(model, scaler):
    return TransformedTargetRegressor(model, transformer=scaler)


def members(*models):
    return [(f"member{k}", model) for k, model in enumerate(models)]


def table_pipeline(model):
    numeric = make_pipeline(SimpleImputer(), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer(
        (numeric, ["area (m²)", "rooms [n]", "floor", "has lift"]),
        (text, ["town", "label", "heating"]),
    )
    return make_pipeline(columns, model)


class UnweightedClassifier(skort.ORTMLPClassifier):
    """Hides `sample_weight`, so that bagging gives each member only its own rows."""

    def fit(self, X, y):
        return super().fit(X, y)


CASES = {
    "mlp": (mlp(), Y),
    "mlp, two targets": (mlp(), Y2),
    "mlp, poisson": (mlp(loss="poisson"), np.abs(Y)),
    "sgd": (sgd(), Y),
    "mlp classifier": (mlp_classifier(), CLASSES),
    "mlp classifier, bools": (mlp_classifier(), Y > 0),
    "mlp classifier, two labels": (mlp_classifier(), (Y2 > 0).astype(int)),
    "sgd classifier, scores": (sgd_classifier(), BINARY),
    "sgd classifier, big labels": (sgd_classifier(loss="log_loss"), (Y > 0) * 2**40),
    "mlp, scaled target": (mlp(scale_target=True, dropout=0.3), 1e3 + 50 * Y2),
    "graph": (graph(2), Y2),
    "graph classifier": (graph_classifier(3), CLASSES),
    "graph pipeline": (make_pipeline(StandardScaler(), graph(scale_target=True)), Y),
    "graph, poisson": (make_pipeline(MinMaxScaler(), graph(loss="poisson")), np.abs(Y)),
    "graph, two logits": (make_pipeline(StandardScaler(), graph_classifier(2)), Y > 0),
    "graph, two labels": (graph_classifier(2), (Y2 > 0).astype(int)),
    "graph bagging": (BaggingRegressor(graph(), 2, random_state=0), Y),
    "nested pipeline": (
        make_pipeline(
            make_pipeline(MinMaxScaler(), "passthrough"),
            make_pipeline(StandardScaler(), mlp()),
        ),
        Y,
    ),
    "grid search": (GridSearchCV(mlp(), GRID, cv=2), Y),
    "randomized search": (
        RandomizedSearchCV(mlp_classifier(), GRID, n_iter=2, cv=2),
        CLASSES,
    ),
    "halving grid search": (HalvingGridSearchCV(sgd(), GRID, cv=2), Y),
    "halving random search": (
        HalvingRandomSearchCV(sgd(), GRID, n_candidates=2, cv=2),
        Y,
    ),
    "standardised target": (scaled(mlp(), StandardScaler()), 1e5 + 1e3 * Y2),
    "min-max target": (scaled(sgd(), MinMaxScaler((-2, 3))), Y),
    "twice scaled target": (
        scaled(sgd(), make_pipeline(RobustScaler(), MaxAbsScaler())),
        Y,
    ),
    "log target": (
        TransformedTargetRegressor(sgd(), func=np.log1p, inverse_func=np.expm1),
        np.abs(Y),
    ),
    "multi-output": (MultiOutputRegressor(sgd()), Y2),
    "bagging": (BaggingRegressor(mlp(), 3, max_features=3, random_state=0), Y),
    "bagging classifier": (
        BaggingClassifier(mlp_classifier(), 3, bootstrap_features=True, random_state=0),
        CLASSES,
    ),
    "bagging by votes": (BaggingClassifier(sgd_classifier(), 3, random_state=0), Y > 0),
    "voting": (VotingRegressor(members(mlp(), "drop", sgd()), weights=[1, 5, 3]), Y),
    "voting with a forest": (
        VotingRegressor(members(mlp(), RandomForestRegressor(3, random_state=0))),
        Y,
    ),
    "soft voting": (
        VotingClassifier(
            members(mlp_classifier(), LogisticRegression()),
            voting="soft",
            weights=[1, 2],
        ),
        CLASSES,
    ),
    "hard voting": (
        VotingClassifier(
            members(mlp_classifier(), sgd_classifier(), DecisionTreeClassifier())
        ),
        CLASSES,
    ),
    "stacking": (StackingRegressor(members(mlp(), "drop", sgd()), cv=2), Y),
    "stacking with passthrough": (
        StackingRegressor(members(sgd()), mlp(), cv=2, passthrough=True),
        Y,
    ),
    "stacking two classes": (
        StackingClassifier(
            members(mlp_classifier(), sgd_classifier(), LinearSVC(), SVC()), cv=2
        ),
        BINARY,
    ),
    "stacking three classes": (
        StackingClassifier(
            members(mlp_classifier(), sgd_classifier()), sgd_classifier(), cv=2
        ),
        CLASSES,
    ),
    "stacking labels": (
        StackingClassifier(members(mlp_classifier()), cv=2, stack_method="predict"),
        CLASSES,
    ),
    "table": (table_pipeline(mlp()), Y),
    "table classifier": (table_pipeline(mlp_classifier()), CLASSES),
    "table in wrappers": (
        GridSearchCV(
            scaled(
                VotingRegressor(
                    members(
                        table_pipeline(BaggingRegressor(sgd(), 2)),
                        table_pipeline(mlp()),
                    )
                ),
                StandardScaler(),
            ),
            {"transformer__with_mean": [True]},
            cv=2,
        ),
        Y,
    ),
}

EXPORT_PICKLES = """
import pickle, sys
from pathlib import Path

models = {p: pickle.loads(p.read_bytes()) for p in Path(sys.argv[1]).glob("*.pickle")}
for model, X in models.values():
    model.predict(X)
assert "skl2onnx" not in sys.modules

import skort

for path, (model, X) in models.items():
    path.with_suffix(".onnx").write_bytes(skort.to_onnx(model, X).SerializeToString())
    if hasattr(model, "to_sklearn"):
        own = path.with_stem(f"own {path.stem}")
        own.with_suffix(".onnx").write_bytes(model.to_onnx().SerializeToString())
"""


def data_for(name):
    return (houses(0), houses(1)) if name.startswith("table") else (X, X_NEW)


@pytest.fixture(scope="module")
def fitted():
    return {name: m.fit(data_for(name)[0], y) for name, (m, y) in CASES.items()}


@pytest.fixture(scope="module")
def served(fitted, tmp_path_factory):
    """Export all the pickled models in one new process, and run them in another."""
    folder = tmp_path_factory.mktemp("exports")
    for name, model in fitted.items():
        data, new_data = data_for(name)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((model, data)))
        for stem in (name, f"own {name}"):
            (folder / f"{stem}.table").write_bytes(pickle.dumps(plain_table(new_data)))
    server = plain_serving.__file__
    run_script(EXPORT_PICKLES, folder)
    subprocess.run([sys.executable, server, folder], check=True)
    return folder


@pytest.mark.parametrize(
    "name", ["mlp", "graph pipeline", "stacking two classes", "table in wrappers"]
)
def test_export_leaves_the_model_alone(name, fitted):
    before = pickle.dumps(fitted[name])
    assert_exports(fitted[name], *data_for(name))
    assert pickle.dumps(fitted[name]) == before


@pytest.mark.parametrize(
    "stem",
    [*CASES, *(f"own {k}" for k, (m, _) in CASES.items() if hasattr(m, "to_sklearn"))],
)
def test_unpickled_model_is_served_by_onnxruntime_alone(stem, fitted, served):
    name = stem.removeprefix("own ")
    assert_portable(onnx.load(served / f"{stem}.onnx"))
    outputs = pickle.loads((served / f"{stem}.outputs").read_bytes())
    assert_same_answers(outputs, fitted[name], data_for(name)[1])


def test_frozen_steps():
    scaler = FrozenEstimator(StandardScaler().fit(X))
    search = FrozenEstimator(GridSearchCV(mlp(), GRID, cv=2).fit(X, Y))
    assert_exports(search, X, X_NEW)
    assert_exports(make_pipeline(scaler, search).fit(X, Y), X, X_NEW)


def test_bagging_whose_members_lack_a_class():
    member = UnweightedClassifier(hidden_layer_sizes=(3,), max_iter=3)
    model = BaggingClassifier(member, 4, max_samples=40, random_state=0)
    model.fit(X, RARE_CLASS)
    assert min(len(member.classes_) for member in model.estimators_) == 3
    assert_exports(model, X, X_NEW)


@pytest.mark.parametrize("fit_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_input_has_the_type_of_X(fit_dtype, dtype):
    model = make_pipeline(StandardScaler(), mlp()).fit(X.astype(fit_dtype), Y)
    exported = assert_exports(model, X[:1].astype(dtype), X_NEW.astype(dtype))
    (only,) = exported.graph.input
    element = only.type.tensor_type.elem_type
    assert (only.name, onnx.helper.tensor_dtype_to_np_dtype(element)) == ("X", dtype)


@pytest.mark.parametrize("forced", [None, "float32", "float64"])
@pytest.mark.parametrize("fit_dtype, dtype", [("f4", "f8"), ("f8", "f4"), ("f4", "f4")])
def test_arithmetic_has_the_type_that_predict_uses(fit_dtype, dtype, forced):
    model, data = mlp(dtype=forced).fit(X.astype(fit_dtype), Y), X.astype(dtype)
    element = assert_exports(model, data).graph.output[0].type.tensor_type.elem_type
    assert onnx.helper.tensor_dtype_to_np_dtype(element) == model.predict(data).dtype
