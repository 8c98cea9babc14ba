"""jacfwd, jacrev and hessian, against finite differences and closed forms."""

import numpy as np
import pytest

import frit

X = np.array([[0.3, -0.7, 1.1], [0.9, 0.2, -0.4]])
both_modes = pytest.mark.parametrize("jacobian", [frit.jacfwd, frit.jacrev])


def differences(f, x, step=1e-6):
    f = frit.compile(f)
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    columns = np.stack([np.asarray(f(x + h)) - np.asarray(f(x - h)) for h in steps], -1)
    return columns.reshape(columns.shape[:-1] + x.shape) / (2 * step)


def recurrence(x):
    def step(state, row):
        state = frit.cond(row[0] > 0.5, lambda: frit.tanh(state * row), lambda: state + row**2)
        return state, frit.sum(frit.sin(state))

    return frit.scan(step, x[0], x)[1]


def decay(x):
    ts = np.array([0.5, 1.0])
    return frit.ode.solve(lambda u, t, k: -k * u, x[0], ts, x[1], rtol=1e-10, atol=1e-10)


FUNCTIONS = [lambda x: frit.nn.softmax(x.T @ x)[[2, 0]], recurrence, decay]


@both_modes
@pytest.mark.parametrize("f", FUNCTIONS)
def test_against_finite_differences(jacobian, f):
    np.testing.assert_allclose(frit.compile(jacobian(f))(X), differences(f, X), atol=1e-7)


@pytest.mark.parametrize("f", FUNCTIONS[:2])
def test_second_derivatives_in_any_order(f):
    expected = differences(frit.jacrev(f), X)
    for second in frit.hessian(f), frit.jacrev(frit.jacfwd(f)), frit.jacrev(frit.jacrev(f)):
        np.testing.assert_allclose(second(X), expected, atol=1e-7)


@both_modes
def test_trees_argnums_and_aux_from_one_trace(jacobian):
    calls = []

    def f(n, p, s, *, shift):
        calls.append(n)
        return {"y": s * p["w"] @ p["v"] + shift, "z": [n * s]}, "aux"

    p = {"w": X, "v": X[0]}
    result, aux = jacobian(f, (2, 1), has_aux=True)(3, p, 2.0, shift=1)
    assert aux == "aux" and calls == [3]
    by_w = 2 * np.eye(2)[:, :, None] * X[0]
    zeros = {"w": 0 * X, "v": 0 * X[0]}
    expected = {"y": (X @ X[0], {"w": by_w, "v": 2 * X}), "z": [(np.float64(3), zeros)]}
    frit.tree.map(lambda a, b: np.testing.assert_allclose(a, b, strict=True), result, expected)


def test_a_hessian_is_a_tree_of_trees():
    result, aux = frit.hessian(lambda a, b: (a * frit.sum(b**3), a), (0, 1), True)(2.0, X[0])
    expected = (0, 3 * X[0] ** 2), (3 * X[0] ** 2, np.diag(12 * X[0]))
    frit.tree.map(np.testing.assert_allclose, result, expected)
    assert aux == 2


@both_modes
def test_in_lanes_and_in_loops(jacobian):
    slope = jacobian(lambda v: frit.sin(v) * v[0])
    expected = np.stack([differences(lambda v: frit.sin(v) * v[0], row) for row in X])
    np.testing.assert_allclose(frit.vmap(slope)(X), expected, atol=1e-8)
    np.testing.assert_allclose(frit.scan(lambda c, v: (c, slope(v)), 0, X)[1], expected, atol=1e-8)


@both_modes
def test_types_and_empty_arrays(jacobian):
    widen = jacobian(lambda x: x.astype(frit.float64))
    assert widen(frit.ones(2)).dtype == (frit.float64 if jacobian is frit.jacfwd else frit.float32)
    assert widen(frit.ones((2, 0))).shape == (2, 0, 2, 0)
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3, 2, 3)
    assert jacobian(lambda x: None)(X) is None
    assert jacobian(lambda x: 1.0)({}) == {}
    assert jacobian(lambda x: 1.0)(X).tolist() == (0 * X).tolist()


@both_modes
def test_refusals(jacobian):
    with pytest.raises(TypeError, match="result 0 is bool"):
        jacobian(lambda x: x > 0)(X)
    with pytest.raises(TypeError, match="only floats"):
        jacobian(frit.sin)(frit.arange(2))
    with pytest.raises(TypeError, match=f"{jacobian.__name__}: argnums has 1"):
        jacobian(frit.sin, 1)(X)
    with pytest.raises(ValueError, match="limit"):
        jacobian(frit.sin)(frit.ones((1,) * 5))
