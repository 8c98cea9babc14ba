"""optim.minimize and optim.root, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.optimize
from solver_cases import TIGHT, check_derivatives

import frit
from frit.optim import minimize, root


def valley(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("size", [2, 30])
@pytest.mark.parametrize("dtype, atol", [("d", 1e-7), ("f", 1e-4)])
def test_rosenbrocks_valley(size, dtype, atol):
    x0 = np.resize([-1.2, 1], size).astype(dtype)
    found = minimize(valley, x0)
    assert found.success and found.x.dtype == dtype
    np.testing.assert_allclose(found.x, 1, atol=atol)
    theirs = scipy.optimize.minimize(
        valley, x0.astype("d"), method="L-BFGS-B", jac=scipy.optimize.rosen_der
    )
    assert found.steps < 1.5 * theirs.nfev


@pytest.mark.parametrize("dtype", ["d", "f"])
def test_no_scale_or_offset_ends_a_search_early(dtype):
    def search(p):
        return minimize(lambda x: p[0] * valley(x / p[1]) + p[2], np.array([-1.2, 1], dtype) * p[1])

    scales = np.array([[1e-12, 1, 0], [1e12, 1, 0], [1, 1e-9, 0], [1, 1e9, 0], [1, 1, 1e4]], dtype)
    found = frit.vmap(search)(scales)
    assert np.all(found.success)
    np.testing.assert_allclose(found.x / scales[:, 1:2], 1, atol=1e-6 if dtype == "d" else 2e-3)


def test_trees_host_numbers_and_args():
    def f(x, centre):
        return (x["a"] - centre) ** 2 + np.sum((x["b"] - x["a"] * np.arange(3)) ** 2)

    x, success, _ = minimize(f, {"a": 0, "b": np.zeros(3, "f")}, 2.0)
    assert success and x["b"].dtype == np.float32
    np.testing.assert_allclose([x["a"], *x["b"]], [2, 0, 2, 4], atol=1e-4)
    np.testing.assert_allclose(root(lambda x: x * x - 2, 1.0).x, np.sqrt(2), rtol=1e-15)
    np.testing.assert_allclose(root(lambda x: (x[0] + x[1] - 3, x[0] - 1), [0.0, 0.0]).x, [1, 2])


def test_searches_back_away_from_nan():
    starts = np.array([1e-6, 0.5, 300, -1])
    for search in (
        lambda x0: minimize(lambda x: x - 0.01 * np.log(x), x0),
        lambda x0: root(lambda x: np.log(100 * x), x0),
    ):
        found = frit.vmap(search)(starts)
        assert found.success.tolist() == [True, True, True, False]
        np.testing.assert_allclose(found.x, [0.01, 0.01, 0.01, -1], rtol=1e-7)


@pytest.mark.parametrize(
    "search",
    [
        lambda: minimize(lambda x: x, np.float64(1)),
        lambda: minimize(np.sqrt, np.float64(1)),
        lambda: minimize(valley, np.array([-1.2, 1]), max_steps=10),
        lambda: root(lambda x: x * x + 1, np.float64(0.7)),
        lambda: root(lambda x: x * x - 1, np.float64(0)),
        lambda: root(np.exp, np.float64(0), max_steps=50),
    ],
)
def test_what_has_no_answer_is_no_success(search):
    found = search()
    assert not found.success and np.all(np.isfinite(found.x))


def test_hard_roots():
    assert abs(root(np.arctan, np.float64(30)).x) < 1e-15
    assert root(lambda x: x * x, np.float64(0)).success
    steep = root(lambda x: np.exp(50 * (x - 1000)) - 1, np.float32(1001))
    assert steep.success and abs(steep.x - 1000) < 1e-3
    chain = root(lambda x: np.diff(x, 2, prepend=0, append=0) + np.exp(x) / 441, np.zeros(20))
    x = np.asarray(chain.x)
    assert (
        chain.success and np.abs(np.diff(x, 2, prepend=0, append=0) + np.exp(x) / 441).max() < 1e-15
    )


def test_a_fit_backs_away_from_solves_that_fail():
    """u' = k u^2 has a pole within the times if k is over 1."""
    ts = np.linspace(0, 1, 6)

    def loss(k):
        u = frit.ode.solve(lambda u, t, _: k * u * u, np.float64(1), ts, max_steps=300)
        return np.sum((u - 1 / (1 - 0.9 * ts)) ** 2)

    starts = np.linspace(-3, 1.5, 70)
    found = frit.compile(frit.vmap(lambda k: minimize(loss, k)))(starts)
    assert np.array_equal(found.success, starts < 1)
    np.testing.assert_allclose(found.x, np.where(starts < 1, 0.9, starts), rtol=1e-4)


