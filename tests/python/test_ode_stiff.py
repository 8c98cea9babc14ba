"""Rosenbrock's method and mass matrices, against SciPy's Radau and closed forms."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from solver_cases import ROBERTSON, TIGHT, check_derivatives, robertson

import frit


def stiff(*arguments, **options):
    return frit.ode.solve(*arguments, method="rosenbrock", **options)


def radau(field, u0, ts, args):
    found = solve_ivp(
        lambda t, u: field(u, t, args), ts[[0, -1]], u0, "Radau", ts, rtol=1e-10, atol=1e-14
    )
    return found.y.T


def van_der_pol(u, t, mu):
    return np.stack([u[1], mu * (1 - u[0] ** 2) * u[1] - u[0]])


def hires(u, t, _):
    bound = 280 * u[5] * u[7]
    return np.stack(
        [
            -1.71 * u[0] + 0.43 * u[1] + 8.32 * u[2] + 0.0007,
            1.71 * u[0] - 8.75 * u[1],
            -10.03 * u[2] + 0.43 * u[3] + 0.035 * u[4],
            8.32 * u[1] + 1.71 * u[2] - 1.12 * u[3],
            -1.745 * u[4] + 0.43 * u[5] + 0.43 * u[6],
            -bound + 0.69 * u[3] + 1.71 * u[4] - 0.43 * u[5] + 0.69 * u[6],
            bound - 1.81 * u[6],
            -bound + 1.81 * u[6],
        ]
    )


DECADES = np.r_[0, np.logspace(-4, 8, 13)]
START = np.array([1.0, 0, 0])


@pytest.mark.parametrize(
    "field, u0, ts, args",
    [
        (robertson, START, DECADES, ROBERTSON),
        (van_der_pol, np.array([2.0, 0]), np.linspace(0, 2000, 9), 1000.0),
        (hires, np.array([1, 0, 0, 0, 0, 0, 0, 0.0057]), np.linspace(0, 321.8122, 9), None),
    ],
    ids=["robertson", "van_der_pol", "hires"],
)
def test_the_classic_problems(field, u0, ts, args):
    found = stiff(field, u0, ts, args, rtol=1e-9, atol=1e-14, max_steps=20000)
    np.testing.assert_allclose(found, radau(field, u0, ts, args), rtol=1e-6, atol=1e-13)


def test_float32_with_the_usual_tolerances():
    ts = np.r_[DECADES, 1e11]
    found = stiff(robertson, START.astype("f"), ts.astype("f"), ROBERTSON.astype("f"))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, radau(robertson, START, ts, ROBERTSON), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("method", ["tsit5", "rosenbrock"])
def test_a_step_has_order_five_and_its_polynomial_four(method):
    """The local errors of u' = -2 t u^2, so one order more. So loose a tolerance takes one step."""

    @frit.compile
    def errors(h):
        ts = np.stack([0.5 + 0 * h, 0.5 + 0.4 * h, 0.5 + h])
        found = frit.ode.integrate(
            lambda u, t, _: np.stack([-2 * u[1] * u[0] ** 2, 1 + 0 * u[1]]),
            np.array([0.8, 0.5]), ts, method=method, rtol=1e9, atol=1e3,
        )  # fmt: skip
        return abs(found.states[1:, 0] - 1 / (1 + ts[1:] ** 2))

    orders = np.log2(np.asarray(errors(np.float64(0.02)) / errors(np.float64(0.01))))
    assert 4.5 < orders[0] < 6.5 and 5.5 < orders[1] < 7


def test_the_polynomial_of_a_stiff_component_meets_the_tolerance():
    ts = np.linspace(0, 10, 301)

    def field(u, t, _):
        return np.stack([1e7 * (np.cos(u[1]) - u[0]) - np.sin(u[1]), 1 + 0 * u[1]])

    found = frit.ode.integrate(field, np.array([1.0, 0]), ts, method="rosenbrock", rtol=1e-6)
    np.testing.assert_allclose(found.states[:, 0], np.cos(ts), atol=5e-6)
    assert found.steps < 200


