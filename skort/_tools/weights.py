"""Listing a model's initializers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from skort._models.imported.detached import detach
from skort._models.imported.model import UserModel, prepared
from skort._models.imported.reading import ModelSource
from skort._models.imported.roles import uses_of_initializers


class _Fields(NamedTuple):
    name: str
    shape: tuple[int, ...]
    node: str
    trainable: bool


class WeightInfo(_Fields):
    #: No field, so that the tuple still unpacks into four.
    aliases: tuple[str, ...] = ()

    def __repr__(self) -> str:
        fields = super().__repr__()
        return f"{fields[:-1]}, aliases={self.aliases})" if self.aliases else fields


def list_weights(
    model: ModelSource, *, trainable: str | Iterable[str] | None = None
) -> list[WeightInfo]:
    """List a model's initializers, and which of them train by default.

    Parameters
    ----------
    model : onnx.ModelProto, bytes or path-like
        The model. It is not changed.

    trainable : str or list of str, default=None
        Names or patterns, as an estimator's `trainable` takes them. Only the weights
        that they match are listed.

    Returns
    -------
    weights : list of named tuples
        One for each initializer, with the fields:

        name : str
            What `wrt` and `trainable` call it.
        shape : tuple of int
            Its shape.
        node : str
            The operator and name of the node that reads it. Several are separated by
            commas.
        trainable : bool
            Whether it trains by default.

        Each also has the attribute `aliases`: if the exporter renamed it, its names in
        the PyTorch modules that read it. Patterns match these too.

    Notes
    -----
    Every float initializer with a path to an output trains by default, except scalars,
    running statistics, attention masks and settings such as an exponent or a bound.
    Nor do the target statistics in skort's own exports.

    Examples
    --------
    >>> import onnx.parser, skort
    >>> model = onnx.parser.parse_model('''
    ...     <opset_import: ["" : 18]>
    ...     line (float[N] x) => (float[N] y)
    ...     <float[1] slope = {2}, float shift = {1}> {
    ...         scaled = Mul(x, slope)
    ...         y = Add(scaled, shift)
    ...     }''')
    >>> for weight in skort.list_weights(model):
    ...     print(*weight)
    slope (1,) Mul True
    shift () Add False
    """
    proto, _held = detach(prepared(model))
    loaded = UserModel(proto)
    defaults = loaded.default_weights(loaded.outputs)
    if trainable is None:
        loaded.warn_of_merged_layers(defaults)
        names = list(loaded.initializers)
    else:
        names = loaded.select(trainable, loaded.outputs)
    uses = uses_of_initializers(proto.graph)
    weights = []
    for name in names:
        nodes = (f"{node.op_type} {node.name}".strip() for node, _ in uses[name])
        readers, shape = (
            ", ".join(dict.fromkeys(nodes)),
            loaded.initializers[name].shape,
        )
        weights.append(WeightInfo(name, shape, readers, name in defaults))
        weights[-1].aliases = loaded.aliases[name]
    return weights
