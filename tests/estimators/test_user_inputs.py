"""The forms that real users' data takes, in every estimator."""

import copy
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from every_estimator import (
    CLASSIFIERS,
    N_FEATURES,
    REGRESSORS,
    answers,
    assert_same,
    data,
    every,
    make,
    partial_fit,
    rate_name,
    weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning, NotFittedError

COLUMNS = ["a", "b b", "c[0]", "d"]


def read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X, _):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: (
        X.repeat(2, axis=0).repeat(3, axis=-1)[::2, ..., ::3]
        if X.ndim == 2
        else X.repeat(2)[::2]
    ),
    "reversed": lambda X, _: np.flip(np.flip(X).copy()),
    "read-only": read_only,
    "memory-mapped": mapped,
    "unaligned": unaligned,
    "big-endian": lambda X, _: X.astype(X.dtype.newbyteorder(">")),
    "list": lambda X, _: X.tolist(),
}
TYPES = ("float16", "longdouble", "int64", "uint8", ">i4", "bool", "object")
FRAMES = {
    "pandas": lambda X: pd.DataFrame(X, columns=COLUMNS),
    "nullable": lambda X: pd.DataFrame(X, columns=COLUMNS).astype(
        dict(zip(COLUMNS, ["Float64", "Int64", "boolean", "UInt8"]))
    ),
    "arrow": lambda X: pd.DataFrame(X, columns=COLUMNS).astype(
        dict(zip(COLUMNS, ["double[pyarrow]", "int8[pyarrow]", "bool[pyarrow]", int]))
    ),
    "objects": lambda X: pd.DataFrame(X, columns=COLUMNS).map(decimal.Decimal),
    "mixed": lambda X: pd.DataFrame(X, columns=COLUMNS).astype(
        dict(zip(COLUMNS, [bool, object, "category", "float32"]))
    ),
    "polars": lambda X: pl.DataFrame(X, schema=COLUMNS).cast(
        {"a": pl.Int32, "d": pl.Boolean}
    ),
}


def trained(name, X, y, weight=None):
    """Return the results of every kind of call, as one vector."""
    model = make(name).fit(X, y, sample_weight=weight)
    model.partial_fit(X, y, sample_weight=weight)
    losses = model.loss_samples(X, y, weight)
    return np.concatenate([weights(model), answers(model, X).ravel(), losses])


@every
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(name, layout, tmp_path_factory):
    clean = (*data(name), np.linspace(0.5, 2, 45))
    given = [LAYOUTS[layout](x, tmp_path_factory.mktemp("data")) for x in clean]
    before = copy.deepcopy(given)
    assert_same(trained(name, *given), trained(name, *clean))
    for array, original in zip(given, before):
        assert_array_equal(array, original, strict=True)


@every
def test_clean_arrays_are_not_modified(name):
    given = (*data(name), np.linspace(0.5, 2, 45))
    before = copy.deepcopy(given)
    trained(name, *given)
    for array, original in zip(given, before):
        assert_array_equal(array, original)


@every
@pytest.mark.parametrize("dtype", TYPES)
def test_types(name, dtype):
    X, y = data(name)
    X = X.astype(dtype)
    assert_same(trained(name, X, y), trained(name, X.astype(float), y))


@every
def test_digits_as_text(name):
    X, y = data(name)
    for text in (X.astype(str), X.astype(str).tolist()):
        assert_same(trained(name, text, y), trained(name, X, y))


@every
def test_big_endian_float32_is_float32(name):
    X, y = data(name)
    assert_same(trained(name, X.astype(">f4"), y), trained(name, X.astype("<f4"), y))


@pytest.mark.parametrize("name", REGRESSORS)
@pytest.mark.parametrize("dtype", TYPES)
def test_types_of_targets_and_weights(name, dtype):
    X, _ = data(name)
    y, weight = X[:, 0].astype(dtype), X[:, 1].astype(dtype)
    assert_same(
        trained(name, X, y, weight),
        trained(name, X, y.astype(float), weight.astype(float)),
    )


@every
def test_sparse_entries_may_be_unsorted_repeated_or_zero(name):
    _, y = data(name)
    values, columns = [1, 2, 3, 0], [3, 1, 3, 0]
    X = sp.csr_array((values, columns, [0, 0, *[4] * 44]), (45, N_FEATURES), float)
    assert_allclose(trained(name, X, y), trained(name, sp.csr_array(X.toarray()), y))
    assert_array_equal(X.indices, columns)
    assert_array_equal(X.data, values)


@every
def test_sparse_rows_without_entries(name):
    _, y = data(name)
    empty = sp.csr_array((45, N_FEATURES))
    model = make(name).fit(empty, y)
    assert_same(answers(model, empty), answers(model, empty.toarray()))


