"""A solve that fails: as a value, and under debug_nans."""

import numpy as np
import pytest
from solver_cases import ROBERTSON, robertson

import frit
from frit.ode import Status

OPTIONS = {
    "tsit5": {"rtol": 1e-9, "atol": 1e-10},
    "rosenbrock": {"method": "rosenbrock", "rtol": 1e-8},
    "rk4": {"method": "rk4", "substeps": 200},
}
methods = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
TIMES = np.array([0, 0.25, 1])


def grow(start, k, options):
    """start / (1 - k start t), which has a pole."""
    return frit.ode.integrate(lambda u, t, k: k * u * u, start, TIMES, k, **options)


@methods
@pytest.mark.parametrize("members", [5, 100])
def test_a_member_that_diverges_harms_no_other(options, members):
    starts, k = np.resize([0.5, 2.0, -1, np.nan, 0.1], members), np.float64(1)
    is_good = starts < 1
    ensemble = frit.vmap(lambda start, k: grow(start, k, options), (0, None))
    found = frit.compile(ensemble)(starts, k)
    assert np.array_equal(found.success, is_good)
    assert np.array_equal(found.status, np.where(is_good, Status.FINISHED, Status.DIVERGED))
    states = np.asarray(found.states)
    exact = starts[:, None] / (1 - starts[:, None] * TIMES)
    np.testing.assert_allclose(states[is_good], exact[is_good], rtol=1e-6)
    np.testing.assert_allclose(states[1], [2, 4, np.nan], rtol=1e-6)
    np.testing.assert_allclose(found.t_final[:2], [1, 0.5 if "rtol" in options else 0.25], 1e-6)

    def loss(starts, k):
        found = ensemble(starts, k)
        return frit.where(found.success, found.states[:, -1] ** 2, 0).sum()

    by_start, by_k = frit.compile(frit.grad(loss, (0, 1)))(starts, k)
    good = np.where(is_good, starts, 0)
    np.testing.assert_allclose(by_start, 2 * good / (1 - good) ** 3, rtol=1e-5)
    np.testing.assert_allclose(by_k, np.sum(2 * good**3 / (1 - good) ** 3), rtol=1e-5)


@methods
def test_each_members_own_derivatives(options):
    def last(start):
        return grow(start, 1.0, options).states[-1]

    starts = np.array([0.5, 2.0, -1])
    for derive in frit.grad, frit.jacfwd:
        np.testing.assert_allclose(frit.vmap(derive(last))(starts), [4, 0, 0.25], rtol=1e-5)


def test_the_statuses():
    def spring(u, t, _):
        return np.stack([u[1], -u[0]])

    found = frit.ode.integrate(spring, np.ones(2), [0, 1, 1000], max_steps=50)
    assert (found.status, found.steps, found.success) == (Status.MAX_STEPS, 50, False)
    assert 1 < found.t_final < 1000 and np.isnan(found.states[:, 0]).tolist() == [0, 0, 1]
    assert frit.ode.integrate(spring, np.ones(2), [0, 1], max_steps=0).status == Status.MAX_STEPS
    assert frit.ode.integrate(spring, np.ones(2), [3.0]).t_final == 3
    assert frit.ode.integrate(robertson, np.eye(3)[0], [0, 1e3], ROBERTSON).status == Status.STIFF


def test_a_failed_check_is_a_status_too():
    def read(position):
        return frit.ode.integrate(lambda u, t, _: frit.arange(3.0)[position] + 0 * u, 0.0, [0, 1])

    found = frit.vmap(read)(np.array([2, 3]))
    assert found.status.tolist() == [Status.FINISHED, Status.INVALID]
    np.testing.assert_allclose(found.states, [[0, 2], [np.nan, np.nan]], rtol=1e-6)

    @frit.compile
    def both(ts):
        def decay(u, t, _):
            return -u

        return frit.ode.integrate(decay, 1.0, ts).status, frit.ode.solve(decay, 1.0, ts)

    assert frit.ode.integrate(lambda u, t, _: -u, 1.0, [0, 2, 1]).status == Status.INVALID
    with pytest.raises(ValueError, match="out of order"):
        both(np.array([0.0, 2, 1]))


def test_a_derivative_that_runs_out_of_steps_is_nan():
    """The state is at rest, so only its derivative needs steps."""

    def last(rate):
        def field(u, t, _):
            return rate * np.stack([u[1], -u[0]]) + (rate - frit.stop_gradient(rate))

        return frit.ode.integrate(field, np.zeros(2), [0, 1], max_steps=100).states[1, 0]

    for derive in frit.grad, frit.jacfwd:
        found = frit.vmap(derive(last))(np.array([1.0, 1e4]))
        np.testing.assert_allclose(found, [np.sin(1) + 1 - np.cos(1), np.nan], rtol=1e-4)


@methods
@pytest.mark.parametrize("is_nested", [False, True])
def test_debug_nans_names_a_nan_in_the_field(options, is_nested):
    def field(u, t, _):
        return -1 + 0 * np.log(u)

    def solve(start):
        return frit.ode.solve(field, start, [0, 2], **options)[1]

    def twice(start):
        return frit.fori_loop(0, 2, lambda i, u: solve(u), start)

    line = field.__code__.co_firstlineno + 1
    function = frit.compile(twice if is_nested else solve)
    with frit.debug_nans():
        with pytest.raises(FloatingPointError, match=rf"made by log.*failure.py:{line}\)"):
            function(np.float64(1))
        np.testing.assert_allclose(function(np.float64(5)), 1 if is_nested else 3)


def test_debug_nans_ignores_an_attempt_that_is_rejected():
    solve = frit.compile(
        lambda u: frit.ode.solve(lambda u, t, _: -(np.sqrt(u) ** 2), u, [0, 15])[1]
    )
    with frit.debug_nans():
        assert 0 <= solve(np.float64(1)) < 1e-6
