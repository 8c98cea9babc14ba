"""grad, value_and_grad, vjp and stop_gradient against closed forms, compiled and not."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
X = np.array([0.5, -1.0, 2.0])


@pytest.fixture(params=[frit.compile, lambda f: f], ids=["compiled", "eager"])
def wrap(request: pytest.FixtureRequest) -> Any:
    return request.param


def test_a_tree_of_parameters(wrap: Wrap) -> None:
    def loss(parameters: Any, x: Any, *, scale: Any) -> Any:
        return scale * frit.sum((parameters["w"] * x + parameters["b"][0]) ** 2)

    parameters = {"w": X, "b": [np.float64(1), None], "unused": X}
    value, gradient = wrap(frit.value_and_grad(loss))(parameters, X, scale=3)
    residual = X * X + 1
    assert_allclose(value, 3 * np.sum(residual**2))
    assert frit.tree.structure(gradient) == frit.tree.structure(parameters)
    assert_allclose(gradient["w"], 6 * residual * X, strict=True)
    assert_allclose(gradient["b"][0], 6 * residual.sum())
    assert_array_equal(gradient["unused"], np.zeros(3), strict=True)


def test_argnums_tell_equal_arguments_apart(wrap: Wrap) -> None:
    def both(x: Any) -> Any:
        return frit.grad(lambda a, b, c: frit.sum(a * b**2 * c * x), argnums=(-2, 0))(x, x, x)

    assert_allclose(wrap(both)(X), [2 * X**4, X**4])


def test_aux(wrap: Wrap) -> None:
    def f(x: Any) -> Any:
        return frit.sum(x * x), {"positive": x > 0}

    gradient, aux = wrap(frit.grad(f, has_aux=True))(X)
    (value, _), _ = wrap(frit.value_and_grad(f, has_aux=True))(X)
    assert_allclose(gradient, 2 * X)
    assert_array_equal(aux["positive"], X > 0)
    assert float(value) == 5.25


def test_nesting_in_every_order(wrap: Wrap) -> None:
    second = wrap(frit.grad(frit.compile(frit.grad(frit.compile(frit.sin)))))(1.0)
    assert_allclose(second, -math.sin(1), rtol=1e-15)
    # The inner derivative, by y, is 1 whatever x is.
    assert float(wrap(frit.grad(lambda x: x * frit.grad(lambda y: x + y)(x)))(1.0)) == 1


def test_stop_gradient(wrap: Wrap) -> None:
    gradient = wrap(frit.grad(lambda x: frit.sum(x * frit.stop_gradient({"x": x})["x"])))(X)
    assert_array_equal(gradient, X)
    assert_array_equal(frit.stop_gradient(X), X)


def test_a_constant_function(wrap: Wrap) -> None:
    assert_array_equal(wrap(frit.grad(lambda x: 1.0))(X), [0, 0, 0])


def test_multiplying_in_place_in_a_loop(wrap: Wrap) -> None:
    def f(x: Any) -> Any:
        a = 1
        for _ in range(2):
            a *= x
        return a

    assert float(wrap(frit.grad(f))(0.5)) == 1


def test_vjp(wrap: Wrap) -> None:
    def use(x: Any) -> Any:
        result, pullback, aux = frit.vjp(
            lambda a, b: ({"p": a * b, "s": a.sum()}, -b), x, x + 1, has_aux=True
        )
        return result["p"], aux, pullback({"s": 1.0, "p": x}), pullback({"p": 0 * x, "s": 2.0})

    product, aux, first, second = wrap(use)(frit.asarray(X))
    assert_allclose([product, aux], [X * (X + 1), -X - 1])
    assert_allclose(first, [X * (X + 1) + 1, X * X])
    assert_allclose(second, [[2, 2, 2], [0, 0, 0]])


def test_an_eager_pullback_keeps_its_primals_and_can_be_compiled() -> None:
    x = X.copy()
    _, pullback = frit.vjp(frit.sin, x)
    x[:] = 0
    for f in (pullback, frit.compile(pullback)):
        assert_allclose(f(X), [X * np.cos(X)])
    with pytest.raises(TypeError, match="cotangent"):
        pullback([X])
    with pytest.raises(ValueError, match=r"cotangent 0 is float64\[2\]"):
        pullback(X[:2])


def test_an_eager_gradient_can_print_and_branch() -> None:
    seen = []

    def f(x: Any) -> Any:
        while abs(x) < 10:
            x = x * x
            seen.append(x.item())
        assert "16" in str(x)
        return x

    assert float(frit.grad(f)(2.0)) == 32
    assert seen == [4, 16]


def test_an_eager_gradient_reads_host_arrays_when_they_are_used() -> None:
    def f(x: Any) -> Any:
        weights = np.ones(3)
        total = frit.sum(x * weights)
        weights[:] = 100
        return total

    assert_array_equal(frit.grad(f)(X), [1, 1, 1])


def test_an_eager_gradient_of_large_arrays() -> None:
    x = np.linspace(-1, 1, 1 << 21, dtype=np.float32)
    for scale in (2.0, 3.0):
        gradient = frit.grad(lambda x, scale: frit.sum(scale * frit.exp(x)))(x, scale)
        assert_allclose(gradient, scale * np.exp(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("f", "argument", "message"),
    [
        (frit.grad(frit.sin), X, r"float scalar, not float64 of shape \(3,\)"),
        (frit.grad(lambda x: (x, x)), 1.0, "has_aux=True"),
        (frit.grad(frit.sin, has_aux=True), 1.0, "must return a pair"),
        (frit.grad(frit.sin), 1, "only floats have gradients"),
        (frit.grad(frit.sin, argnums=1), 1.0, "argnums has 1"),
    ],
)
def test_misuse(wrap: Wrap, f: Callable[..., Any], argument: Any, message: str) -> None:
    with pytest.raises(TypeError, match=message):
        wrap(f)(argument)


@pytest.mark.parametrize("leave", [float, math.exp, np.asarray, np.from_dlpack, memoryview])
def test_a_derivative_is_not_lost_silently(leave: Any) -> None:
    with pytest.raises(frit.TracerError, match="lose its derivative"):
        frit.grad(lambda x: leave(x * 2))(1.0)

    def constant_factor(x: Any) -> Any:
        leave(frit.stop_gradient(x * 2))
        return x * x.item()

    assert frit.grad(constant_factor)(3.0) == 3
