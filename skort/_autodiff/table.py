"""The table of gradient rules.

A rule is called as ``rule(g, out, *inputs, **attributes)``. `g` is the gradient of the
node's output `out` and has its shape. The rule returns the gradient of each input, in
that input's shape. None, or a shorter list, stands for inputs that have none, and
NotImplemented for one whose gradient the rule does not give.

A gradient that nobody asked for is never written out, so it costs nothing. For a use
of its operator that it does not cover, a rule raises NotImplementedError with a phrase
that follows the operator's name, such as "in training mode".
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from skort._graph.tensor import Tensor

Gradients = Sequence[Tensor | None]
Rule = Callable[..., Gradients]
_R = TypeVar("_R", bound=Rule)

RULES: dict[str, Rule] = {}
#: Operators that are differentiated as a formula, ``outputs(*inputs, **attributes)``.
FORMULAS: dict[str, Callable[..., Sequence[Tensor]]] = {}
ENTRYWISE: set[str] = set()
ALL_OUTPUTS: set[str] = set()
#: Operators whose outputs stay the same under a small change of their inputs.
FLAT = frozenset(
    {
        "Ceil",
        "EyeLike",
        "Floor",
        "Hardmax",
        "RandomNormalLike",
        "RandomUniformLike",
        "Round",
        "Sign",
    }
)


def rule(
    *op_types: str, entrywise: bool = False, all_outputs: bool = False
) -> Callable[[_R], _R]:
    """Register the decorated function as the rule of these operators.

    An `entrywise` operator keeps each entry in its place, and so its rule can be
    guarded in an unused branch. With `all_outputs`, `g` and `out` are tuples, with None
    for a missing gradient.
    """

    def register(function: _R) -> _R:
        RULES.update(dict.fromkeys(op_types, function))
        ENTRYWISE.update(op_types if entrywise else ())
        ALL_OUTPUTS.update(op_types if all_outputs else ())
        return function

    return register


def elementwise(op_type: str, formula: Callable[..., Tensor]) -> None:
    """Register the rule of an operator with one input, as that input's gradient."""
    rule(op_type, entrywise=True)(lambda *args, **attrs: [formula(*args, **attrs)])


def text(attribute: bytes | str) -> str:
    """Return a string attribute, which is bytes when it was read from a model."""
    return attribute.decode() if isinstance(attribute, bytes) else attribute
