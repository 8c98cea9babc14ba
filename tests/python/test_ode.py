"""The ODE solvers, against closed forms, SciPy and finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import frit
from frit.ode import solve

Function = Callable[..., Any]

TIGHT = {"rtol": 1e-10, "atol": 1e-12}
both_methods = pytest.mark.parametrize(
    "options", [TIGHT, {"method": "rk4", "substeps": 400}], ids=["tsit5", "rk4"]
)


def decay(u: Any, t: Any, rate: Any) -> Any:
    return -rate * u


def riccati(u: Any, t: Any, _: Any) -> Any:
    """From u(0) = 1, u = 1 / (1 + sin t)."""
    return -u * u * frit.cos(t)


def predators(u: Any, t: Any, rates: Any) -> Any:
    prey, hunters = u
    return np.stack(
        [prey * (rates[0] + np.sin(t) - hunters), hunters * (rates[1] * prey - rates[2])]
    )


def from_scipy(f: Function, u0: Any, ts: Any, args: Any) -> np.ndarray:
    solution = solve_ivp(
        lambda t, u: f(u, t, args), (ts[0], ts[-1]), u0, "DOP853", ts, rtol=1e-12, atol=1e-14
    )
    return solution.y.T


def order(errors: Any) -> float:
    """From the errors at a step size and at half of it."""
    return float(np.log2(abs(errors[0] / errors[1])))


def test_rk4_has_order_four() -> None:
    ends = [solve(riccati, 1, np.arange(2.0), method="rk4", substeps=n)[1] for n in (40, 80)]
    assert order(np.array(ends) - 1 / (1 + np.sin(1))) == pytest.approx(4, abs=0.1)


def test_tsit5_has_order_five_and_its_dense_output_four() -> None:
    """The error of one step is of an order more. It shows above rounding in a state near zero."""

    def field(u: Any, t: Any, _: Any) -> Any:
        """The state's own clock takes the place of `t`, which would split the step."""
        return riccati(1 + u[0], u[1], None), 1, 0  # the last array lets the first step be long

    errors = []
    for h in (1 / 64, 1 / 128):
        ts = h * np.array([0, 0.4, 1])
        ours, _, _ = solve(field, (0, 0, 1), ts, rtol=1, atol=1, max_steps=1)
        errors.append(np.asarray(ours) + np.sin(ts) / (1 + np.sin(ts)))
    _, within, at_end = np.transpose(errors)
    assert order(within) == pytest.approx(5, abs=0.3)
    assert order(at_end) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("count", [7, 700])  # few times are saved at once, and many one by one
def test_error_follows_the_tolerance(count: int) -> None:
    run = frit.compile(lambda u0, ts, p, tol: solve(predators, u0, ts, p, rtol=tol, atol=tol))
    u0, rates = np.array([1.0, 2]), np.array([1.5, 1, 3])
    for ts in (np.linspace(0, 6, count), np.linspace(2, -3, count)):
        wanted = from_scipy(predators, u0, ts, rates)
        for tolerance in (1e-4, 1e-7, 1e-10):
            assert_allclose(run(u0, ts, rates, tolerance), wanted, atol=300 * tolerance, rtol=0)
    assert run.stats().compiles == 1


@both_methods
def test_containers_backwards(options: dict[str, Any]) -> None:
    def field(u: Any, t: Any, args: Any) -> Any:
        (x, v), matrix = u["spring"], u["matrix"]
        return {"matrix": matrix * t, "spring": (v, -args["k"] * x), "clock": 1, "none": None}

    u0 = {"spring": (1, 0.0), "clock": 0.1, "matrix": np.eye(2, 3), "none": None}
    ts = np.array([0, -0.3, -2])
    u = solve(field, u0, ts, {"k": 4}, **options)
    assert list(u) == list(u0)
    assert_allclose(u["spring"], [np.cos(2 * ts), -2 * np.sin(2 * ts)], atol=1e-8)
    assert_allclose(u["clock"], 0.1 + ts)
    assert_allclose(u["matrix"], np.exp(ts**2 / 2)[:, None, None] * np.eye(2, 3), rtol=1e-8)


