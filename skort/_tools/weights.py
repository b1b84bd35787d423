"""Listing a model's initializers."""

from __future__ import annotations

from typing import NamedTuple

from skort._models.imported.model import UserModel
from skort._models.imported.reading import ModelSource
from skort._models.imported.roles import uses_of_initializers


class WeightInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    node: str
    trainable: bool


def list_weights(model: ModelSource) -> list[WeightInfo]:
    """List a model's initializers, and which of them train by default.

    Parameters
    ----------
    model : onnx.ModelProto, bytes or path-like
        The model. It is not changed.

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
    loaded = UserModel.load(model)
    defaults = loaded.default_weights(loaded.outputs)
    loaded.warn_of_merged_layers(defaults)
    uses = uses_of_initializers(loaded.proto.graph)
    weights = []
    for name, array in loaded.initializers.items():
        nodes = (f"{node.op_type} {node.name}".strip() for node, _ in uses[name])
        readers = ", ".join(dict.fromkeys(nodes))
        weights.append(WeightInfo(name, array.shape, readers, name in defaults))
    return weights
