"""A step of a model, which knows its place in it and records what it computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from skort._export.table import Column, Table, UnsupportedStep, on_a_copy
from skort._graph.tensor import Tensor, scope

#: A model's outputs by name: "variable", or "label" and "probabilities" or "scores".
Outputs = dict[str, Tensor]
TransformerRule = Callable[["Step", Any, Table], Sequence[Column]]
PredictorRule = Callable[["Step", Any, Table], Outputs]


@dataclass
class Trace:
    """What the steps of one export share."""

    transformer_rule: TransformerRule
    predictor_rule: PredictorRule
    #: Finished steps, each after those that it reads or holds, with their results.
    steps: list[tuple[Step, Table | Outputs]] = field(default_factory=list)
    #: The steps that skl2onnx converted, which the graph calls as functions.
    functions: list[onnx.FunctionProto] = field(default_factory=list)


@dataclass(frozen=True)
class Step:
    """An estimator with its input. `path` holds the names that lead to it."""

    trace: Trace
    path: tuple[str, ...]
    estimator: Any
    table: Table

    def __str__(self) -> str:
        kind = type(self.estimator).__name__
        return f"step {'__'.join(self.path)!r} ({kind})" if self.path else kind

    def child(self, name: str | None, estimator: Any, table: Table) -> Step:
        """Return a step inside this one. Without a name it takes this one's place."""
        path = self.path if name is None else (*self.path, name)
        return Step(self.trace, path, estimator, table)

    def transform(self) -> Table:
        """Return the output of a transformer."""
        with self._converting():
            columns = self.trace.transformer_rule(self, self.estimator, self.table)
            sample = on_a_copy(self.estimator.transform, self.table.sample)
            if len(columns) != (width := math.prod(np.shape(sample)[1:])):
                raise UnsupportedStep(
                    f"it gives {width} columns, and its export {len(columns)}. Replace "
                    "it, or apply it outside the model."
                )
        result = Table(columns, sample)
        self.trace.steps.append((self, result))
        return result

    def predict(self) -> Outputs:
        """Return the outputs of a regressor or a classifier."""
        with self._converting():
            outputs = self.trace.predictor_rule(self, self.estimator, self.table)
        self.trace.steps.append((self, outputs))
        return outputs

    @contextmanager
    def _converting(self) -> Iterator[None]:
        try:
            with scope(type(self.estimator).__name__):
                yield
        except UnsupportedStep as error:
            raise ValueError(f"Cannot export {self}: {error}") from error.__cause__