def test_a_large_tree_of_mixed_types_backward_in_time():
    side = 12
    laplacian = 50 * (np.eye(side, k=1) + np.eye(side, k=-1) - 2 * np.eye(side))
    u0 = {"heat": np.sin(np.arange(side)).reshape(3, 4), "decay": np.float32(2)}

    def field(u, t, _):
        return {"heat": -(laplacian @ u["heat"].reshape(-1)).reshape(3, 4), "decay": u["decay"]}

    found = stiff(field, u0, [1.0, 0.5])
    expected = expm(0.5 * laplacian) @ u0["heat"].ravel()
    np.testing.assert_allclose(found["heat"][1], expected.reshape(3, 4), atol=1e-5)
    assert found["decay"].dtype == np.float32
    np.testing.assert_allclose(found["decay"][1], 2 * np.exp(-0.5), rtol=1e-4)


def test_a_complex_state():
    found = stiff(lambda u, t, _: (-1e4 + 3j) * (u - np.exp(1j * t)) + 1j * np.exp(1j * t),
                  np.complex128(1), [0.0, 2], **TIGHT)  # fmt: skip
    np.testing.assert_allclose(found[1], np.exp(2j), rtol=1e-7)


def test_derivatives_of_robertson():
    def solve(p):
        u0 = np.stack([p[3], 0 * p[3], 0 * p[3]])
        ts = np.array([0, 0.01, 1, 100, 1e4]) * p[4]
        return stiff(robertson, u0, ts, ROBERTSON * p[:3], **TIGHT) * np.array([1, 1e4, 1])

    check_derivatives(solve, np.ones(5), step=1e-3)


def test_derivatives_with_forcing_and_a_switch():
    def solve(p):
        def field(u, t, _):
            return p[0] * 1e3 * (np.sin(p[1] * t) - u) + frit.where(t < p[2], 0.0, 500.0) - u**3

        return stiff(field, np.float64(0), np.array([0, 0.5, 1.001, 2]), **TIGHT, max_steps=20000)

    check_derivatives(solve, [1, 2, 1], step=1e-6, tolerance=1e-4)


def test_a_second_derivative():
    def last(k):
        return stiff(lambda u, t, _: -k * u * u, np.float64(1), [0.0, 1], **TIGHT)[1]

    np.testing.assert_allclose(frit.grad(frit.grad(last))(np.float64(3)), 2 / 4**3, rtol=1e-6)


def test_the_jacobian_is_the_formulas_whatever_its_gradient():
    @frit.custom_vjp
    def fast(u):
        return -1e6 * u

    fast.defvjp(lambda u: (fast(u), None), lambda _, g: (-1e6 * g,))
    for decay in fast, lambda u: -1e6 * frit.stop_gradient(u):
        found = frit.ode.integrate(
            lambda u, t, _, f=decay: f(u - np.cos(t)), np.float64(1), [0.0, 3], method="rosenbrock"
        )
        assert found.steps < 100 and abs(found.states[1] - np.cos(3)) < 1e-5


def test_an_ensemble_and_its_gradients():
    rates = ROBERTSON * np.random.default_rng(0).uniform(0.5, 2, (70, 3))
    ts = np.array([0, 1, 1e3])

    def last(k):
        return stiff(robertson, START, ts, k, rtol=1e-8, atol=1e-12)[-1, 0]

    values, gradients = frit.compile(frit.vmap(frit.value_and_grad(last)))(rates)
    for i in 0, 69:
        np.testing.assert_allclose(values[i], radau(robertson, START, ts, rates[i])[-1, 0], 1e-6)
        ends = [radau(robertson, START, ts, rates[i] * [s, 1, 1])[-1, 0] for s in (1.001, 0.999)]
        slope = (ends[0] - ends[1]) / (0.002 * rates[i, 0])
        np.testing.assert_allclose(gradients[i, 0], slope, rtol=1e-4)


