"""Stochastic equations, against closed forms and moments."""

import numpy as np
import pytest
from solver_cases import check_derivatives

import frit

KEY = frit.random.key(0)


def paths(solve, count):
    return frit.tree.map(np.asarray, frit.compile(frit.vmap(solve))(frit.random.split(KEY, count)))


def motion(key, ts, shape=(), **options):
    return frit.sde.solve(
        lambda u, t, _: 0 * u, lambda u, t, _: 1.0, np.zeros(shape), ts, key, **options
    )


def test_a_path_follows_its_key_and_survives_halving():
    ts = np.array([0, 0.5, 0.6, 2])
    coarse = np.asarray(motion(KEY, ts, 3))
    assert np.array_equal(motion(KEY, ts, 3), coarse)
    assert not np.any(np.asarray(motion(frit.random.key(1), ts, 3))[1:] == coarse[1:])
    for substeps in 2, 64:
        np.testing.assert_allclose(motion(KEY, ts, 3, substeps=substeps), coarse, atol=1e-13)
    halved = np.interp(np.arange(7) / 2, np.arange(4), ts)
    fine = motion(KEY, halved, 3, substeps=5)
    np.testing.assert_allclose(fine[::2], motion(KEY, ts, 3, substeps=5), atol=1e-13)


@pytest.mark.parametrize("sign, substeps", [(1, 1), (1, 6), (-1, 4)])
def test_the_motion_has_its_covariance(sign, substeps):
    ts = np.array([0, 0.1, 0.1, 0.5, 0.6, 1, 1.7, 1.75, 2, 2.5, 2.6, 2.9, 3])
    w = paths(lambda key: motion(key, sign * ts, 2, substeps=substeps), 40000)
    steps = np.diff(w, axis=1).reshape(len(w), -1)
    lengths = np.repeat(np.diff(ts), 2)
    assert np.all(steps[:, lengths == 0] == 0)
    units = steps[:, lengths > 0] / np.sqrt(lengths[lengths > 0])
    np.testing.assert_allclose(units.T @ units / len(w), np.eye(22), atol=0.03)
    np.testing.assert_allclose([units.mean(), (units**4).mean()], [0, 3], atol=0.05)


@pytest.mark.parametrize("method, correction, order", [("euler", 0.32, 0.5), ("heun", 0, 1)])
def test_strong_order_on_a_geometric_motion(method, correction, order):
    def error(substeps):
        def one(key):
            options = {"method": method, "substeps": substeps}
            u = frit.sde.solve(
                lambda u, t, _: 0.1 * u,
                lambda u, t, _: 0.8 * u,
                np.float64(1),
                [0.0, 1],
                key,
                **options,
            )
            return abs(u[1] - np.exp(0.1 - correction + 0.8 * motion(key, [0.0, 1])[1]))

        return paths(one, 4000).mean()

    assert abs(np.log2(error(16) / error(256)) / 4 - order) < 0.07


@pytest.mark.parametrize("method", ["euler", "heun"])
def test_moments_with_general_and_diagonal_noise(method):
    mixing = np.array([[1, 0.5, 0], [0, -1, 2]], "f")

    def solve(key):
        return frit.sde.solve(
            lambda u, t, _: frit.tree.map(lambda x: -x, u),
            lambda u, t, _: (mixing, mixing[0], 0.5 + 0 * u[2]),
            (np.ones(2, "f"), np.float32(1), np.ones(2, "f")), np.float32([0, 1]), key,
            method=method, substeps=100,
        )  # fmt: skip

    u = np.column_stack([leaf[:, 1] for leaf in paths(solve, 40000)])
    assert u.dtype == np.float32
    g = np.zeros((5, 5))
    g[:2, :3], g[2, :3], g[3, 3], g[4, 4] = mixing, mixing[0], 0.5, 0.5
    np.testing.assert_allclose(u.mean(0), np.exp(-1), atol=0.025)
    np.testing.assert_allclose(np.cov(u.T), g @ g.T * (1 - np.exp(-2)) / 2, rtol=0.04, atol=0.015)


@pytest.mark.parametrize("method", ["euler", "heun"])
def test_derivatives(method):
    def solve(p):
        return frit.sde.solve(
            lambda u, t, k: k * np.sin(u + t), lambda u, t, _: np.outer(np.cos(u), p[1:3]),
            p[3:5], np.array([0, 0.4, 1]) * p[5:], KEY, p[0], method=method, substeps=6,
        )  # fmt: skip

    check_derivatives(solve, [0.7, 0.3, -0.4, 1, 2, 1, 1.1, 1.2], tolerance=1e-7)


def test_one_time():
    assert motion(KEY, [2.0]).tolist() == [0]


@pytest.mark.parametrize(
    "changes, error, message",
    [
        ({"diffusion": lambda u, t, _: np.ones(3)}, ValueError, r"diffusion is float64\[3\]"),
        ({"drift": lambda u, t, _: 1e300 * u * u}, ValueError, "not finite"),
        ({"u0": np.ones(2, complex)}, TypeError, "not a float"),
        ({"ts": [0, 2, 1]}, ValueError, "out of order"),
        ({"key": 3}, TypeError, "key"),
        ({"method": "rk4"}, ValueError, "'euler' or 'heun'"),
        ({"substeps": 0}, ValueError, "substeps"),
        ({"substeps": 2**40}, ValueError, "substeps"),
    ],
)
def test_bad_arguments(changes, error, message):
    usual = {"drift": lambda u, t, _: -u, "diffusion": lambda u, t, _: u, "u0": np.ones(2)}
    with pytest.raises(error, match=message):
        frit.sde.solve(**{**usual, "ts": [0, 1, 2], "key": KEY, **changes})
