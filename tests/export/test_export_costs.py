"""Memory follows the data, not the vocabulary, the longest text or the categories."""

import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from export_helpers import assert_exports, mlp, run, sgd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    TargetEncoder,
)

import skort

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

WORDS = np.array([f"Term{k}" for k in range(101_000)])
TITLES = [" ".join(words) for words in WORDS.reshape(-1, 10)]
TABLE = pd.DataFrame(
    {"title": TITLES[:500], "price": np.arange(500.0), "shop": np.arange(500) % 100}
)

# The megabytes that a run adds to the process's peak, which is reset first.
_MEASURE = """
import pickle, re, sys
from pathlib import Path
import numpy, onnxruntime

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

session = onnxruntime.InferenceSession(sys.argv[1])
feeds = pickle.loads(Path(sys.argv[2]).read_bytes())
Path("/proc/self/clear_refs").write_text("5")
before = peak()
session.run(None, feeds)
print((peak() - before) / 1024)
"""


@pytest.fixture
def megabytes(tmp_path):
    def measure(exported, column):
        onnx.save(exported, tmp_path / "model")
        pd.to_pickle(
            {exported.graph.input[0].name: column[:, None]}, tmp_path / "feeds"
        )
        command = [
            sys.executable,
            "-c",
            _MEASURE,
            tmp_path / "model",
            tmp_path / "feeds",
        ]
        return float(subprocess.check_output(command))

    return measure


def fit(data, *steps):
    return make_pipeline(*steps).fit(data, np.arange(len(data)) % 3)


@on_linux
def test_memory_follows_the_text(megabytes):
    model = fit(
        TITLES, TfidfVectorizer(), mlp().set_params(max_iter=1, batch_size=9999)
    )
    long = " ".join(WORDS[:20_000])
    exported = assert_exports(model, TITLES[:5], [*TITLES[:500], long])
    assert megabytes(exported, np.array(TITLES[:500], object)) < 100
    assert megabytes(exported, np.array([*TITLES[:1000], long], object)) < 100


def columns():
    return make_column_transformer(
        (TfidfVectorizer(sublinear_tf=True), "title"),
        (OneHotEncoder(), ["shop"]),
        remainder="passthrough",
        sparse_threshold=1,
    ).set_params(transformer_weights={"tfidfvectorizer": 2})


@on_linux
@pytest.mark.parametrize(
    "steps",
    [
        [CountVectorizer(binary=True), TfidfTransformer(norm="l1"), Ridge()],
        [HashingVectorizer(n_features=5000), LogisticRegression()],
        [CountVectorizer(), MultinomialNB()],
        [TfidfVectorizer(dtype=np.float32), Ridge()],
        [TfidfVectorizer(), MLPRegressor(hidden_layer_sizes=3, max_iter=1)],
        [TfidfVectorizer(), TruncatedSVD(3), sgd()],
        [TfidfVectorizer(), RandomForestRegressor(2, max_depth=4)],
        [TfidfVectorizer(), SelectKBest(f_regression, k=4500), sgd()],
    ],
    ids=lambda steps: " ".join(type(step).__name__ for step in steps),
)
def test_counts_are_never_a_dense_matrix(steps, megabytes):
    exported = assert_exports(fit(TITLES[:500], *steps), TITLES[:2], TITLES[450:550])
    # It would take at least 90 MB.
    assert megabytes(exported, np.array(TITLES[:5000], object)) < 45


def test_text_beside_other_columns_stays_sparse():
    model = fit(TABLE, columns(), MaxAbsScaler(), Normalizer(), sgd())
    exported = assert_exports(model, TABLE[:2], TABLE)
    (product,) = [node for node in exported.graph.node if node.op_type == "MatMul"]
    shapes = {tensor.name: tensor.dims for tensor in exported.graph.initializer}
    assert shapes[product.input[1]] == [1, 1]  # the price's weight


def test_text_with_the_character_that_ends_texts_fails_the_run():
    exported = skort.to_onnx(fit(TITLES[:9], TfidfVectorizer(), sgd()), TITLES[:9])
    with pytest.raises(Exception, match="no_reserved_character/x0"):
        run(exported, {"x0": np.array([["term1 \ufdd0 term2"], ["term3"]], object)})


@on_linux
def test_many_integer_categories(megabytes):
    ids = 7 * np.arange(100_000)[:, None]
    model = make_pipeline(TargetEncoder(), sgd()).fit(ids, np.sin(ids[:, 0]))
    exported = assert_exports(model, ids[:5], np.arange(3000)[:, None])
    assert megabytes(exported, np.arange(1000.0)) < 10


def test_one_long_cell_of_a_polars_frame():
    data = pl.DataFrame({"note": ["x" * 10_000, *(f"a{k % 9}" for k in range(19_999))]})
    model = fit(data, OneHotEncoder(handle_unknown="ignore"), sgd())
    skort.to_onnx(model, data[1:9])  # for the imports
    tracemalloc.start()
    try:
        skort.to_onnx(model, data)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
