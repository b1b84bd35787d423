"""How rows of X reach a model, and what a graph estimator refuses."""

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from graph_examples import TORCH, dense, parse, run, torch_reference
from numpy.testing import assert_allclose, assert_array_equal

import skort
from skort import ORTGraphClassifier, ORTGraphRegressor

rng = np.random.default_rng(0)
X = rng.integers(7, size=(30, 6)).astype(np.float64)
y = rng.normal(size=len(X))
EMBEDDING = TORCH / "embedding_dynamo.onnx"
INPUTS = {"codes": [0, 1], "numbers": slice(2, None)}
COLUMNS = list("abcdef")


def embedding(**params):
    params = {"inputs": INPUTS, "max_iter": 2, "random_state": 0, **params}
    return ORTGraphRegressor(EMBEDDING, **params)


@pytest.fixture(scope="module")
def fitted():
    return embedding().fit(X, y)


def test_columns_reach_their_inputs():
    est = embedding(inputs={"numbers": [5, 0, 2, 3], "codes": [4, 1]}).fit(X, y)
    feeds = {
        "codes": X[:, [4, 1]].astype(np.int64),
        "numbers": X[:, [5, 0, 2, 3]].astype(np.float32),
    }
    assert_allclose(est.predict(X), run(est.to_onnx(), **feeds)["output"].ravel(), 1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        sp.csr_array,
        lambda x: x.repeat(2, axis=1)[:, ::2],
        *(lambda x, t=t: x.astype(t) for t in (">f8", "f2", "f4", "u1", "i8", object)),
        lambda x: pd.DataFrame(x, columns=COLUMNS).astype("Int64"),
        lambda x: pl.DataFrame(x, schema=COLUMNS),
    ],
)
def test_any_form_of_X_gives_the_same_model(fitted, convert):
    found = embedding().fit(convert(X), y).predict(convert(X))
    assert_array_equal(found, fitted.predict(X), strict=True)


def test_columns_by_name_and_by_mask(fitted):
    frame = pd.DataFrame(X, columns=COLUMNS)
    est = embedding(inputs={"codes": ["a", "b"], "numbers": np.arange(6) > 1})
    assert_array_equal(est.fit(frame, y).predict(frame), fitted.predict(X))
    with pytest.raises(ValueError, match="same order"):
        est.predict(frame[COLUMNS[::-1]])


@pytest.mark.parametrize("value", [2.5, 1 + 1e-9, -1, 7, 1e30])
def test_bad_embedding_index_names_the_input(fitted, value):
    bad = X.copy()
    bad[11, 1] = value
    before = fitted.predict(X)
    stopping = embedding(early_stopping=True)
    for call in (
        lambda: fitted.predict(bad),
        lambda: fitted.predict(sp.csr_array(bad)),
        lambda: fitted.loss_samples(bad, y),
        lambda: fitted.fit(bad, y),
        lambda: fitted.partial_fit(bad, y),
        lambda: stopping.fit(X, y, X_val=bad, y_val=y),
    ):
        with pytest.raises(ValueError, match=r"'codes'.* 0 to 6 .*column 1.*row 11"):
            call()
    assert_array_equal(fitted.predict(X), before)


def test_indices_cast_and_shifted_inside_the_model_are_checked():
    model = parse(
        """f (float[N, 2] x) => (float[N] y)
        <int64[2] offsets = {0, 3}, int64[1] axes = {1}> {
            codes = Cast <to = 7> (x)
            shifted = Add(codes, offsets)
            picked = Gather(table, shifted)
            y = ReduceSum <keepdims = 0> (picked, axes)
        }""",
        table=np.zeros(5, np.float32),
    )
    est = ORTGraphRegressor(model, max_iter=1).fit([[2, 1], [0, 0]], [1, 2])
    with pytest.raises(ValueError, match="from 0 to 1 from column 1"):
        est.predict([[0, 2]])


