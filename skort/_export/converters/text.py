"""The text vectorizers, and `TfidfTransformer`.

onnxruntime's tokenizer pads each text to the longest, so a batch's texts are joined and
tokenized as one. The counts are a sparse matrix.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from skort import ops
from skort._export import sparse
from skort._export.converters import strings
from skort._export.converters.scaling import normalize
from skort._export.step import Step
from skort._export.table import (
    Column,
    Table,
    UnsupportedStep,
    columns_of,
    join,
    numbers,
    text_fault,
)
from skort._graph.tensor import Tensor, apply, constant, op

_DROPPED, _KEPT, _END = range(3)
_CHARACTER = r"\\[dswDSW]|\[\^?\]?(?:\\.|[^\]\\])*\]"
# On such patterns, onnxruntime's longest match is Python's greedy one.
_TOKEN_PATTERN = re.compile(
    rf"(?:\(\?u\))?(\\b)?((?:{_CHARACTER})+)(\+|\{{[1-9]\d?,\}})(?(1)\\b)"
)


def count_vectorizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return columns_of(_counts(step, model))


def tfidf_vectorizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    return columns_of(_tfidf(model, _counts(step, model)))


def hashing_vectorizer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    terms, rows, n_rows = _terms(step, model, ())
    (hashes,) = apply(
        "MurmurHash3",
        [terms],
        {"positive": 0},
        types=[(np.dtype(np.int32), terms.shape)],
        domain="com.microsoft",
        opset=1,
    )
    hashes, width = hashes.astype(np.int64), int(model.n_features)
    is_signed = model.alternate_sign and not model.binary
    signs = ops.where(hashes < 0, -1.0, 1.0) if is_signed else constant(1.0)
    x = _summed(model, rows, op("Mod", abs(hashes), width), signs, n_rows, width)
    return columns_of(normalize(x, model.norm) if model.norm else x)


def tfidf_transformer(step: Step, model: Any, table: Table) -> Sequence[Column]:
    x = numbers(table.columns)
    if model.sublinear_tf and model.norm and not table.columns[0].lineage.is_finite:
        step.refuse("no_negative_numbers", table.columns, x < 0)
    return columns_of(_tfidf(model, x))


def _tfidf(model: Any, x: Tensor) -> Tensor:
    if model.sublinear_tf:
        x = sparse.on_nonzeros(x, lambda count: ops.log(count) + 1)
    if model.use_idf:
        x = x * model.idf_
    return normalize(x, model.norm) if model.norm else x


def _counts(step: Step, model: Any) -> Tensor:
    known = model.vocabulary_
    if fault := text_fault(step.table.columns[0].lineage.name, known):
        raise UnsupportedStep(fault)
    terms, rows, n_rows = _terms(step, model, known)
    columns = strings.find_text(terms, list(known), [*map(int, known.values())], -1)
    return _summed(model, rows, columns, constant(1.0), n_rows, len(known))


def _summed(
    model: Any, rows: Tensor, columns: Tensor, signs: Tensor, n_rows: Tensor, width: int
) -> Tensor:
    """Return the matrix of counts. A term in the row or column -1 doesn't count."""
    counts = (rows >= 0) & (rows < n_rows) & (columns >= 0)
    vectors = 3 * [(np.dtype(np.int64), (None,))]
    places, _, owners = apply(
        "Unique", [(rows * width + columns) * counts], {}, types=vectors
    )
    values = sparse.sums_at(owners, signs * counts, op("Shape", places))
    values = ops.minimum(values, 1) if model.binary else values
    values = values.astype(np.float32 if model.dtype == np.float32 else np.float64)
    return sparse.matrix(
        places / width, op("Mod", places, width), values, n_rows, width
    )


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


def _terms(step: Step, model: Any, known: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return the n-grams of all texts, each one's row or -1, and the number of rows."""
    _check_settings(model)
    column, (shortest, longest) = join(step.table.columns, object), model.ngram_range
    n_rows, end = op("Shape", column, end=1), constant(strings.END, object)
    ended = strings.concatenate(op("Transpose", column), end)
    # With further ends, there are n-grams of each length even if there is no text.
    spare = constant([[strings.END * longest]], object)
    text = strings.join_rows(op("Concat", ended, spare, axis=1))

    is_words = model.analyzer == "word"
    stop_words = sorted((is_words and model.get_stop_words()) or ())
    if model.lowercase:
        letters = set().union(*known, *stop_words) if known else {"σ"}  # noqa: RUF001
        text = strings.lower(text, final_sigma=not letters.isdisjoint("ςσ"))
    if model.strip_accents:
        text = strings.strip_accents(text, ascii_only=model.strip_accents == "ascii")
    tokens = _words(text, model.token_pattern) if is_words else _characters(text)
    tokens = op("Squeeze", tokens, [0])
    special = {**dict.fromkeys(["", *stop_words], _DROPPED), strings.END: _END}
    kinds = strings.find_text(tokens, list(special), list(special.values()), _KEPT)
    tokens, kinds = (
        op("Compress", x, kinds > _DROPPED, axis=0) for x in (tokens, kinds)
    )

    is_end = (kinds == _END).astype(np.int64)
    n_ends = op("ReduceSum", is_end, keepdims=1)
    is_misread = op("Unsqueeze", n_ends > n_rows + longest, [0])
    step.refuse("no_reserved_character", step.table.columns, is_misread)
    after = op("CumSum", is_end, 0)
    before = after - is_end
    ngrams, terms, rows = tokens, [], []
    for n in range(longest):
        if n:
            ngrams, before = (op("Slice", x, [0], [-1]) for x in (ngrams, before))
            tokens, after = (op("Slice", x, [1], [2**62]) for x in (tokens, after))
            if is_words:
                ngrams = strings.concatenate(ngrams, constant(" ", object))
            ngrams = strings.concatenate(ngrams, tokens)
        if n + 1 >= shortest:
            terms.append(ngrams)
            rows.append(op("Where", before == after, before, -1))
    return op("Concat", *terms, axis=0), op("Concat", *rows, axis=0), n_rows


def _characters(text: Tensor) -> Tensor:
    space = strings.character_class(r"\s")
    tokens = strings.find_all(text, f"(?s){space}{{2,}}|.")
    is_run = strings.matches(tokens, f"{space}{{2,}}")
    return op("Where", is_run, constant(" ", object), tokens)


def _words(text: Tensor, pattern: str) -> Tensor:
    """Return the tokens of each text, with empty strings among and after them."""
    if match := _TOKEN_PATTERN.fullmatch(pattern):
        is_bounded, body, repeats = match.groups()
        characters = re.findall(_CHARACTER, body)
        translated = "".join(map(strings.character_class, characters)) + repeats
        word = strings.character_class(r"\w")
        if not is_bounded or set(characters) == {r"\w"}:
            return strings.find_all(text, f"{translated}|{strings.END}")
        if all(strings.character_class(rf"(?!\w){c}") == "[]" for c in characters):
            # onnxruntime's \b knows only ASCII, so find whole words and drop some.
            words = strings.find_all(text, f"{word}+|{strings.END}")
            is_token = strings.matches(words, f"{translated}|{strings.END}")
            return op("Where", is_token, words, constant("", object))
    raise UnsupportedStep(
        f"token_pattern={pattern!r} has no ONNX form. Use the default, or character "
        r"classes of which only the last repeats, such as \S+ or \b[a-z]{3,}\b."
    )
