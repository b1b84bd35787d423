"""Fine-tuning two published models, with PyTorch as the reference.

These need a network and their own environment: `make test-published`.
"""

import pickle
import re
import sys
import types
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from resnet import ResNet18
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from transformers import BertModel

import skort
from benchmarks import published
from skort import ORTGraphClassifier

PAGE = Path(__file__).parents[2] / "docs" / "fine_tuning.md"


@pytest.fixture(scope="module")
def bert():
    return BertModel.from_pretrained(published.minilm_for_torch()).eval()


def embed(bert, arrays):
    inputs = {name: torch.from_numpy(x) for name, x in arrays.items()}
    mask = inputs["attention_mask"].unsqueeze(2)
    return (bert(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """The export's path, and the name of the tensor before its own pooling."""
    path = tmp_path_factory.mktemp("resnet") / "resnet18.onnx"
    shapes = [{0: torch.export.Dim("batch")}]
    example = torch.ones(2, 3, 32, 32)
    torch.onnx.export(ResNet18(), example, path, dynamic_shapes=shapes, verbose=False)
    nodes = onnx.load(path, load_external_data=False).graph.node
    return path, [node.output[0] for node in nodes if node.op_type == "Relu"][-1]


def check_copies(estimator, X, feeds):
    probabilities = estimator.predict_proba(X)
    loaded = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(loaded.predict_proba(X), probabilities)
    session = onnxruntime.InferenceSession(estimator.to_onnx().SerializeToString())
    assert_allclose(softmax(session.run(None, feeds)[0], 1), probabilities, atol=1e-4)


def gradients(estimator, X, y, features):
    """Return skort's gradients, from one step of plain SGD. Fill in PyTorch's too."""
    estimator.set_params(solver="sgd", momentum=0, learning_rate_init=1e-30)
    estimator.partial_fit(X, y, classes=np.unique(y))
    shape = estimator.weights_["head.0.weight"].shape
    head = np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)
    estimator.weights_["head.0.weight"] = head
    before, rate = estimator.weights_, 1024
    after = estimator.set_params(learning_rate_init=rate).partial_fit(X, y).weights_
    codes = torch.from_numpy(np.unique(y, return_inverse=True)[1])
    torch.nn.functional.cross_entropy(features @ torch.tensor(head), codes).backward()
    return {k: (w - after[k]) / rate for k, w in before.items() if "head" not in k}


def assert_same_gradient(found, wanted, name):
    scale = max(np.abs(wanted).max(), 1e-4)  # that of a key's bias is zero
    assert_allclose(found, wanted, rtol=0, atol=1e-3 * scale, err_msg=name)


def test_the_manuals_text_model_beats_frozen_features(bert, monkeypatch):
    page = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", page)
    blocks = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    exec("\n".join(blocks), vars(page))

    with torch.no_grad():
        train, test = (embed(bert, page.tokenize(x)) for x in (page.train, page.test))
    frozen = LogisticRegression(max_iter=500).fit(train, page.y_train)
    print("MiniLM:", page.accuracy, "frozen:", frozen.score(test, page.y_test))
    assert page.accuracy >= frozen.score(test, page.y_test)
    sizes = [w.size for k, w in page.model[-1].weights_.items() if "head" not in k]
    assert sum(sizes) == 1_774_464
    arrays = page.tokenize(["Bambi", "The Kid"])
    check_copies(page.model[-1], arrays, arrays)


def test_minilm_has_pytorchs_gradients(bert):
    titles, y = published.films(8)
    X, path = published.tokenize(titles), published.minilm()
    estimator = ORTGraphClassifier(path, pooling="mean", head="linear")
    found = gradients(estimator, X, y, embed(bert, X))
    wanted = {k: w.grad for k, w in bert.named_parameters() if w.grad is not None}
    for weight in skort.list_weights(path, trainable="*"):
        name = weight.name if weight.name in wanted else weight.aliases[0]
        gradient = found[weight.name] if name == weight.name else found[weight.name].T
        assert_same_gradient(gradient, wanted.pop(name).numpy(), name)
    assert not wanted


def test_resnet_beats_frozen_features(resnet):
    X, y = published.digits()
    X_train, y_train, X_test, y_test = X[:640], y[:640], X[-500:], y[-500:]
    estimator = ORTGraphClassifier(
        resnet[0],
        output=resnet[1],
        pooling="mean",
        head="linear",
        trainable=["layer3.*", "layer4.*"],
        learning_rate="cosine",
        learning_rate_init=3e-5,
        learning_rates={"head.*": 3e-3},
        warmup_steps=10,
        batch_size=32,
        max_iter=3,
        random_state=0,
    ).fit(X_train, y_train)
    with torch.no_grad():
        train, test = (ResNet18().features(torch.tensor(x)) for x in (X_train, X_test))
    frozen = LogisticRegression(max_iter=500).fit(train, y_train).score(test, y_test)
    print("ResNet-18:", accuracy := estimator.score(X_test, y_test), "frozen:", frozen)
    assert accuracy >= frozen
    check_copies(estimator, X_test[:4], {"x": X_test[:4]})


def test_resnet_has_pytorchs_gradients(resnet):
    X, y = published.digits()
    # Noise, because equal pixels tie in the max-pooling. With seed 0, one unit is so
    # near a kink that, on AVX2, the two libraries round it to different sides.
    X = X[:6] + np.random.default_rng(1).standard_normal(X[:6].shape, np.float32)
    estimator = ORTGraphClassifier(
        resnet[0], output=resnet[1], pooling="mean", head="linear"
    )
    module = ResNet18()
    found = gradients(estimator, X, y[:6], module.features(torch.tensor(X)))
    layers = dict(module.named_modules())
    convolutions = [k for k, x in layers.items() if isinstance(x, torch.nn.Conv2d)]
    for name in convolutions:
        # The exporter folds each BatchNorm into the convolution before it.
        norm = layers[name.replace("conv", "bn").replace("sample.0", "sample.1")]
        gain = (norm.weight / (norm.running_var + norm.eps).sqrt()).detach().numpy()
        weights = skort.list_weights(resnet[0], trainable=name)
        bias, kernel = (
            found.pop(w.name) for w in sorted(weights, key=lambda w: len(w.shape))
        )
        wanted = layers[name].weight.grad.numpy()
        assert_same_gradient(kernel * gain[:, None, None, None], wanted, name)
        assert_same_gradient(bias, norm.bias.grad.numpy(), name)
    assert not found
