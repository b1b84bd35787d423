"""Exports of the text vectorizers, on text unlike the rows of X."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from awkward_rows import ODD_SENTENCES, SENTENCES
from export_helpers import assert_exports, run, sgd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
    strip_accents_ascii,
    strip_accents_unicode,
)
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skort
from skort._export.converters import strings
from skort._graph.serialize import to_model
from skort._graph.tensor import ROWS, placeholder

TEXTS = SENTENCES + ODD_SENTENCES


def fit(*steps, data=TEXTS):
    return make_pipeline(*steps, sgd()).fit(data, np.arange(len(data)) % 5)


def scrambled(n_texts=200):
    """Return the texts' words and the signs between them, in random order."""
    parts = [*" ".join(TEXTS).split(), *10 * [" "], *"\n\u00a0,.'_Σİ\u0301\u00ad"]
    rng = np.random.default_rng(0)
    return ["".join(rng.choice(parts, rng.integers(12))) for _ in range(n_texts)]


@pytest.mark.parametrize(
    "vectorizer",
    [
        TfidfVectorizer(),
        TfidfVectorizer(sublinear_tf=True, norm="l1", use_idf=False, lowercase=False),
        TfidfVectorizer(
            binary=True, norm=None, dtype=np.float32, strip_accents="ascii"
        ),
        CountVectorizer(ngram_range=(2, 3), stop_words=["and", "the", "не"]),
        CountVectorizer(ngram_range=(1, 2), min_df=2, strip_accents="unicode"),
        CountVectorizer(vocabulary=["tea tea", "tea", "a b c", "CAFÉ", ".*"]),
        CountVectorizer(analyzer="char", ngram_range=(1, 3)),
        CountVectorizer(token_pattern=r"(?u)\b\w+\b"),
        CountVectorizer(token_pattern=r"\S+", ngram_range=(1, 2)),
        CountVectorizer(token_pattern=r"[^,\]]+", ngram_range=(1, 2)),
        CountVectorizer(token_pattern=r"\b[a-z]{3,}\b", ngram_range=(1, 2)),
        HashingVectorizer(n_features=64),
        HashingVectorizer(n_features=7, binary=True, norm="l1", stop_words="english"),
        HashingVectorizer(n_features=999, ngram_range=(1, 2), alternate_sign=False),
        HashingVectorizer(n_features=99, analyzer="char", norm=None, dtype=np.float32),
    ],
    ids=repr,
)
def test_vectorizer(vectorizer):
    assert_exports(fit(vectorizer), ["green tea"], TEXTS + scrambled())


def test_counts_weighted_in_a_step_of_their_own():
    model = fit(CountVectorizer(), TfidfTransformer(sublinear_tf=True))
    assert_exports(model, ["green tea"], TEXTS)


@pytest.mark.parametrize("library, missing", [(pd, np.nan), (pl, None)])
def test_column_of_a_frame_with_missing_text(library, missing):
    data = library.DataFrame({"note": [*TEXTS, None]})
    fill = SimpleImputer(missing_values=missing, strategy="constant", fill_value="")
    steps = make_pipeline(fill, FunctionTransformer(np.ravel), TfidfVectorizer())
    model = fit(make_column_transformer((steps, ["note"])), data=data)
    assert_exports(model, data[:1], data)


@pytest.mark.parametrize(
    "formula, function",
    [
        (lambda x: strings.lower(x, final_sigma=True), str.lower),
        (lambda x: strings.strip_accents(x, ascii_only=False), strip_accents_unicode),
        (lambda x: strings.strip_accents(x, ascii_only=True), strip_accents_ascii),
    ],
)
def test_text_is_prepared_as_python_does(formula, function):
    points = [*range(1, 0x3400), *range(0xA000, 0xD800), *range(0xFB00, 0x1F000)]
    points.remove(ord(strings.END))
    texts = ["".join(map(chr, part)) for part in np.array_split(points, 400)]
    texts += [*scrambled(), "Σ", "AΣ", "A'Σ", "AΣ'A", "AΣ'", "Σ'Σ", "A Σ", "AΣΣ"]
    x = placeholder("x", object, (ROWS,))
    outputs = run(to_model([x], {"y": formula(x)}), {"x": np.array(texts, object)})
    assert outputs["y"].tolist() == list(map(function, texts))


def test_export_needs_no_locale():
    exported = skort.to_onnx(fit(TfidfVectorizer()), TEXTS)
    assert "StringNormalizer" not in {node.op_type for node in exported.graph.node}


class StemmingVectorizer(CountVectorizer):
    def build_analyzer(self):
        words = super().build_analyzer()
        return lambda text: [word.removesuffix("ings") for word in words(text)]


@pytest.mark.parametrize(
    "vectorizer, message",
    [
        (CountVectorizer(analyzer="char_wb"), "Use analyzer='word' or analyzer='char'"),
        (CountVectorizer(preprocessor=str.strip), "Use preprocessor=None"),
        (
            CountVectorizer(token_pattern=r"tea|teapot|\w"),
            "token_pattern=.* the default",
        ),
        (CountVectorizer(token_pattern=r"\b\S+\b"), "token_pattern"),
        (StemmingVectorizer(), "its own build_analyzer"),
    ],
)
def test_refusal(vectorizer, message):
    with pytest.raises(ValueError, match=rf"Vectorizer\): .*{message}"):
        skort.to_onnx(fit(vectorizer), TEXTS)
