"""A spare thread prepares the next call's rows, and changes nothing but the time."""

import threading

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import data, every, make, weights
from numpy.testing import assert_array_equal

from skort._runtime import threads
from skort._training import source


@pytest.fixture
def readers(monkeypatch):
    """The threads that have read a chunk, with two cores and chunks of a few rows."""
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    monkeypatch.setattr(source, "CHUNK_BYTES", 800)
    found, chunk = set(), source.BatchSource.chunk

    def spy(*args):
        found.add(threading.current_thread())
        return chunk(*args)

    monkeypatch.setattr(source.BatchSource, "chunk", spy)
    return found


def assert_equal_fits(model, readers, *arguments):
    expected = weights(model.set_params(n_threads=1).fit(*arguments))
    curve = model.loss_curve_
    assert readers == {threading.current_thread()}
    found = weights(model.set_params(n_threads=None).fit(*arguments))
    assert_array_equal(found, expected)
    assert model.loss_curve_ == curve
    helpers = readers - {threading.current_thread()}
    assert helpers
    assert not any(thread.is_alive() for thread in helpers)


@every
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array])
def test_the_model_is_the_same(name, layout, readers):
    X, y = data(name, 203)
    assert_equal_fits(make(name), readers, layout(X), y)


def test_masks_follow_the_steps_past_weightless_batches(readers):
    X, y = data("ORTMLPRegressor", 203)
    model = make("ORTMLPRegressor", dropout=0.3, shuffle=False)
    assert_equal_fits(model, readers, X, y, np.arange(203) // 20 % 2)


def test_an_error_in_a_later_chunk_reaches_the_caller(readers):
    X, y = data("ORTMLPRegressor", 403)
    model = make("ORTMLPRegressor", dtype="float32", shuffle=False).fit(X, y)
    before = weights(model)
    X[300, 0] = 1e300
    with pytest.raises(ValueError, match="too large for"):
        model.partial_fit(X, y)
    assert_array_equal(weights(model), before)
    assert [x for x in readers if x.is_alive()] == [threading.current_thread()]
    assert len(readers) > 1
