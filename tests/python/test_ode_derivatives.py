"""The derivatives of an adaptive solve meet its tolerance, however little the state moves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import frit
from frit.ode import solve

precisions = pytest.mark.parametrize(
    ("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-10)], ids=["float32", "float64"]
)


def forward(f):
    return lambda x: frit.jvp(f, (x,), (frit.ones_like(x),))[1]


both_modes = pytest.mark.parametrize("derive", [frit.grad, forward], ids=["reverse", "forward"])


def relax(a, u0=1.0, end=10, **options):
    u0 = frit.full_like(a, u0)
    return solve(lambda u, t, a: a - 5 * u, u0, [0, end], a, **options)[-1]


@precisions
@both_modes
def test_at_an_equilibrium_and_after_settling(derive, dtype, rtol):
    run = frit.compile(
        lambda a, u0, end: derive(lambda a: relax(a, u0, end, rtol=rtol, atol=rtol / 100))(a)
    )
    for u0, end in [(1, 10), (1, 0.3), (3, 10), (3, 200), (1 + 1e-6, 30)]:
        wanted = (1 - np.exp(-5 * end)) / 5
        assert_allclose(run(dtype(5), dtype(u0), dtype(end)), wanted, rtol=10 * rtol)


@precisions
def test_a_pendulum_at_rest(dtype, rtol):
    def angle(u0):
        field = lambda u, t, _: frit.stack([u[1], -frit.sin(u[0])])  # noqa: E731
        return solve(field, u0, [0, 10], rtol=rtol, atol=rtol / 100)[-1, 0]

    wanted = [np.cos(10), np.sin(10)]
    assert_allclose(frit.grad(angle)(np.zeros(2, dtype)), wanted, atol=20 * rtol)
    for size in (1e-20, 1, 1e20):
        change = frit.jvp(angle, (np.zeros(2, dtype),), (np.array([0, size], dtype),))[1]
        assert_allclose(change / size, wanted[1], atol=20 * rtol)


def test_a_network_whose_last_layer_is_zero():
    def end(last):
        def field(u, t, _):
            return frit.tanh(first @ u + frit.sin(9 * t)) @ last - 3 * (u - u0)

        return solve(field, u0, np.float32([0, 4]))[-1].sum()

    rng = np.random.default_rng(0)
    first, u0 = rng.normal(size=(8, 2)).astype(np.float32), np.float32([0.5, -1])
    hidden = lambda t, s: np.tanh(first @ u0 + np.sin(9 * t)) - 3 * s  # noqa: E731
    wanted = solve_ivp(hidden, (0, 4), np.zeros(8), rtol=1e-10, atol=1e-12).y[:, -1]
    gradient = frit.compile(frit.grad(end))(np.zeros((8, 2), np.float32))
    assert_allclose(gradient, np.stack([wanted] * 2, 1), atol=2e-5)


def test_parameters_that_cancel_or_differ_in_scale():
    def end(p):
        def field(u, t, _):
            return 1e6 * p[0] + (p[1] - p[2]) * frit.sin(30 * t) - u

        return solve(field, np.float32(0), np.float32([0, 5]))[-1]

    wave = (np.sin(150) - 30 * np.cos(150) + 30 * np.exp(-5)) / 901
    gradient = frit.compile(frit.grad(end))(np.zeros(3, np.float32))
    assert_allclose(gradient, [1e6 * (1 - np.exp(-5)), wave, -wave], rtol=1e-5, atol=2e-5)


@precisions
@both_modes
def test_a_derivative_that_settles_before_the_state(derive, dtype, rtol):
    """A spring keeps the steps short until the other derivative is exactly at rest."""

    def end(a):
        def field(u, t, _):
            return frit.stack([a - 5 * u[0], 20 * u[2], -20 * u[1] - u[2]])

        return solve(field, np.array([1, 1, 0], dtype), [0, 400], max_steps=40_000, **limits)[-1, 0]

    limits = {"rtol": rtol, "atol": 1e-6}
    assert_allclose(frit.compile(derive(end))(dtype(5)), 0.2, rtol=5e-5)


@both_modes
def test_an_absolute_tolerance_for_a_large_state(derive):
    assert_allclose(derive(lambda a: relax(a, 1e6, atol=10))(np.float32(5e6)), 0.2, atol=2e-4)


def test_a_strong_force_on_a_spring_at_rest():
    def end(p):
        field = lambda u, t, _: frit.stack([u[1], 1e4 * p[0] - p[1] * u[0] - u[1]])  # noqa: E731
        return solve(field, np.float32([0, 0]), np.float32([0, 200]))[-1, 0]

    assert_allclose(frit.grad(end)(np.float32([0, 3])), [1e4 / 3, 0], rtol=1e-4)


def test_a_fast_mode_that_nothing_excites():
    def end(a):
        field = lambda u, t, _: frit.stack([a + 0 * u[1], -300 * u[1] + a * u[1]])  # noqa: E731
        return solve(field, np.zeros(2, np.float32), [0, 20])[-1].sum()

    assert_allclose(frit.grad(end)(np.float32(0)), 20, rtol=1e-5)


@pytest.mark.parametrize("outer", [frit.grad, forward])
@both_modes
def test_second_derivatives_where_the_first_is_zero(outer, derive):
    def end(a):
        field = lambda u, t, _: a * a * frit.cos(u[1]) - 5 * u[0]  # noqa: E731
        state = frit.zeros(2, dtype=a.dtype)
        return solve(lambda u, t, _: frit.stack([field(u, t, _), 7 + 0 * a]), state, [0, 3])[-1, 0]

    wanted = 2 * (5 * np.cos(21) + 7 * np.sin(21) - 5 * np.exp(-15)) / 74
    assert_allclose(frit.compile(outer(derive(end)))(np.float64(0)), wanted, rtol=1e-4)


def test_a_third_derivative():
    def end(k):
        return solve(lambda u, t, _: k**3 - 5 * u, np.float64(0), [0, 10])[-1]

    assert_allclose(frit.grad(frit.grad(frit.grad(end)))(np.float64(0)), 1.2, rtol=1e-4)


@both_modes
def test_under_vmap_and_inside_loops(derive):
    rates = np.float32([5, 5.001, 0, 40])
    inside = frit.vmap(derive(relax))(rates)
    outside = derive(lambda a: frit.vmap(relax)(a).sum())(rates)
    assert_allclose(inside, 0.2, rtol=1e-4)
    assert_allclose(outside.sum(), 0.8, rtol=1e-4)

    def legs(a):
        leg = lambda _, u: solve(lambda u, t, _: a - 5 * u, u, [0, 6])[-1]  # noqa: E731
        return frit.cond(a > 0, lambda: frit.fori_loop(0, 3, leg, frit.ones_like(a)), lambda: a)

    assert_allclose(derive(legs)(np.float32(5)), 0.2, rtol=1e-4)
    assert_allclose(derive(frit.checkpoint(relax))(np.float32(5)), 0.2, rtol=1e-4)


def test_a_second_derivative_of_an_ensemble():
    def total(a):
        return frit.vmap(lambda k: relax(k * (5 + a * a)))(np.array([1.0, 2])).sum()

    assert_allclose(frit.grad(frit.grad(total))(np.float64(0)), 1.2, rtol=1e-4)
    each = lambda a: frit.vmap(frit.grad(lambda b: relax(5 + b * b)))(a).sum()  # noqa: E731
    assert_allclose(frit.grad(each)(np.zeros(3)), 0.4, rtol=1e-4)


def test_a_field_with_a_custom_gradient():
    @frit.custom_vjp
    def rate(a, u):
        return a - 5 * u

    rate.defvjp(lambda a, u: (a - 5 * u, None), lambda _, g: (2 * g, -5 * g))

    def end(a):
        return solve(lambda u, t, _: rate(a, u), np.float32(1), [0, 10])[-1]

    assert_allclose(frit.grad(end)(np.float32(5)), 0.4, rtol=1e-4)
    total = frit.grad(lambda a: frit.vmap(end)(a).sum())
    assert_allclose(total(np.float32([5, 5, 6])), 0.4, rtol=1e-4)


def test_the_value_is_the_same_with_a_gradient():
    end = lambda a: relax(a, 3.0, 1)  # noqa: E731
    a = np.float32(2)
    assert frit.compile(frit.value_and_grad(end))(a)[0] == frit.compile(end)(a)


@both_modes
def test_a_derivative_that_runs_out_of_steps(derive):
    def end(a):
        return relax(a, 1.0, 1000, max_steps=50)

    assert end(np.float32(5)) == 1
    for f in (end, lambda a: frit.fori_loop(0, 2, lambda _, s: s + end(a), frit.zeros_like(a))):
        with pytest.raises(ValueError, match="derivative of the solve needs more than max_steps"):
            derive(f)(np.float32(5))


def test_the_slope_by_a_time_that_equals_the_first():
    def last(ts):
        return solve(lambda u, t, _: -3 * u, np.float32(1.5), ts)[1]

    assert_allclose(frit.grad(last)(np.float32([2, 2])), [4.5, -4.5])
    assert_allclose(frit.grad(last)(np.float32([2, 2, 3])), [4.5, -4.5, 0])


@precisions
@both_modes
def test_a_jump_with_the_state(derive, dtype, rtol):
    """The rate is 2 up to a level, and then 0.5."""

    def end(u0, level):
        field = lambda u, t, _: frit.where(u < level, 2, 0.5)  # noqa: E731
        return solve(field, u0, [0, 3], rtol=rtol, atol=rtol / 100)[-1]

    zero, one = dtype(0), dtype(1)
    assert_allclose(derive(lambda u0: end(u0, one))(zero), 0.25, rtol=10 * rtol)
    by_level = frit.vmap(derive(lambda level: end(zero, level)))(np.array([1, 4, 7], dtype))
    assert_allclose(by_level, [0.75, 0.75, 0], rtol=10 * rtol)


def test_jumps_of_several_elements_at_once():
    def total(u0, low):
        field = lambda u, t, _: frit.where(u < 1, low, 0.5) ** 2  # noqa: E731
        return solve(field, u0, [0, 3], rtol=1e-11, atol=1e-12)[-1] @ np.array([1.0, 2, 3])

    u0, low = np.array([0, 0, 0.5]), np.array([1.0, 1, 2])
    by_start, by_rate = frit.grad(total, (0, 1))(u0, low)
    assert_allclose(by_start, [1, 2, 3] * (0.25 / low**2), rtol=1e-6)
    assert_allclose(by_rate, [1, 2, 3] * (0.5 * (1 - u0) / low**3), rtol=1e-6)


FIELDS_WITH_SWITCHES = {
    "friction": lambda u, t, p: np.stack([u[1], -4 * u[0] - p * np.sign(u[1])]),
    "stairs": lambda u, t, p: np.stack([p + np.floor(u[0]) / 4, u[0] % 0.7]),
    "moving": lambda u, t, p: np.stack([np.where(u[0] > 3 - t * p, 0.2, 1 + p), np.cos(u[0])]),
    "continuous": lambda u, t, p: np.stack(
        [u[1], -np.where(u[0] > 0, u[0], np.expm1(9 * p * u[0]))]
    ),
    "wrapped": lambda u, t, p: np.stack([3 + p + 0 * u[0], np.sin(u[0] % (2 * np.pi))]),
}


@pytest.mark.parametrize("name", FIELDS_WITH_SWITCHES)
def test_switches_in_the_state_against_differences(name):
    field, u0 = FIELDS_WITH_SWITCHES[name], np.array([1.5, 0.5])

    def from_scipy(p):
        return solve_ivp(lambda t, u: field(u, t, p), (0, 3), u0, rtol=1e-12, atol=1e-12).y[:, -1]

    wanted = (from_scipy(0.3001) - from_scipy(0.2999)).sum() / 2e-4
    end = lambda p: solve(field, u0, [0, 3], p, rtol=1e-8, atol=1e-9)[-1].sum()  # noqa: E731
    assert_allclose(
        [frit.grad(end)(np.float64(0.3)), forward(end)(np.float64(0.3))], wanted, rtol=1e-5
    )


SIZE = 4


def family_member(seed):
    """Stable and oscillating modes. By the seed, at rest, near it, or far away."""
    rng = np.random.default_rng(seed)
    spin = rng.normal(size=(SIZE, SIZE)) * rng.uniform(0, 4)
    matrix = spin - spin.T - np.diag(10 ** rng.uniform(-1, 1.3, SIZE))
    away = [0, 1e-7, 1][seed % 3]
    return matrix, away * rng.normal(size=SIZE), away * rng.normal(size=SIZE), rng.uniform(1, 12)


def family_field(u, t, matrix, force):
    return matrix @ np.tanh(u) + force * np.cos(3 * t)


def sensitivities(matrix, force, u0, end):
    """Of the last state by the first and by the force, from the variational equations."""

    def field(t, y):
        u, s = y[:SIZE], y[SIZE:].reshape(SIZE, 2 * SIZE)
        push = np.hstack([np.zeros((SIZE, SIZE)), np.cos(3 * t) * np.eye(SIZE)])
        change = (matrix / np.cosh(u) ** 2) @ s + push
        return np.concatenate([family_field(u, t, matrix, force), change.ravel()])

    y0 = np.concatenate([u0, np.eye(SIZE, 2 * SIZE).ravel()])
    y = solve_ivp(field, (0, end), y0, "DOP853", rtol=1e-12, atol=1e-13).y[:, -1]
    return y[SIZE:].reshape(SIZE, 2 * SIZE)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-8)])
def test_a_seeded_family_against_scipy(dtype, rtol):
    @frit.compile
    def derivatives(matrix, x, ts, weights, direction):
        def last(x):
            field = lambda u, t, _: family_field(u, t, matrix, x[SIZE:])  # noqa: E731
            return solve(field, x[:SIZE], ts, rtol=rtol, atol=rtol / 100)[-1]

        return frit.grad(lambda x: weights @ last(x))(x), frit.jvp(last, (x,), (direction,))[1]

    weights, direction = np.cos(np.arange(SIZE)), np.sin(1 + np.arange(2 * SIZE))
    for seed in range(24):
        matrix, force, u0, end = (np.asarray(x, dtype) for x in family_member(seed))
        wanted = sensitivities(*(x.astype(float) for x in (matrix, force, u0, end)))
        if not u0.any():
            assert_allclose(wanted[:, :SIZE], expm(matrix.astype(float) * end), atol=1e-9)
        arguments = matrix, np.concatenate([u0, force]), [0, end], weights, direction
        gradient, change = derivatives(*(np.asarray(x, dtype) for x in arguments))
        bound = 20 * rtol * np.abs(wanted).max()
        assert_allclose(gradient, weights @ wanted, atol=bound, rtol=0, err_msg=f"seed {seed}")
        assert_allclose(change, wanted @ direction, atol=bound, rtol=0, err_msg=f"seed {seed}")
