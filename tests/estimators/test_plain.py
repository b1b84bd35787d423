"""Each shortcut in validation gives scikit-learn's result, warnings and errors."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.multiclass import type_of_target, unique_labels

from skort import ORTMLPClassifier, ORTMLPRegressor, ORTSGDClassifier, ORTSGDRegressor
from skort._estimators import inputs, plain

N = 24
A = np.random.default_rng(0).normal(size=(N, 3)).round(2)
FRAME = pd.DataFrame(A, columns=list("abc"))
POLARS = pl.DataFrame(dict(zip("abc", A.T.copy())))
CODES = np.arange(N) % 3
WORDS = np.array(["no", "yes", "maybe"])[CODES]

GOOD_X = {
    "array": A,
    "integers": (9 * A).astype(np.int16),
    "booleans": A > 0,
    "csr": sp.csr_array(A),
    "csr of counts": sp.csr_matrix((A > 0).astype(int)),
    "frame": FRAME,
    "numbered columns": pd.DataFrame(A),
    "names as objects": FRAME.set_axis(pd.Index(list("abc"), object), axis=1),
    "float32": FRAME.astype("float32"),
    "all integers": (9 * FRAME).astype(int),
    "all booleans": FRAME > 0,
    "dummies": FRAME.assign(b=A[:, 1] > 0),
    "float32 and int8": FRAME.astype({"a": "float32", "b": "int8", "c": "float32"}),
    "float32 and int64": FRAME.astype({"a": "float32", "b": "int64", "c": "float32"}),
    "signed and unsigned": abs(FRAME).astype({"a": "int8", "b": "uint64", "c": bool}),
    "reversed rows": FRAME.iloc[::-1],
    "polars": POLARS,
    "polars float32": POLARS.cast(pl.Float32),
    "polars mixed": POLARS.cast({"a": pl.Int8, "b": pl.Boolean}),
}
ODD_X = {
    "NaN": FRAME.assign(b=np.nan),
    "infinity": FRAME.assign(b=np.inf),
    "swapped": FRAME[list("bac")],
    "renamed": FRAME.rename(columns={"a": "A"}),
    "one less": FRAME[list("ab")],
    "one more": FRAME.assign(d=1.0),
    "no rows": FRAME.iloc[:0],
    "no columns": FRAME[[]],
    "twice a name": FRAME.set_axis(list("aab"), axis=1),
    "a number as a name": FRAME.set_axis(["a", "b", 2], axis=1),
    "numpy's strings": FRAME.set_axis(pd.Index([*np.array([*"abc"])], object), axis=1),
    "two levels": FRAME.set_axis(pd.MultiIndex.from_arrays([[*"abc"]] * 2), axis=1),
    "text": FRAME.assign(b="x"),
    "digits": FRAME.assign(b="1"),
    "objects": FRAME.astype(object),
    "complex": FRAME.assign(b=1j),
    "dates": FRAME.assign(b=pd.Timestamp("2020-01-01")),
    "durations": FRAME.assign(b=pd.Timedelta(1)),
    "nullable": FRAME.astype("Float32"),
    "NA": FRAME.assign(b=pd.array([None] * N, "Int64")),
    "categories": FRAME.assign(b=pd.Categorical(CODES)),
    "a sparse column": FRAME.astype({"b": pd.SparseDtype(float, 0.0)}),
    "series": FRAME["a"],
    "masked": np.ma.masked_less(A, 0),
    "polars null": POLARS.with_columns(b=pl.lit(None, pl.Int64)),
    "polars null boolean": POLARS.select(pl.lit(None, bool).alias(k) for k in "abc"),
    "polars swapped": POLARS.select(*"bac"),
    "polars text": POLARS.with_columns(b=pl.lit("x")),
    "polars dates": POLARS.with_columns(b=pl.date(2020, 1, 1)),
    "polars no rows": POLARS[:0],
    "polars no columns": pl.DataFrame(),
}
GOOD_Y = {
    "floats": A[:, 0],
    "float32": A[:, 0].astype(np.float32),
    "codes": CODES,
    "whole floats": CODES.astype(float),
    "booleans": CODES > 0,
    "words": WORDS,
    "objects": WORDS.astype(object),
    "series of floats": FRAME["a"],
    "series of codes": pd.Series(CODES, index=range(5, 5 + N), dtype="int32"),
    "series of words": pd.Series(WORDS),
    "series of strings": pd.Series(WORDS, dtype="string"),
    "categories of words": pd.Series(WORDS, dtype="category"),
    "categories of codes": pd.Series(CODES, dtype="category"),
    "polars floats": POLARS["a"],
    "polars codes": pl.Series(CODES),
    "polars booleans": pl.Series(CODES > 0),
    "polars words": pl.Series(WORDS),
}
ODD_Y = {
    "series of booleans": pd.Series(CODES > 0),
    "nullable codes": pd.Series(CODES, dtype="Int64"),
    "nullable booleans": pd.Series(CODES > 0, dtype="boolean"),
    "NaN": FRAME["a"].where(CODES > 0),
    "infinity": np.where(CODES, 1, np.inf),
    "a missing word": pd.Series(WORDS).where(CODES > 0),
    "a missing category": pd.Series(CODES, dtype="category").where(CODES > 0),
    "words and numbers": pd.Series(WORDS, dtype=object).where(CODES > 0, 1),
    "numbers as objects": CODES.astype(object),
    "bytes": WORDS.astype(bytes),
    "dates": pd.Series(pd.date_range("2020", periods=N)),
    "too short": FRAME["a"][1:],
    "a column": FRAME[["a"]],
    "all different": np.arange(N),
    "constant": np.ones(N),
    "huge": 1e200 * A[:, 0],
    "none": None,
    "polars null": pl.Series([None, *range(N - 1)]),
    "polars missing word": pl.Series([None, *WORDS[1:].tolist()]),
}
ALL_NAMES = range(3), range(2), [*"abc"], [*"bac"], [*"ab"], ["a", "b", 2]
ALL_X, ALL_Y = GOOD_X | ODD_X, {**GOOD_Y, **{f"odd {k}": y for k, y in ODD_Y.items()}}


def described(x):
    if isinstance(x, tuple):
        return [described(part) for part in x]
    if sp.issparse(x):
        return type(x), described(x.toarray())
    return (x.dtype, x.tolist()) if isinstance(x, np.ndarray) else (type(x), repr(x))


def outcome(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*interchange protocol")  # it is polars's
        try:
            result = described(function(*arguments, **options))
        except Exception as error:
            result = type(error), str(error)
    return result, [(x.category, str(x.message)) for x in caught]


def assert_as_without_shortcuts(monkeypatch, call):
    found = outcome(call)
    with monkeypatch.context() as patch:
        patch.setattr(inputs, "plain_table", lambda X: (None, None))
        patch.setattr(inputs, "plain_rows", lambda estimator, X: None)
        assert found == outcome(call)


def fitted_on(names):
    model = BaseEstimator()
    model.n_features_in_ = 3
    if names:
        model.feature_names_in_ = np.array(list(names), object)
    return model


def test_good_data_takes_the_shortcuts():
    for name, X in GOOD_X.items():
        rows, names = plain.plain_table(X)
        assert rows is not None, name
        assert plain.plain_rows(fitted_on(names), X) is not None, name
    for name, y in GOOD_Y.items():
        assert plain.plain_target(y, N) is not None, name
    assert plain.plain_r2(FRAME["a"], A[:, 1]) is not None
    assert plain.plain_accuracy(pd.Series(WORDS), WORDS[::-1]) is not None


@pytest.mark.parametrize("name", ALL_X)
def test_X_is_checked_as_by_validate_data(name, monkeypatch):
    def fit(names, reset):
        model = fitted_on(names)
        X, _ = inputs.check_X_y(
            model, ALL_X[name], CODES, reset=reset, multi_output=True
        )
        return X, model.n_features_in_, getattr(model, "feature_names_in_", None)

    for names in ("abc", None):
        for call in (
            lambda names=names: inputs.check_X(fitted_on(names), ALL_X[name]),
            lambda names=names: fit(names, reset=True),
            lambda names=names: fit(names, reset=False),
        ):
            assert_as_without_shortcuts(monkeypatch, call)


@pytest.mark.parametrize("name", ALL_Y)
@pytest.mark.parametrize("multi_output", [False, True])
@pytest.mark.parametrize("reset", [False, True])
def test_y_is_checked_as_by_validate_data(name, multi_output, reset, monkeypatch):
    def fit():
        model = fitted_on("xyz" if reset else "abc")
        options = {"reset": reset, "multi_output": multi_output}
        X, y = inputs.check_X_y(model, FRAME, ALL_Y[name], **options)
        return X, y, model.feature_names_in_

    assert_as_without_shortcuts(monkeypatch, fit)


@pytest.mark.parametrize("name", ALL_Y)
def test_scores_and_classes_are_scikit_learns(name):
    y = ALL_Y[name]
    predictions = [x[::-1] for x in GOOD_Y.values() if isinstance(x, np.ndarray)]
    predictions += [np.full(N, np.nan), np.arange(N), A]
    metrics = (plain.plain_r2, r2_score), (plain.plain_accuracy, accuracy_score)
    for (shortcut, metric), predicted in itertools.product(metrics, predictions):
        if shortcut(y, predicted) is not None:
            assert outcome(shortcut, y, predicted) == outcome(metric, y, predicted)
    if isinstance(y, np.ndarray) and plain.plain_classes(y) is not None:
        assert outcome(plain.plain_classes, y) == outcome(unique_labels, y)
        assert type_of_target(y) in ("binary", "multiclass")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "cls", [ORTMLPRegressor, ORTMLPClassifier, ORTSGDRegressor, ORTSGDClassifier]
)
def test_bad_frames_meet_scikit_learns_errors_and_warnings(cls):
    y = pd.Series(WORDS) if "Classifier" in cls.__name__ else FRAME["a"]
    ours = cls(max_iter=2, random_state=0).fit(FRAME, y)
    theirs = cls._counterpart(max_iter=2, random_state=0).fit(FRAME, y)
    assert ours.score(FRAME, y) == pytest.approx(theirs.score(FRAME, y))

    def complaints(model, method, *arguments):
        (kind, text), caught = outcome(getattr(model, method), *arguments)
        error = (kind, text) if isinstance(kind, type) and "Error" in str(kind) else ()
        return repr((error, caught)).replace("ORT", "")

    for name in ("array", "NaN", "infinity", "swapped", "renamed", "no rows"):
        for method, *more in ("predict",), ("score", y), ("partial_fit", y):
            call = method, ALL_X[name], *more
            assert complaints(ours, *call) == complaints(theirs, *call) != "((), [])"


def test_a_tabular_model_takes_only_its_own_columns_past_the_check():
    for names, model in itertools.product(ALL_NAMES, map(fitted_on, ("abc", None))):
        X = A[:, : len(names)] if type(names) is range else FRAME.iloc[:, : len(names)]
        if type(names) is not range:
            X = X.set_axis(pd.Index(names, object), axis=1)
        options = {"reset": False, "skip_check_array": True}
        (kind, _), caught = outcome(inputs.validate_table, model, X, **options)
        is_accepted = not caught and "Error" not in str(kind)
        assert plain.has_fitted_names(model, names) == is_accepted, names
