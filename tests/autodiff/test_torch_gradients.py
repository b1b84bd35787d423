import numpy as np
import onnx
import pytest
from graph_examples import (
    EXPORTERS,
    NETWORKS,
    TORCH,
    initializers_of,
    run,
    torch_reference,
)
from numpy.testing import assert_allclose

import skort


def exported_form(weight, initializers):
    """Find a parameter by value, as exporters rename, reshape and transpose some."""
    for name, array in initializers.items():
        for transposed in (False, True):
            if np.array_equal(
                np.ravel(array.T if transposed else array), weight.ravel()
            ):
                return name, transposed
    raise AssertionError("The model lacks one of the parameters.")


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_equal_pytorchs(network, exporter):
    path, reference = TORCH / f"{network}_{exporter}.onnx", torch_reference(network)
    derived = skort.gradient(path, gradients="builtin")
    onnx.checker.check_model(derived, full_check=True)
    assert {node.domain for node in derived.graph.node} == {""}

    results = run(derived, **reference["input"], output_grad=reference["seed"])
    assert_allclose(results["output"], reference["output"], atol=1e-5)
    initializers = initializers_of(onnx.load(path))
    for parameter, expected in reference["gradient"].items():
        name, transposed = exported_form(reference["weight"][parameter], initializers)
        found = results[f"{name}_grad"].T if transposed else results[f"{name}_grad"]
        assert_allclose(found.ravel(), expected.ravel(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("network", NETWORKS)
def test_gradients_add_up_over_single_rows(network, exporter):
    reference = torch_reference(network)
    passes = skort.ForwardBackward(TORCH / f"{network}_{exporter}.onnx")

    def gradients(rows):
        passes.forward({name: x[rows] for name, x in reference["input"].items()})
        return passes.backward({"output": reference["seed"][rows]})

    singles = [gradients([i]) for i in range(len(reference["seed"]))]
    for name, expected in gradients(slice(None)).items():
        assert_allclose(sum(single[name] for single in singles), expected, atol=1e-4)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_running_statistics_do_not_train(exporter):
    weights = skort.list_weights(TORCH / f"residual_{exporter}.onnx")
    trainable = {weight.name for weight in weights if weight.trainable}
    assert trainable == set(torch_reference("residual")["weight"])


def test_attention_mask_does_not_train():
    path = TORCH / "transformer_fixed_batch.onnx"
    (mask,) = [w for w in skort.list_weights(path) if w.shape == (4, 4)]
    assert not mask.trainable


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("network", NETWORKS)
def test_fine_tuning_takes_pytorchs_step_on_the_chosen_weights_only(network, exporter):
    path, reference = TORCH / f"{network}_{exporter}.onnx", torch_reference(network)
    before = initializers_of(onnx.load(path))
    chosen = {
        parameter: exported_form(weight, before)
        for parameter, weight in list(reference["weight"].items())[::3]
    }
    X = np.hstack([x.reshape(len(x), -1) for x in reference["input"].values()])
    est = skort.ORTGraphRegressor(
        path,
        trainable=[name for name, _ in chosen.values()],
        inputs={"codes": [0, 1], "numbers": slice(2, 6)}
        if network == "embedding"
        else None,
        solver="sgd",
        momentum=0,
        learning_rate_init=len(X),
    )
    # With these targets the residual is the seed, and so the step is the gradient.
    y = np.squeeze(reference["output"] - reference["seed"])
    after = initializers_of(est.partial_fit(X, y).to_onnx())

    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == set(est.trainable)
    for parameter, (name, transposed) in chosen.items():
        step = before[name] - after[name]
        expected = reference["gradient"][parameter].ravel()
        assert_allclose(np.ravel(step.T if transposed else step), expected, atol=1e-4)