@both_methods
@pytest.mark.parametrize("size", [1, 600])
def test_repeated_times_and_a_single_one(options: dict[str, Any], size: int) -> None:
    run = frit.compile(lambda u0, ts: solve(decay, u0, ts, 1, **options))
    for ts in ([1, 1, 1.5, 1.5, 2, 2], [2, 2, 2, 1, 1, 0], [3] * 6, [3]):
        ts = np.array(ts, float)
        assert_allclose(run(np.ones(size), ts), np.outer(np.exp(ts[0] - ts), np.ones(size)))


@pytest.mark.parametrize(
    ("options", "ts"),
    [
        (TIGHT, np.array([0.1, 0.5, 2])),
        (TIGHT, np.linspace(1, -0.5, 600)),
        ({"method": "rk4", "substeps": 400}, np.array([0.1, -0.5, -1])),
    ],
)
def test_gradients_by_the_state_arguments_and_times(options: dict[str, Any], ts: Any) -> None:
    weights = np.cos(np.arange(2 * len(ts))).reshape(-1, 2)
    point = [np.array([1.0, 2]), ts, np.array([1.5, 1, 3])]
    loss = frit.grad(lambda p: frit.sum(weights * solve(predators, *p, **options)))
    gradients = frit.compile(loss)(point)
    for which, gradient in enumerate(gradients):
        for i in (0, 1, -1):
            sides = []
            for h in (1e-5, -1e-5):
                moved = [x.copy() for x in point]
                moved[which][i] += h
                sides.append(np.sum(weights * from_scipy(predators, *moved)))
            assert_allclose(gradient[i], (sides[0] - sides[1]) / 2e-5, rtol=1e-5, atol=1e-6)


@both_methods
def test_second_derivative_by_a_captured_value(options: dict[str, Any]) -> None:
    def end(rate: Any) -> Any:
        return solve(lambda u, t, _: -rate * u, np.float64(1), [0, 2], **options)[1]

    assert_allclose(frit.grad(frit.grad(end))(np.float64(0.7)), 4 * np.exp(-1.4), rtol=1e-6)


def test_tolerances_that_float32_cannot_meet() -> None:
    u0, ts, rates = np.float32([1, 2]), np.linspace(0, 6, 9), np.float32([1.5, 1, 3])
    run = frit.compile(lambda u0, r, a: solve(predators, u0, ts, rates, rtol=r, atol=a))
    for rtol, atol in [(1e-7, 1e-9), (1e-14, 1e-16), (0.0, 0.0)]:
        u = run(u0, rtol, atol)
        assert u.dtype == np.float32
        assert_allclose(u, from_scipy(predators, u0.astype(float), ts, rates), rtol=5e-5)


def test_a_rejected_step_that_overflows_spoils_nothing() -> None:
    def end(u0: Any) -> Any:  # a long step takes the root of a negative number
        return solve(lambda u, t, _: -20 * frit.sqrt(u) ** 2, u0, [0, 9], rtol=1e-3, atol=1e-6)[1]

    value, slope = frit.value_and_grad(end)(np.float64(1))
    assert abs(value) < 1e-6 and abs(slope) < 1e-6


