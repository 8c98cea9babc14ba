"""Models from PyTorch's two exporters, against its results. onnx_models/make.py wrote them."""

from pathlib import Path

import numpy as np
import pytest
from test_export import find

import frit

FOLDER = Path(__file__).parent / "onnx_models"
every_model = pytest.mark.parametrize(
    ("network", "exporter"),
    [(n, e) for n in ("mlp", "cnn", "rnn", "transformer") for e in ("script", "dynamo")],
)


def load(network, exporter):
    return frit.onnx.load(FOLDER / f"{network}_{exporter}.onnx"), np.load(FOLDER / f"{network}.npz")


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-4, atol=1e-5, strict=True)


@every_model
def test_outputs(network, exporter):
    model, pytorch = load(network, exporter)
    outputs = frit.compile(model)(pytorch["x"])
    assert len(outputs) == len(model.output_names) == sum("output" in key for key in pytorch)
    for i, output in enumerate(outputs):
        assert_close(output, pytorch[f"output{i}"])
    assert model.example_inputs({"batch": 3})[0].shape == pytorch["x"].shape


@every_model
def test_gradients(network, exporter):
    model, pytorch = load(network, exporter)
    x = pytorch["x"]

    def loss(variables):
        weights = dict(variables)
        return frit.sum(model(weights.pop("x", x), weights=weights)[0] ** 2)

    # Exporters fold some parameters into others, and give one name to those that are equal.
    variables = {
        name: value
        for name, value in {"x": x, **model.weights()}.items()
        if f"gradient:{name}" in pytorch
        and not name.startswith("stem")
        and len(np.unique(np.asarray(value))) > 1
    }
    assert variables
    for name, gradient in frit.compile(frit.grad(loss))(variables).items():
        assert_close(gradient, pytorch[f"gradient:{name}"])


def test_fine_tuning():
    model, pytorch = load("mlp", "dynamo")
    x = np.random.default_rng(0).normal(size=(64, 6)).astype(np.float32)
    labels = np.argmax(x[:, :3], axis=1)
    optimizer = frit.optim.adam(0.02)

    @frit.compile(donate_argnums=(0, 1))
    def step(weights, state):
        grads = frit.grad(lambda w: frit.nn.cross_entropy(model(x, weights=w)[0], labels))(weights)
        updates, state = optimizer.update(grads, state)
        return frit.optim.apply_updates(weights, updates), state

    def accuracy(weights):
        return np.mean(np.argmax(np.asarray(model(x, weights=weights)[0]), axis=1) == labels)

    weights = model.weights()
    assert accuracy(weights) < 0.6
    state = optimizer.init(weights)
    for _ in range(100):
        weights, state = step(weights, state)
    assert accuracy(weights) == 1
    assert_close(model(pytorch["x"])[0], pytorch["output0"])  # the model's own are as they were


@pytest.mark.parametrize("network", ["cnn", "transformer"])
def test_export(network, tmp_path):
    model, pytorch = load(network, "dynamo")
    path = tmp_path / f"{network}.so"
    frit.compile(model).export(path, *model.example_inputs({"batch": 3}), name="forward")
    forward, y = find(path, "forward"), np.zeros_like(pytorch["output0"])
    assert forward.signature()[0][0] == "x"
    assert forward(pytorch["x"], y) == 0
    assert_close(y, pytorch["output0"])


def test_vmap_over_an_ensemble():
    model, pytorch = load("mlp", "script")
    members = [frit.tree.map(lambda w, k=k: w * k, model.weights()) for k in (1, 2)]
    stacked = frit.tree.map(lambda *ws: frit.stack(ws), *members)
    (outputs,) = frit.vmap(lambda w: model(pytorch["x"], weights=w))(stacked)
    assert_close(outputs[0], pytorch["output0"])
    assert_close(outputs[1], np.asarray(model(pytorch["x"], weights=members[1])[0]))
