"""The frit command takes what jax.export serialises, and shows what the importer made of it."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, on
from jax import lax

import frit

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(function, *arguments, platforms=("cpu",), **options):
    exported = jax.export.export(jax.jit(function, **options), platforms=platforms)(*arguments)
    Path("model.jax").write_bytes(exported.serialize())


def command(line, status=0, **environment):
    words = [sys.executable, "-m", "frit", *line.split()]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def imported(function, *arguments):
    export(function, *arguments)
    return command("explain model.jax", FRIT_DEBUG="graph")


def train(weights, unused, x):
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)
    return weights - 0.1 * gradient, loss


def test_a_training_step_becomes_a_shared_object():
    weights, unused = X[:4].copy(), np.zeros(2, np.int32)
    expected = on("cpu", train, weights, unused, X)
    export(train, weights, unused, X, donate_argnums=0)
    command("build model.jax -o model.so")
    loss = np.zeros((), np.float32)
    arrays = [array.ctypes for array in (weights, unused, X, loss)]
    assert ctypes.CDLL("./model.so").model_train(*arrays, None) == 0
    assert_close([weights, loss], expected, steps=8)


def factor(x):
    a = x.T @ x + jnp.eye(4)
    factors = jnp.linalg.cholesky(a), jnp.linalg.inv(a), jnp.linalg.qr(x).Q[:4]
    return sum(factors) + jnp.linalg.eigvalsh(a) + jnp.linalg.svdvals(x)


def draw(x):
    return jnp.sin(x) + jax.random.bits(jax.random.key(0)) % 7


@pytest.mark.parametrize(
    ("function", "platforms"), [(factor, ["cpu"]), (draw, ["cuda", "cpu"]), (draw, ["tpu"])]
)
def test_it_runs_whatever_it_was_exported_for(function, platforms):
    x = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    export(function, x, platforms=platforms)
    np.save("x.npy", x)
    command("run model.jax x.npy -o y.npy")
    assert_close([np.load("y.npy")], on("cpu", function, x), steps=64)


def test_python_loads_and_differentiates_it():
    function = lambda x: jnp.cumsum(jnp.sin(x[::2]), 1).sum() + x[jnp.array([1, 9])].sum()  # noqa: E731
    export(function, X)
    loaded = frit.load_graph("model.jax")
    gradient = frit.grad(lambda x: loaded(x)[0])(frit.asarray(X))
    expected = np.zeros_like(X)
    expected[::2] = np.cos(X[::2]) * [4, 3, 2, 1]
    expected[[1, 5]] += 1
    assert_close([np.asarray(gradient)], [expected], steps=8)


def test_a_running_total_is_a_scan_and_argmax_two_reductions():
    graph = imported(lambda x: (jnp.cumsum(x, 1), jnp.argmax(x, 1)), jnp.ones((50, 100)))
    assert " scan " in graph and graph.count(" reduce %") == 2
    assert " window " not in graph and " concat " not in graph


def test_the_gradients_of_convolution_and_pooling_are_frits_own():
    def loss(x, w):
        y = lax.conv_general_dilated(
            x, w, (2, 2), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return (
            lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") ** 2
        ).sum()

    graph = imported(jax.grad(loss, (0, 1)), jnp.ones((2, 16, 16, 3)), jnp.ones((3, 3, 3, 8)))
    assert sorted(re.findall(r"gives=(\w+)", graph)) == ["filter", "image", "response"]
    assert " scatter " not in graph and " loop " not in graph


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_is_counted_and_has_histories(reverse):
    graph = imported(lambda x: lax.scan(lambda c, x: (c + x, c), x[0], x, reverse=reverse), X)
    assert "capacity=6" in graph and " history " in graph and " scatter " not in graph


def test_what_cannot_be_read_is_named():
    shape = jax.export.symbolic_shape("n, 4")
    export(jnp.sin, jax.ShapeDtypeStruct(shape, np.float32))
    assert "shapes that are not fixed" in command("explain model.jax", status=1)
    export(jnp.sin, X)
    whole = Path("model.jax").read_bytes()
    Path("model.jax").write_bytes(whole[: whole.index(b"ML\xefR") + 40])
    assert "model.jax: the StableHLO is malformed" in command("explain model.jax", status=1)
    Path("model.mlir").write_text(jax.jit(jnp.sin).lower(X).as_text())
    assert "StableHLO as text" in command("explain model.mlir", status=1)
