"""Exporting a function as a .frit file, and loading it as a function."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from solver_cases import SOLVERS

import frit

FIXTURE = Path(__file__).parents[1] / "files" / "version1" / "model.frit"
rng = np.random.default_rng(0)
TABLE = rng.normal(size=(9, 11))


def predict(params, x, scale):
    return {"y": frit.tanh(x @ TABLE * params["gain"] + params["bias"]) * scale}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.frit"


def reloaded(function, path, *args):
    frit.compile(function).export(path, *args)
    return frit.load_graph(path)


def test_a_loaded_graph_runs_compiles_differentiates_and_maps(path):
    params = {"gain": rng.normal(size=11), "bias": rng.normal(size=11)}
    x = rng.normal(size=(4, 9)) / 4
    graph = reloaded(predict, path, params, x, 1.0)
    assert graph.input_names == ("params.gain", "params.bias", "x", "scale")
    assert (graph.__name__, graph.output_names) == ("predict", ("y",))
    assert [x.shape for x in graph.example_inputs()] == [(11,), (11,), (4, 9), ()]
    (table,) = safetensors.numpy.load_file(path.with_name("model.weights.safetensors")).values()
    np.testing.assert_array_equal(table, TABLE)

    y = np.tanh(x @ TABLE * params["gain"] + params["bias"])
    for function in graph, frit.compile(graph):
        for first in [params], [dict(reversed(params.items()))], params.values():
            np.testing.assert_allclose(function(*first, x, 0.1)[0], y * 0.1, atol=1e-14)
    gradient = frit.grad(lambda p: frit.sum(graph(p, x, 2)[0]))(params)
    np.testing.assert_allclose(gradient["bias"], np.sum(2 * (1 - y**2), 0), rtol=1e-12)
    (mapped,) = frit.vmap(lambda scale: graph(params, x, scale))(np.array([1.0, 3.0]))
    np.testing.assert_allclose(mapped, [y, 3 * y], atol=1e-14)

    with pytest.raises(TypeError, match=r"holds gain, b, but the graph goes on with params\.gain"):
        graph({"gain": x, "b": x}, x, 1)
    with pytest.raises(TypeError, match="takes 4 inputs, not 3"):
        graph(params, x)
    with pytest.raises(ValueError, match=r"x is float64\[9, 4\], but the graph takes"):
        graph(params, x.T, 1)


@frit.custom_vjp
def halves_its_gradient(x):
    return x


halves_its_gradient.defvjp(lambda x: (x, None), lambda _, cotangent: (cotangent / 2,))


def recurrence(x):
    def step(carry, item):
        carry = frit.cond(item > 0, lambda: halves_its_gradient(carry) * item, lambda: carry + item)
        return carry, frit.nn.softplus(carry)

    return frit.sum(frit.scan(step, x[0], x)[1])


def decay(x):
    return frit.sum(frit.ode.solve(lambda u, t, k: -k * u, x, np.array([0.0, 1.0]), x * x))


@pytest.mark.parametrize("function", [recurrence, frit.checkpoint(recurrence), decay])
def test_control_flow_and_custom_rules_keep_their_bits(function, path):
    x = np.array([0.5, -1.0, 2.0])
    graph = reloaded(function, path, x)
    expected = frit.compile(frit.value_and_grad(function))(x)
    actual = frit.compile(frit.value_and_grad(lambda x: graph(x)[0]))(x)
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(reloaded(frit.grad(function), path, x)(x)[0], expected[1])


def test_a_rule_that_calls_its_own_function_holds_for_two_derivatives(path):
    sine = frit.custom_vjp(lambda x: frit.stop_gradient(frit.sin(x)))
    sine.defvjp(lambda x: (sine(x), x), lambda x, cotangent: (cotangent * sine(x + np.pi / 2),))
    x = np.float64(0.3)
    graph = reloaded(sine, path, x)
    second = frit.grad(frit.grad(lambda x: graph(x)[0]))
    np.testing.assert_allclose(second(x), -np.sin(x), rtol=1e-12)
    with pytest.raises(NotImplementedError, match="more than twice"):
        frit.grad(second)(x)


def test_a_check_still_cites_the_line_that_was_traced(path):
    graph = reloaded(lambda x, i: x[i], path, frit.zeros(3), 0)
    with pytest.raises(IndexError, match=r"test_graph_files\.py"):
        graph(frit.zeros(3), 3)


@pytest.mark.parametrize("suffix", [".frit", ".so", ".a", ".o"])
def test_no_folder_of_the_author_s_is_written(tmp_path, suffix):
    def function(x, i):
        return frit.grad(decay)(x)[i] + recurrence(x)

    frit.compile(function).export(tmp_path / f"model{suffix}", np.ones(3), 0)
    contents = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"test_graph_files.py" in contents
    for folder in Path(__file__).parent, Path(frit.__file__).parent, tmp_path:
        assert bytes(folder) not in contents


def test_updated_arguments_follow_the_results():
    graph = frit.load_graph(FIXTURE)
    assert graph.output_names == ("sums", "added", "result.2", "powers", "cube", "calls")
    assert graph(frit.zeros((2, 5)), 0.5, 41)[-1] == 42


def test_the_manual_s_graph_runs(path):
    manual = (FIXTURE.parents[3] / "docs" / "files.md").read_text()
    path.write_text(manual.split("```text\n")[1].split("```")[0])
    np.testing.assert_array_equal(frit.load_graph(path)(frit.asarray([2.0, 3]))[0][2], [8, 27])


def test_failures_are_ordinary_exceptions(path):
    with pytest.raises(FileNotFoundError):
        frit.load_graph(path)
    with pytest.raises(ValueError, match="has no target"):
        frit.compile(frit.exp).export(path, 1.0, target="cpu:aarch64")
    path.write_text("frit 1\ngraph {\n  return %0\n}\n")
    with pytest.raises(ValueError, match=r"model\.frit:3:10: %0 is not defined"):
        frit.load_graph(path)


def test_eager_programs_are_told_apart_by_every_attribute():
    """Their key is the text of the graph, and these two differ only in where the padding is."""
    x, w = np.ones((1, 256, 256, 4), np.float32), np.ones((3, 1, 4, 4), np.float32)
    for padding, rows in [((2, 0), [4, 12]), ((0, 2), [12, 4])]:
        y = np.asarray(frit.nn.conv2d(x, w, padding=(padding, (0, 0))))
        assert [y[0, 0, 0, 0], y[0, -1, 0, 0]] == rows


@pytest.mark.parametrize("function, value, slope", SOLVERS)
def test_a_solver_keeps_its_derivative(function, value, slope, path):
    graph = reloaded(function, path, np.float64(2))
    found = frit.value_and_grad(lambda p: graph(p)[0])(np.float64(2))
    np.testing.assert_allclose(found, [value, slope], rtol=1e-5)
