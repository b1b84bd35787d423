"""The MLPs keep scikit-learn's contract: checks, signatures, messages and types."""

import inspect
import warnings

import joblib
import numpy as np
import pytest
from mlp_twins import assert_same_model, assert_same_weights, make_data, twins
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_param_validation,
    parametrize_with_checks,
)

from skort import ORTMLPClassifier, ORTMLPRegressor
from skort._runtime.threads import choose_threads

both = pytest.mark.parametrize("task", ["regression", "multiclass"])
# scikit-learn runs these checks on its own MLPs with these settings.
EQUIVALENCE = {
    ORTMLPRegressor: {"solver": "sgd", "tol": 1e-2, "random_state": 42},
    ORTMLPClassifier: {"solver": "lbfgs"},
}


@parametrize_with_checks(
    [cls(max_iter=20, learning_rate_init=0.01) for cls in EQUIVALENCE]
)
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_sample_weight_equivalence_on_dense_data":
        estimator = type(estimator)(max_iter=100, **EQUIVALENCE[type(estimator)])
    check(estimator)


@pytest.mark.parametrize("cls", EQUIVALENCE)
@pytest.mark.parametrize(
    "check", [check_dataframe_column_names_consistency, check_param_validation]
)
def test_checks_that_scikit_learn_keeps_for_itself(cls, check):
    check(cls.__name__, cls(max_iter=2))


@both
def test_signatures_extend_scikit_learns(task):
    ours, theirs = twins(task)
    methods = inspect.getmembers(theirs, inspect.ismethod)
    for name, method in [("__init__", theirs.__init__), *methods]:
        if name == "__init__" or not name.startswith("_"):
            found, expected = (
                [(p.name, p.kind, p.default) for p in parameters.values()]
                for parameters in (
                    inspect.signature(getattr(ours, name)).parameters,
                    inspect.signature(method).parameters,
                )
            )
            assert found[: len(expected)] == expected, name
            for _, kind, _ in found[len(expected) :]:
                assert kind is inspect.Parameter.KEYWORD_ONLY, name


@both
def test_tags(task):
    ours, theirs = twins(task)
    assert get_tags(ours) == get_tags(theirs)


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [(w.category, str(w.message)) for w in caught]


@both
@pytest.mark.parametrize(
    ("params", "n_warnings"),
    [
        ({"max_iter": 2}, 1),
        ({"max_iter": 2, "batch_size": 500}, 2),
        ({"tol": 10, "n_iter_no_change": 1}, 0),
        ({"tol": 10, "n_iter_no_change": 1, "max_iter": 3}, 0),
    ],
    ids=str,
)
def test_warnings(task, params, n_warnings):
    X, y = make_data(task)
    ours, theirs = twins(task, **params)
    expected = outcome(lambda: theirs.fit(X, y))
    assert outcome(lambda: ours.fit(X, y)) == expected
    assert len(expected) == n_warnings
    assert outcome(lambda: ours.partial_fit(X, y)) == outcome(
        lambda: theirs.partial_fit(X, y)
    )


@pytest.mark.parametrize("params", [{"max_iter": 2}, {"max_fun": 2}], ids=str)
def test_lbfgs_warns_in_scikit_learns_words(params):
    X, y = make_data("regression")
    ours, theirs = twins("regression", solver="lbfgs", **params)
    [(category, text)] = outcome(lambda: ours.fit(X, y))
    [(expected_category, expected)] = outcome(lambda: theirs.fit(X, y))
    assert category is expected_category
    assert text.splitlines()[:2] == expected.splitlines()[:2]


@both
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"early_stopping": True},
        {"solver": "sgd", "learning_rate": "adaptive", "learning_rate_init": 1e-4},
    ],
    ids=str,
)
def test_verbose(task, params, capsys):
    printed = []
    for model in twins(task, verbose=True, tol=10, n_iter_no_change=1, **params):
        model.fit(*make_data(task))
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert printed[0].endswith("Stopping.\n")


