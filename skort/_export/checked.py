"""An export that is run against the model, and that finds the step at fault."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import _safe_indexing

from skort._export import compare
from skort._export.foreign import link
from skort._export.inputs import Input, declare_inputs, dense, to_feed
from skort._export.rules import trace_model
from skort._export.step import Outputs, Step, Trace
from skort._export.table import Table, join, on_a_copy
from skort._graph.walk import nodes_of
from skort._runtime.session import Session
from skort._version import __version__

# How many rows pass through each step, to learn its types or to find the one at fault.
_SAMPLE_ROWS = 32
# How many numbers are fed in one run, which bounds the memory that sparse input takes.
_CHUNK_SIZE = 2**20


class _Source:
    """`X`, as the model reads it and as its export does."""

    def __init__(self, X: Any) -> None:
        self.X = X
        self.n_rows = X.shape[0]
        self.inputs = declare_inputs(X)

    def table(self, rows: np.ndarray) -> Table:
        columns = [column for entry in self.inputs for column in entry.columns]
        return Table(columns, _safe_indexing(self.X, rows))

    def read_by(self, outputs: Outputs) -> list[Input]:
        read = {x for node in nodes_of(outputs.values()) for x in node.inputs}
        read.update(outputs.values())
        return [entry for entry in self.inputs if entry.tensor in read]


class _RunError(Exception):
    """The export does not load, or fails on some of `rows`."""

    def __init__(self, cause: Exception, rows: np.ndarray) -> None:
        super().__init__(str(cause))
        self.rows = rows


def export(model: Any, X: Any) -> onnx.ModelProto:
    """Return the ONNX model that answers as `model` does on all of `X`."""
    # First, so that a bad X gets scikit-learn's error.
    predictions = np.asarray(on_a_copy(model.predict, X))
    source = _Source(X)
    rows = np.arange(source.n_rows)
    outputs, trace = trace_model(model, source.table(rows[:_SAMPLE_ROWS]))
    inputs = source.read_by(outputs)
    result = link([entry.tensor for entry in inputs], outputs, trace.functions)
    main, *others = outputs
    try:
        difference = compare.compare_outputs(
            _run(result, inputs, rows),
            {main: predictions, **compare.answers(model, X, others)},
        )
    except _RunError as error:
        difference = compare.Difference(error.rows, str(error))
    else:
        if difference is None:
            described = json.dumps([entry.describe() for entry in inputs])
            metadata = {"inputs": described, "skort_version": __version__}
            helper.set_model_props(result, metadata)
            return result
        difference = difference._replace(rows=difference.rows[:_SAMPLE_ROWS])
    suspects = np.union1d(rows[:_SAMPLE_ROWS], difference.rows)
    _, trace = trace_model(model, source.table(suspects))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for step, produced in trace.steps:
            _check_step(step, produced, trace, source, suspects)
    raise _differs(trace.steps[-1][0], difference)


def _run(
    model: onnx.ModelProto, inputs: Sequence[Input], rows: np.ndarray
) -> dict[str, np.ndarray]:
    width = sum(len(entry.columns) for entry in inputs)
    size = int(np.clip(_CHUNK_SIZE // width, 1, 1024))
    chunk, parts = rows[:1], []
    try:
        session = Session(model)
        for chunk in np.split(rows, range(size, len(rows), size)):
            feeds = {entry.tensor.name: entry.feed(chunk) for entry in inputs}
            parts.append(session.run(feeds))
    except ValueError as error:
        raise _RunError(error, chunk) from None
    return {name: np.concatenate(x) for name, x in zip(session.outputs, zip(*parts))}


def _check_step(
    step: Step,
    produced: Table | Outputs,
    trace: Trace,
    source: _Source,
    rows: np.ndarray,
) -> None:
    outputs = produced
    if isinstance(outputs, Table):
        outputs = _by_kind(outputs)
    if not outputs:
        return
    inputs = source.read_by(outputs)
    model = link([entry.tensor for entry in inputs], outputs, trace.functions)
    try:
        actual = _run(model, inputs, rows)
    except _RunError as error:
        raise ValueError(
            f"The export of {step} fails on X. {error} {_remedy(step)}"
        ) from None
    if isinstance(produced, Table):
        difference = _compare_table(actual, produced)
    else:
        expected = compare.answers(step.estimator, step.table.sample, outputs)
        difference = compare.compare_outputs(actual, expected)
    if difference is not None:
        raise _differs(step, difference._replace(rows=rows[difference.rows]))


def _by_kind(table: Table) -> Outputs:
    """Return a table's text and its numbers, under names that no input has."""
    text = [column for column in table.columns if column.is_text]
    numbers = [column for column in table.columns if not column.is_text]
    parts = {"label": (text, object), "variable": (numbers, np.float64)}
    return {name: join(*part) for name, part in parts.items() if part[0]}


def _compare_table(
    actual: Mapping[str, np.ndarray], table: Table
) -> compare.Difference | None:
    expected = dense(table.sample)
    expected = expected.reshape(len(expected), -1)
    remaining = {name: iter(values.T) for name, values in actual.items()}
    for column, values in zip(table.columns, expected.T):
        got = next(remaining["label" if column.is_text else "variable"])[:, None]
        try:
            wrong = compare.differs(got, to_feed(values[:, None], column), floor=1e-3)
        except ValueError:  # text, where the export has numbers
            wrong = got.astype(object) != values[:, None]
        if wrong.any():
            return compare.describe(wrong, got, values[:, None], "transform")
    return None


def _differs(step: Step, difference: compare.Difference) -> ValueError:
    return ValueError(
        f"The export of {step} answers differently: on row {difference.rows[0]} of X, "
        f"{difference.description}. {_remedy(step)}"
    )


def _remedy(step: Step) -> str:
    readers_of_gaps = (SimpleImputer, OneHotEncoder, OrdinalEncoder, TargetEncoder)
    if type(step.estimator) in readers_of_gaps:
        return (
            "Give each column values of one type and gaps of one kind: scikit-learn "
            "tells None from NaN, and an export can't."
        )
    return (
        "Replace this step, or apply it outside the model. If the cause is rounding, "
        "standardise its input; if it is a subclass, the export doesn't follow the "
        "methods that it overrides."
    )