@pytest.mark.parametrize("value", [2**53 + 1, -(2**53) - 1, 2**62])
def test_integer_that_float64_would_round_is_refused(value):
    model = parse(
        """f (int64[N] key) => (double[N] y) <int64 two = {2}> {
            parity = Mod(key, two)
            number = Cast <to = 11> (parity)
            y = Mul(number, w)
        }""",
        w=np.ones(1),
    )
    est = ORTGraphRegressor(model, max_iter=1).fit([[0], [1]], [0, 1])
    assert_array_equal(est.predict(np.array([[2**53 - 1]])), est.weights_["w"])
    for bad in ([[value]], np.array([[value]]), pd.DataFrame([[value]])):
        with pytest.raises(ValueError, match=f"'key'.* to {2**53 - 1} from column 0"):
            est.predict(bad)
        with pytest.raises(ValueError, match="'key'"):
            est.partial_fit(bad, [0])


@pytest.mark.parametrize("start", [0, 1])
def test_rows_that_influence_each_other_are_refused(start):
    model = parse(
        """f (float[N, 6] x) => (float[N] y) {
            h = MatMul(x, w)
            mean = ReduceMean(h)
            y = Sub(h, mean)
        }""",
        w=np.full(6, start, np.float32),
    )
    with pytest.raises(ValueError, match="depends on the other rows"):
        ORTGraphRegressor(model, max_iter=1).fit(X, y)


@pytest.mark.filterwarnings("error:.*beside other rows")
def test_fixed_batch_is_freed():
    reference = torch_reference("residual")
    fixed, free = (
        ORTGraphRegressor(TORCH / f"residual_{kind}.onnx", max_iter=2, shuffle=False)
        for kind in ("fixed_batch", "dynamo")
    )
    assert len(X) != len(reference["output"])
    assert_allclose(fixed.fit(X, y).predict(X), free.fit(X, y).predict(X), atol=1e-5)
    exported = run(fixed.to_onnx(), x=X.astype(np.float32))["output"]
    assert_allclose(exported, fixed.predict(X), atol=1e-5)


def test_fixed_batch_that_cannot_be_freed_shows_how_to_export():
    mixes_rows = parse(
        """f (float[4, 12] x) => (float[4] y) {
            mean = ReduceMean(x)
            centred = Sub(x, mean)
            y = MatMul(centred, w)
        }""",
        w=np.ones(12, np.float32),
    )
    for model in (TORCH / "transformer_fixed_batch.onnx", mixes_rows):
        with pytest.raises(ValueError, match=r"fixed batch.*dynamic_shapes="):
            ORTGraphRegressor(model).fit(X.repeat(2, axis=1), y)


TRANSPOSED = parse(
    "f (float[N, 6] x) => (float[5, N] y) { y = Gemm <transB = 1> (w, x) }",
    w=np.ones((5, 6), np.float32),
)
ANY_WIDTH = parse(
    "f (float[N, K] x) => (float[N] y) { y = MatMul(x, w) }", w=np.ones(4, np.float32)
)