def test_failures_are_reported() -> None:
    run = frit.compile(lambda u0, ts: solve(lambda u, t, _: u * u + 0 * frit.sqrt(5 - t), u0, ts))
    for u0, ts, message in [
        (1.0, [0, 0.5, 2], "no step is short enough"),  # blows up at 1
        (0.0, [0, 1, 6], "no step is short enough"),  # the field turns NaN
        (0.0, [6, 7, 8], "no step is short enough"),  # and here starts so
        (np.nan, [0, 1, 2], "no step is short enough"),
        (0.0, [0, 2, 1], "out of order"),
        (0.0, [0, 1, np.inf], "not finite"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.*test_ode.py"):
            run(u0, np.array(ts, float))
    assert_allclose(run(1.0, np.array([0, 0.5, 0.75])), [1, 2, 4], rtol=1e-4)
    with pytest.raises(ValueError, match="more than max_steps, 20"):
        solve(decay, 1.0, [0, 1], 1000, max_steps=20)
    with pytest.raises(ValueError, match="not finite"):
        solve(decay, 1.0, np.arange(30), 1000, method="rk4")


def test_a_field_may_hold_control_flow_and_a_loop_a_solve() -> None:
    def field(u: Any, t: Any, _: Any) -> Any:
        cube = frit.fori_loop(0, 3, lambda _, power: power * t, 1)
        return frit.cond(t > 0, lambda: cube, lambda: 0)

    def leg(u: Any, ts: Any) -> Any:
        return solve(field, u, ts, **TIGHT)[-1], None

    legs = np.array([[-1.0, 1], [1, 2]])
    assert_allclose(frit.scan(leg, np.float64(0), legs)[0], 4)
    with frit.disable_compile():
        assert_allclose(frit.scan(leg, np.float64(0), legs)[0], 4)


@both_methods
def test_an_exception_in_the_field_leaves_the_trace_usable(options: dict[str, Any]) -> None:
    def run(u0: Any) -> Any:
        with pytest.raises(IndexError, match="empty list"):
            solve(lambda u, t, rates: frit.sin(u) * rates.pop(), u0, [0, 1], [], **options)
        return solve(decay, u0, [0, 1], 1, **options)[1]

    assert_allclose(frit.compile(run)(np.float64(1)), np.exp(-1))


MISUSES: list[tuple[Function, type[Exception], str]] = [
    (lambda: solve(lambda u, t, _: [u], 1.0, [0, 1]), TypeError, r"its rate is list\(\*\)"),
    (lambda: solve(lambda u, t, _: t, np.ones(2), [0, 1]), ValueError, r"rate is float64\[\]"),
    (lambda: solve(lambda u, t, _: u if t else -u, 1.0, [0, 1]), frit.TracerError, "frit.cond"),
    (lambda: solve(decay, np.arange(2), [0, 1], 1), TypeError, "not a float"),
    (lambda: solve(decay, None, [0, 1], 1), ValueError, "no arrays"),
    (lambda: solve(decay, 1.0, [], 1), ValueError, "not empty"),
    (lambda: solve(decay, 1.0, 2.0, 1), ValueError, "must be a vector"),
    (lambda: solve(decay, 1.0, [0, 1], 1, rtol=-1), ValueError, "negative"),
    (lambda: solve(decay, 1.0, [0, 1], 1, substeps=2), ValueError, "takes no substeps"),
    (lambda: solve(decay, 1.0, [0, 1], 1, method="rk4", atol=1), ValueError, "takes no atol"),
    (lambda: solve(decay, 1.0, [0, 1], 1, method="rk4", substeps=0), ValueError, "positive"),
    (lambda: solve(decay, 1.0, [0, 1], 1, method="euler"), ValueError, "not 'euler'"),
]


@pytest.mark.parametrize(("misuse", "kind", "message"), MISUSES)
def test_misuse(misuse: Function, kind: type[Exception], message: str) -> None:
    with pytest.raises(kind, match=f"{message}.*test_ode.py:{misuse.__code__.co_firstlineno}"):
        misuse()


def test_an_ensemble_whose_members_take_different_steps() -> None:
    ts, scales = np.linspace(0, 2, 5), np.geomspace(0.05, 4, 19)
    starts, rates = np.stack([1 + scales, 2 / (1 + scales)], 1), np.outer(scales, [1.5, 1, 3])
    ours = frit.compile(frit.vmap(lambda u0, p: solve(predators, u0, ts, p, **TIGHT)))
    wanted = [from_scipy(predators, u0, ts, p) for u0, p in zip(starts, rates, strict=True)]
    assert_allclose(ours(starts, rates), wanted, rtol=1e-6, atol=1e-9)


@both_methods
def test_gradients_of_an_ensemble_with_times_of_its_own(options: dict[str, Any]) -> None:
    def end(rate: Any, ts: Any) -> Any:
        return solve(decay, 1, ts, rate, **options)[-1]

    rates, ends = np.array([0.1, 1, 5, 2]), np.array([2.0, 0, 1, -1])
    ts = np.outer(ends, [0, 0.5, 1])
    inside = frit.vmap(frit.grad(end))(rates, ts)
    outside = frit.grad(lambda rates: frit.vmap(end)(rates, ts).sum())(rates)
    assert_allclose([inside, outside], [-ends * np.exp(-rates * ends)] * 2, rtol=1e-7)


def test_one_member_that_fails_fails_the_ensemble() -> None:
    run = frit.compile(frit.vmap(lambda u0: solve(lambda u, t, _: u * u, u0, [0, 2])[1]))
    assert_allclose(run(np.array([-1, 0.25])), [-1 / 3, 0.5], rtol=1e-4)
    with pytest.raises(ValueError, match="no step is short enough"):
        run(np.array([-1.0, 1]))
