"""What a selection leaves out has no part in a derivative, even if its own slope is not finite."""

import math
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from frit import nn

inf, nan = math.inf, math.nan
ROWS = [[0, 0], [3, 4]]


def lengths(x: Any) -> Any:
    return np.sqrt((x * x).sum(axis=-1, keepdims=True))


def assigned(x: Any) -> Any:
    return np.log(x).at[x <= 0].set(0)


# A function, a point, and the gradient of its sum there.
CASES = {
    "log": (lambda x: np.where(x > 0, np.log(x), 0), [-1, 0, 4], [0, 0, 0.25]),
    "else": (lambda x: np.where(x <= 0, 2 * x, np.sqrt(x)), [-1, 0, 4], [2, 2, 0.25]),
    "both": (lambda x: np.where(x > 0, np.sqrt(x), np.sqrt(-x)), [-4, 4], [-0.25, 0.25]),
    "entropy": (lambda p: -np.where(p > 0, p * np.log(p), 0), [0, 1], [0, -1]),
    "ratio": (lambda x: np.where(x != 0, np.sin(x) / x, 1), [0, np.pi], [0, -1 / np.pi]),
    "overflow": (lambda x: np.where(x < 20, np.log1p(np.exp(x)), x), [0, 1000], [0.5, 1]),
    "nested": (
        lambda x: np.where(x > 0, np.where(x < 1, np.sqrt(x - x * x), 0), 0),
        [-1, 0, 0.2, 1, 2],
        [0, 0, 0.75, 0, 0],
    ),
    "missing data": (lambda w: np.nansum((w - np.float32([3, nan])) ** 2), [1, 1], [-4, 0]),
    "assignment": (assigned, [0, 4], [0, 0.25]),
    "least length": (lambda x: np.maximum(lengths(x), 1e-6), ROWS, [[0, 0], [0.6, 0.8]]),
    "clipped length": (lambda x: np.clip(lengths(x), 1, 9), ROWS, [[0, 0], [0.6, 0.8]]),
    "margin": (lambda x: nn.relu(lengths(x) - 1).T, ROWS, [[0, 0], [0.6, 0.8]]),
    "longest": (lambda x: lengths(x).max(), ROWS, [[0, 0], [0.6, 0.8]]),
    "direction": (
        lambda x: np.where(lengths(x) > 0, x / lengths(x), 0),
        ROWS,
        [[0, 0], [4 / 125, -3 / 125]],
    ),
    "root of a maximum": (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    "root of relu": (lambda x: np.sqrt(2 * nn.relu(x)), [-1, 2], [0, 0.5]),
    "root of a choice": (lambda x: np.where(x > 0, x, 0) ** 0.25, [-1, 1], [0, 0.25]),
    "root of a sum": (lambda x: lengths(nn.relu(x)), [[-1, -1], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "a chosen pole": (lambda x: np.where(x >= 0, np.sqrt(x), 0), [-1, 0], [0, inf]),
    "a chosen NaN": (lambda x: np.where(x < 0, np.sqrt(x), 0), [-1, 0], [nan, 0]),
    "a zero that nothing chose": (
        lambda x: np.where(x >= 0, np.sqrt(x) ** 2, 0),
        [-1, 0],
        [0, nan],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_derivatives(name: str) -> None:
    function, point, gradient = CASES[name]
    x = np.float32(point)

    def total(x: Any) -> Any:
        return function(x).sum()

    def looped(x: Any) -> Any:
        return frit.fori_loop(0, 2, lambda _, so_far: so_far + total(x) / 2, 0.0)

    def mapped(x: Any) -> Any:
        return frit.vmap(total)(np.stack([x, x])).mean()

    for f in (total, looped, mapped):
        for reverse in (frit.grad(f), frit.compile(frit.grad(f))):
            assert_allclose(reverse(x), gradient, rtol=1e-5, atol=1e-7)
        change = frit.jvp(f, (x,), (np.ones_like(x),))[1]
        assert_allclose(change, np.sum(gradient), rtol=1e-5, atol=1e-7)


def test_second_derivatives() -> None:
    x = np.float32([-1, 0, 2])
    slope = frit.grad(lambda x: np.where(x > 0, np.log(x), 0).sum())
    assert_allclose(frit.grad(lambda x: slope(x).sum())(x), [0, 0, -0.25])
    assert_allclose(frit.jvp(slope, (x,), (np.ones_like(x),))[1], [0, 0, -0.25])


def test_two_gradients_under_one_mask() -> None:
    @frit.compile
    def slopes(x: Any, mask: Any) -> Any:
        return [
            frit.grad(lambda x, f=f: np.where(mask, f(x), 0).sum())(x) for f in (np.log, np.sqrt)
        ]

    assert_allclose(slopes(np.float32([0, 4]), np.array([False, True])), [[0, 0.25], [0, 0.25]])


def test_a_tank_that_has_drained() -> None:
    def level(k: Any) -> Any:
        def field(u: Any, t: Any, _: Any) -> Any:
            return -k * np.sqrt(np.maximum(u, 0))

        return frit.ode.solve(field, np.float32([1, -1]), [0.0, 1.0])[-1].sum()

    # The first is (1 - k t / 2)^2, and the second never moves.
    assert_allclose([frit.grad(level)(1.0), frit.jvp(level, (1.0,), (1.0,))[1]], -0.5, rtol=1e-4)