def test_a_check_that_no_unknown_affects_still_fails():
    def loss(k, ts):
        return frit.ode.solve(lambda u, t, _: -k * u, 1.0, ts)[-1] ** 2

    with pytest.raises(ValueError, match="out of order"):
        minimize(loss, 1.0, np.array([0.0, 2, 1]))


def test_implicit_derivatives():
    def roots(p):
        return root(
            lambda x: np.stack([x[0] ** 3 + p[0] * x[1] - p[1], x[1] - np.sin(x[0])]), p * 0 + 1
        ).x

    def minima(p):
        return minimize(
            lambda x, q: np.sum(np.cosh(x - q)) + (x[0] * x[1] - p[0]) ** 2, np.ones(2), p
        ).x

    check_derivatives(roots, [0.5, 2], tolerance=1e-7)
    check_derivatives(minima, [0.5, 2], step=1e-3)


def test_second_derivatives_are_right_and_third_ones_not_finite():
    for cube_root in (
        lambda a: root(lambda x: x**3 - a, np.float64(1)).x,
        lambda a: minimize(lambda x: x**4 / 4 - a * x, np.float64(1)).x,
    ):
        second = frit.grad(frit.grad(cube_root))
        np.testing.assert_allclose(second(np.float64(8)), -2 / 9 / 32, rtol=1e-6)
        np.testing.assert_allclose(frit.hessian(cube_root)(np.float64(8)), -2 / 9 / 32, rtol=1e-6)
        assert not np.isfinite(frit.grad(second)(np.float64(8)))


def test_a_failed_search_harms_no_shared_gradient():
    def total(scale):
        found = frit.vmap(lambda a: root(lambda x: np.sqrt(x * scale) - 2, a))(np.array([1.0, -1]))
        return frit.where(found.success, found.x, 0).sum()

    np.testing.assert_allclose(frit.grad(total)(np.float64(2)), -1)


def test_shooting_and_its_derivative():
    def speed(w):
        def miss(v):
            def spring(u, t, _):
                return np.stack([u[1], -w * w * u[0]])

            return frit.ode.solve(spring, np.stack([0 * v, v]), [0, 1], **TIGHT)[1, 0] - 1

        return root(miss, np.float64(0)).x

    value, slope = frit.value_and_grad(speed)(np.float64(2))
    np.testing.assert_allclose(
        [value, slope], [2 / np.sin(2), (1 - 2 / np.tan(2)) / np.sin(2)], 1e-6
    )


def test_an_objective_with_only_a_custom_gradient():
    @frit.custom_vjp
    def outside(x):
        return frit.pure_callback(np.cosh, x, x)

    outside.defvjp(lambda x: (outside(x), x), lambda x, g: (g * frit.pure_callback(np.sinh, x, x),))
    found = minimize(lambda x: outside(x - 2), np.float64(0))
    assert found.success and abs(found.x - 2) < 1e-8


@pytest.mark.parametrize(
    "search, error, message",
    [
        (lambda: minimize(lambda x: x, np.ones(2)), ValueError, "not a scalar"),
        (lambda: minimize(lambda x: (x, x), 1.0), TypeError, "2 values"),
        (lambda: minimize(lambda x: x > 0, 1.0), TypeError, "not a real float"),
        (lambda: minimize(np.sum, np.arange(2)), TypeError, "unknown 0 is int64"),
        (lambda: minimize(np.sum, {}), ValueError, "no arrays"),
        (lambda: minimize(np.cosh, 1.0, tol=-1), ValueError, "tol is negative"),
        (lambda: minimize(np.cosh, 1.0, max_steps=-1), ValueError, "max_steps"),
        (lambda: root(np.sum, np.ones(2)), ValueError, "1 numbers, but there are 2 unknowns"),
        (lambda: root(None, 1.0), TypeError, "expected a function"),
    ],
)
def test_bad_arguments(search, error, message):
    with pytest.raises(error, match=message):
        search()
