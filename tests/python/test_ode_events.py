"""Events, against closed forms."""

import numpy as np
import pytest
from solver_cases import METHODS, TIGHT, check_derivatives

import frit
from frit.ode import Event, Status

methods = pytest.mark.parametrize("method", METHODS)
GRAVITY = 9.8


def fall(u, t, _):
    return np.stack([u[1], -GRAVITY + 0 * u[1]])


def height(u, t, _):
    return u[0]


def bounce(u, t, kept):
    return np.stack([u[0], -kept * u[1]])


def bouncing(ts, start, kept):
    """The heights of a ball that is dropped."""
    speed = np.sqrt(2 * GRAVITY * start)
    heights, launch = [], -speed / GRAVITY
    for t in ts:
        while t > launch + 2 * speed / GRAVITY:
            launch, speed = launch + 2 * speed / GRAVITY, kept * speed
        heights.append((t - launch) * (speed - GRAVITY * (t - launch) / 2))
    return np.array(heights)


@methods
@pytest.mark.parametrize("direction", [0, -1])
@pytest.mark.parametrize("dtype, atol, times", [("d", 1e-10, 7), ("f", 5e-3, 700)])
def test_a_bouncing_ball(method, direction, dtype, atol, times):
    ts = np.linspace(0, 12, times)
    found = frit.ode.solve(
        fall, np.array([10, 0], dtype), ts.astype(dtype), 0.8, method=method,
        events=Event(height, bounce, direction),
    )  # fmt: skip
    np.testing.assert_allclose(found[:, 0], bouncing(ts, 10, 0.8), atol=atol)


@methods
@pytest.mark.parametrize("direction", [0, -1])
@pytest.mark.parametrize("dtype", ["d", "f"])
def test_a_ball_that_comes_to_rest_never_falls_through(method, direction, dtype):
    kept = np.linspace(0, 0.9, 100, dtype=dtype)

    def drop(kept):
        return frit.ode.integrate(
            fall, np.array([1, 0], dtype), np.array([0, 20], dtype), kept, method=method,
            events=[Event(height, bounce, direction)], max_events=500,
        )  # fmt: skip

    found = frit.vmap(drop)(kept)
    assert np.all(np.asarray(found.status) == Status.MAX_EVENTS)
    at_rest = np.sqrt(2 / GRAVITY) * (1 + kept) / (1 - kept)
    np.testing.assert_allclose(found.t_final, at_rest, rtol=1e-3)


def test_too_many_events_are_an_error():
    def solve(most):
        events = Event(height, bounce)
        return frit.ode.solve(
            fall, np.array([10.0, 0]), [0, 7], 0.8, events=events, max_events=most
        )

    np.testing.assert_allclose(solve(3)[1, 0], bouncing([7], 10, 0.8)[0])
    with pytest.raises(ValueError, match="more than max_events, 2"):
        solve(2)


@methods
def test_derivatives_pass_through_the_bounces(method):
    def solve(p):
        def field(u, t, _):
            return np.stack([u[1], -p[2] - 0.1 * u[1] * np.sqrt(1 + u[1] ** 2)])

        floor = Event(
            lambda u, t, _: u[0] - p[3] * np.sin(t), lambda u, t, k: bounce(u, t, k + 0.01 * t)
        )
        ts = np.array([0, 1, 2.5, 3]) + p[4]
        return frit.ode.solve(
            field, np.stack([p[0], 0 * p[0]]), ts, p[1], method=method, events=floor, **TIGHT
        )

    check_derivatives(solve, [5, 0.9, 9.8, 0.1, 0.2], step=1e-4)


@methods
def test_an_event_ends_the_solve(method):
    def drop(start):
        u0, ts = np.stack([start, 0 * start]), np.array([0.0, 1, 5, 6])
        return frit.ode.integrate(fall, u0, ts, method=method, events=Event(height))

    start = np.float64(10)
    found, landing = drop(start), np.sqrt(20 / GRAVITY)
    assert found.success and found.status == Status.EVENT
    np.testing.assert_allclose(found.t_final, landing)
    expected = [[10, 0], [10 - GRAVITY / 2, -GRAVITY]] + 2 * [[0, -GRAVITY * landing]]
    np.testing.assert_allclose(found.states, expected, atol=1e-10)
    slope = frit.grad(lambda start: drop(start).t_final)
    np.testing.assert_allclose(slope(start), landing / 20)
    speed = frit.grad(lambda start: drop(start).states[-1, 1])
    np.testing.assert_allclose(speed(start), -GRAVITY * landing / 20)
    if method == "tsit5":
        np.testing.assert_allclose(frit.grad(slope)(start), -landing / 400)


@pytest.mark.parametrize("dtype, end", [("f", 1e12), ("d", 1e30)])
def test_a_far_end_blurs_no_event(dtype, end):
    half = Event(lambda u, t, _: u - 0.5)
    found = frit.ode.integrate(lambda u, t, _: -u, 1.0, np.array([0, end], dtype), events=half)
    np.testing.assert_allclose(found.t_final, np.log(2), rtol=1e-5)


@pytest.mark.parametrize("direction, sign", [(1, -1), (0, -1), (-1, 1)])
def test_two_zeros_within_one_step(direction, sign):
    """A throw that only just passes a height."""
    top = 20**2 / (2 * GRAVITY)
    event = Event(lambda u, t, _: u[0] - (top - 1e-6), direction=direction)
    found = frit.ode.integrate(fall, np.array([0.0, 20]), [0, 100], events=event)
    np.testing.assert_allclose(found.t_final, 20 / GRAVITY + sign * np.sqrt(2e-6 / GRAVITY), 1e-9)
    missed = Event(lambda u, t, _: u[0] - (top + 1e-6), direction=direction)
    assert frit.ode.integrate(fall, np.array([0.0, 20]), [0, 100], events=missed).t_final == 100


