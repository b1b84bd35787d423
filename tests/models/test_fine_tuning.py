"""Heads, named inputs, frozen parts and rates, on a text model small enough to read."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from graph_examples import TORCH, dense, initializers_of, parse, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skort
from skort import ORTGraphClassifier, ORTGraphRegressor
from skort._runtime.session import Session

rng = np.random.default_rng(0)
TABLE = rng.normal(size=(2000, 8)).astype(np.float32)
MIX = rng.normal(0, 0.3, (8, 8)).astype(np.float32)
TEXT = parse(
    """text (int64[N, T] input_ids, int64[N, T] attention_mask)
        => (float[N, T, 8] states) {
        embedded = Gather(table, input_ids)
        mixed = MatMul(embedded, val_1)
        states = Tanh(mixed)
    }""",
    table=TABLE,
    val_1=MIX,
)
TEXT.graph.node[1].name = "/blocks/blocks.0/fc/MatMul"


def tokens(n_rows=40, length=5):
    generator = np.random.default_rng(length)
    lengths = generator.integers(1, length + 1, n_rows)
    return {
        "input_ids": generator.integers(30, size=(n_rows, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
    }


def pooled(X, mix=MIX):
    mask = X["attention_mask"][..., None]
    return (np.tanh(TABLE[X["input_ids"]] @ mix) * mask).sum(1) / mask.sum(1)


X = tokens()
y = X["input_ids"][:, 0] % 3


def text(kind=ORTGraphClassifier, model=TEXT, **params):
    defaults = {"pooling": "mean", "head": "linear", "trainable": "blocks.0.*"}
    defaults |= {"max_iter": 3, "random_state": 0, "learning_rate_init": 0.05}
    return kind(model, **defaults | params)


@pytest.fixture(scope="module")
def fitted():
    return text(ORTGraphRegressor).fit(X, y)


def expected(est, X):
    w = est.weights_
    return (pooled(X, w["val_1"]) @ w["head.0.weight"] + w["head.0.bias"]).ravel()


def test_head_alone_is_a_logistic_regression_on_the_fused_engine():
    est = text(trainable="head.*", solver="lbfgs", alpha=1, tol=1e-7, max_iter=200)
    reference = LogisticRegression(tol=1e-9).fit(pooled(X), y)
    est.fit(X, y)
    assert_allclose(est.predict_proba(X), reference.predict_proba(pooled(X)), atol=2e-3)
    assert est.engine_ == text(trainable="head.*").fit(X, y).engine_ == "fused"


@pytest.mark.parametrize("length", [5, 1, 9])
def test_any_length_predicts_exports_and_survives_a_pickle(fitted, length):
    other = tokens(7, length)
    assert not np.array_equal(fitted.weights_["val_1"], MIX)
    for found in (
        fitted.predict(other),
        pickle.loads(pickle.dumps(fitted)).predict(other),
        run(fitted.to_onnx(), **other)["prediction"].ravel(),
    ):
        assert_allclose(found, expected(fitted, other), atol=1e-5)
    onnx.checker.check_model(fitted.to_onnx(), full_check=True)


@pytest.mark.parametrize("length", [5, 9])
def test_loss_samples_takes_arrays(fitted, length):
    other = tokens(40, length)
    wanted = (expected(fitted, other) - y) ** 2 / 2
    assert_allclose(fitted.loss_samples(other, y), wanted, atol=1e-5)


def test_padding_changes_no_training():
    padded = {name: np.pad(x, [(0, 0), (0, 3)]) for name, x in X.items()}
    same = text().partial_fit(X, y, classes=y).partial_fit(X, y)
    other = text().partial_fit(X, y, classes=y).partial_fit(padded, y)
    assert_allclose(other.predict_proba(X), same.predict_proba(X), atol=1e-5)
    scores = [
        text(early_stopping=True).fit(X, y, X_val=val, y_val=y).validation_scores_
        for val in (X, padded)
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        *(lambda x, t=t: x.astype(t) for t in ("u1", ">i4", "f4", object)),
    ],
)
def test_any_form_of_the_arrays_gives_the_same_model(fitted, convert):
    other = {name: convert(X[name]) for name in reversed(X)} | {"unused": y}
    est = text(ORTGraphRegressor).fit(other, y)
    assert_array_equal(est.predict(other), fitted.predict(X))


def test_pipeline_from_texts():
    def tokenize(texts):
        ids = np.array([list(x.ljust(max(map(len, texts))).encode()) for x in texts])
        return {"input_ids": ids, "attention_mask": ids != ord(" ")}

    model = make_pipeline(FunctionTransformer(tokenize), text(max_iter=30))
    model.fit(["aaa", "ab", "xyz", "zz"], ["early", "early", "late", "late"])
    assert model.predict(["aaaaaab", "z"]).tolist() == ["early", "late"]
    with pytest.raises(ValueError, match=r"own to_onnx\(\)"):
        skort.to_onnx(model[-1], tokenize(["a"]))


def test_integers_stay_integers():
    model = parse(
        """f (int64[N] key) => (double[N] y) <int64 two = {2}> {
            parity = Mod(key, two)
            number = Cast <to = 11> (parity)
            y = Mul(number, w)
        }""",
        w=np.ones(1),
    )
    keys = {"key": np.array([2**62, 2**62 + 1])}
    est = ORTGraphRegressor(model, solver="lbfgs").fit(keys, [0, 3])
    assert_allclose(est.predict(keys), [0, 3], atol=1e-4)


def test_one_array_of_tokens_may_change_its_length():
    est = text(ORTGraphRegressor, output="embedded", pooling="first", trainable="head")
    est.fit(X["input_ids"], y)
    ids, w = tokens(4, 7)["input_ids"], est.weights_
    answer = TABLE[ids[:, 0]] @ w["head.0.weight"] + w["head.0.bias"]
    assert_allclose(est.predict(ids), answer.ravel(), atol=1e-6)
    assert [node.op_type for node in est.to_onnx().graph.node].count("Tanh") == 0


def test_images_with_hidden_layers():
    kernel = rng.normal(size=(4, 2, 1, 1)).astype(np.float32)
    model = parse(
        "f (float[N, 2, H, W] x) => (float[N, 4, H, W] y) { y = Conv(x, k) }", k=kernel
    )
    images = rng.integers(9, size=(40, 2, 3, 3), dtype=np.uint8)
    est = text(ORTGraphRegressor, model, head=(6,), trainable=[]).fit(images, y)
    w = est.weights_
    for batch in (images, rng.normal(size=(3, 2, 5, 4))):
        features = batch.mean(axis=(2, 3)) @ kernel[..., 0, 0].T
        hidden = np.maximum(features @ w["head.0.weight"] + w["head.0.bias"], 0)
        answer = hidden @ w["head.1.weight"] + w["head.1.bias"]
        assert_allclose(est.predict(batch), answer.ravel(), rtol=1e-4, atol=1e-5)


def test_arrays_larger_than_one_call(fitted):
    many = tokens(120_000)
    assert_allclose(fitted.predict(many), expected(fitted, many), atol=1e-5)


def test_frozen_part_runs_once_within_the_budget(monkeypatch):
    rows, original = [], Session.run

    def spy(self, feeds, *args):
        rows.append(any(name.startswith("frozen/") for name in feeds))
        return original(self, feeds, *args)

    def fit(max_iter):
        rows.clear()
        return text(max_iter=max_iter).fit(X, y).predict_proba(X), sum(rows)

    monkeypatch.setattr(Session, "run", spy)
    (_, few), (once, many) = fit(1), fit(6)
    with config_context(working_memory=1e-3):
        (_, few_again), (each_epoch, many_again) = fit(1), fit(6)
    assert (many - few, many_again - few_again) == (0, 5)
    assert_allclose(once, each_epoch, atol=1e-5)


def test_features_that_hold_a_rows_position_are_not_kept():
    model = parse(
        """f (float[N, 3] x) => (float[N] y)
        <int64 zero = {0}, int64 one = {1}, int64[2] column = {-1, 1}> {
            scores = MatMul(x, fixed)
            best = ArgMax <axis = 1> (scores)
            shape = Shape(x)
            n = Gather(shape, zero)
            rows = Range(zero, n, one)
            numbers = Reshape(rows, column)
            places = Concat <axis = 1> (numbers, best)
            h = Mul(x, w)
            y = GatherND(h, places)
        }""",
        fixed=np.eye(3, dtype=np.float32),
        w=np.ones(3, np.float32),
    )
    table = rng.normal(size=(40, 3))
    est = ORTGraphRegressor(model, trainable="w", batch_size=7, learning_rate_init=0.05)
    assert_allclose(est.fit(table, 2 * table.max(1)).weights_["w"], 2, atol=0.05)


def test_warm_up_and_rates_by_pattern():
    model = parse(
        "f (double[N] x) => (double[N] y) { z = Add(x, a) y = Add(z, b) }",
        a=np.zeros(1),
        b=np.zeros(1),
    )
    est = ORTGraphRegressor(model, solver="sgd", momentum=0, learning_rate_init=0.1)
    est.set_params(warmup_steps=4, learning_rates={"a": 0.3, "[a]*": 9})
    weights = np.zeros(2)
    for step in range(1, 7):
        weights -= np.array([0.3, 0.1]) * min(step / 4, 1) * (weights.sum() - 1)
        est.partial_fit([[0]], [1])
        assert_allclose(np.concatenate([est.weights_["a"], est.weights_["b"]]), weights)


def test_unfreezing_keeps_the_trained_head(capsys):
    est = text(trainable="head.*", verbose=True).fit(X, y)
    assert "Training 27 of the model's 16,091 weights" in capsys.readouterr().out
    before = est.predict_proba(X)
    est.set_params(trainable="blocks", warm_start=True, learning_rate_init=1e-9)
    assert_allclose(est.fit(X, y).predict_proba(X), before, atol=1e-5)
    assert set(est.weights_) == {"val_1", "head.0.weight", "head.0.bias"}
    with pytest.raises(ValueError, match="can't change"):
        est.set_params(pooling="first").fit(X, y)


def test_patterns_read_the_newer_exporters_scopes():
    model = dense()
    scopes = "['', 'body', 'body.0', 'linear_1']"
    model.graph.node[0].metadata_props.add(
        key="pkg.torch.onnx.name_scopes", value=scopes
    )
    found = skort.list_weights(model, trainable="body.*")
    assert {weight.name: weight.aliases for weight in found} == {
        "w1": ("body.0.weight",),
        "b1": ("body.0.bias",),
    }


def test_patterns_find_the_weights_that_the_older_exporter_renamed():
    path = TORCH / "transformer_legacy.onnx"
    renamed = [
        weight
        for weight in skort.list_weights(path)
        if weight.name.startswith("onnx::MatMul")
    ]
    assert renamed
    for weight in renamed:
        module = weight.aliases[0].rpartition(".")[0]
        for pattern in (module, f"{module}.*", weight.aliases[0]):
            assert weight in skort.list_weights(path, trainable=pattern)
    (weight,) = skort.list_weights(path, trainable="*.linear1.weight")
    assert weight in renamed


@pytest.mark.filterwarnings("ignore:.*other rows")
def test_training_before_a_quantized_layer_is_refused():
    model = parse(
        """f (float[N, 8] x) => (float[N, 8] y) {
            h = Mul(x, w)
            q, scale, zero = DynamicQuantizeLinear(h)
            product = MatMulInteger(q, matrix, zero)
            number = Cast <to = 1> (product)
            y = Mul(number, scale)
        }""",
        w=np.ones(8, np.float32),
        matrix=np.eye(8, dtype=np.uint8),
    )
    text(model=model, trainable="head").fit(TABLE[:40], y)
    with pytest.raises(ValueError, match="quantized, at its DynamicQuantizeLinear"):
        text(model=model, trainable="w").fit(TABLE[:40], y)


@pytest.mark.parametrize("kind", ["FLOAT16", "BFLOAT16"])
def test_half_precision_trains_in_float32(kind):
    element = getattr(onnx.TensorProto, kind)
    half, full = dense(), dense()
    for value in (*half.graph.input, *half.graph.output):
        value.type.tensor_type.elem_type = element
    for name, narrow, wide in zip(
        initializers_of(full), half.graph.initializer, full.graph.initializer
    ):
        array = onnx.numpy_helper.to_array(wide)
        array = array.astype(onnx.helper.tensor_dtype_to_np_dtype(element))
        narrow.CopyFrom(onnx.numpy_helper.from_array(array, name))
        wide.CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    table = rng.normal(size=(40, 3))
    found, wanted = (
        ORTGraphRegressor(model, max_iter=3, shuffle=False).fit(table, y).predict(table)
        for model in (half, full)
    )
    assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"trainable": "block.0.*"}, X, r"nearest are \['blocks.0.\*'"),
        ({"output": "state"}, X, r"no tensor 'state'.*nearest are \['states'"),
        ({"head": (0,)}, X, "layer sizes in head must be > 0"),
        ({"head": (10**6, 10**6)}, X, r"The head holds 4e\+03 GB"),
        ({}, ["a text"] * 40, "sequence of str. Put a tokenizer"),
        ({}, pd.Series(["a text"] * 40), "sequence of str"),
        ({}, [{"input_ids": [1]}] * 40, "sequence of dict"),
        ({"learning_rates": {"table": 1}}, X, "'table'.*no weight that trains"),
        ({"learning_rates": {"head": -1}}, X, "positive numbers"),
        ({"warmup_steps": 2, "solver": "lbfgs"}, X, "stochastic solver"),
        ({"inputs": {"input_ids": [0]}}, X, "leave it None"),
        ({}, {"input_ids": X["input_ids"]}, "array for each of them"),
        ({}, {}, "one number of rows"),
        ({}, X | {"input_ids": X["input_ids"][:9]}, "one number of rows"),
        ({}, X | {"input_ids": [[1], [1, 2]] * 20}, "padded to one length"),
        ({}, X | {"input_ids": X["input_ids"] * np.nan}, "'input_ids'.*NaN"),
        ({}, X | {"input_ids": X["input_ids"][..., None]}, r"shape \(40, 5, 1\)"),
        ({}, X | {"input_ids": X["input_ids"] + 0.5}, "whole numbers"),
        ({}, X | {"input_ids": X["input_ids"] + 1990}, "from 0 to 1999"),
        ({}, X | {"input_ids": X["input_ids"][:, :2]}, "entry of 'attention_mask'"),
        ({}, tokens(39), "inconsistent numbers of samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_cause(params, data, message):
    est = text(**params)
    with pytest.raises(ValueError, match=message):
        est.fit(data, y)
    assert not [name for name in vars(est) if name.endswith("_")]


def test_other_lengths_are_checked_too(fitted):
    longer = tokens(40, 9)
    with pytest.raises(ValueError, match="from 0 to 1999, but row 0 holds -1"):
        fitted.predict(longer | {"input_ids": -np.ones((40, 9), int)})
    with pytest.raises(ValueError, match="must be a dict"):
        fitted.predict(np.zeros((3, 10)))
    with pytest.raises(ValueError, match=r"'attention_mask'.*\(40, 1\) and \(40, 9\)"):
        fitted.predict(longer | {"attention_mask": np.ones((40, 1))})
    unpooled = text(pooling=None).fit(X, y)
    for call in (
        lambda: unpooled.predict(longer),
        lambda: unpooled.partial_fit(longer, y),
    ):
        with pytest.raises(ValueError, match=r"\(9,\).*\(5,\).*without pooling"):
            call()


@pytest.fixture
def hub(tmp_path):
    """The path of a model with external data, laid out as in a model hub's cache."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    onnx.save(
        dense(), blobs / "m", save_as_external_data=True, location="w", size_threshold=0
    )
    (snapshot / "model.onnx").symlink_to("../../blobs/m")
    (snapshot / "w").symlink_to((blobs / "w").rename(blobs / "0a1b"))
    return snapshot / "model.onnx"


