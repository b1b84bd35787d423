"""An export that is run against the model, and that finds the step at fault.

The whole of it is run on `X` and on awkward rows. So is each step by itself, since its
thresholds are in the units of its own input.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import onnx
from onnx import helper

from skort._estimators.base import BaseORTEstimator
from skort._export import compare
from skort._export.compare import Answers, Difference
from skort._export.converters.foreign import link
from skort._export.converters.tabular import Unparsed
from skort._export.crossings import CLEAR_OF_THRESHOLDS
from skort._export.frames import on_a_copy
from skort._export.guards import never_empty
from skort._export.inputs import Input, declare_inputs
from skort._export.metadata import metadata
from skort._export.probes import (
    HUGE,
    INFINITE,
    MISSING,
    NEARBY,
    PLAIN_ROWS,
    missing_values,
    probes,
)
from skort._export.refusals import answered_anyway, refusal
from skort._export.rules import trace_model
from skort._export.runnable import Runnable
from skort._export.step import Outputs, Record, Trace
from skort._export.table import Column, Table
from skort._graph.guards import guarded
from skort._graph.tensor import ROWS, op, placeholder
from skort._graph.walk import transform

# How many rows pass through each step, to learn its types or to find the one at fault.
_SAMPLE_ROWS = 32
# How many numbers a step may give in one run, which bounds the memory for wide tables.
_CHUNK_SIZE = 2**21
# How often a step is asked, to find those rows of one probe that it answers.
_MAX_ATTEMPTS = 16
# Into how many parts a group of rows is split, if the step refuses it.
_N_PARTS = 8
# A step on more counts than this is checked only as a part of the whole.
_MAX_COUNTS = 4096


def export(model: Any, X: Any, *, flat_inputs: bool) -> onnx.ModelProto:
    """Return the ONNX model that answers as `model` does, on `X` and beyond."""
    on_a_copy(model.predict, X)  # so that a bad X gets scikit-learn's error
    inputs = declare_inputs(X)
    try:
        return _export(model, X, inputs, flat_inputs)
    except Unparsed as unparsed:
        X = unparsed.parsed(X, [x for entry in inputs for x in entry.columns])
    return _export(model, X, declare_inputs(X), flat_inputs)


def _export(
    model: Any, X: Any, inputs: Sequence[Input], flat_inputs: bool
) -> onnx.ModelProto:
    table = Table([column for entry in inputs for column in entry.columns], X)
    # Each step sees the rows again, and awkward ones overflow.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        trace = trace_model(model, table.take(range(min(_SAMPLE_ROWS, table.n_rows))))
        program = _checked_program(trace, table)
    result, read = program.model, set(program.inputs)
    inputs = [entry for entry in inputs if entry.tensor in read]
    if flat_inputs:
        result = _with_flat_inputs(trace, inputs)
    helper.set_model_props(result, metadata(model, inputs, trace.facts))
    return result


def _with_flat_inputs(trace: Trace, inputs: Sequence[Input]) -> onnx.ModelProto:
    """Return the export with the shape (n,) for each column that has its own input."""
    vectors = {
        x: placeholder(x.name, x.dtype, (ROWS,))
        for x in [entry.tensor for entry in inputs if entry.columns[0].name]
    }
    outputs = _outputs(trace)
    columns = {x: op("Unsqueeze", vector, [1]) for x, vector in vectors.items()}
    results = transform(list(outputs.values()), replace=columns)
    tensors = [vectors.get(entry.tensor, entry.tensor) for entry in inputs]
    return link(tensors, dict(zip(outputs, results)), trace.functions)


def _outputs(trace: Trace) -> Outputs:
    guards = [guard for guard, _ in trace.guards]
    return never_empty(compare.outputs_of(trace.records[-1]), guards)


def _checked_program(trace: Trace, table: Table) -> Runnable:
    *parts, whole = trace.records
    program, missing = (
        Runnable(table.columns, _outputs(trace), trace),
        missing_values(trace),
    )
    check = _Check(whole, program, missing)
    check.compare(table, compare.answers(whole, table.sample), kind=None)
    for record in parts:
        columns = record.step.table.columns
        # A skort estimator's export is the very graph that it predicts with.
        if not record.is_leaf or isinstance(record.step.estimator, BaseORTEstimator):
            continue
        if sum(column.lineage.is_finite for column in columns) > _MAX_COUNTS:
            continue
        if outputs := compare.outputs_of(record):
            outputs = guarded(outputs, [guard for guard, _ in record.guards])
            _Check(record, Runnable(columns, outputs, trace), missing).probe()
    check.probe()
    return program


class _Check:
    """Refuses the export if a step's program is wrong on some row."""

    def __init__(
        self, record: Record, program: Runnable, missing: Mapping[Column, Any]
    ) -> None:
        self._record, self._program = record, program
        self._probes = probes(record, missing, _max_rows(record))
        self._usual: Answers | None = None
        if first := next(self._probes, None):
            self._probes = chain([first], self._probes)
            if first.kind == NEARBY:
                _, parts, _ = _ask(record, first.table, _MAX_ATTEMPTS)
                self._usual = _stacked(parts) if parts else None

    def compare(self, table: Table, expected: Answers, kind: str | None) -> None:
        record = self._record
        found = _difference(record, self._program, table, expected, self._usual)
        # A periodic column is followed only near X's values, and fails beyond.
        is_near = kind in (None, NEARBY)
        if found and (is_near or CLEAR_OF_THRESHOLDS not in found.description):
            raise _blame(record, found, table, kind)

    def probe(self) -> None:
        record = self._record
        is_whole = record is record.step.trace.records[-1]
        can_be_bad = not all(c.lineage.is_finite for c in record.step.table.columns)
        for kind, table in self._probes:
            # An export may fail on these, so the model is asked only if it doesn't.
            changed = np.arange(table.n_rows - PLAIN_ROWS)[:, None]
            if kind in (INFINITE, HUGE) and all(self._program.fails(table, [*changed])):
                continue
            # Steps differ in what they refuse, so each column has to be tried alone.
            is_thorough = kind == MISSING or (kind == INFINITE and is_whole)
            attempts = 2 * table.n_rows if is_thorough else _MAX_ATTEMPTS
            rows, parts, refused = _ask(record, table, attempts)
            failures = self._program.fails(table, [group for group, _ in refused])
            for (group, error), fails in zip(refused if can_be_bad else [], failures):
                if not fails:
                    raise answered_anyway(record.step, table.take(group), kind, error)
            if not parts or kind == HUGE or (kind == INFINITE and not is_whole):
                continue
            table = table.take(np.concatenate(rows))
            # What scikit-learn makes of infinity is often an accident.
            if kind != INFINITE or not any(self._program.fails(table, [slice(None)])):
                self.compare(table, _stacked(parts), kind)


