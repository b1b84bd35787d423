"""A step of a model, which knows its place in it and records what it computes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import onnx
from sklearn.impute import SimpleImputer

from skort._export.frames import on_a_copy
from skort._export.guards import refuse_bad_values
from skort._export.lineage import set_lineage
from skort._export.table import Column, Table, UnsupportedStep, typed_as
from skort._graph.guards import Guard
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
    guards: Sequence[tuple[Guard, Sequence[Column]]]


@dataclass
class Trace:
    """What the steps of one export share."""

    transformer_rule: TransformerRule
    predictor_rule: PredictorRule
    #: Returns the table that a step is converted on, in place of its input.
    prepare: Callable[[Step], Table]
    #: Each step comes after those that it reads or holds.
    records: list[Record] = field(default_factory=list)
    #: The steps that skl2onnx converted, which the graph calls as functions.
    functions: list[onnx.FunctionProto] = field(default_factory=list)
    #: The rules for refusing a row, each with the columns that it looks at.
    guards: list[tuple[Guard, Sequence[Column]]] = field(default_factory=list)
    #: What the metadata says of the columns of `X`.
    facts: dict[Column, dict[str, Any]] = field(default_factory=dict)
    #: Whether a step has a threshold that rounding could put a value across.
    is_delicate: bool = False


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
        set_lineage(self, table.columns)
        path = self.path if name is None else (*self.path, name)
        return replace(self, path=path, estimator=estimator, table=table)

    def refuse(self, rule: str, columns: Sequence[Column], x: Tensor) -> None:
        """Fail the run where `x` is true or not finite. It has a column for each."""
        guard = Guard(rule, [column.lineage.name for column in columns], x)
        self.trace.guards.append((guard, columns))

    def describe(self, column: Column, **facts: Any) -> None:
        """Add to the metadata, if the column is one of `X`, as it is or filled in."""
        while (step := column.lineage.step) is not None:
            if not (
                isinstance(step.estimator, SimpleImputer) and column.lineage.parent
            ):
                return
            column = column.lineage.parent
        self.trace.facts[column] = facts | self.trace.facts.get(column, {})

    def transform(self) -> Table:
        """Return the output of a transformer."""
        with self._converting():
            step = replace(self, table=self.trace.prepare(self))
            finish = step._start(step.estimator.transform)
            columns = self.trace.transformer_rule(step, step.estimator, step.table)
            result = typed_as(
                on_a_copy(step.estimator.transform, step.table.sample), columns
            )
            set_lineage(step, result.columns)
            finish(result)
        return result

    def predict(self, method: str = "predict") -> Outputs:
        """Return the outputs of a regressor or a classifier, that of `method` too."""
        with self._converting():
            step = replace(
                self,
                table=self.trace.prepare(self),
                needs_scores=self.needs_scores or method == "decision_function",
            )
            finish = step._start(step.estimator.predict)
            outputs = dict(self.trace.predictor_rule(step, step.estimator, step.table))
            if method == "decision_function" and "scores" not in outputs:
                raise UnsupportedStep(
                    "the model around it reads its decision_function, which its export "
                    "lacks. Replace it with another classifier."
                )
            if "probabilities" in outputs and not step.needs_scores:
                outputs.pop("scores", None)
            finish(outputs)
        return outputs

    def _start(self, method: Callable[[Any], Any]) -> Callable[[Any], None]:
        """Return the function that records the step, once it has its result."""
        records, guards = self.trace.records, self.trace.guards
        n_records, n_guards = len(records), len(guards)

        def finish(result: Table | Outputs) -> None:
            if is_leaf := len(records) == n_records:
                # scikit-learn looks for these first.
                converters = [guards.pop(n_guards) for _ in guards[n_guards:]]
                refuse_bad_values(self, method)
                guards.extend(converters)
            records.append(Record(self, result, is_leaf, guards[n_guards:]))

        return finish

    @contextmanager
    def _converting(self) -> Iterator[None]:
        try:
            with scope(type(self.estimator).__name__):
                yield
        except UnsupportedStep as error:
            raise ValueError(f"Cannot export {self}: {error}") from error.__cause__
