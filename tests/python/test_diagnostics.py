"""explain, profile and the hunt for NaNs."""

import inspect
import json
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import frit

X = np.array([1.0, -1.0, 4.0], np.float32)


def line_of(function: Callable[..., Any], offset: int) -> int:
    return inspect.getsourcelines(function)[1] + offset


def layer(x: Any, w: Any) -> Any:
    product = x @ w
    return frit.tanh(product)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90"])
def test_explain_gives_fields_and_views(target: str) -> None:
    x, w = np.ones((8, 4), np.float32), np.ones((4, 16), np.float32)
    explanation = frit.compile(layer).explain(x, w, target=target)
    [kernel] = explanation.kernels
    assert kernel == "dot [8, 16] over [4]: dot, tanh"
    assert (kernel.kind, kernel.ops, kernel.loop) == ("dot", ("dot", "tanh"), None)
    assert kernel.flops == 2 * 8 * 4 * 16 + 8 * 16
    assert kernel.bytes == x.nbytes + w.nbytes + (x @ w).nbytes
    assert kernel.lines == ((__file__, line_of(layer, 1)), (__file__, line_of(layer, 2)))
    assert explanation.view("llvm" if target == "cpu" else "cuda") == explanation.source
    assert explanation.view("dot").count("subgraph cluster") == 1
    with pytest.raises(ValueError, match="is not one of"):
        explanation.view("picture")


def test_profile_counts_the_steps_that_nested_loops_take() -> None:
    @frit.compile
    def nested(x: Any, n: Any) -> Any:
        def inner(_: Any, y: Any) -> Any:
            return frit.fori_loop(0, 5, lambda _, z: frit.sin(z), y)

        return frit.fori_loop(0, n, inner, x)

    profile = nested.profile(X, 7, calls=3)
    [row] = [row for row in profile.kernels if row.name.endswith("sin")]
    assert (row.runs, row.flops, row.bytes) == (35, 35 * 3, 35 * 2 * X.nbytes)
    assert [row.kernel for row in profile.kernels] == nested.explain(X, 7).kernels
    assert "GFLOP/s" in str(profile)


def test_profile_traces_each_thread_and_spares_its_arguments(tmp_path: pathlib.Path) -> None:
    x, w = frit.ones((256, 256)), np.ones((256, 256), np.float32)
    step = frit.compile(layer, donate_argnums=(0, 1))
    frit.set_threads(2)
    try:
        profile = step.profile(x, w, calls=2)
    finally:
        frit.set_threads(0)
    assert np.all(np.asarray(x) == 1) and np.all(w == 1)
    assert profile.kinds["dot"].flops == 2 * 256**3 + 256**2
    assert sum(row.share for row in profile.kernels) == pytest.approx(1)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sorted(event["tid"] for event in events if event["name"] == "call") == [1, 1, 2, 2]
    assert {event["tid"] for event in events if event.get("cat") == "dot"} == {1, 2}


def provenance(function: Callable[..., Any], *args: Any) -> str:
    with frit.debug_nans(), pytest.raises(FloatingPointError) as error:
        frit.compile(function)(*args)
    return str(error.value)


def test_the_switch_takes_effect_at_the_next_call() -> None:
    root = frit.compile(frit.sqrt)
    assert np.isnan(np.asarray(root(X))[1])
    with frit.debug_nans(), pytest.raises(FloatingPointError, match="made by sqrt"):
        root(X)
    assert not frit.get_debug_nans() and np.isnan(np.asarray(root(X))[1])


def test_a_nan_in_the_backward_pass_cites_the_forward_line() -> None:
    def norm(x: Any) -> Any:
        squares = frit.sum(x * x)
        return frit.sqrt(squares)

    # The slope of sqrt at 0 is infinite, and it meets a zero in the derivative of x * x.
    message = provenance(frit.grad(norm), 0 * X)
    assert "made by mul in the derivative of mul" in message
    assert f"{__file__}:{line_of(norm, 1)})" in message


def drain(x: Any) -> Any:
    return frit.scan(lambda level, _: (level - 1, frit.log(level)), x, None, length=4)[1]


def branch(x: Any) -> Any:
    return frit.cond(x > 0, frit.sqrt, lambda y: frit.log(-y), x)


def loop_of_roots(x: Any) -> Any:
    return frit.sum(frit.fori_loop(0, 3, lambda _, y: frit.sqrt(y * y), x))


INDICES = np.array([1, 1, 0])
CASES: dict[str, tuple[Callable[..., Any], str]] = {
    "history": (drain, "made by log"),
    "carry": (lambda x: frit.fori_loop(0, 3, lambda _, y: frit.sqrt(y + 1) - 2, x), "by sqrt"),
    "backward loop": (lambda x: frit.grad(loop_of_roots)(x - 1), "in the derivative of"),
    "vmap": (frit.vmap(lambda x: frit.acos(branch(x))), "made by acos"),
    "slice": (lambda x: frit.log(x)[0] + frit.sqrt(x)[1], "made by sqrt"),
    "gather": (lambda x: frit.log(x)[INDICES], "made by log"),
    "set": (lambda x: frit.log(x).at[1].set(frit.acos(x[2])), "made by acos"),
    "scatter": (lambda x: x.at[INDICES].add(frit.log(x)), "made by log"),
    "concat": (lambda x: frit.concat([x, frit.max(frit.log(x), keepdims=True)]), "made by log"),
    "sum": (lambda x: frit.sum(x / 0), "made by sum"),
    "dot": (lambda x: (x[:, None] * x / 0) @ (x[:, None] ** 2 + x), "made by dot"),
    "constant": (lambda x: frit.where(x > 0, x, np.nan), "from a constant"),
}


@pytest.mark.parametrize("name", CASES)
def test_provenance_follows_the_nan(name: str) -> None:
    function, expected = CASES[name]
    assert expected in provenance(function, X)


def test_an_argument_is_the_origin_of_its_own_nan() -> None:
    assert "through argument 1" in provenance(frit.add, X, X * np.nan)


def test_sound_programs_raise_no_alarm_and_keep_their_values() -> None:
    def loss(x: Any) -> Any:
        smooth = frit.nn.softplus(100 * x) + frit.nn.gelu(x) + frit.nn.log_softmax(100 * x)
        ends = frit.ode.solve(lambda u, t, _: -u, x, frit.asarray([0.0, 1.0]), None)
        return frit.sum(smooth + abs(x - 1) ** 2.5 + ends[-1]) + frit.sum(drain(x + 9))

    for function in frit.grad(loss), frit.vmap(branch):
        expected = frit.compile(function)(X)
        with frit.debug_nans():
            np.testing.assert_allclose(frit.compile(function)(X), expected, rtol=1e-5)
