"""jvp, vmap and custom_vjp, inside and outside a compiled function."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
both_ways = pytest.mark.parametrize("run", [lambda f: f, frit.compile], ids=["eager", "compiled"])


def normal(*shape: int) -> Any:
    return np.random.default_rng(len(shape) + sum(shape)).normal(size=shape)


@both_ways
def test_jvp_of_trees(run: Wrap) -> None:
    def f(p: dict[str, Any], x: Any) -> Any:
        return {"y": frit.sin(p["w"] @ x) * p["s"], "n": frit.argmax(x)}, x[0]

    p, dp = {"w": normal(2, 3), "s": np.float64(2)}, {"s": np.float64(1), "w": normal(3, 2).T}
    x, dx = normal(3), normal(4)[1:]
    result, change, aux = run(lambda *a: frit.jvp(f, a[:2], a[2:], has_aux=True))(p, x, dp, dx)
    z = p["w"] @ x
    assert_allclose(result["y"], 2 * np.sin(z))
    assert_allclose(change["y"], 2 * np.cos(z) * (dp["w"] @ x + p["w"] @ dx) + np.sin(z))
    assert change["n"] == 0
    assert aux == x[0]


def test_nested_jvps_keep_their_tangents_apart() -> None:
    def slope(f: Callable[[Any], Any], x: Any) -> Any:
        return frit.jvp(f, (x,), (1.0,))[1]

    assert slope(lambda x: x * slope(lambda y: x + y, x), 1.0) == 1
    assert slope(lambda x: slope(frit.grad(lambda y: y**4), x), 2.0) == 48


def test_jvp_needs_no_bound_on_a_loop() -> None:
    def grow(rate: Any) -> Any:
        return frit.while_loop(lambda x: x < 100, lambda x: x * rate, 1.0)

    assert [x.item() for x in frit.jvp(grow, (3.0,), (1.0,))] == [243, 405]


def test_jvp_refuses_tangents_that_do_not_fit() -> None:
    x = frit.ones(2)
    with pytest.raises(TypeError, match="must be tuples"):
        frit.jvp(frit.sin, x, x)  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="but the tangents"):
        frit.jvp(frit.sin, (x,), ([x],))
    with pytest.raises(ValueError, match=r"tangent 0 is float32\[3\]"):
        frit.jvp(frit.sin, (x,), (frit.ones(3),))


@both_ways
def test_vmap_axes_are_prefixes_of_trees(run: Wrap) -> None:
    def f(p: dict[str, Any], mode: str, x: Any, *, shift: Any) -> Any:
        assert (mode, x.shape, shift.shape) == ("affine", (3,), ())
        return {"y": (p["w"] @ x + p["b"][0] + shift, x), "shared": p["w"].sum()}, 7

    mapped = frit.vmap(f, ({"w": None, "b": 0}, None, -1), ({"y": 1, "shared": None}, 0))
    w, b, x, shift = normal(2, 3), normal(5, 2), normal(3, 5), normal(5)
    result, seven = run(lambda x: mapped({"w": w, "b": [b]}, "affine", x, shift=shift))(x)
    assert_allclose(result["y"][0], w @ x + b.T + shift)
    assert_array_equal(result["y"][1], x)
    assert_allclose(result["shared"], w.sum())
    assert seven.tolist() == [7] * 5


@both_ways
def test_nested_vmaps_make_a_matrix_product(run: Wrap) -> None:
    product = frit.vmap(frit.vmap(lambda a, b: (a * b).sum(), (None, 1)), [0, None])
    assert_allclose(run(product)(normal(4, 3), normal(3, 6)), normal(4, 3) @ normal(3, 6))


@both_ways
def test_gradients_for_each_example_and_a_hessian(run: Wrap) -> None:
    w, xs = normal(3), normal(40, 3)
    slope = frit.grad(lambda w, x: frit.tanh(w @ x))
    bend = 1 - np.tanh(xs @ w) ** 2
    assert_allclose(run(frit.vmap(slope, (None, 0)))(w, xs), bend[:, None] * xs)
    hessian = frit.vmap(lambda v: frit.jvp(lambda w: slope(w, xs[0]), (w,), (v,))[1])
    assert_allclose(
        run(hessian)(np.eye(3)), -2 * np.tanh(xs[0] @ w) * bend[0] * np.outer(xs[0], xs[0])
    )
    pullback = frit.vjp(lambda w: xs[:2] @ w, w)[1]
    assert_allclose(run(frit.vmap(pullback))(np.eye(2))[0], xs[:2])


@both_ways
def test_lanes_take_their_own_steps(run: Wrap) -> None:
    def collatz(n: Any) -> Any:
        def step(state: Any) -> Any:
            n, count = state
            return frit.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return frit.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    assert run(frit.vmap(collatz))(np.array([1, 6, 27, 8])).tolist() == [0, 8, 111, 3]


def test_an_ensemble_of_solves_and_its_gradient() -> None:
    ts, rates, u0 = np.linspace(0, 1, 4), np.linspace(0.1, 9, 37), normal(37, 2)

    def solve(u: Any, rate: Any) -> Any:
        return frit.ode.solve(lambda u, t, k: -k * u, u, ts, rate, rtol=1e-8, atol=1e-10)

    exact = u0[:, None] * np.exp(-np.outer(rates, ts))[..., None]
    assert_allclose(frit.compile(frit.vmap(solve))(u0, rates), exact, atol=1e-7)
    slopes = -(exact * ts[:, None]).sum((1, 2))
    outside = frit.grad(lambda rates: frit.vmap(solve)(u0, rates).sum())
    inside = frit.vmap(frit.grad(lambda rate, u: solve(u, rate).sum()))
    assert_allclose(frit.compile(outside)(rates), slopes, atol=1e-6)
    assert_allclose(frit.compile(inside)(rates, u0), slopes, atol=1e-6)


def test_vmap_with_no_mapped_argument_or_no_lanes() -> None:
    assert frit.vmap(lambda x: x + 1, None, axis_size=3)(1).tolist() == [2, 2, 2]
    assert frit.vmap(lambda x: x @ frit.ones((2, 4)))(frit.ones((0, 2))).shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: frit.vmap(frit.add)(x, x[1:]), ValueError, "3 lanes, but axis 0 of argument 1"),
        (lambda x: frit.vmap(frit.add)(x, 1.0), ValueError, "out of range for argument 1"),
        (lambda x: frit.vmap(frit.add, (0,))(x, x), ValueError, "does not fit"),
        (lambda x: frit.vmap(frit.sin, None)(x), ValueError, "no argument is mapped"),
        (lambda x: frit.vmap(frit.sin, 0, None)(x), ValueError, "differs between lanes"),
        (lambda x: frit.vmap(frit.sin, 0.5), TypeError, "ints and None"),
        (lambda x: frit.vmap(frit.sin)("x"), TypeError, "give it None"),
        (lambda x: frit.vmap(lambda x: "y")(x), TypeError, "returned a str"),
        (lambda x: frit.vmap(lambda x: x if x > 0 else -x)(x), frit.TracerError, "test_transforms"),
        (lambda x: frit.vmap(lambda i: x[i])(frit.asarray([0, 3])), IndexError, "out of range"),
    ],
)
def test_vmap_refuses(call: Callable[[Any], Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        call(frit.ones(3))


@functools.partial(frit.custom_vjp, nondiff_argnums=(0,))
def clip_gradient(limit: Any, x: Any) -> Any:
    return x


clip_gradient.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (frit.clip(g, -limit, limit),))


@both_ways
def test_custom_vjp_with_vmap_in_both_orders_and_in_a_loop(run: Wrap) -> None:
    def f(x: Any, weight: Any) -> Any:
        return clip_gradient(2.0, x=x) * weight

    weights = np.array([1.0, -5.0, 3.0, 4.0])
    assert run(frit.vmap(frit.grad(f)))(weights, weights).tolist() == [1, -2, 2, 2]
    assert run(frit.grad(lambda x: frit.vmap(f)(x * weights, weights).sum()))(1.0) == 25
    looped = frit.grad(lambda x: frit.fori_loop(0, 5, lambda _, x: f(3 * x, 1.0), x))
    assert run(looped)(1.0) == 6


@both_ways
def test_rules_that_call_each_other_hold_to_any_order(run: Wrap) -> None:
    sine = frit.custom_vjp(lambda x: frit.sin(frit.stop_gradient(x)))
    cosine = frit.custom_vjp(lambda x: frit.cos(frit.stop_gradient(x)))
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (g * cosine(x),))
    cosine.defvjp(lambda x: (cosine(x), sine(x)), lambda s, g: (-g * s,))
    f: Callable[[Any], Any] = sine
    for order in range(6):
        assert_allclose(run(f)(np.float64(0.3)), np.sin(0.3 + order * np.pi / 2))
        f = frit.grad(f)


def test_a_fixed_point_differentiated_implicitly() -> None:
    @functools.partial(frit.custom_vjp, nondiff_argnums=(0,))
    def fixed_point(f: Callable[..., Any], a: Any, guess: Any) -> Any:
        return frit.while_loop(lambda x: abs(f(a, x) - x) > 1e-12, lambda x: f(a, x), guess)

    def forward(f: Callable[..., Any], a: Any, guess: Any) -> Any:
        x = fixed_point(f, a, guess)
        return x, (a, x)

    def backward(f: Callable[..., Any], residuals: Any, g: Any) -> Any:
        def adjoint(packed: Any, u: Any) -> Any:
            a, x, g = packed
            return g + frit.vjp(lambda x: f(a, x), x)[1](u)[0]

        a, x = residuals
        return frit.vjp(lambda a: f(a, x), a)[1](fixed_point(adjoint, (a, x, g), g))[0], None

    fixed_point.defvjp(forward, backward)

    def root(a: Any) -> Any:
        return fixed_point(lambda a, x: (x + a / x) / 2, a, a)

    a = np.array([1.0, 2.0, 90.0])
    assert_allclose(frit.vmap(frit.grad(frit.grad(root)))(a), -0.25 * a**-1.5, rtol=1e-6)
    assert_allclose(frit.grad(lambda a: frit.vmap(root)(a).sum())(a), 0.5 * a**-0.5, rtol=1e-6)


def test_fwd_runs_only_under_a_derivative_and_trees_pass_through() -> None:
    calls = []
    f = frit.custom_vjp(lambda p, n: {"y": p["a"] * p["b"] * n, "n": n})

    def forward(p: Any, n: Any) -> Any:
        calls.append("fwd")
        return f(p, n), (p["b"], "anything")

    f.defvjp(forward, lambda r, g: ({"a": 10 * g["y"] * r[0], "b": None}, None))
    p = {"b": 3.0, "a": 2.0}
    assert frit.compile(f)(p, 2)["y"] == 12
    assert not calls
    gradient = frit.grad(lambda p: f(p, 2)["y"])(p)
    assert (gradient["a"], gradient["b"], calls) == (30, 0, ["fwd"])


def scaled(factor: Any, backward: Callable[..., Any] = lambda _, g: (g,)) -> Callable[..., Any]:
    f = frit.custom_vjp(lambda x: x * factor)
    f.defvjp(lambda x: (f(x), None), backward)
    return f


def test_a_closure_is_fine_unless_it_is_differentiated_by() -> None:
    slopes = frit.vmap(lambda k: frit.grad(scaled(k, lambda _, g: (-g * k,)))(1.0))
    assert slopes(frit.arange(3.0)).tolist() == [0, -1, -2]
    with pytest.raises(NotImplementedError, match="closes over"):
        frit.grad(lambda k: scaled(k)(2.0))(3.0)


def test_custom_vjp_refuses() -> None:
    x = frit.ones(2)
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        frit.jvp(scaled(2), (x,), (x,))
    with pytest.raises(AttributeError, match="call defvjp"):
        frit.custom_vjp(frit.sin)(x)
    for backward, message in [
        (lambda _, g: g, "tuple like the arguments"),
        (lambda _, g: (g, g), "tuple like the arguments"),
        (lambda _, g: (g[0],), r"gradient 0 is float32\[\], but its argument is float32\[2\]"),
    ]:
        with pytest.raises(TypeError, match=message):
            frit.vjp(scaled(2, backward), x)


def test_a_pullback_differentiated_beyond_its_rules_is_an_error() -> None:
    f = frit.custom_vjp(lambda x: x * x)
    f.defvjp(lambda x: (f(x), x), lambda x, g: (2 * x * f(g),))

    def derivative(order: int) -> Any:
        pullback = frit.vjp(f, 1.0)[1]
        g: Callable[[Any], Any] = lambda c: pullback(c)[0] ** 2  # noqa: E731
        for _ in range(order):
            g = frit.grad(g)
        return g(1.0)

    assert frit.compile(derivative, static_argnums=0)(1) == 128
    with pytest.raises(NotImplementedError, match="more than once"):
        frit.compile(derivative, static_argnums=0)(2)