@pytest.mark.parametrize("end", [100.5, -100.5])
@pytest.mark.parametrize("direction, count", [(0, 100), (1, 50), (-1, 50)])
def test_a_state_at_rest_misses_no_event(end, direction, count):
    tick = Event(lambda u, t, _: np.sin(np.pi * t), lambda u, t, _: u + 1, direction)
    found = frit.ode.solve(lambda u, t, _: 0 * u, np.float64(0), [0, end], events=tick)
    assert found[1] == count


@pytest.mark.parametrize("times", [5, 1201])
@pytest.mark.parametrize("stops", [None, [12.0]])
def test_doses_come_in_order_and_after_the_output_at_their_time(times, stops):
    ts = np.arange(times) * 24 / (times - 1)
    events = [
        Event(lambda u, t, _: t - 12, lambda u, t, _: u + 1),
        Event(lambda u, t, _: t - 12, lambda u, t, _: u * 3),
        Event(lambda u, t, _: t - 24, lambda u, t, _: u * 7),
    ]
    found = frit.ode.solve(
        lambda u, t, _: -0.1 * u, np.float64(1), ts, events=events, stops=stops, **TIGHT
    )
    expected = np.where(ts <= 12, 1, 3 + 3 * np.exp(1.2)) * np.exp(-0.1 * ts)
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_two_balls_that_land_a_rounding_apart():
    def field(u, t, _):
        return [fall(ball, t, None) for ball in u]

    def lands(i):
        return Event(
            lambda u, t, _: u[i][0],
            lambda u, t, _: [bounce(b, t, 0.8) if j == i else b for j, b in enumerate(u)],
        )

    def last(gap):
        u0 = [np.array([10.0, 0]), np.stack([10 + gap, 0 * gap])]
        return np.stack(frit.ode.solve(field, u0, [0, 11], events=[lands(0), lands(1)]))[:, 1, 0]

    found = frit.vmap(last)(np.arange(-20, 20) * 2e-15)
    np.testing.assert_allclose(found, bouncing([11], 10, 0.8)[0], atol=1e-9)


def test_an_ensemble_has_events_of_its_own():
    starts, kept = np.linspace(3, 10, 70), np.float64(0.9)

    def last(start, kept):
        u0 = np.stack([start, 0 * start])
        return frit.ode.solve(fall, u0, [0, 6], kept, events=Event(height, bounce))[1, 0]

    def exact(kept):
        return np.array([bouncing([6], start, kept)[0] for start in starts])

    members = frit.vmap(last, (0, None))
    np.testing.assert_allclose(members(starts, kept), exact(kept), atol=1e-9)
    slopes = (exact(kept + 1e-7) - exact(kept - 1e-7)) / 2e-7
    np.testing.assert_allclose(
        frit.grad(lambda k: members(starts, k).sum())(kept), slopes.sum(), 1e-6
    )
    np.testing.assert_allclose(frit.vmap(frit.grad(last, 1), (0, None))(starts, kept), slopes, 1e-5)


def test_an_affect_is_followed_by_the_constraint():
    """u' = -v with v = u^2, and u doubles when v falls to 1/4."""

    def solve(p):
        return frit.ode.solve(
            lambda u, t, _: np.stack([-u[1], u[1] - p[0] * u[0] ** 2]), np.array([1.0, 0]),
            [0, 0.5, 1.5], method="rosenbrock", mass_matrix=np.diag([1.0, 0]), **TIGHT,
            events=Event(lambda u, t, _: u[1] - 0.25, lambda u, t, _: u * np.stack([p[1], 1])),
        )  # fmt: skip

    expected = [[1, 1], [2 / 3, 4 / 9], [2 / 3, 4 / 9]]
    np.testing.assert_allclose(solve(np.array([1.0, 2])), expected, rtol=1e-7)
    check_derivatives(solve, [1, 2], step=1e-4)


def test_a_complex_state():
    event = Event(lambda u, t, _: u.real, lambda u, t, _: 2 * u, -1)
    found = frit.ode.solve(lambda u, t, _: 1j * u, np.complex128(1), [0, 8], events=event, **TIGHT)
    np.testing.assert_allclose(found[1], 4 * np.exp(8j), rtol=1e-7)


def test_an_affect_runs_only_at_its_events(capfd):
    def announce(u, t, kept):
        frit.debug.print("bounce")
        return bounce(u, t, kept)

    def last(kept):
        return frit.ode.solve(
            fall, np.array([10.0, 0]), [0, 7], kept, events=Event(height, announce)
        )[1, 0]

    frit.value_and_grad(last)(0.8)
    assert capfd.readouterr().out == 3 * "bounce\n"


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"events": height}, TypeError, "frit.ode.Event, not function"),
        ({"events": Event(height, direction=2)}, ValueError, "direction"),
        ({"events": Event(lambda u, t, _: u)}, TypeError, r"event 0 is float64\[2\]"),
        ({"events": Event(lambda u, t, _: u[0] < 0)}, TypeError, "event 0 is bool"),
        ({"events": Event(height, height)}, ValueError, "its new value is float64"),
        ({"events": Event(height, 3)}, TypeError, "expected a function"),
        ({"events": Event(height, lambda u, t, _: 1 / 0)}, ZeroDivisionError, "division"),
        ({"events": Event(height), "method": "rk4"}, ValueError, "takes no events"),
        ({"events": Event(height), "max_events": -1}, ValueError, "max_events"),
    ],
)
def test_bad_events(options, error, message):
    with pytest.raises(error, match=message):
        frit.ode.solve(fall, np.ones(2), [0, 1], **options)
