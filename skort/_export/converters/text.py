"""`CountVectorizer`, `TfidfVectorizer` and `TfidfTransformer`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from skort import ops
from skort._export.converters import strings
from skort._export.converters.guards import never_empty
from skort._export.converters.scaling import normalize
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    join,
    numbers,
)
from skort._graph.tensor import ROWS, Tensor, apply, constant, op

# The codes of a token that n-grams reach across, and of one that is in none.
_SKIPPED, _UNKNOWN = 0, -1
_CHARACTER = r"\\[dswDSW]|\[\^?\]?(?:\\.|[^\]\\])*\]"
# On such patterns, onnxruntime's longest match is Python's greedy one.
_TOKEN_PATTERN = re.compile(
    rf"(?:\(\?u\))?(\\b)?((?:{_CHARACTER})+)(\+|\{{[1-9]\d?,\}})(?(1)\\b)"
)


def count_vectorizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return columns_of(_counts(model, table))


def tfidf_vectorizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    dtype = np.float32 if model.dtype == np.float32 else np.float64
    return columns_of(_tfidf(model, _counts(model, table).astype(dtype)))


def tfidf_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return columns_of(_tfidf(model, numbers(table.columns)))


def _tfidf(model: Any, x: Tensor) -> Tensor:
    if model.sublinear_tf:
        x = ops.where(x == 0, 0, ops.log(x) + 1)
    if model.use_idf:
        x = x * model.idf_
    return normalize(x, model.norm) if model.norm else x


def _counts(model: Any, table: Table) -> Tensor:
    _check_settings(model)
    text = join(table.columns, object)
    counts = never_empty(lambda x: {"counts": _count(model, x)}, text)["counts"]
    return ops.minimum(counts, 1) if model.binary else counts


def _check_settings(model: Any) -> None:
    allowed: dict[str, list[str | None]] = {
        "input": ["content"],
        "analyzer": ["word", "char"],
        "preprocessor": [None],
        "tokenizer": [None],
        "strip_accents": [None, "unicode", "ascii"],
    }
    for name, values in allowed.items():
        if getattr(model, name) not in values:
            raise UnsupportedStep(
                f"{name}={getattr(model, name)!r} has no ONNX form. Use "
                f"{' or '.join(f'{name}={value!r}' for value in values)}."
            )
    for name in ("build_analyzer", "build_preprocessor", "build_tokenizer"):
        if getattr(type(model), name) is not getattr(CountVectorizer, name):
            raise UnsupportedStep(
                f"its own {name} has no ONNX form. Use scikit-learn's class, and "
                "prepare the text outside the model."
            )


def _count(model: Any, column: Tensor) -> Tensor:
    text = op("Squeeze", column, [1])
    stop_words = (model.analyzer == "word" and model.get_stop_words()) or ()
    if model.lowercase:
        letters = set().union(*model.vocabulary_, *stop_words)
        text = strings.lower(text, final_sigma=not letters.isdisjoint("ςσ"))
    if model.strip_accents:
        text = strings.strip_accents(text, ascii_only=model.strip_accents == "ascii")
    longest = model.ngram_range[1]
    if model.analyzer == "char":
        tokens, split = _characters(text), list
    else:
        tokens = _words(text, model.token_pattern, longest)
        split = partial(str.split, sep=" ", maxsplit=longest - 1)  # type: ignore[assignment]
    codes: dict[str, int] = {}
    ngrams = {
        index: [codes.setdefault(token, len(codes) + 1) for token in split(term)]
        for term, index in model.vocabulary_.items()
    }
    codes |= dict.fromkeys(["", *sorted(stop_words)], _SKIPPED)
    coded = strings.find_text(tokens, list(codes), list(codes.values()), _UNKNOWN)
    return _count_ngrams(_closed_up(coded), ngrams, *model.ngram_range)


def _characters(text: Tensor) -> Tensor:
    space = strings.character_class(r"\s")
    tokens = strings.find_all(text, f"(?s){space}{{2,}}|.")
    is_run = strings.matches(tokens, f"{space}{{2,}}")
    return op("Where", is_run, constant(" ", object), tokens)


def _words(text: Tensor, pattern: str, longest_ngram: int) -> Tensor:
    """Return the tokens of each text, with empty strings among and after them."""
    if match := _TOKEN_PATTERN.fullmatch(pattern):
        is_bounded, body, repeats = match.groups()
        characters = re.findall(_CHARACTER, body)
        translated = "".join(map(strings.character_class, characters)) + repeats
        word = strings.character_class(r"\w")
        if not is_bounded or set(characters) == {r"\w"}:
            # In the vocabulary, a space separates the tokens of an n-gram.
            if longest_ngram == 1 or not any(re.match(c, " ") for c in characters):
                return strings.find_all(text, translated)
        elif all(strings.character_class(rf"(?!\w){c}") == "[]" for c in characters):
            # onnxruntime's \b knows only ASCII, so find whole words and drop some.
            words = strings.find_all(text, f"{word}+")
            is_token = strings.matches(words, translated)
            return op("Where", is_token, words, constant("", object))
    raise UnsupportedStep(
        f"token_pattern={pattern!r} has no ONNX form. Use the default, or character "
        r"classes of which only the last repeats, such as \S+ or \b[a-z]{3,}\b."
    )


def _closed_up(codes: Tensor) -> Tensor:
    """Return the codes without skipped ones in between. Those go to the first place."""
    is_kept = (codes != _SKIPPED).astype(np.int64)
    places = op("CumSum", is_kept, 1) * is_kept
    return op("ScatterElements", ops.zeros_like(codes), places, codes, axis=1)


def _count_ngrams(
    codes: Tensor, ngrams: dict[int, list[int]], shortest: int, longest: int
) -> Tensor:
    order = sorted(ngrams, key=lambda index: len(ngrams[index]))
    lengths = [len(ngrams[index]) for index in order]
    sizes = np.bincount(lengths, lengths, minlength=longest + 1)
    attrs = {
        "mode": "TF",
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": 0,
        "pool_int64s": [code for index in order for code in ngrams[index]],
        "ngram_counts": sizes.cumsum()[:-1].astype(int).tolist(),  # where each starts
        "ngram_indexes": [int(index) for index in order],
    }
    types = [(np.dtype(np.float32), (ROWS, len(ngrams)))]
    return apply("TfIdfVectorizer", [codes], attrs, types=types)[0]
