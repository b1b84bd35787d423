"""Random models of what the manual lists: exported from plain rows, served odd ones."""

import copy
import re

import numpy as np
import pandas as pd
import pytest
from awkward_rows import NUMBERS, awkward_rows, training_rows
from export_helpers import (
    assert_portable,
    assert_same_answers,
    mlp,
    mlp_classifier,
    plain_table,
    sgd,
    sgd_classifier,
)
from manual_tables import EXPORTS, build
from plain_serving import open_session, run_on
from sklearn.base import RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sweeps import sweep

import skort
from skort._export import checked, rounding, rules, step
from skort._export.converters import text
from skort._export.rounding import _edges, decided_input
from skort._export.table import Lineage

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
THRESHOLD_SEEDS = range(3, 13)
INEXACT = [
    "FunctionTransformer(np.log1p)",
    "PowerTransformer()",
    "QuantileTransformer(output_distribution='normal')",
    "SplineTransformer()",
]
TREES = [
    "HistGradientBoostingRegressor(max_iter=20)",
    "GradientBoostingRegressor(n_estimators=10, max_depth=6, random_state=0)",
    "RandomForestRegressor(2, random_state=0)",
]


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
    session = open_session(exported.SerializeToString())
    assert_same_answers(run_on(session, plain_table(rows)), model, rows)
    assert_same_refusals(session, model, X[:2], np.random.default_rng(seed))


def assert_same_refusals(session, model, plain, rng):
    """Spoil one cell at a time. The run must fail at its column, or answer as well."""
    for name, values in plain.items():
        is_number = values.dtype.kind in "if"
        spoiled = [np.nan, rng.choice([np.inf, -np.inf]) if is_number else "Atlantis"]
        for value in spoiled:
            rows = plain.astype({name: float} if values.dtype.kind == "i" else {})
            rows.loc[rows.index[-1], name] = value
            try:
                model.predict(rows)
            except ValueError:
                assert_run_fails(session, rows, name)
            else:
                if not is_number or np.isnan(value):
                    assert_same_answers(run_on(session, plain_table(rows)), model, rows)


def assert_run_fails(session, rows, name):
    try:
        run_on(session, plain_table(rows))
    except Exception as error:
        assert re.search(rf"Name:'\w+/{name}'", str(error))
    else:
        raise AssertionError(f"The export answers a row with a bad {name}.")


def random_thresholds(seed):
    """Return trees or bins after transforms of whole numbers, and old and new rows."""
    rng = np.random.default_rng(seed)
    draws = {
        "visits": rng.poisson(rng.uniform(1, 30), 2500) + 1,
        "age": rng.integers(1, rng.integers(10, 100), 2500),
        "price": np.ceil(rng.lognormal(rng.uniform(3, 7), 1, 2500)),
    }
    rows = pd.DataFrame(draws).astype({} if seed // 2 % 2 else np.float32)
    steps = [
        build(call) for call in rng.choice(INEXACT, rng.integers(1, 3), replace=False)
    ]
    steps.sort(key=lambda step: not isinstance(step, FunctionTransformer))
    if seed % 2:
        strategy = rng.choice(["quantile", "uniform"])
        steps += [KBinsDiscretizer(rng.integers(8, 60), strategy=strategy), sgd()]
    else:
        steps.append(build(rng.choice(TREES, p=[0.6, 0.2, 0.2])))
    return make_pipeline(*steps).fit(rows[:1000], rng.normal(size=1000)), rows


def check_thresholds(seed):
    model, rows = random_thresholds(seed)
    exported = skort.to_onnx(model, rows[:5])
    session = open_session(exported.SerializeToString())
    assert_same_answers(run_on(session, plain_table(rows)), model, rows)
    assert_same_refusals(session, model, rows[:2], np.random.default_rng(seed))


@pytest.mark.parametrize("seed", sweep(THRESHOLD_SEEDS, 3))
def test_thresholds_after_transforms_of_whole_numbers(seed):
    check_thresholds(seed)


def ignore_rounding_before(kind):
    def prepare(step):
        return step.table if isinstance(step.estimator, kind) else decided_input(step)

    return rules, "decided_input", prepare


def on_the_wrong_side(points, jumps, dtype):
    """Only a value that recurs is exactly on a threshold, and shows this."""
    return _edges(points, jumps._replace(below=jumps.above, above=jumps.below), dtype)


FAULTS = {
    "trees": ignore_rounding_before(RegressorMixin),
    "bins": ignore_rounding_before(KBinsDiscretizer),
    "whole numbers": (rounding, "_edges", on_the_wrong_side),
    "no refusal": (step, "refuse_bad_values", lambda *arguments: None),
    "wrong column": (Lineage, "name", "visits"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_here_if_the_export_misses_it(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    monkeypatch.setattr(checked._Check, "compare", lambda *_, **kind: None)
    monkeypatch.setattr(checked._Check, "probe", lambda self: None)
    with pytest.raises(AssertionError) as failure:
        for seed in THRESHOLD_SEEDS:
            check_thresholds(seed)
    place = (
        "assert_run_fails"
        if fault in ("no refusal", "wrong column")
        else "assert_same_answers"
    )
    assert failure.traceback.filter(lambda entry: entry.name == place)


@pytest.mark.parametrize("seed", sweep(SEEDS, 3))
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
