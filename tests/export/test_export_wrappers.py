"""Exports of wrappers and of scikit-learn's trees, around and beside skort's models."""

import numpy as np
import pytest
from export_helpers import (
    BINARY,
    CLASSES,
    X_NEW,
    Y2,
    X,
    Y,
    assert_exports,
    mlp,
    mlp_classifier,
    sgd,
    sgd_classifier,
)
from numpy.testing import assert_allclose
from plain_serving import serve
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, RegressorChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import skort

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]

LABELS = np.c_[Y2 > 0, X[:, 0] > 0].astype(int)
MISSING = np.where(X_NEW > 1, np.nan, X_NEW)


def logistic():
    """Return a pipeline that has both probabilities and scores."""
    return make_pipeline(StandardScaler(), sgd_classifier(loss="log_loss", alpha=0.1))


def calibrated(model, method, **params):
    return CalibratedClassifierCV(model, method=method, cv=2, **params)


CASES = {
    "sigmoid": (calibrated(mlp_classifier(), "sigmoid"), BINARY),
    "sigmoid, scores": (calibrated(logistic(), "sigmoid"), CLASSES),
    "isotonic": (calibrated(mlp_classifier(), "isotonic"), CLASSES),
    "isotonic, SVC": (calibrated(SVC(), "isotonic", ensemble=False), BINARY),
    "temperature": (calibrated(mlp_classifier(), "temperature"), BINARY),
    "temperature, scores": (calibrated(LogisticRegression(), "temperature"), BINARY),
    "temperature, three classes": (calibrated(logistic(), "temperature"), CLASSES),
    "temperature, SVC": (calibrated(SVC(), "temperature"), BINARY),
    "sigmoid, certain votes": (
        calibrated(RandomForestClassifier(3, random_state=0), "sigmoid"),
        CLASSES,
    ),
    "calibrated by skl2onnx": (
        calibrated(LinearDiscriminantAnalysis(), "sigmoid"),
        CLASSES,
    ),
    "calibrated bagging": (
        calibrated(BaggingClassifier(logistic(), 2), "sigmoid"),
        BINARY,
    ),
    "one vs rest": (OneVsRestClassifier(mlp_classifier()), CLASSES),
    "one vs rest, two classes": (OneVsRestClassifier(logistic()), BINARY),
    "one vs rest, regressor": (OneVsRestClassifier(sgd()), CLASSES),
    "one vs rest, constant label": (
        OneVsRestClassifier(logistic()),
        np.c_[np.ones(len(Y), int), LABELS],
    ),
    "multi-output": (MultiOutputClassifier(GaussianNB()), np.c_[CLASSES, BINARY]),
    "multi-output, no probabilities": (MultiOutputClassifier(sgd_classifier()), LABELS),
    "regressor chain": (RegressorChain(mlp(), order=[1, 0]), Y2),
    "classifier chain": (ClassifierChain(sgd_classifier(), order=[2, 0, 1]), LABELS),
    "chain of scores": (
        ClassifierChain(logistic(), chain_method="decision_function"),
        LABELS,
    ),
    "chain of logarithms": (
        ClassifierChain(mlp_classifier(), chain_method="predict_log_proba"),
        LABELS,
    ),
    "fixed threshold": (
        FixedThresholdClassifier(mlp_classifier(), threshold=0.9),
        Y > 0,
    ),
    "threshold on the first class's score": (
        FixedThresholdClassifier(
            logistic(),
            threshold=1.0,
            pos_label="no",
            response_method="decision_function",
        ),
        BINARY,
    ),
    "tuned for the first class": (
        TunedThresholdClassifierCV(
            logistic(),
            scoring=make_scorer(f1_score, pos_label="no"),
            thresholds=5,
            cv=2,
        ),
        BINARY,
    ),
    "stacked scores": (
        StackingClassifier([("a", logistic())], stack_method="decision_function", cv=2),
        BINARY,
    ),
    "boosting": (GradientBoostingClassifier(n_estimators=3), CLASSES),
    "boosting, exponential loss": (
        GradientBoostingClassifier(n_estimators=3, loss="exponential"),
        BINARY,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_wrapper(name):
    model, y = CASES[name]
    assert_exports(model.fit(X, y), X[:1], X_NEW)


def test_wrappers_of_a_model_that_is_already_fitted():
    fitted = mlp_classifier().fit(X, BINARY)
    model = CalibratedClassifierCV(FrozenEstimator(fitted)).fit(X, BINARY)
    assert_exports(FixedThresholdClassifier(model, threshold=0.2), X[:1], X_NEW)


def test_chain_on_a_sparse_matrix():
    data = sparse.csr_array(X)
    assert_exports(RegressorChain(sgd()).fit(data, Y2), data[:1], data)


def test_neighbours_in_float32():
    data = X.astype(np.float32)
    model = KNeighborsClassifier().fit(data, CLASSES)
    assert_exports(model, data[:1], X_NEW.astype(np.float32))


def test_forest_beside_a_network_is_served_missing_values():
    members = [
        ("network", make_pipeline(SimpleImputer(), mlp())),
        ("forest", RandomForestRegressor(5, random_state=0)),
    ]
    assert_exports(VotingRegressor(members).fit(X, Y), X[:1], MISSING)


@pytest.mark.parametrize(
    "model, y",
    [
        (RandomForestClassifier(5), CLASSES),
        (RandomForestRegressor(5), Y2),
        (HistGradientBoostingClassifier(max_iter=3), CLASSES),
        (HistGradientBoostingRegressor(max_iter=3, loss="poisson"), np.abs(Y)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_trees_that_were_fitted_on_missing_values(model, y):
    model.fit(np.where(X > 0.5, np.nan, X), y)
    assert_exports(model, X[:1], MISSING)


def test_tree_rounds_its_input_to_float32_and_its_values_not():
    model = DecisionTreeRegressor().fit(48.85 + 1e-4 * X, Y)
    data = 48.85 + 1e-4 * X_NEW
    exported = skort.to_onnx(model, data[:1])
    outputs = serve(exported.SerializeToString(), dict(enumerate(data.T)))
    assert_allclose(outputs["variable"][:, 0], model.predict(data), rtol=1e-15)
