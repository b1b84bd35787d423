"""Fits from several threads, and a Ctrl-C that Python would drop."""

import gc
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from every_estimator import assert_same, data, every, make, partial_fit, weights

from skort._estimators import locking
from skort._steps.trainer import Trainer


@every
def test_calls_from_several_threads_all_count(name):
    X, y = data(name)
    model, twin = (partial_fit(make(name), X, y) for _ in range(2))
    for _ in range(200):
        twin.partial_fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X, y), range(200)))
    assert model.t_ == twin.t_
    assert_same(weights(model), weights(twin))


def test_a_lock_goes_with_its_estimator():
    model = make("ORTSGDRegressor").fit(*data("ORTSGDRegressor"))
    assert (key := id(model)) in locking._locks
    del model
    gc.collect()
    assert key not in locking._locks


@every
def test_ctrl_c_in_the_callback_of_a_weak_set_stops_the_fit(name, monkeypatch):
    class Interrupting(set):
        def discard(self, item):
            signal.raise_signal(signal.SIGINT)

    members, member = weakref.WeakSet(), [type("Member", (), {})()]
    members.data = Interrupting()
    members.add(member[0])
    call, hook, calls = Trainer._call, sys.unraisablehook, []

    def freeing(*args):
        if len(calls) == 3:  # each class has had an epoch
            member.clear()
        calls.append(None)
        time.sleep(0.01)
        return call(*args)

    monkeypatch.setattr(Trainer, "_call", freeing)
    # A shell starts a background job with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.warns(UserWarning, match="Training interrupted"):
        model = make(name, max_iter=100, verbose=1).fit(*data(name))
    assert model.n_iter_ < 100
    assert sys.unraisablehook is hook