@both
@pytest.mark.parametrize("first", ["float32", "float64", "float16", "int32"])
def test_types_follow_the_input(task, first):
    X, y = make_data(task)
    method = "predict" if task == "regression" else "predict_proba"
    ours, theirs = (m.fit(X.astype(first), y) for m in twins(task, max_iter=1))
    for later in ("float32", "float64", "float16", "int8", "int32", "int64", "bool"):
        found, expected = (
            getattr(model.partial_fit(X.astype(later), y), method)(X.astype(later))
            for model in (ours, theirs)
        )
        assert_allclose(found, expected, atol=1e-4, strict=True)
        assert_same_weights(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", np.float64, np.dtype("float32")], ids=str)
@pytest.mark.parametrize("given", ["float32", "float64"])
def test_dtype_forces_a_type(dtype, given):
    X, y = make_data("regression")
    X = X.astype(given)
    ours, theirs = twins("regression", max_iter=2)
    ours.set_params(dtype=dtype).fit(X, y)
    theirs.fit(X.astype(dtype), y)
    assert_same_weights(ours, theirs, atol=1e-5)
    expected = theirs.predict(X.astype(dtype))
    assert_allclose(ours.predict(X), expected, atol=1e-5, strict=True)


def edit_in_place(model):
    model.coefs_[0][:2] = 0.25
    model.intercepts_[-1] += 1


def replace_one(model):
    model.coefs_[1] = np.asfortranarray(model.coefs_[1] * 2)


def replace_all(model):
    model.coefs_ = [-coef for coef in model.coefs_]
    model.intercepts_ = [bias / 2 for bias in model.intercepts_]


@both
@pytest.mark.parametrize("edit", [edit_in_place, replace_one, replace_all])
def test_coefs_are_the_model(task, edit):
    X, y = make_data(task)
    pair = twins(task, max_iter=2)
    for model in pair:
        model.fit(X, y).partial_fit(X, y).predict(X)
        edit(model)
    assert_same_model(*pair, X)
    for model in pair:
        model.partial_fit(X, y)
    assert_same_model(*pair, X)
    for model in pair:
        edit(model)
        model.set_params(warm_start=True).fit(X, y)
    assert_same_model(*pair, X)


def test_coefs_that_form_no_network_are_refused():
    X, y = make_data("regression")
    model = twins("regression", max_iter=1)[0].fit(X, y)
    model.coefs_[0] = model.coefs_[0][:4]
    for call in (model.predict, lambda X: model.partial_fit(X, y)):
        with pytest.raises(
            ValueError, match="6 features, but coefs_ has weights for 4"
        ):
            call(X)
    model.coefs_[1] = model.coefs_[1].T
    with pytest.raises(ValueError, match="do not form a network"):
        model.predict(X)


def test_a_new_rate_keeps_the_moments():
    X, y = make_data("regression")
    ours, theirs = (m.partial_fit(X, y) for m in twins("regression", batch_size=16))
    ours.set_params(learning_rate_init=0.03).partial_fit(X, y)
    theirs._optimizer.learning_rate_init = 0.03
    assert_same_model(ours, theirs.partial_fit(X, y), X)


def test_a_new_rate_becomes_the_schedules_base():
    X, y = make_data("regression")
    pair = twins("regression", solver="sgd", learning_rate="invscaling", batch_size=16)
    ours, theirs = (model.partial_fit(X, y) for model in pair)
    ours.set_params(learning_rate_init=0.03).partial_fit(X, y)
    theirs._optimizer.learning_rate_init = 0.03
    theirs._optimizer.iteration_ends(theirs.t_)
    assert_same_model(ours, theirs.partial_fit(X, y), X)


def test_early_stopping_rescues_a_fit_that_diverges():
    X, y = make_data("regression")
    params = {"solver": "sgd", "learning_rate_init": 0.5, "activation": "identity"}
    ours, theirs = twins("regression", batch_size=16, **params)
    with pytest.raises(ValueError, match="Solver produced non-finite"):
        ours.fit(X, y)
    with np.errstate(all="ignore"):
        theirs.set_params(early_stopping=True).fit(X, y)
    assert_same_weights(ours.set_params(early_stopping=True).fit(X, y), theirs)
    with pytest.raises(ValueError, match="The loss is NaN"):  # from the first epoch
        ours.set_params(learning_rate_init=5.0).fit(X, y)


@both
def test_in_a_parallel_search(task):
    X, y = make_data(task)
    searches = [
        GridSearchCV(
            make_pipeline(StandardScaler(), model),
            {f"{type(model).__name__.lower()}__alpha": [1e-4, 30.0]},
            cv=2,
            n_jobs=n_jobs,
        ).fit(X, y)
        for model, n_jobs in zip(twins(task, learning_rate_init=0.03), (2, None))
    ]
    ours, theirs = (search.cv_results_["mean_test_score"] for search in searches)
    assert_allclose(ours, theirs, atol=1e-6)
    assert ours[0] != ours[1]
    assert_same_model(*(search.best_estimator_[-1] for search in searches), X)


def test_the_workers_of_a_search_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # joblib would hand it on
    search = GridSearchCV(
        ORTMLPRegressor(max_iter=1),
        {"alpha": [0.1]},
        scoring=lambda *_: choose_threads(None, shares=1000),
        cv=2,
        n_jobs=2,
    )
    threads = search.fit(*make_data("regression")).best_score_
    assert 1 <= threads <= max(joblib.cpu_count() // 2, 1)


@both
def test_cross_validation_routes_sample_weights(task):
    X, y = make_data(task)
    weight = np.linspace(0.1, 5, len(y))
    results = []
    with config_context(enable_metadata_routing=True):
        for model in twins(task, max_iter=3):
            model.set_fit_request(sample_weight=True)
            model.set_score_request(sample_weight=False)
            params = {"sample_weight": weight}
            results.append(
                cross_validate(model, X, y, cv=2, params=params, return_estimator=True)
            )
    assert_allclose(*(result["test_score"] for result in results), atol=1e-6)
    assert_same_model(*(result["estimator"][0] for result in results), X)


def test_one_class():
    X, _ = make_data("binary")
    ours, theirs = (m.fit(X, ["only"] * len(X)) for m in twins("binary", max_iter=2))
    assert_same_model(ours, theirs, X)
    assert_array_equal(ours.predict(X * 100), "only")


@pytest.mark.parametrize("values", [(1, 2), (-1, 1)])
def test_multilabel_targets_must_be_indicators(values):
    X, y = make_data("multilabel")
    with pytest.raises(ValueError, match="0/1 indicators"):
        ORTMLPClassifier().fit(X, np.take(values, y))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"loss": "poisson"}, "to or from 'poisson'"),
        ({"loss": "poisson"}, {"loss": "huber"}, "to or from 'poisson'"),
        ({}, {"scale_target": True}, "scale_target cannot change"),
        ({"scale_target": True}, {"scale_target": False}, "scale_target cannot change"),
    ],
)
def test_the_meaning_of_the_outputs_cannot_change_midway(before, after, message):
    X, y = make_data("counts")
    model = ORTMLPRegressor(hidden_layer_sizes=(7, 5), max_iter=1, **before).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**after).partial_fit(X, y)
    assert_array_equal(model.predict(X), expected)
    fresh = clone(model.set_params(random_state=0)).fit(X, y)
    assert_array_equal(model.fit(X, y).predict(X), fresh.predict(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"hidden_layer_sizes": (3, 0)}, "hidden_layer_sizes must be > 0"),
        ({"hidden_layer_sizes": (2.5,)}, "Use integers"),
        ({"loss": "poisson"}, "non-negative y"),
        ({"loss": "poisson", "scale_target": True}, "cannot be used with"),
        ({"solver": "lbfgs", "dropout": 0.1}, "dropout needs a stochastic"),
        ({"solver": "lbfgs", "weight_decay": 0.1}, "weight_decay needs a stochastic"),
        ({"solver": "lbfgs", "max_grad_norm": 1}, "max_grad_norm needs a stochastic"),
        ({"device": "tpu"}, "device must be"),
    ],
    ids=str,
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        ORTMLPRegressor(**params).fit(*make_data("regression"))
