"""Fields that switch with the time, and the precision of time, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf

import frit
from frit.ode import solve

RK4 = {"method": "rk4", "substeps": 3}
both_methods = pytest.mark.parametrize("options", [{}, RK4], ids=["tsit5", "rk4"])
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def integral(rate, ts, dtype=np.float32, **options):
    return solve(lambda u, t, _: rate(t), dtype(0), ts, **options)[-1]


@both_types
@pytest.mark.parametrize("count", [2, 1001])
def test_a_pulse_late_in_a_quiet_solve(dtype, count):
    def field(u, t, _):
        return frit.where((t > 50) & (t < 51), 1, 0) - 0.1 * u

    ts = np.linspace(0, 100, count, dtype=dtype)
    wanted = (
        10 * (1 - np.exp(-0.1 * np.clip(ts - 50, 0, 1))) * np.exp(-0.1 * np.maximum(ts - 51, 0))
    )
    assert_allclose(solve(field, np.float32(0), ts), wanted, rtol=1e-4, atol=1e-6)


@both_types
def test_a_jump_from_zero(dtype):
    u = solve(lambda u, t, _: frit.where(t < 1, 0, 100) - u, np.float32(0), dtype([0, 2]))
    assert_allclose(u[1], 100 * (1 - np.exp(-1)), rtol=2e-5)


TABLE = np.float32([0, 0, 0, 7, 0, 0, 0, 0, 2, 0, 0])
# Each is integrated from 0 to 10.
RATES = {
    "abs": (lambda t: 1.0 * (abs(t - 6) < 0.01), 0.02),
    "square": (lambda t: 1.0 * ((t - 6) ** 2 < 1e-4), 0.02),
    "remainder": (lambda t: 1.0 * (t % 2.5 < 0.01), 0.04),
    "sawtooth": (lambda t: t % 4, 18),
    "floor": (lambda t: frit.floor(t / 3), 12),
    "table": (lambda t: frit.asarray(TABLE)[t.astype(np.int32)], 9),
    "wave": (lambda t: 1.0 * (frit.sin(np.pi * t) > 0.999), 10 * np.arccos(0.999) / np.pi),
    "sign": (lambda t: frit.sign(t - 2), 6),
    "copysign": (lambda t: frit.copysign(1.0, 3 - t), -4),
    "heaviside": (lambda t: np.heaviside(t - 7, 0.5) - np.heaviside(t - 7.01, 0.5), 0.01),
    "ramp": (lambda t: frit.maximum(0.01 - abs(t - 4), 0) * 100, 0.01),
    "interp": (lambda t: np.interp(t, [0, 5, 5.01, 5.02, 10], [0, 0, 3, 0, 0]), 0.03),
    "many": (lambda t: ((t > np.arange(1.0, 9)) & (t <= np.arange(1.0, 9) + 0.01)).sum(), 0.08),
    "cond": (lambda t: frit.cond((t >= 3) & (t <= 3.01), lambda: 2.0, lambda: 0.0), 0.02),
    "start": (lambda t: frit.where(t > 0, 1.0, 50.0), 10),
}


@pytest.mark.parametrize("name", RATES)
def test_switches_are_found_both_ways(name):
    rate, wanted = RATES[name]
    run = frit.compile(lambda ts: integral(rate, ts, np.float64))
    assert_allclose(run(np.array([0.0, 10])), wanted, rtol=1e-5)
    assert_allclose(run(np.array([10.0, 0])), -wanted, rtol=1e-5)


@pytest.mark.parametrize("name", ["abs", "remainder", "table", "interp", "many"])
def test_equal_steps_are_split_at_switches(name):
    rate, wanted = RATES[name]
    assert_allclose(integral(rate, [0, 10], np.float64, **RK4), wanted, rtol=1e-5)


@both_methods
@both_types
def test_the_derivative_by_the_time_of_a_switch(options, dtype):
    def end(when):
        return integral(lambda t: frit.where(t < when, 2, 0.5), dtype([0, 3]), dtype, **options)

    whens = np.array([1, 0.3, 2.99, 4, -1], dtype)
    wanted = [1.5, 1.5, 1.5, 0, 0]
    run = frit.compile(lambda when: (frit.grad(end)(when), frit.jvp(end, (when,), (dtype(1),))[1]))
    assert_allclose([run(when) for when in whens], np.transpose([wanted] * 2), atol=1e-5)
    values, slopes = frit.vmap(frit.value_and_grad(end))(whens)
    assert_allclose(values, 1.5 + 1.5 * np.clip(whens, 0, 3), rtol=1e-5)
    assert_allclose(slopes, wanted, atol=1e-5)
    assert_allclose(frit.grad(lambda w: frit.vmap(end)(w).sum())(whens), wanted, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"method": "rk4", "substeps": 60}], ids=["tsit5", "rk4"])
def test_doses_that_start_and_end_together(options):
    def last(starts, lengths, rates):
        def field(u, t, _):
            return (rates * ((t >= starts) & (t < starts + lengths))).sum() ** 2 - u

        return solve(field, np.float64(0), [0, 6], **options)[-1]

    def closed(starts, lengths, rates):
        ends = starts + lengths
        edges = np.sort(np.concatenate([starts, ends]))
        middles = (edges[1:] + edges[:-1])[:, None] / 2
        levels = (rates * ((middles > starts) & (middles < ends))).sum(1) ** 2
        return levels @ np.diff(np.exp(edges - 6))

    def additive(starts, lengths, rates):
        field = lambda u, t, _: (rates * ((t >= starts) & (t < starts + lengths))).sum() - u  # noqa: E731
        return solve(field, np.float64(0), [0, 6], **options)[-1]

    apart = np.array([1, 1.5, 3.25]), np.array([2, 0.7, 1]), np.array([2.0, 3, 5])
    gradients = frit.grad(last, (0, 1, 2))(*apart)
    for which, i in np.ndindex(3, 3):
        move = 1e-6 * np.outer(np.eye(3)[which], np.eye(3)[i])
        wanted = (closed(*(apart + move)) - closed(*(apart - move))) / 2e-6
        assert_allclose(gradients[which][i], wanted, rtol=1e-4, atol=1e-6)

    starts, lengths, rates = np.array([1.0, 1, 3]), np.array([2.0, 2, 1]), apart[2]
    by_end = rates * np.exp(starts + lengths - 6)
    wanted = [by_end - rates * np.exp(starts - 6), by_end]
    assert_allclose(frit.grad(additive, (0, 1))(starts, lengths, rates), wanted, rtol=1e-4)


def test_derivatives_by_a_period_and_of_second_order():
    def total(p):  # four doses, of which the last is cut short by the end
        return integral(lambda t: t * (t % p[0] < p[1]), [0, 9.5], np.float64)

    by_period = 1 + 2 - 3 * 9
    assert_allclose(frit.grad(total)(np.array([3.0, 1])), [by_period, 1 + 4 + 7], rtol=1e-6)

    def root(c):  # is the square root of c
        return integral(lambda t: 1.0 * (t * t < c), [0, 5], np.float64)

    assert_allclose(frit.grad(frit.grad(root))(np.float64(4)), -1 / 32, rtol=1e-6)

    def ramp(c):
        return integral(lambda t: frit.maximum(t - c, 0), [0, 5], np.float64)

    assert_allclose(frit.grad(frit.grad(ramp))(np.float64(2)), 1, rtol=1e-6)


def hidden(t, start):
    """A pulse that only the body of a loop shows."""
    return frit.fori_loop(
        0, 1, lambda _, s: 1.0 * ((t > start) & (t < start + 0.05)) + s, 0 * start
    )


@both_methods
def test_stops(options):
    def total(start):
        stops = frit.stack([start + 0.05, 99 + start, start])
        return integral(lambda t: t * hidden(t, start), [0, 10], np.float64, stops=stops, **options)

    value, slope = frit.value_and_grad(total)(np.float64(4))
    assert_allclose([value, slope], [0.05 * 4.025, 0.05], rtol=1e-6)


def test_max_step_and_the_times_between_saves():
    rate = lambda t: hidden(t, np.float64(4))  # noqa: E731
    assert_allclose(integral(rate, [0, 10], np.float64, max_step=0.04), 0.05, rtol=1e-3)
    assert_allclose(integral(rate, np.linspace(0, 10, 9001), np.float64), 0.05, rtol=1e-3)


def test_smooth_pulses():
    bell = integral(lambda t: frit.exp(-(((t - 50) / 0.1) ** 2)), [0, 100], np.float64)
    assert_allclose(bell, 0.1 * np.sqrt(np.pi) * erf(500), rtol=1e-4)
    window = integral(lambda t: frit.tanh(50 * (t - 70)) - frit.tanh(50 * (t - 71)), [0, 100])
    assert_allclose(window, 2, rtol=1e-4)
    edge = lambda x: frit.nn.sigmoid(50 * x)  # noqa: E731
    assert_allclose(integral(lambda t: edge(t - 70) - edge(t - 71), [0, 100]), 1, rtol=1e-4)
    product = integral(lambda t: frit.exp(-(t - 50) * (t - 50) * 100), [0, 100])
    assert_allclose(product, 0.1 * np.sqrt(np.pi), rtol=1e-4)


def test_more_knots_than_max_steps():
    values = np.random.default_rng(0).normal(size=301)
    table = lambda t: frit.asarray(values)[(t * 30).astype(np.int32)]  # noqa: E731
    total = integral(table, [0, 10], np.float64, max_steps=20)
    assert_allclose(total, values[:-1].sum() / 30, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"method": "rk4", "substeps": 20}], ids=["tsit5", "rk4"])
@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_time_keeps_its_precision_and_widens_nothing(options, dtype):
    def field(u, t, _):
        rate = -u + (t - 1.7e9)
        assert rate.dtype == np.float32
        return rate

    u = solve(field, np.float32(1), 1_700_000_000 + np.arange(3, dtype=dtype), **options)
    assert u.dtype == np.float32
    assert_allclose(u, 2 * np.exp(-np.arange(3)) + np.arange(3) - 1, rtol=5e-5)


@pytest.mark.parametrize("options", [{}, {"method": "rk4", "substeps": 100}], ids=["tsit5", "rk4"])
def test_the_field_is_never_read_past_the_end(options):
    run = frit.compile(lambda ts: integral(lambda t: frit.sqrt(ts[1] - t), ts, **options))
    for end in np.float32([10, 0.7, 3.3, 9.1]):
        assert_allclose(run(np.float32([0, end])), 2 / 3 * end**1.5, rtol=2e-4)


def test_the_type_of_a_host_number_in_the_state():
    decay = lambda u, t, _: -u  # noqa: E731
    assert solve(decay, 1.0, [0, 1]).dtype == np.float32
    assert solve(decay, 1.0, np.arange(2)).dtype == np.float32
    assert solve(decay, 1.0, np.arange(2.0)).dtype == np.float64
    assert frit.compile(lambda u0: solve(decay, u0, [0, 1]))(1.0).dtype == np.float32
    u = solve(lambda u, t, k: -k * u, 0.1, [0, 1], np.float64(1), rtol=1e-12, atol=0)
    assert_allclose(u, [0.1, 0.1 / np.e], rtol=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_step": 0}, "max_step is not positive"),
        ({"max_step": np.ones(2)}, "max_step must be a scalar"),
        ({"max_step": 1e-6}, "more than max_steps"),
        ({"max_step": 1, "method": "rk4"}, "takes no max_step"),
        ({"stops": [np.nan]}, "a stop is NaN"),
    ],
)
def test_misuse(options, message):
    with pytest.raises(ValueError, match=message):
        solve(lambda u, t, _: -u, 1.0, [0, 1], **options)
