"""A user's model, made ready to differentiate."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import onnx

from skort._autodiff.backward import influences
from skort._graph.inline import inline
from skort._graph.tensor import Tensor, constant, placeholder, type_from_proto
from skort._models.imported.detached import stand_ins, value_of
from skort._models.imported.dropout import switch_off_dropout
from skort._models.imported.editing import data_inputs, upgraded
from skort._models.imported.ml_operators import expand_ml_operators
from skort._models.imported.names import aliases_of, matching, suggestion
from skort._models.imported.reading import ModelSource, read_model
from skort._models.imported.roles import split_shared_roles, uses_of_initializers

#: Attention masks hold minus infinity, or the most negative float.
_MASK_VALUE = np.float32(1e30)
#: The initializers with which skort's own exports undo `scale_target`.
_TARGET_STATISTICS = ("target_scale", "target_mean")


def prepared(source: ModelSource) -> onnx.ModelProto:
    proto = expand_ml_operators(read_model(source))
    switch_off_dropout(proto.graph)
    split_shared_roles(proto.graph)
    return proto


class UserModel:
    """Wraps a model that is `prepared`, and that nothing changes afterwards."""

    def __init__(
        self, proto: onnx.ModelProto, given: Mapping[str, Tensor] | None = None
    ) -> None:
        """`given` are placeholders for the inputs, if their sizes are known."""
        self.proto, self._given = proto, given
        self.inputs = data_inputs(proto.graph)
        self.outputs = [output.name for output in proto.graph.output]
        self._paths: dict[tuple[str, ...], set[str]] = {}
        self.initializers = {
            tensor.name: value_of(tensor) for tensor in proto.graph.initializer
        }

    @classmethod
    def load(cls, source: ModelSource) -> UserModel:
        return cls(prepared(source))

    def __call__(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Apply the model to its inputs, and to stand-ins for any initializers."""
        return inline(self._upgraded, tensors)

    def placeholders(self, initializers: Iterable[str] = ()) -> dict[str, Tensor]:
        """Return a placeholder for each input, and for the named initializers."""
        tensors = {}
        for value in self.inputs:
            if not value.type.tensor_type.elem_type:
                raise ValueError(f"The model's input {value.name!r} is not a tensor.")
            dtype, shape = type_from_proto(value.type)
            named = shape and [
                f"{value.name}[{axis}]" if n is None or n == -1 else n
                for axis, n in enumerate(shape)
            ]
            tensors[value.name] = placeholder(value.name, dtype, named)
        for name in initializers:
            array = self.initializers[name]
            tensors[name] = placeholder(name, array.dtype, array.shape)
        return tensors

    def choose_output(self, name: str | None, remedy: str = "") -> str:
        """Return the float output of this name, or the only one."""
        floats = self.float_outputs()
        if name is None and len(floats) != 1:
            raise ValueError(
                f"The model must have one float output, but it has {floats}. {remedy}"
            )
        if name is not None and name not in floats:
            raise ValueError(f"The model has no float output {name!r}, only {floats}.")
        return floats[0] if name is None else name

    def result(self, output: str) -> Tensor:
        return self._trace[1][output]

    @cached_property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        return aliases_of(self.proto.graph)

    def float_outputs(self) -> list[str]:
        return [name for name, x in self._trace[1].items() if x.dtype.kind == "f"]

    def default_weights(self, outputs: Sequence[str]) -> list[str]:
        """Return the initializers that train unless others are named."""
        uses, reaching = uses_of_initializers(self.proto.graph), self._reaching(outputs)
        if any(entry.key == "skort_version" for entry in self.proto.metadata_props):
            reaching = reaching.difference(_TARGET_STATISTICS)
        return [
            name
            for name, array in self.initializers.items()
            if name in reaching
            and array.ndim
            and array.size
            and not any(use.is_fixed for use in uses[name])
            and not np.any(array < -_MASK_VALUE)
        ]

    def select(
        self,
        patterns: str | Iterable[str] | None,
        outputs: Sequence[str],
        *,
        with_inputs: bool = False,
    ) -> list[str]:
        """Return the tensors to differentiate `outputs` by.

        A name picks any float tensor. A glob pattern picks among the default weights.
        """
        defaults = self.default_weights(outputs)
        if patterns is None:
            chosen = defaults
        else:
            chosen = []
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                chosen += self._match(pattern, defaults, outputs, with_inputs)
        if not chosen:
            raise ValueError(
                "The model has nothing to train: "
                + (
                    "no float initializer of rank 1 or more leads to its output."
                    if patterns is None
                    else "the list of names is empty."
                )
                + " skort.list_weights(model) shows the initializers that can be named."
            )
        chosen = list(dict.fromkeys(chosen))
        self.warn_of_merged_layers(chosen)
        return chosen

    def warn_of_merged_layers(self, names: Iterable[str]) -> None:
        uses = uses_of_initializers(self.proto.graph)
        merged = [
            name
            for name in names
            if sum(use.is_normalization for use in uses.get(name, ())) > 1
        ]
        if merged:
            warnings.warn(
                f"Each of {merged} is shared by several normalisation layers, which "
                "will train as one. Exporters merge tensors that are equal: make them "
                "differ slightly before exporting.",
                UserWarning,
                stacklevel=2,
            )

    def _match(
        self,
        pattern: str,
        defaults: list[str],
        outputs: Sequence[str],
        with_inputs: bool,
    ) -> list[str]:
        known = {name: array.dtype for name, array in self.initializers.items()}
        if with_inputs:
            known.update({name: x.dtype for name, x in self.placeholders().items()})
        if not isinstance(pattern, str):
            raise TypeError(f"A weight is chosen by its name. Got {pattern!r}.")
        if pattern in known:
            if known[pattern].kind != "f":
                raise ValueError(f"{pattern!r} holds {known[pattern]}, not floats.")
            if pattern not in self._reaching(outputs):
                raise ValueError(
                    f"{pattern!r} has no differentiable path to the output "
                    f"{' or '.join(map(repr, outputs))}."
                )
            return [str(pattern)]  # not numpy's subclass
        if matches := matching(pattern, defaults, self.aliases):
            return matches
        floats = [name for name, dtype in known.items() if dtype.kind == "f"]
        if matching(pattern, floats, self.aliases):
            raise ValueError(
                f"{pattern!r} matches only tensors that don't train by default. Give "
                "their full names."
            )
        raise ValueError(
            f"Unknown weight name {pattern!r}. "
            f"{suggestion(pattern, floats, self.aliases)} "
            "See skort.list_weights(model)."
        )

    def _reaching(self, outputs: Sequence[str]) -> set[str]:
        """Return the inputs and initializers on which `outputs` have a gradient."""
        key = tuple(outputs)
        if key not in self._paths:
            sources, results = self._trace
            reached = influences([results[name] for name in outputs])
            self._paths[key] = {name for name, x in sources.items() if x in reached}
        return self._paths[key]

    @cached_property
    def _trace(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        sources = {name: constant(array) for name, array in self.initializers.items()}
        sources |= stand_ins(self.proto.graph)
        sources |= self._given or self.placeholders()
        return sources, self(sources)

    @cached_property
    def _upgraded(self) -> onnx.ModelProto:
        return upgraded(self.proto)