@every
@pytest.mark.parametrize("kind", FRAMES)
def test_frames(name, kind):
    X, y = data(name)
    X = (X > 0).astype(float)
    frame = FRAMES[kind](X)
    assert_same(trained(name, frame, y), trained(name, X, y))
    assert list(make(name).fit(frame, y).feature_names_in_) == COLUMNS


@every
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_feature_names_are_checked(name, library):
    X, y = data(name)
    frame = FRAMES[library](X)
    model = make(name).fit(frame, y)
    for call in (model.predict, lambda X: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match="must be in the same order"):
            call(frame[COLUMNS[::-1]])
        with pytest.raises(ValueError, match="yet now missing:\n- d"):
            call(frame[COLUMNS[:3]])
        with pytest.warns(UserWarning, match="does not have valid feature names"):
            call(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def with_cell(X, value):
    X = X.astype(type(value) if isinstance(value, float) else object)
    X[3, 1] = value
    return X


BAD_X = {
    "nan": (lambda X: with_cell(X, np.nan), "Input X contains NaN"),
    "infinity": (lambda X: with_cell(X, -np.inf), "Input X contains infinity"),
    "none": (lambda X: with_cell(X, None).tolist(), "Input X contains NaN"),
    "infinite object": (
        lambda X: with_cell(X, np.inf).astype(object).tolist(),
        "Input X contains infinity",
    ),
    "sparse nan": (lambda X: sp.lil_array(with_cell(X, np.nan)), "X contains NaN"),
    "sparse dict nan": (lambda X: sp.dok_array(with_cell(X, np.nan)), "X contains NaN"),
    "text": (lambda X: pd.DataFrame(with_cell(X, "red")), "string to float: 'red'"),
    "gap": (
        lambda X: pd.DataFrame(with_cell(X, np.nan)).astype("Int64"),
        "Input X contains NaN",
    ),
    "complex": (lambda X: X + 1j, "Complex data not supported"),
    "flat": (lambda X: X[:, 0], "Expected 2D array"),
    "deep": (lambda X: X[:, :, None], r"dim 3|the shape \(45, 4, 1\)"),
    "empty": (lambda X: X[:0], "0 sample"),
}


def state(model):
    return pickle.dumps(model)


@every
@pytest.mark.parametrize("kind", BAD_X)
def test_bad_features_are_named_and_change_nothing(name, kind):
    X, y = data(name)
    spoil, message = BAD_X[kind]
    model = make(name).fit(X, y)
    before = state(model)
    for call in (model.fit, model.partial_fit, model.score, model.loss_samples):
        with pytest.raises(ValueError, match=message):
            call(spoil(X), y)
    assert state(model) == before


@every
def test_bad_polars_columns_are_named(name):
    X, y = data(name)
    frame = FRAMES["polars"](X)
    with pytest.raises(ValueError, match="string to float: 'red'"):
        make(name).fit(frame.with_columns(a=pl.lit("red")), y)
    for gap in (pl.lit(None, pl.Int32), pl.lit(None, pl.Boolean)):
        with pytest.raises(ValueError, match="Input X contains NaN"):
            make(name).fit(frame.with_columns(a=gap), y)


@every
def test_bad_targets_and_weights_are_named_and_change_nothing(name):
    X, y = data(name)
    model = make(name).fit(X, y)
    before = state(model)
    gap = np.where(np.arange(45) == 3, np.nan, y)
    cases = [
        (gap, None, "Input y contains NaN"),
        (y[1:], None, "inconsistent numbers of samples"),
        (None, None, "requires y to be passed"),
        (y + 1j, None, "Complex data not supported"),
        (y, gap, "sample_weight contains NaN"),
        (y, np.ones(44), "sample_weight.shape"),
        (y, np.zeros(45), "at least one non-zero"),
    ]
    if name in CLASSIFIERS:
        cases.append((y + 0.5, None, "Unknown label type"))
    else:
        cases.append((np.full(45, "red"), None, "string to float"))
        cases.append(([None, *y[1:]], None, "Input y contains NaN"))
    for target, weight, message in cases:
        for call in (model.fit, model.partial_fit):
            with pytest.raises(ValueError, match=message):
                call(X, target, sample_weight=weight)
    assert state(model) == before


@every
def test_a_failed_first_fit_leaves_no_fitted_model(name):
    X, y = data(name)
    model = make(name)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, sample_weight=[1, 2])
    assert vars(model) == vars(make(name))
    with pytest.raises(NotFittedError):
        model.predict(X)


