"""Turning the switch on and off, in this process and in joblib's workers.

It imports only the standard library. A script can still set `OMP_NUM_THREADS` before
numpy loads, and a process that trains none of the four classes loads no more of skort.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial, wraps
from importlib import import_module
from typing import Any

from skort._runtime.import_hook import AroundImport
from skort._runtime.imports import importing

_Method = Callable[..., Any]

_lock = threading.RLock()
_is_on = _is_verbose = False
#: How many of joblib's tasks that were sent under the switch are running here.
_n_tasks = 0
#: By class and name: our method, and the class's own or None if it inherits one.
_replaced: dict[tuple[type, str], tuple[_Method, _Method | None]] = {}
#: The module `calls`, once a model has trained.
_calls: Any = None
#: The models that scikit-learn is training now. Its `_fit` calls `_partial_fit`.
_declined: set[int] = set()
_reported: set[str] = set()


def patch_sklearn(*, verbose: bool = False) -> None:
    """Have scikit-learn's MLP and SGD estimators train on skort's engine.

    It acts on `MLPRegressor`, `MLPClassifier`, `SGDRegressor`, `SGDClassifier` and
    their subclasses, whenever they are imported, in all threads and in joblib's
    workers. The models stay scikit-learn's, and one that skort trained has `engine_`.
    Where the result would differ by more than rounding, scikit-learn's code runs.

    Parameters
    ----------
    verbose : bool, default=False
        Whether to say on standard error what trained where, and why.

    See Also
    --------
    unpatch_sklearn : Undoes it.

    Examples
    --------
    >>> from sklearn.linear_model import SGDRegressor
    >>> import skort
    >>> skort.patch_sklearn()
    >>> SGDRegressor().fit([[0.0], [1.0]], [0.0, 1.0]).engine_
    'fused'
    >>> skort.unpatch_sklearn()
    """
    global _is_on, _is_verbose
    with _lock:
        _is_on, _is_verbose = True, verbose
        _reported.clear()
        _update()


def unpatch_sklearn() -> None:
    """Undo all calls of `patch_sklearn`. The models that it trained keep working."""
    global _is_on
    with _lock:
        _is_on = False
        _update()


def load_ipython_extension(ipython: Any) -> None:
    """Turn the switch on. Called by IPython for ``%load_ext skort``.

    Parameters
    ----------
    ipython : InteractiveShell
        Not used.
    """
    patch_sklearn()


def unload_ipython_extension(ipython: Any) -> None:
    """Turn the switch off. Called by IPython for ``%unload_ext skort``.

    Parameters
    ----------
    ipython : InteractiveShell
        Not used.
    """
    unpatch_sklearn()


def _update() -> None:
    """Put our methods on the classes that have been imported, or take them off."""
    with _lock:
        if not (_is_on or _n_tasks):
            while _replaced:
                _restore(*_replaced.popitem())
            return
        if _finder not in sys.meta_path:  # it stays: a thread may be reading the list
            sys.meta_path.insert(0, _finder)
        for module, methods in _METHODS.items():
            for class_name, name, make in methods:
                cls = getattr(sys.modules.get(module), class_name, None)
                if cls is not None and hasattr(cls, name):
                    _replace(cls, name, make)


@contextmanager
def _then_update() -> Iterator[None]:
    yield
    _update()


def _replace(cls: type, name: str, make: Callable[..., _Method]) -> None:
    if (cls, name) in _replaced:
        return
    own = vars(cls).get(name)

    def original(instance: Any) -> _Method:
        return partial(own, instance) if own else getattr(super(cls, instance), name)

    method: Any = wraps(getattr(cls, name))(make(cls, name, original))
    _replaced[cls, name] = method, own
    setattr(cls, name, method)


def _restore(place: tuple[type, str], methods: tuple[_Method, _Method | None]) -> None:
    (cls, name), (ours, own) = place, methods
    if vars(cls).get(name) is not ours:  # other code has wrapped it, and will call it
        return
    if own is None:
        delattr(cls, name)
    else:
        setattr(cls, name, own)


def _training(cls: type, name: str, original: _Method) -> _Method:
    def train(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        global _calls
        if not (_is_on or _n_tasks) or id(model) in _declined:
            return original(model)(*args, **kwargs)
        if _calls is None:
            with importing():
                _calls = import_module("skort._switch.calls")
        reason = _calls.train(cls, name, model, args, kwargs)
        _report(model, reason)
        if reason is None:
            return model
        _declined.add(id(model))
        try:
            result = original(model)(*args, **kwargs)
        finally:
            _declined.discard(id(model))
        vars(model).pop("engine_", None)
        return result

    return train


def _prediction(cls: type, name: str, original: _Method) -> _Method:
    def predict(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _calls and "engine_" in vars(model) and (_is_on or _n_tasks):
            result = _calls.predict(cls, name, model, args, kwargs)
            if result is not None:
                return result
        return original(model)(*args, **kwargs)

    return predict


def _report(model: Any, reason: str | None) -> None:
    if not _is_verbose:
        return
    if reason is None:
        outcome = f"in skort, on the {model.engine_} engine"
    else:
        outcome = f"in scikit-learn, because {reason}"
    line = f"skort[{os.getpid()}]: {type(model).__name__} trains {outcome}\n"
    if line not in _reported:
        _reported.add(line)
        print(line, end="", file=sys.stderr, flush=True)


def _dispatching(cls: type, name: str, original: _Method) -> _Method:
    """Send the switch with each task: workers outlive it, and may be older than it."""

    def __call__(self: Any, iterable: Iterable[Any]) -> Any:
        if self.n_jobs == 1 or not (_is_on or _n_tasks):
            return original(self)(iterable)
        tasks = ((partial(_run_task, _is_verbose, f), a, k) for f, a, k in iterable)
        return original(self)(list(tasks) if isinstance(iterable, Sized) else tasks)

    return __call__


def _run_task(verbose: bool, function: _Method, /, *args: Any, **kwargs: Any) -> Any:
    global _n_tasks, _is_verbose
    with _lock:
        _n_tasks += 1
        if not _is_on:
            _is_verbose = verbose
            _update()
    try:
        return function(*args, **kwargs)
    finally:
        with _lock:
            _n_tasks -= 1
            if not _is_on:
                _update()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


#: `fit` and `partial_fit` stay, with their checks of the parameters.
_METHODS = {
    "sklearn.neural_network._multilayer_perceptron": [
        ("MLPClassifier", "_fit", _training),
        ("MLPClassifier", "_predict", _prediction),
        ("MLPClassifier", "_forward_pass_fast", _prediction),
        ("MLPClassifier", "score", _prediction),
        ("MLPRegressor", "_fit", _training),
        ("MLPRegressor", "_predict", _prediction),
        ("MLPRegressor", "score", _prediction),
    ],
    "sklearn.linear_model._stochastic_gradient": [
        ("SGDClassifier", "_fit", _training),
        ("SGDClassifier", "_partial_fit", _training),
        ("SGDClassifier", "decision_function", _prediction),
        ("SGDClassifier", "score", _prediction),
        ("SGDRegressor", "_fit", _training),
        ("SGDRegressor", "_partial_fit", _training),
        ("SGDRegressor", "_decision_function", _prediction),
        ("SGDRegressor", "score", _prediction),
    ],
    "joblib.parallel": [("Parallel", "__call__", _dispatching)],
}
_finder = AroundImport(_METHODS, _then_update)
if hasattr(os, "register_at_fork"):  # a child has none of the threads that may hold it
    os.register_at_fork(after_in_child=_renew_lock)
