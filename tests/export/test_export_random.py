"""Random models of what the manual lists: exported from plain rows, served odd ones."""

import copy

import numpy as np
import pytest
from awkward_rows import NUMBERS, awkward_rows, training_rows
from export_helpers import (
    assert_portable,
    assert_same_answers,
    mlp,
    mlp_classifier,
    plain_table,
    sgd_classifier,
)
from manual_tables import EXPORTS, build
from plain_serving import serve
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skort
from skort._export import checked, rules
from skort._export.converters import text

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.usefixtures("one_thread"),
]


def listed(*kinds):
    return [(kind, call) for kind in kinds for call in EXPORTS[kind]]


WRAPPERS = listed(*(kind for kind in EXPORTS if kind.startswith(("around", "for"))))
SEEDS = range(len(WRAPPERS))
COLUMNS = {
    # KNNImputer's neighbours are well defined only where no distances are equal.
    "missing values": ["size", "weight"],
    "categories": ["town"],
    "text": "note",
}


def draw(seed, *kinds):
    """Return a kind and a call. Successive seeds go through all, in a random order."""
    choices = listed(*kinds)
    lap, place = divmod(seed, len(choices))
    rng = np.random.default_rng([lap, *kinds[0].encode()])
    return choices[rng.permutation(len(choices))[place]]


def random_preprocessing(seed):
    _, first = draw(seed, "scaling", "functions")
    _, second = draw(seed, "new columns", "fewer columns")
    kind, other = draw(seed, *COLUMNS)
    chain = make_pipeline(SimpleImputer(strategy="median"), build(first), build(second))
    columns = make_column_transformer(
        (chain, NUMBERS), (build(other), COLUMNS[kind]), sparse_threshold=0
    )
    return make_pipeline(columns, SimpleImputer(), StandardScaler())


def random_model(seed):
    """Return a fitted model, its training rows, and awkward rows that it answers."""
    np.random.seed(seed)
    rng = np.random.default_rng(seed)
    X = training_rows(rng)
    signal = (
        X["visits"] - 3 + 2 * X["note"].str.contains("tea") + rng.normal(size=len(X))
    )
    y = np.c_[signal, signal * (X["year"] - 2020)]
    kind, wrapper = WRAPPERS[seed % len(WRAPPERS)]
    if kind in ("around a regressor", "for several targets"):
        own, theirs = mlp(), build(draw(seed, "regressors")[1])
        y = y if "several" in kind else y[:, 0]
    else:
        own = [mlp_classifier(), sgd_classifier(loss="log_loss")][seed % 2]
        theirs = build(draw(seed, "classifiers")[1])
        edges = [0, 2] if kind == "around a classifier" else [1]
        labels = np.array(["low", "mid", "top"])[np.digitize(y[:, 0], edges)]
        y = (y > 0).astype(int) if "several" in kind else labels
    last = build(wrapper, [own, theirs][rng.integers(2)])
    # The same steps for any `y`: a few of them take only one column of it.
    steps = random_preprocessing(seed).fit(X, (signal > 1).to_numpy())
    model = make_pipeline(steps, last.fit(steps.transform(X), y))
    rows = awkward_rows(rng, X)
    if draw(seed, *COLUMNS)[1] in ("OneHotEncoder()", "OrdinalEncoder()"):
        rows = rows[rows["town"].isin(X["town"])]
    return model, X, rows


def check(seed):
    model, X, rows = random_model(seed)
    exported = skort.to_onnx(model, X[:3])
    assert_portable(exported)
    outputs = serve(exported.SerializeToString(), plain_table(rows))
    assert_same_answers(outputs, model, rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_export_from_plain_rows_is_right_on_awkward_ones(seed):
    check(seed)


@pytest.fixture
def seed_with_a_wrong_converter(monkeypatch):
    """Plant a converter that overlooks `sublinear_tf`, which no plain row shows."""

    def convert(step, model, table):
        twin = copy.copy(model).set_params(sublinear_tf=False)
        return text.tfidf_vectorizer(step, twin, table)

    monkeypatch.setitem(rules.TRANSFORMERS, TfidfVectorizer, convert)
    return next(s for s in SEEDS if "sublinear_tf" in draw(s, *COLUMNS)[1])


def test_wrong_converter_is_refused(seed_with_a_wrong_converter):
    with pytest.raises(ValueError, match=r"\(TfidfVectorizer\) answers differently"):
        check(seed_with_a_wrong_converter)


def test_wrong_converter_is_caught_here_if_the_export_misses_it(
    seed_with_a_wrong_converter, monkeypatch
):
    monkeypatch.setattr(checked, "probes", lambda *arguments: iter([]))
    with pytest.raises(AssertionError) as failure:
        check(seed_with_a_wrong_converter)
    assert failure.traceback.filter(lambda entry: entry.name == "assert_same_answers")