def test_external_data_behind_links(hub):
    found = skort.ForwardBackward(hub).weights
    for name, value in initializers_of(dense()).items():
        assert_array_equal(found[name], value)


@pytest.mark.parametrize("way", ["link", "relative", "absolute"])
def test_external_data_outside_the_folder_is_refused(hub, tmp_path, way):
    outside = (tmp_path / "blobs" / "0a1b").rename(tmp_path / "outside")
    hub.with_name("w").unlink()
    hub.with_name("w").symlink_to(outside)
    model = onnx.load(hub, load_external_data=False)
    location = {"link": "w", "relative": "../../outside", "absolute": str(outside)}[way]
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    hub.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="outside the model's folder"):
        skort.list_weights(hub)


@pytest.mark.parametrize("model_store", ["blobs/ab", "models--a--b/blobs"])
def test_external_data_in_a_store_that_repositories_share(hub, tmp_path, model_store):
    def stored(file, place):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(file.read_bytes())
        return place

    cache = tmp_path / "cache"
    folder = cache / "models--a--b" / "snapshots" / "main" / "onnx"
    folder.mkdir(parents=True)
    model, data = folder / "model.onnx", folder / "w"
    model.symlink_to(stored(hub, cache / model_store / "ab01"))
    data.symlink_to(blob := stored(hub.with_name("w"), cache / "blobs/cd/cd02"))
    found = skort.ForwardBackward(model).weights
    for name, value in initializers_of(dense()).items():
        assert_array_equal(found[name], value)

    for outside in (cache / "notes", tmp_path / "elsewhere"):
        blob.unlink()
        blob.symlink_to(stored(hub.with_name("w"), outside))
        with pytest.raises(ValueError, match="outside the model's folder"):
            skort.list_weights(model)


def test_model_that_will_not_fit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("skort._models.imported.reading.total_memory", lambda: 3e6)
    (path := tmp_path / "model.onnx").write_bytes(bytes(10**6))  # no model at all
    with pytest.raises(MemoryError, match=r"takes up to 0\.004 GB"):
        text(model=path).fit(X, y)
