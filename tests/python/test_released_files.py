"""The files that frit 0.1.0 wrote keep their meaning. Their folder's write.py says what each is."""

import runpy
import subprocess
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import special

import frit

FOLDER = Path(__file__).parents[1] / "files" / "release_0_1"
WRITER = runpy.run_path(FOLDER / "write.py")
X = np.array([-2.0, 0.75, -0.25, 1.5, 3.0, 0.125])

ACTIVATIONS = {
    "gelu_erf": lambda x: x * special.ndtr(x),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "logaddexp": lambda x: np.logaddexp(x, 0.5),
    "max_pool": lambda x: x.reshape(3, 2).max(axis=1),
    "normalization": lambda x: (x - x.mean()) / np.sqrt(x.var() + 1e-5),
    "relu": lambda x: np.maximum(x, 0),
    "remainder": lambda x: x % 1.25,
    "rms_norm": lambda x: x / np.sqrt(np.mean(x * x) + 1e-5),
    "sigmoid": special.expit,
    "silu": lambda x: x * special.expit(x),
    "softmax": special.softmax,
    "softplus": lambda x: np.logaddexp(x, 0),
    "weights": lambda x: x @ WRITER["TABLE"],
}


def load(name):
    graph = frit.load_graph(FOLDER / f"{name}.frit")
    return lambda *inputs: dict(zip(graph.output_names, graph(*inputs), strict=True))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_composite_has_its_value_and_its_rule(name):
    graph, expected = load("activations"), ACTIVATIONS[name]
    assert_allclose(graph(X)[name], expected(X), rtol=1e-12)
    gradient = frit.grad(lambda x: frit.sum(frit.sin(graph(x)[name])))(X)
    steps = np.eye(len(X)) * 1e-6
    slopes = [np.sum(np.sin(expected(X + h)) - np.sin(expected(X - h))) / 2e-6 for h in steps]
    assert_allclose(gradient, slopes, atol=1e-7)


def test_loops_on_host_numbers():
    graph, x = frit.compile(load("loops")), np.array([3.0, -1, 2, 0.5])
    for rate, steps, halves in (0.1, 3, True), (-0.7, 0, False):
        results = graph(x, rate, steps, halves)
        assert_allclose(results["grown"], x * (1 + rate) ** steps, rtol=1e-14)
        assert_allclose(results["sums"], np.cumsum(x * x))
        assert_allclose(results["chosen"], x / 2 if halves else x)
        assert (results["doubled"], results["item"]) == (192, x[steps])
    with pytest.raises(IndexError, match=r"at write\.py"):
        graph(x, 0.1, 4, True)


def test_an_adaptive_solve_and_its_gradient():
    u0, k = np.array([1.0, 3.0]), np.float64(0.7)
    factor = np.exp(-2 * k)
    expected = [u0.sum() * factor, [factor, factor], -2 * u0.sum() * factor]
    solve = frit.load_graph(FOLDER / "decay.frit")
    value, gradients = frit.value_and_grad(lambda *a: solve(*a)[0].sum(), argnums=(0, 1))(u0, k)
    for results in (value, *gradients), load("decay_gradient")(u0, k).values():
        for result, right in zip(results, expected, strict=True):
            assert_allclose(result, right, rtol=1e-5)


def trained_by_optax(name, steps):
    schedule = optax.linear_schedule(0.1, 0.02, 8)
    optimizer = {
        "adamw": optax.chain(optax.clip_by_global_norm(2.0), optax.adamw(schedule)),
        "sgd": optax.sgd(schedule, momentum=0.9),
        "rmsprop": optax.rmsprop(0.05, momentum=0.5),
    }[name]
    w = jax.numpy.zeros((2, 3))
    state = optimizer.init(w)
    for _ in range(steps):
        updates, state = optimizer.update(w - WRITER["TARGET"], state, w)
        w += updates
    return w


@pytest.mark.parametrize("takes_like", [False, True])
def test_training_resumes_from_a_checkpoint(takes_like):
    optimizers, start = WRITER["optimizers"](), {"w": frit.asarray(np.zeros((2, 3)))}
    like = {"epoch": 0, "note": "three steps", "key": frit.random.key(0)}
    like |= {name: (start, optimizer.init(start)) for name, optimizer in optimizers.items()}
    run = frit.load(FOLDER / "run.safetensors", like if takes_like else None)
    assert frit.tree.structure(run) == frit.tree.structure(like)
    assert (run["epoch"], run["note"]) == (3, "three steps")
    assert run["key"].tolist() == jax.random.key_data(jax.random.key(7)).tolist()
    for name, optimizer in optimizers.items():
        params, _ = WRITER["train"](optimizer, *run[name], 4)
        assert_allclose(params["w"], trained_by_optax(name, 7), rtol=1e-4)


def test_a_caller_of_the_released_header_runs_on_a_new_library(tmp_path):
    library, program = tmp_path / "trainer.so", tmp_path / "caller"
    WRITER["export_trainer"](library)
    subprocess.run(
        ["cc", "-Wall", "-Werror", FOLDER / "caller.c", library, "-o", program], check=True
    )
    *signature, error, numbers = subprocess.check_output(program, text=True).splitlines()
    assert signature == [
        "1 trainer_step",
        "w 2 float32 2 24",
        "x 0 float32 2 8",
        "label 0 int32 1 4",
        "rate 1 float64 0 8",
        "loss 3 float32 0 4",
    ]
    assert "label" in error
    w, x = np.zeros((2, 3)), np.array([1.0, -2.0])
    for _ in range(2):
        chances = special.softmax(x @ w)
        w -= 0.25 * np.outer(x, chances - [0, 0, 1])
    assert_allclose(np.array(numbers.split(), float), [-np.log(chances[2]), *w.flat], rtol=1e-5)