def _ask(
    record: Record, table: Table, attempts: int
) -> tuple[list[np.ndarray], list[Answers], list[tuple[np.ndarray, Exception]]]:
    """Return groups of rows that scikit-learn answers, its answers, and its refusals.

    If it refuses even the plain rows, it objects to the probe's types, not its values.
    """
    rows, parts, refused = [], [], []
    groups = [np.arange(table.n_rows)]
    for number, group in enumerate(groups):
        # pandas would take a row of nothing but NaN for numbers.
        asked = np.union1d(group, table.n_rows - 1)
        try:
            parts.append(compare.answers(record, table.take(asked).sample))
            rows.append(asked)
        except Exception as error:
            if number == 1:
                return [], [], []
            if number == 0:
                groups += [group[-PLAIN_ROWS:], group[:-PLAIN_ROWS]]
            elif len(group) > 1 and len(groups) < attempts:
                groups += np.array_split(group, min(len(group), _N_PARTS))
            else:
                refused.append((group, error.with_traceback(None)))
    return rows, parts, refused


def _difference(
    record: Record,
    program: Runnable,
    table: Table,
    expected: Answers,
    usual: Answers | None = None,
) -> Difference | None:
    rows, size, parts = np.arange(table.n_rows), _max_rows(record), []
    for chunk in np.split(rows, range(size, len(rows), size)):
        try:
            parts.append(program.run(table.take(chunk)))
        except ValueError as error:
            return Difference(chunk, str(error), is_failure=True)
    return compare.compare(record, _stacked(parts), expected, usual)


def _blame(
    record: Record, difference: Difference, table: Table, kind: str | None
) -> ValueError:
    """Return the error for the first step, of those in `record`, that goes wrong."""
    if not record.is_leaf:
        suspects = difference.rows[: None if difference.is_failure else _SAMPLE_ROWS]
        rows = np.union1d(np.arange(table.n_rows)[:_SAMPLE_ROWS], suspects)
        sample = table.take(rows)
        trace = trace_model(record.step.estimator, sample)
        for part in trace.records:
            if not (outputs := compare.outputs_of(part)):
                continue
            outputs = guarded(outputs, [guard for guard, _ in part.guards])
            program = Runnable(table.columns, outputs, trace)
            expected = compare.answers(part, part.step.table.sample)
            if found := _difference(part, program, sample, expected):
                return refusal(
                    part.step, found._replace(rows=rows[found.rows]), table, kind
                )
    return refusal(record.step, difference, table, kind)


def _max_rows(record: Record) -> int:
    records = [record] if record.is_leaf else record.step.trace.records
    tables = [x for part in records for x in (part.step.table, part.result)]
    width = max(len(x.columns) for x in tables if isinstance(x, Table))
    return int(np.clip(_CHUNK_SIZE // width, 16, 4096))


def _stacked(parts: Sequence[Answers]) -> Answers:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
