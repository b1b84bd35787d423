"""A user's model as a function from rows of `X` to raw predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
from onnx import numpy_helper

from skort._graph.caches import cached
from skort._graph.inline import inline
from skort._graph.network import Network, Weight
from skort._graph.tensor import (
    ROWS,
    Tensor,
    TensorType,
    placeholder,
    scope,
    type_from_proto,
)
from skort._graph.walk import transform
from skort._models.imported.arrays import Arrays
from skort._models.imported.columns import (
    Feed,
    placeholders_for,
    reshape_rows,
    table_dtype,
)
from skort._models.imported.detached import attach, stand_ins
from skort._models.imported.editing import data_inputs, upgraded
from skort._models.imported.indices import IntegerColumns
from skort._models.imported.last_step import last_step
from skort._models.imported.names import aliases_of

_in_use: WeakValueDictionary[Any, GraphNetwork] = WeakValueDictionary()


@dataclass(frozen=True, repr=False)
class GraphNetwork(Network):
    """`model` is serialised, with an input in place of each trainable initializer.

    Its large frozen ones are detached: whoever uses the network holds their arrays.
    Pickles store the fields by name, so they are part of the pickle format.
    """

    model: bytes
    trainable: tuple[str, ...]
    feeds: tuple[Feed, ...]
    output: str
    n_features: int
    #: The entries of the model's output in each row.
    width: int
    #: Whether the output is the logits of two classes, of which one logit is made.
    is_pair: bool = False
    _types: dict[str, Any] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        declared = {value.name: value.type for value in self._parse().graph.input}
        types: dict[str, Any] = {
            k: type_from_proto(declared[k]) for k in self.trainable
        }
        vars(self).update(
            _types=types,
            dtype=np.result_type(np.float32, *(dtype for dtype, _ in types.values())),
            n_outputs=1 if self.is_pair else self.width,
        )

    def to_builtins(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self) if f.init}
        return {**state, "feeds": tuple(map(tuple, self.feeds))}

    @staticmethod
    def from_builtins(feeds: tuple[Any, ...], **others: Any) -> GraphNetwork:
        """Return the equal network that is in use, if there is one.

        The caches of sessions then find it by identity, without comparing models.
        """
        key = feeds, frozenset(others.items())
        if (network := _in_use.get(key)) is None:
            network = GraphNetwork(feeds=tuple(Feed(*x) for x in feeds), **others)
            _in_use[key] = network
        return network

    @cached_property
    def weights(self) -> Sequence[Weight]:
        return [
            Weight(k, shape, len(shape) > 1) for k, (_, shape) in self._types.items()
        ]

    @cached_property
    def input_dtype(self) -> np.dtype:
        return table_dtype(self.feeds)

    @cached_property
    def declared_inputs(self) -> dict[str, TensorType]:
        inputs = data_inputs(self._parse().graph)[: -len(self.trainable)]
        return {value.name: type_from_proto(value.type) for value in inputs}

    @cached_property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        return aliases_of(self._parse().graph, self.trainable)

    def apply(self, inputs: Mapping[str, Tensor], weights: Sequence[Tensor]) -> Tensor:
        """Return the model's output in its own shape and type."""
        model = self._parse()
        tensors = {**stand_ins(model.graph), **inputs}
        for name, weight in zip(self.trainable, weights, strict=True):
            tensors[name] = weight.astype(self._types[name][0])
        return inline(upgraded(model), tensors)[self.output]

    def model_output(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        inputs, old, output = self.traced()
        given = [*(feed.take(X) for feed in self.feeds), *weights]
        given = [x.astype(like.dtype) for x, like in zip(given, [*inputs, *old])]
        return transform([output], replace=dict(zip([*inputs, *old], given)))[0]

    def as_adapted(self) -> GraphNetwork:
        """Return the network as it was before its output was measured."""
        return self if self.width == 1 else replace(self, width=1, is_pair=False)

    def traced(self) -> tuple[list[Tensor], list[Tensor], Tensor]:
        """Return placeholders for the feeds and the weights, and the model's output."""
        return _traced(self.as_adapted())

    def forward(self, X: Tensor, weights: Sequence[Tensor]) -> Tensor:
        return self.as_rows(self.model_output(X, weights))

    def as_rows(self, output: Tensor) -> Tensor:
        """Return the raw predictions that the model's output stands for."""
        raw = output.astype(self.dtype)
        if raw.known_shape != (ROWS, self.width):
            raw = reshape_rows(raw, (self.width,))
        if self.is_pair:  # the softmax of two logits is the sigmoid of their difference
            return raw @ np.array([[-1.0], [1.0]])
        return raw

    def takes(self, X: Any) -> bool:
        """Return whether the rows of `X` are laid out as `feeds` say."""
        return not isinstance(X, Arrays) or X.feeds == self.feeds

    def placeholders(self) -> tuple[Tensor, list[Tensor]]:
        X = placeholder("X", self.input_dtype, (ROWS, self.n_features))
        return X, [
            placeholder(f"weight/{w.name}", self.dtype, w.shape) for w in self.weights
        ]

    def last_step(self) -> tuple[str, str]:
        return last_step(self._parse().graph, self.output)

    def check_rows(self, X: Any) -> None:
        """Refuse values that can't be the integers or indices that the model takes."""
        if isinstance(X, Arrays):
            self._integers.check_arrays(X.by_name)
        else:
            self._integers.check(X)

    def trial_rows(
        self, n_rows: int, low: float = 0.1, high: float = 0.9
    ) -> np.ndarray:
        """Return arbitrary rows that the model accepts."""
        X = np.random.default_rng(0).uniform(low, high, (n_rows, self.n_features))
        return self._integers.made_valid(X).astype(self.input_dtype)

    def with_weights(self, values: Sequence[np.ndarray]) -> onnx.ModelProto:
        """Return the user's model with these values in its trainable initializers."""
        model = self._parse()
        attach(model.graph)
        del model.graph.input[-len(self.trainable) :]
        for name, value in zip(self.trainable, values, strict=True):
            array = np.asarray(value, self._types[name][0])
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model

    @cached_property
    def _integers(self) -> IntegerColumns:
        return _integer_columns(self.as_adapted())

    def _parse(self) -> onnx.ModelProto:
        return onnx.load_model_from_string(self.model)


@cached
def _traced(network: GraphNetwork) -> tuple[list[Tensor], list[Tensor], Tensor]:
    inputs, weights = placeholders_for(network.feeds), network.placeholders()[1]
    with scope("forward"):
        return list(inputs.values()), weights, network.apply(inputs, weights)


@cached
def _integer_columns(network: GraphNetwork) -> IntegerColumns:
    X, weights = network.placeholders()
    return IntegerColumns(X, network.model_output(X, weights), network.feeds)
