"""Where a fit spends its time."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from joblib import parallel_config
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from skort._estimators.base import BaseORTEstimator
from skort._runtime import kernels
from skort._runtime.profiler import profiling

#: onnxruntime drops a session's further events.
_MAX_EVENTS = 1_000_000
_CONTROL_FLOW = ("If", "Loop", "Scan")


class OperatorTime(NamedTuple):
    operator: str
    seconds: float
    calls: int


def profile(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    max_iter: int = 1,
    **fit_params: Any,
) -> list[OperatorTime]:
    """Fit a clone under a profiler, and return the time by kernel or operator.

    Parameters
    ----------
    estimator : estimator
        A skort estimator, or a pipeline that holds one. It is not changed.

    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The input data.

    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets or labels.

    max_iter : int, default=1
        Replaces the estimator's own. Every node of every step is recorded, so a long
        fit takes much memory, and shows no more than a short one.

    **fit_params : dict
        Passed to `fit`.

    Returns
    -------
    times : list of named tuples
        One for each operator, the slowest first, with the fields:

        operator : str
            On the fused engine, the part of the step and the kernel, such as
            'forward: product'. On the standard one, the operator's name after
            onnxruntime's optimisations, such as 'FusedGemm'.
        seconds : float
            Its total time; for a kernel, on one thread. That of 'Loop' leaves out
            the nodes of its body, and includes most of the profiler's own overhead.
        calls : int
            How often it ran.

    Examples
    --------
    >>> import skort
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(n_samples=1000, random_state=0)
    >>> times = skort.profile(skort.ORTMLPRegressor(), X, y)
    >>> "forward: product" in [row.operator for row in times]
    True
    """
    twin = clone(estimator)
    # A clone shares its frozen parts with the original, and does not train them.
    if not (ours := _skort_parts(twin) - _skort_parts(estimator)):
        raise TypeError(
            "profile needs a skort estimator, or a pipeline that holds one. Got "
            f"{type(estimator).__name__}."
        )
    for part in ours:
        part.max_iter = max_iter  # a subclass's set_params may not know it
    # The profiler sees only this thread, so no work may go to a wrapper's `n_jobs`.
    with (
        profiling() as recorded,
        parallel_config(backend="sequential"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        twin.fit(X, y, **fit_params)
    if len(recorded.events) >= _MAX_EVENTS:
        warnings.warn(
            f"onnxruntime's profiler stops at {_MAX_EVENTS:,} events, so the end of "
            "the fit is missing. Profile fewer rows or epochs.",
            stacklevel=2,
        )
    nodes = _own_times(recorded.events)
    times = [(name, us / 1e6, 1) for name, us in nodes if name != kernels.OPERATOR]
    seconds: dict[str, float] = defaultdict(float)
    calls: Counter[str] = Counter()
    for name, duration, runs in times + recorded.kernels:
        seconds[name] += duration
        calls[name] += runs
    rows = (OperatorTime(name, seconds[name], calls[name]) for name in seconds)
    return sorted(rows, key=lambda row: -row.seconds)


def _skort_parts(estimator: BaseEstimator) -> set[BaseORTEstimator]:
    parts = [estimator, *estimator.get_params().values()]
    return {part for part in parts if isinstance(part, BaseORTEstimator)}


def _own_times(events: Sequence[dict[str, Any]]) -> Iterator[tuple[str, int]]:
    """Yield each node's operator, and its microseconds less those of its subgraph.

    An event is written when it ends, so the nodes of a subgraph precede their owner.
    """
    ended: list[dict[str, Any]] = []
    for event in events:
        if event["name"] == "model_run":  # the next one may be on another clock
            ended.clear()
        elif event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            operator, duration = event["args"]["op_name"], event["dur"]
            while operator in _CONTROL_FLOW and ended and ended[-1]["ts"] > event["ts"]:
                duration -= ended.pop()["dur"]
            ended.append(event)
            yield operator, max(duration, 0)
