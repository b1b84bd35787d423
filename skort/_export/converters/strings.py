"""Python's operations on text, for a vector of strings.

onnxruntime's own change of case depends on the server's locale, and its regular
expressions have other ideas of a letter or a space. So Python lists the characters.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

from skort._graph.shapes import expand, take
from skort._graph.tensor import Subgraph, Tensor, apply, constant, op, placeholder

_TEXT = np.dtype(object)
_STRING_OPSET = 20
#: Ends each text, where a batch's texts are joined. Unicode reserves it for such uses,
#: and none of the classes below has it.
END = "\ufdd0"


def find_text(
    x: Tensor, keys: Sequence[str], values: Sequence[int], default: int
) -> Tensor:
    """Return the value of each string in `x`."""
    attrs = {"keys_strings": keys, "values_int64s": values, "default_int64": default}
    types = [(np.dtype(np.int64), x.shape)]
    (y,) = apply("LabelEncoder", [x], attrs, types=types, domain="ai.onnx.ml", opset=2)
    return y


@cache
def character_class(pattern: str) -> str:
    """Translate a Python pattern that matches one character, for onnxruntime."""
    runs = re.finditer(f"(?:(?!{END}){pattern})+", _all_characters())
    return _ranges((ord(run[0][0]), ord(run[0][-1])) for run in runs)


def find_all(text: Tensor, pattern: str) -> Tensor:
    """Return a row of matches for each text, padded with at least one empty string."""
    attrs = {"tokenexp": pattern, "pad_value": "", "mark": 0, "mincharnum": 1}
    types = [(_TEXT, (text.shape[0], None))]
    (x,) = apply(
        "Tokenizer", [text], attrs, types=types, domain="com.microsoft", opset=1
    )
    return op("Concat", x, _blanks(x), axis=1)


def matches(x: Tensor, pattern: str) -> Tensor:
    return apply("RegexFullMatch", [x], {"pattern": pattern}, opset=_STRING_OPSET)[0]


def lower(text: Tensor, *, final_sigma: bool) -> Tensor:
    """Return ``str.lower``. Without `final_sigma`, a capital sigma is never final."""
    changes = changes_of(str.lower)
    pieces = find_all(text, _apart(changes))
    result = _replace(pieces, changes)
    if final_sigma:
        result = op("Where", _is_final_sigma(pieces), constant("ς", _TEXT), result)
    return join_rows(result)


def translate(text: Tensor, changes: Mapping[str, str]) -> Tensor:
    """Return ``str.translate``, for changes of single characters."""
    return join_rows(_replace(find_all(text, _apart(changes)), changes))


def strip_accents(text: Tensor, *, ascii_only: bool) -> Tensor:
    changes = changes_of(strip_accents_unicode)
    if not ascii_only:
        return translate(text, changes)
    pieces = find_all(text, f"{_any_of(changes)}|[[:ascii:]{END}]+")
    return join_rows(_replace(pieces, {c: strip_accents_ascii(c) for c in changes}))


def _is_final_sigma(pieces: Tensor) -> Tensor:
    """Tell which capital sigmas follow a letter that has case, and precede none."""
    cased, skipped = _sigma_context()
    # Every other piece is a capital, so two pieces on each side settle it.
    padded = op(
        "Concat", *2 * [_blanks(pieces)], pieces, *2 * [_blanks(pieces)], axis=1
    )
    width = op("Shape", pieces, start=1)
    a, b, _, c, d = (op("Slice", padded, [k], width + k, [1]) for k in range(5))
    return (
        find_text(pieces, ["Σ"], [1], 0).astype(bool)
        & matches(concatenate(a, b), f"(?s).*{cased}{skipped}*")
        & ~matches(concatenate(c, d), f"(?s){skipped}*{cased}.*")
    )


@cache
def _sigma_context() -> tuple[str, str]:
    """Return the characters that have case, and those that `lower` looks past."""
    either = [c for c in _assigned_characters() if f"A{c}Σ".lower().endswith("ς")]
    cased = {c for c in either if f"{c}Σ".lower().endswith("ς")}
    return _any_of(cased), _any_of(set(either) - cased)


def _replace(pieces: Tensor, changes: Mapping[str, str]) -> Tensor:
    index = find_text(pieces, list(changes), range(len(changes)), -1)
    replacements = take(constant(list(changes.values()), _TEXT), index)
    return op("Where", index < 0, pieces, replacements)


def join_rows(pieces: Tensor) -> Tensor:
    """Concatenate each row's strings, by halving their number until one is left."""
    x = placeholder("pieces", _TEXT, (None, None))
    padded = op("Concat", x, _blanks(x), axis=1)
    even = op("Slice", padded, [0], [-1], [1], [2])
    odd = op("Slice", padded, [1], [np.iinfo(np.int64).max], [1], [2])
    halved = concatenate(even, odd)
    counters = [placeholder("round", np.int64, ()), placeholder("more", bool, ())]
    body = Subgraph([*counters, x], [take(op("Shape", halved), 1) > 1, halved], [])
    types = [(_TEXT, (pieces.shape[0], 1))]
    (joined,) = apply(
        "Loop", [None, constant(True), pieces], {"body": body}, types=types
    )
    return op("Squeeze", joined, [1])


def concatenate(a: Tensor, b: Tensor) -> Tensor:
    return apply("StringConcat", [a, b], {}, opset=_STRING_OPSET)[0]


def _blanks(like: Tensor) -> Tensor:
    sizes = op("Concat", op("Shape", like, end=1), [1], axis=0)
    return expand(constant("", _TEXT), sizes, (like.shape[0], 1))


def _apart(characters: Iterable[str]) -> str:
    """Return the pattern for one of the characters, or a run of any others."""
    one = _any_of(characters)
    return f"{one}|[^{one[1:]}+"


def _any_of(characters: Iterable[str]) -> str:
    points = np.array(sorted(map(ord, characters)))
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    return _ranges((run[0], run[-1]) for run in runs)


def _ranges(ranges: Iterable[tuple[int, int]]) -> str:
    # Written as numbers, no character can be taken for syntax.
    return "[" + "".join(rf"\x{{{a:x}}}-\x{{{b:x}}}" for a, b in ranges) + "]"


@cache
def changes_of(function: Callable[[str], str]) -> dict[str, str]:
    return {c: new for c in _assigned_characters() if (new := function(c)) != c}


@cache
def _assigned_characters() -> str:
    unassigned = ("Cn", "Co")
    return "".join(
        c for c in _all_characters() if unicodedata.category(c) not in unassigned
    )


def _all_characters() -> str:
    points = np.r_[:0xD800, 0xE000:0x110000]  # UTF-8 has no surrogates
    return points.astype("<u4").tobytes().decode("utf-32-le")