def model_of(body, outputs="float[N] y"):
    weights = {"w": np.ones(6, np.float32), "unused": np.ones(2, np.float32)}
    return parse(f"f (float[N, 6] x) => ({outputs}) {{ {body} }}", **weights)


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        (dense(6).SerializeToString()[:-20], {}, "truncated"),
        (dense(6), {"trainable": ["w3"]}, "Unknown weight name 'w3'.*'w1'"),
        (dense(6), {"trainable": []}, "nothing to train"),
        (model_of("y = ReduceMax <keepdims = 0> (x)"), {}, "nothing to train"),
        (
            model_of("y = MatMul(x, w)"),
            {"trainable": "unused"},
            "'unused' has no.*path",
        ),
        (dense(4), {}, "X has 6 features.*expecting 4 features"),
        (dense(6, 2), {}, "'y' has 2 entries for each row, but y has 1"),
        (
            model_of("y = MatMul(x, w) z = Neg(y)", "float[N] y, float[N] z"),
            {},
            "one float output",
        ),
        (
            model_of("z = MatMul(x, w) y = ReduceSum(z)", "float[1] y"),
            {},
            "a row for each row of X",
        ),
        (
            model_of("z = MatMul(x, w) y = Mod <fmod = 1> (z, z)"),
            {},
            "no gradient rule.*Mod",
        ),
        (TRANSPOSED, {}, "a row for each row of X"),
        (ANY_WIDTH, {}, "rows of 6 features.*MatMul"),
        (EMBEDDING, {}, r"inputs \['codes', 'numbers'\]. Pass inputs="),
        (EMBEDDING, {"inputs": {"codes": [0, 1]}}, "Pass inputs="),
        (EMBEDDING, {"inputs": {**INPUTS, "codes": [0, 6]}}, "of the 6 columns"),
        (EMBEDDING, {"inputs": {**INPUTS, "codes": [0.5, 1]}}, "must be positions"),
        (EMBEDDING, {"inputs": {**INPUTS, "codes": ["a"]}}, "must be a dataframe"),
        (EMBEDDING, {"inputs": {**INPUTS, "codes": 0}}, "'codes'.*expecting 2"),
        (None, {}, "'model' parameter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(model, params, message):
    est = ORTGraphRegressor(model, **params)
    with pytest.raises(ValueError, match=message):
        est.fit(X, y)
    assert not [name for name in vars(est) if name.endswith("_")]


@pytest.mark.parametrize("width", [3, 5])
def test_transposed_output_is_refused_when_it_is_square_in_a_trial(width):
    model = parse(
        "g (double[N, 6] x) => (double[K, N] y) { z = MatMul(x, w) y = Transpose(z) }",
        w=X[:6, :width],
    )
    with pytest.raises(ValueError, match="a row for each row of X"):
        ORTGraphRegressor(model).fit(X, X[:, :width])


def test_index_that_is_shaped_like_a_trained_layer():
    model = parse(
        """
        pick (double[N, 5] x, int64[N, 1] k) => (double[N, 1] y) <int64[1] one = {1}> {
            h = MatMul(x, w)
            rows = Shape <end = 1> (h)
            shape = Concat <axis = 0> (rows, one)
            index = Expand(k, shape)
            y = GatherElements <axis = 1> (h, index)
        }""",
        w=X[:5, :1] + np.arange(7.0),
    )
    est = ORTGraphRegressor(model, inputs={"k": [0], "x": slice(1, None)})
    scores = X[:, 1:] @ est.partial_fit(X, y).weights_["w"]
    assert_allclose(est.predict(X), scores[np.arange(len(X)), X[:, 0].astype(int)])
    with pytest.raises(ValueError, match="'k' takes whole numbers from 0 to 6"):
        est.predict(X - 1)


def test_classifier_needs_a_logit_for_each_class():
    with pytest.raises(ValueError, match=r"2 entries.*each of the 7 classes"):
        ORTGraphClassifier(dense(6, 2)).fit(X, X[:, 0])


def test_missing_external_data(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(
        dense(6), path, save_as_external_data=True, location="w", size_threshold=0
    )
    (tmp_path / "w").unlink()
    with pytest.raises(FileNotFoundError, match=r"external data \['w'\]"):
        ORTGraphRegressor(path).fit(X, y)


def test_model_beyond_2_gb_is_refused_before_it_is_loaded(tmp_path):
    model = dense(6)
    tensor = model.graph.initializer[0]
    tensor.dims[:] = [6, 100_000_000]
    onnx.external_data_helper.set_external_data(tensor, "never_opened")
    tensor.ClearField("raw_data")
    declared, large = tmp_path / "declared.onnx", tmp_path / "large.onnx"
    declared.write_bytes(model.SerializeToString())
    with large.open("wb") as file:
        file.truncate(2_400_000_000)  # a hole, which takes no space
    for source in (model, declared, large):
        with pytest.raises(ValueError, match=r"2\.4 GB.*limit of 2 GB"):
            ORTGraphRegressor(source).fit(X, y)
        with pytest.raises(ValueError, match="limit of 2 GB"):
            skort.gradient(source)
    large.unlink()
