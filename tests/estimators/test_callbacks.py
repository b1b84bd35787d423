"""scikit-learn's callbacks, in every estimator."""

import pickle
import warnings

import numpy as np
import pytest
from every_estimator import (
    NAMES,
    NETWORKS,
    REGRESSORS,
    assert_same,
    data,
    every,
    make,
    partial_fit,
    weights,
)
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

callback = pytest.importorskip("sklearn.callback", reason="new in scikit-learn 1.9")
#: scikit-learn 1.10 renamed much, and routes metadata to callbacks.
ROUTES = hasattr(callback, "AutoPropagatedCallbackMixin")

every_solver = pytest.mark.parametrize(
    ("name", "params"),
    [(name, {}) for name in NAMES] + [(name, {"solver": "lbfgs"}) for name in NETWORKS],
    ids=str,
)


class Recorder(callback.FitCallback):
    """Notes every hook. After `epochs` epochs it stops the fit, or raises `error`."""

    def __init__(self, epochs=None, error=None):
        self.epochs, self.error = epochs, error
        self.events, self.models = [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        if len(self.models) == self.epochs and self.error:
            raise self.error
        return len(self.models) == self.epochs


def events(task, epochs):
    middle = ["begin epoch", "end epoch"] * epochs
    return ["setup", f"begin {task}", *middle, f"end {task}", "teardown"]


@every_solver
def test_a_callback_gets_each_epochs_model_and_changes_nothing(name, params):
    X, y = data(name)
    recorder = Recorder()
    model = make(name, **params).set_callbacks(recorder).fit(X, y)
    assert recorder.events == events("fit", 3)
    for seen, epochs in zip([*recorder.models, model], (1, 2, 3, 3, 3), strict=True):
        plain = make(name, max_iter=epochs, **params).fit(X, y)
        assert_same(weights(seen), weights(plain))
        assert seen.n_iter_ == epochs
        assert getattr(seen, "loss_curve_", None) == getattr(plain, "loss_curve_", None)


@every
def test_partial_fit_is_one_epoch(name):
    recorder = Recorder()
    partial_fit(make(name).set_callbacks(recorder), *data(name))
    assert recorder.events == events("partial_fit", 1)


@every_solver
def test_a_callback_stops_a_fit_without_a_warning(name, params):
    X, y = data(name)
    recorder = Recorder(epochs=2)
    with warnings.catch_warnings(action="error"):
        model = make(name, max_iter=50, **params).set_callbacks(recorder).fit(X, y)
    assert recorder.events == events("fit", 2)
    assert model.n_iter_ == 2
    assert_same(weights(model), weights(make(name, max_iter=2, **params).fit(X, y)))


@every_solver
def test_an_interrupt_keeps_the_weights_reached(name, params):
    X, y = data(name)
    recorder = Recorder(2, KeyboardInterrupt)
    with pytest.warns(UserWarning, match="Training interrupted by user"):
        model = make(name, max_iter=50, **params).set_callbacks(recorder).fit(X, y)
    assert recorder.events == events("fit", 2)
    assert_same(weights(model), weights(make(name, max_iter=2, **params).fit(X, y)))


@every_solver
def test_an_error_in_a_callback_undoes_the_call(name, params):
    X, y = data(name)
    model = make(name, warm_start=True, **params).fit(X, y)
    before = pickle.dumps(model)
    recorder = Recorder(2, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(recorder).fit(X, y)
    assert recorder.events[-1] == "teardown"
    assert pickle.dumps(model.set_callbacks()) == before


@every
def test_a_model_that_a_callback_gets_is_a_checkpoint(name):
    X, y = data(name)
    recorder = Recorder()
    make(name).set_callbacks(recorder).fit(X, y)
    saved = pickle.dumps(recorder.models[1].set_callbacks())
    assert b"Recorder" not in saved
    resumed = pickle.loads(saved).partial_fit(X, y)
    expected = make(name, max_iter=2).fit(X, y).partial_fit(X, y)
    assert_same(weights(resumed), weights(expected))


@every
def test_scoring_monitor(name):
    X, y = data(name)
    weight = np.linspace(0.5, 2, len(y))
    scoring = "r2" if name in REGRESSORS else "accuracy"
    monitor = callback.ScoringMonitor(
        **{"scoring_train" if ROUTES else "scoring": scoring}
    )
    make(name).set_callbacks(monitor).fit(X, y, sample_weight=weight)
    log = monitor.get_logs()
    logged = [row[scoring] for row in (log.train_scores if ROUTES else log.data)]
    expected = [
        make(name, max_iter=epochs).fit(X, y, sample_weight=weight).score(X, y, weight)
        for epochs in (3, 1, 2, 3)
    ]
    assert_allclose(logged, expected)


@pytest.mark.skipif(not ROUTES, reason="new in scikit-learn 1.10")
@every
def test_scoring_monitor_is_routed_the_validation_set(name):
    X, y = data(name)
    held_out = {"X_val": X[::2], "y_val": y[::2]}
    scoring = "r2" if name in REGRESSORS else "accuracy"
    with config_context(enable_metadata_routing=True):
        monitor = callback.ScoringMonitor(scoring_val=scoring)
        monitor.set_on_fit_task_end_request(X_val=True, y_val=True)
        model = make(name, early_stopping=True).set_callbacks(monitor)
        model.fit(X, y, sample_weight=np.linspace(0.5, 2, len(y)), **held_out)
    whole_fit = monitor.get_logs().val_scores[0]
    assert_allclose(whole_fit[scoring], model.score(*held_out.values()))


@every
def test_progress_bar(name, capsys):
    model = make(name).set_callbacks(callback.ProgressBar()).fit(*data(name))
    printed = capsys.readouterr().out
    assert f"{name} - fit" in printed
    assert "100%" in printed
    assert_same(weights(pickle.loads(pickle.dumps(model))), weights(model))


@every
def test_a_search_hands_its_callbacks_down(name):
    mixins = [callback.AutoPropagatedCallbackMixin] if ROUTES else []

    class Propagated(Recorder, *mixins):
        max_propagation_depth = None

    recorder = Propagated()
    search = GridSearchCV(make(name), {"alpha": [0.1, 1]}, cv=2, error_score="raise")
    search.set_callbacks(recorder).fit(*data(name))
    assert recorder.events.count("end epoch") == (2 * 2 + 1) * 3