def test_tsit5_says_that_a_problem_looks_stiff():
    with pytest.raises(ValueError, match=r"max_steps, 4096.*stiff.*rosenbrock"):
        frit.ode.solve(robertson, START, [0, 1e3], ROBERTSON)
    with pytest.raises(ValueError, match="max_steps, 4096") as caught:
        frit.ode.solve(van_der_pol, np.array([2.0, 0]), [0, 1e5], 0.1)
    assert "looks stiff" not in str(caught.value)


def conserved(u, t, k):
    return np.concatenate([robertson(u, t, k)[:2], (u.sum() - 1)[None]])


@pytest.mark.parametrize("dtype, rtol, atol", [("d", 1e-8, 1e-12), ("f", 1e-4, 1e-6)])
def test_a_singular_mass_matrix(dtype, rtol, atol):
    """The first state is not consistent, and the equations are mixed so that none is algebraic."""
    mixing = np.array([[1, 2, 0], [0, 1, 0], [1, 0, 3]], dtype)
    found = stiff(
        lambda u, t, k: mixing @ conserved(u, t, k), np.array([1, 0, 0.3], dtype), DECADES[:10],
        ROBERTSON.astype(dtype), mass_matrix=mixing @ np.diag([1, 1, 0]), rtol=rtol, atol=atol,
    )  # fmt: skip
    expected = radau(robertson, START, DECADES[:10], ROBERTSON)
    np.testing.assert_allclose(found, expected, rtol=30 * rtol, atol=30 * atol)


def test_a_regular_mass_matrix_with_uneven_rows():
    mass, matrix = np.array([[2e-20, 1e-20], [0, 1]]), np.array([[-1e-20, 0], [1, -3]])
    ts = np.array([0, 0.3, 1])
    found = stiff(lambda u, t, _: matrix @ u, np.ones(2), ts, mass_matrix=mass, **TIGHT)
    expected = [expm(t * np.linalg.solve(mass, matrix)).sum(1) for t in ts]
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_derivatives_through_a_constraint_that_switches():
    def solve(p):
        def field(u, t, _):
            level = frit.where(t < p[0], 1.0, 3.0) + np.sin(t)
            return np.stack([u[1] - u[0], u[1] ** 3 + p[1] * u[1] - level * u[0]])

        mass = np.diag(np.array([1.0, 0])) * p[2]
        ts = np.array([0, 0.5, 1.01, 2]) + 0.1 * p[4]
        return stiff(field, np.stack([p[3], 0 * p[3]]), ts, mass_matrix=mass, **TIGHT)

    check_derivatives(solve, [1, 2, 1.5, 1, 0.2], step=1e-4)


def test_the_slope_of_a_solve_of_no_length():
    def last(end):
        return stiff(
            lambda u, t, _: np.stack([-u[0], u[1] - 3 * u[0] - 5 * t]), np.array([1.0, 3]),
            np.stack([0 * end, end]), mass_matrix=np.diag([2.0, 0]),
        )[1]  # fmt: skip

    np.testing.assert_allclose(frit.jacrev(last)(np.float64(0)), [-0.5, 3.5])


def test_bad_mass_matrices():
    def decay(u, t, _):
        return -u

    with pytest.raises(ValueError, match="each of the state's 2 elements"):
        stiff(decay, np.ones(2), [0, 1], mass_matrix=np.eye(3))
    with pytest.raises(ValueError, match="takes no mass_matrix"):
        frit.ode.solve(decay, np.ones(2), [0, 1], mass_matrix=np.eye(2))
    with pytest.raises(TypeError, match="real state"):
        stiff(decay, np.ones(2, complex), [0, 1], mass_matrix=np.eye(2))
    for constraint in lambda u: u[1] ** 2 + 1, lambda u: u[0] - 2:
        with pytest.raises(ValueError, match="no solution near the state, or an index over 1"):
            stiff(lambda u, t, _, g=constraint: np.stack([u[1], g(u)]), np.ones(2), [0, 1],
                  mass_matrix=np.diag([1.0, 0]))  # fmt: skip
