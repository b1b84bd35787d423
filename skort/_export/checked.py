"""An export that is run against the model, and that finds the step at fault.

The whole of it is run on `X` and on awkward rows. So is each step by itself, since its
thresholds are in the units of its own input.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import onnx
from onnx import helper

from skort._estimators.base import BaseORTEstimator
from skort._export import compare
from skort._export.compare import Answers, Difference
from skort._export.converters.foreign import link
from skort._export.frames import on_a_copy
from skort._export.inputs import Input, declare_inputs
from skort._export.probes import MISSING, PLAIN_ROWS, missing_values, probes
from skort._export.program import Program
from skort._export.refusals import refusal
from skort._export.rules import trace_model
from skort._export.step import Record, Trace
from skort._export.table import Column, Table
from skort._graph.tensor import ROWS, op, placeholder
from skort._graph.walk import transform
from skort._version import __version__

# How many rows pass through each step, to learn its types or to find the one at fault.
_SAMPLE_ROWS = 32
# How many numbers a step may give in one run, which bounds the memory for wide tables.
_CHUNK_SIZE = 2**21
# How often a step is asked, to find those rows of one probe that it answers.
_MAX_ATTEMPTS = 16


def export(model: Any, X: Any, *, flat_inputs: bool) -> onnx.ModelProto:
    """Return the ONNX model that answers as `model` does, on `X` and beyond."""
    on_a_copy(model.predict, X)  # so that a bad X gets scikit-learn's error
    inputs = declare_inputs(X)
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
    described = json.dumps([entry.describe() for entry in inputs])
    helper.set_model_props(result, {"inputs": described, "skort_version": __version__})
    return result


def _with_flat_inputs(trace: Trace, inputs: Sequence[Input]) -> onnx.ModelProto:
    """Return the export with the shape (n,) for each column that has its own input."""
    vectors = {
        x: placeholder(x.name, x.dtype, (ROWS,))
        for x in [entry.tensor for entry in inputs if entry.columns[0].name]
    }
    outputs = compare.outputs_of(trace.records[-1])
    columns = {x: op("Unsqueeze", vector, [1]) for x, vector in vectors.items()}
    results = transform(list(outputs.values()), replace=columns)
    tensors = [vectors.get(entry.tensor, entry.tensor) for entry in inputs]
    return link(tensors, dict(zip(outputs, results)), trace.functions)


def _checked_program(trace: Trace, table: Table) -> Program:
    *parts, whole = trace.records
    program = Program(table.columns, compare.outputs_of(whole), trace)
    expected = compare.answers(whole, table.sample)
    if difference := _difference(whole, program, table, expected):
        raise _blame(whole, difference, table, kind=None)
    missing = missing_values(trace)
    for record in parts:
        # A skort estimator's export is the very graph that it predicts with.
        is_own = isinstance(record.step.estimator, BaseORTEstimator)
        if record.is_leaf and not is_own and (outputs := compare.outputs_of(record)):
            _probe(record, Program(record.step.table.columns, outputs, trace), missing)
    _probe(whole, program, missing)
    return program


def _probe(record: Record, program: Program, missing: Mapping[Column, Any]) -> None:
    """Refuse the export if it is wrong on an awkward row that the step answers."""
    for kind, table in probes(record, missing, _max_rows(record)):
        # Steps differ in whether they take NaN, so each column has to be tried alone.
        attempts = 2 * table.n_rows if kind == MISSING else _MAX_ATTEMPTS
        rows, parts = _answered(record, table, attempts)
        if all(group[0] >= table.n_rows - PLAIN_ROWS for group in rows):
            continue
        table = table.take(np.concatenate(rows))
        if difference := _difference(record, program, table, _stacked(parts)):
            raise _blame(record, difference, table, kind)


def _answered(
    record: Record, table: Table, attempts: int
) -> tuple[list[np.ndarray], list[Answers]]:
    """Return groups of rows that scikit-learn does not refuse, and its answers."""
    rows, parts = [], []
    groups = [np.arange(table.n_rows)]
    for group in islice(groups, attempts):
        try:
            parts.append(compare.answers(record, table.take(group).sample))
            rows.append(group)
        except Exception:
            groups += np.array_split(group, 2) if len(group) > 1 else []
    return rows, parts


def _difference(
    record: Record, program: Program, table: Table, expected: Answers
) -> Difference | None:
    rows, size, parts = np.arange(table.n_rows), _max_rows(record), []
    for chunk in np.split(rows, range(size, len(rows), size)):
        try:
            parts.append(program.run(table.take(chunk)))
        except ValueError as error:
            return Difference(chunk, str(error), is_failure=True)
    return compare.compare(record, _stacked(parts), expected)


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
            program = Program(table.columns, outputs, trace)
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
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
