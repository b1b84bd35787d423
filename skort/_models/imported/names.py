"""Finding weights by pattern, also where an exporter has renamed them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import pairwise

import onnx

from skort._models.imported.roles import Use, uses_of_initializers

Aliases = Mapping[str, Sequence[str]]

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_NAMES_SHOWN = 5


def aliases_of(
    graph: onnx.GraphProto, names: Sequence[str] = ()
) -> dict[str, tuple[str, ...]]:
    """Return each weight's other names, from the PyTorch modules that read it."""
    aliases = {}
    for name, uses in uses_of_initializers(graph, names).items():
        found = [
            f"{path}.{_role(use, name)}"
            for use in uses
            if (path := _module_path(use.node)) and not name.startswith(f"{path}.")
        ]
        aliases[name] = tuple(dict.fromkeys(found))
    return aliases


def matching(pattern: str, names: Sequence[str], aliases: Aliases) -> list[str]:
    """Return the names that a glob pattern matches, or else those in such a module."""
    for glob in (pattern, f"{pattern}.*"):
        if found := [
            name
            for name in names
            if name == pattern
            or any(fnmatchcase(x, glob) for x in (name, *aliases.get(name, ())))
        ]:
            return found
    return []


def suggestion(pattern: str, names: Sequence[str], aliases: Aliases) -> str:
    """Return a sentence with the names, or the modules, most like `pattern`."""
    known = dict.fromkeys(x for name in names for x in (name, *aliases.get(name, ())))
    if pattern.endswith("*"):
        ends = ((x, dot.end()) for x in list(known) for dot in re.finditer(r"\.", x))
        known |= dict.fromkeys(f"{x[:end]}*" for x, end in ends)
    return f"The nearest are {get_close_matches(pattern, known, _NAMES_SHOWN, 0)}."


def _module_path(node: onnx.NodeProto) -> str:
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            # A list such as ['', 'blocks.0', 'blocks.0.fc', 'linear_3']
            return "".join(re.findall(r"'([^']*)'", entry.value)[-2:-1])
    if not node.name.startswith("/"):
        return ""
    # The older exporter writes '/blocks/blocks.0/fc/MatMul'.
    parts = pairwise(node.name.split("/")[1:])
    return ".".join(a for a, b in parts if not b.startswith(f"{a}."))


def _role(use: Use, name: str) -> str:
    if use.is_normalization or (use.node.op_type in _LAYERS and use.position):
        return "weight" if use.position == 1 else "bias"
    return name.rpartition(".")[2]
