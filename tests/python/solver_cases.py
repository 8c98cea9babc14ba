"""What the tests of solvers share."""

import numpy as np

import frit

TIGHT = {"rtol": 1e-9, "atol": 1e-12}
METHODS = ["tsit5", "rosenbrock"]


def central_differences(f, x, step=1e-5):
    """The Jacobian, with the axes of `x` last."""
    columns = [
        (np.asarray(f(x + step * e)) - np.asarray(f(x - step * e))) / (2 * step)
        for e in np.eye(len(x))
    ]
    return np.stack(columns, -1)


def check_derivatives(f, x, tolerance=1e-5, step=1e-5):
    """Both modes of a function of a float64 vector, against finite differences."""
    x = np.asarray(x, np.float64)
    expected = central_differences(frit.compile(f), x, step)
    rng = np.random.default_rng(0)
    tangent, weights = rng.normal(size=x.shape), rng.normal(size=expected.shape[:-1])
    allowed = tolerance * np.abs(expected).max()
    assert allowed > 0
    change = frit.compile(lambda x: frit.jvp(f, (x,), (tangent,))[1])(x)
    np.testing.assert_allclose(change, expected @ tangent, rtol=tolerance, atol=allowed)
    gradient = frit.compile(frit.grad(lambda x: frit.sum(f(x) * weights)))(x)
    wanted = np.tensordot(weights, expected, weights.ndim)
    np.testing.assert_allclose(gradient, wanted, rtol=tolerance, atol=allowed)


def robertson(u, t, k):
    slow, fast, faster = k[0] * u[0], k[1] * u[1] * u[2], k[2] * u[1] ** 2
    return np.stack([fast - slow, slow - fast - faster, faster])


ROBERTSON = np.array([0.04, 1e4, 3e7])


def constrained(p):
    """u' = -p v, with v = u."""
    return frit.ode.solve(
        lambda u, t, _: np.stack([-p * u[1], u[1] - u[0]]), np.array([1.0, 0]), [0, 0.1],
        method="rosenbrock", mass_matrix=np.diag([1.0, 0]), max_steps=50,
    )[1, 1]  # fmt: skip


def landing(p):
    return frit.ode.integrate(
        lambda u, t, _: np.stack([u[1], -p]), np.array([1.0, 0]), [0, 9], max_steps=50,
        events=frit.ode.Event(lambda u, t, _: u[0]),
    ).t_final  # fmt: skip


def noisy(p):
    """A motion that cancels."""
    return frit.sde.solve(
        lambda u, t, _: p + 0 * u, lambda u, t, _: p * np.array([[1], [-1]]), np.zeros(2), [0, 1],
        frit.random.key(0), substeps=4,
    )[1].sum()  # fmt: skip


def cube_root(p):
    return frit.optim.root(lambda x: x**3 - p, np.float64(1)).x


def least(p):
    return frit.optim.minimize(lambda x: np.exp(x) - p * x, np.float64(0)).x


# One function for each solver, with its value and its slope at 2.
SOLVERS = [
    (constrained, np.exp(-0.2), -0.1 * np.exp(-0.2)),
    (landing, 1, -0.25),
    (noisy, 4, 2),
    (cube_root, 2 ** (1 / 3), 2 ** (1 / 3) / 6),
    (least, np.log(2), 0.5),
]