@every
def test_a_fit_that_overflows_changes_nothing(name):
    X, y = data(name)
    model = make(name).fit(X, y).set_params(**{rate_name(name): 1e308})
    before = state(model)
    for call in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=r"non-finite|overflow"):
            call(X, y)
    assert state(model) == before


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTSGDRegressor"])
def test_values_beyond_float32_are_named(name):
    X, y = data(name)
    model = make(name, dtype="float32").fit(X, y)
    with pytest.raises(ValueError, match="X contains a value too large"):
        model.predict(X * 1e40)
    with pytest.raises(ValueError, match="y contains a value too large"):
        model.partial_fit(X, y * 1e40)


@every
def test_a_series_is_used_by_position(name):
    X, y = data(name)
    weight = np.linspace(0.5, 2, 45)
    index = np.random.RandomState(0).permutation(45)
    given = (pd.DataFrame(X), pd.Series(y, index), pd.Series(weight, index[::-1]))
    assert_same(trained(name, *given), trained(name, X, y, weight))
    assert_same(trained(name, X, pl.Series(y)), trained(name, X, y))
    split = make(name, early_stopping=True, validation_fraction=0.3)
    assert_same(weights(split.fit(*given[:2])), weights(split.fit(X, y)))


@every
def test_a_column_of_targets(name):
    X, y = data(name)
    model = make(name)
    for call in (model.fit, model.partial_fit):
        with pytest.warns(DataConversionWarning, match="column-vector y") as caught:
            call(X, y[:, None])
        assert [w.category for w in caught].count(DataConversionWarning) == 1
    assert_same(model.predict(X), make(name).fit(X, y).partial_fit(X, y).predict(X))


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array(["", "naïve", "z" * 40]),
        np.array([-(2**62), 2**40, 2**62 + 1]),
        np.array([1, 2**63 + 1, 2**64 - 1], np.uint64),
        np.array([-1, 1], np.int8),
        np.array([-2.0, 0.0, 5.0], np.float32),
    ],
    ids=lambda labels: labels.dtype.name,
)
def test_labels_keep_their_type_and_value(name, labels):
    X, codes = data(name)
    codes = np.minimum(codes, len(labels) - 1)
    model = make(name, len(labels), max_iter=20)
    expected = labels[model.fit(X, codes).predict(X)]
    assert len(set(expected)) == len(labels)
    assert_array_equal(model.fit(X, labels[codes]).predict(X), expected, strict=True)
    stream = make(name, len(labels)).partial_fit(X, labels[codes], classes=labels[::-1])
    assert_array_equal(stream.classes_, labels, strict=True)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("dtype", [object, "category", "string", "string[pyarrow]"])
def test_labels_in_a_series_of_text(name, dtype):
    X, codes = data(name)
    labels = np.array(["ant", "bee", "cicada"])
    y = pd.Series(labels[codes], dtype=dtype)
    model = make(name).fit(X, y).partial_fit(X, y)
    expected = make(name).fit(X, codes).partial_fit(X, codes).predict(X)
    assert_array_equal(model.predict(X), labels[expected])


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("stranger", [7, -1, "1"])
def test_a_label_that_was_not_announced(name, stranger):
    X, y = data(name)
    with pytest.raises(ValueError, match="classes must be passed"):
        make(name).partial_fit(X, y)
    with pytest.raises(ValueError, match="it is empty"):
        make(name).partial_fit(X, y, classes=[])
    model = partial_fit(make(name), X, y)
    with pytest.raises(ValueError, match="has classes not in"):
        model.partial_fit(X, np.full(45, stranger))


@pytest.mark.parametrize("name", ["ORTMLPClassifier", "ORTGraphClassifier"])
@pytest.mark.parametrize("container", [np.array, sp.csr_array, pd.DataFrame])
def test_multilabel_with_two_labels(name, container):
    X, _ = data(name)
    y = (X[:, :2] > 0).astype(int)
    model = make(name, 2, max_iter=30, learning_rate_init=0.1).fit(X, container(y))
    assert_array_equal(model.predict(X), y, strict=True)
    assert_array_equal(model.predict_proba(X) > 0.5, y > 0, strict=True)
    with pytest.raises(ValueError, match="takes a column for each label"):
        model.partial_fit(X, y[:, 0])
    with pytest.raises(ValueError, match="numbers of its 2 columns"):
        make(name, 2).partial_fit(X, container(y), classes=[5, 6])


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTGraphRegressor"])
def test_the_number_of_targets_is_checked(name):
    X, _ = data(name)
    model = make(name, 2).fit(X, X[:, :2])
    assert model.predict(X[:1]).shape == (1, 2)
    for call in (model.partial_fit, model.loss_samples):
        with pytest.raises(ValueError, match="y has 1 outputs"):
            call(X, X[:, 0])


@pytest.mark.parametrize("name", ["ORTMLPRegressor", "ORTGraphRegressor"])
def test_poisson_predictions_are_positive(name):
    X, _ = data(name)
    model = make(name, loss="poisson", max_iter=30).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.5
    assert (model.predict(-3 * X) > 0).all()
