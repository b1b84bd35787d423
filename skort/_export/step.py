"""A step of a model, which knows its place in it and records what it computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import onnx

from skort._export.frames import on_a_copy
from skort._export.table import Column, Table, UnsupportedStep, typed_as
from skort._graph.tensor import Tensor, scope

#: A model's outputs by name: "variable", or "label", "probabilities" and "scores".
Outputs = dict[str, Tensor]
TransformerRule = Callable[["Step", Any, Table], Sequence[Column]]
PredictorRule = Callable[["Step", Any, Table], Outputs]


class Record(NamedTuple):
    """A finished step. A leaf is one that holds no others."""

    step: Step
    result: Table | Outputs
    is_leaf: bool


@dataclass
class Trace:
    """What the steps of one export share."""

    transformer_rule: TransformerRule
    predictor_rule: PredictorRule
    #: Returns the table that a transformer is converted on, in place of its input.
    prepare: Callable[[Step], Table]
    #: Each step comes after those that it reads or holds.
    records: list[Record] = field(default_factory=list)
    #: The steps that skl2onnx converted, which the graph calls as functions.
    functions: list[onnx.FunctionProto] = field(default_factory=list)
    #: Those that are given float64 and compute in float32, by their function's name.
    narrowed: dict[str, Step] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """An estimator with its input. `path` holds the names that lead to it."""

    trace: Trace
    path: tuple[str, ...]
    estimator: Any
    table: Table
    #: Whether a wrapper around it reads `decision_function`.
    needs_scores: bool = False

    def __str__(self) -> str:
        kind = type(self.estimator).__name__
        return f"step {'__'.join(self.path)!r} ({kind})" if self.path else kind

    def child(self, name: str | None, estimator: Any, table: Table) -> Step:
        """Return a step inside this one. Without a name it takes this one's place."""
        path = self.path if name is None else (*self.path, name)
        return replace(self, path=path, estimator=estimator, table=table)

    def transform(self) -> Table:
        """Return the output of a transformer."""
        before = len(self.trace.records)
        with self._converting():
            step = replace(self, table=self.trace.prepare(self))
            columns = self.trace.transformer_rule(step, step.estimator, step.table)
            result = typed_as(
                on_a_copy(step.estimator.transform, step.table.sample), columns
            )
        self.trace.records.append(
            Record(step, result, len(self.trace.records) == before)
        )
        return result

    def predict(self, method: str = "predict") -> Outputs:
        """Return the outputs of a regressor or a classifier, that of `method` too."""
        before = len(self.trace.records)
        step = (
            replace(self, needs_scores=True) if method == "decision_function" else self
        )
        with self._converting():
            outputs = dict(self.trace.predictor_rule(step, step.estimator, step.table))
            if method == "decision_function" and "scores" not in outputs:
                raise UnsupportedStep(
                    "the model around it reads its decision_function, which its export "
                    "lacks. Replace it with another classifier."
                )
        if "probabilities" in outputs and not step.needs_scores:
            outputs.pop("scores", None)
        self.trace.records.append(
            Record(step, outputs, len(self.trace.records) == before)
        )
        return outputs

    @contextmanager
    def _converting(self) -> Iterator[None]:
        try:
            with scope(type(self.estimator).__name__):
                yield
        except UnsupportedStep as error:
            raise ValueError(f"Cannot export {self}: {error}") from error.__cause__
