"""The memory of a gradient through a loop that ends when it chooses."""

import numpy as np
import pytest
from scipy.linalg import expm

import frit


def laplacian(a):
    return sum(np.roll(a, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * a


def gray_scott(u, t, p):
    made = u[0] * u[1] ** 2
    return (
        0.16 * laplacian(u[0]) - made + p[0] * (1 - u[0]),
        0.08 * laplacian(u[1]) + made - (p[0] + p[1]) * u[1],
    )


def test_a_reaction_diffusion_field():
    spot = np.pad(np.full((8, 8), 0.25), 28)

    def loss(p):
        ts = np.linspace(0, 300, 4)
        return np.sum(frit.ode.solve(gray_scott, (1 - 2 * spot, spot), ts, p, rtol=1e-7)[1] ** 2)

    p, direction = np.array([0.035, 0.06]), np.array([1e-7, 2e-7])
    gradient, loss = frit.compile(frit.grad(loss)), frit.compile(loss)
    assert gradient.explain(p).peak_bytes < 30e6
    difference = (loss(p + direction) - loss(p - direction)) / 2
    np.testing.assert_allclose(gradient(p) @ direction, difference, rtol=1e-4)


@pytest.mark.parametrize("method", ["tsit5", "rosenbrock"])
def test_a_bound_of_millions_of_steps_and_events(method):
    """An oscillator whose speed doubles at the first zero of its position."""
    matrix = np.array([[0, 1], [-1.0, 0]])
    event = frit.ode.Event(lambda u, t, _: t - np.pi / 2, lambda u, t, _: u * np.array([1, 2]))

    def last(u0):
        return frit.ode.solve(
            lambda u, t, _: matrix @ u, u0, [0, 300], method=method, max_steps=2_000_000,
            max_step=0.05, events=event,
        )[1, 0]  # fmt: skip

    gradient = frit.compile(frit.grad(last))
    expected = expm((300 - np.pi / 2) * matrix) @ np.diag([1, 2]) @ expm(np.pi / 2 * matrix)
    np.testing.assert_allclose(gradient(np.ones(2)), expected[0], rtol=1e-6)
    assert gradient.explain(np.ones(2)).peak_bytes < 60e6


def test_every_length_about_the_ends_of_segments():
    """In another loop. A segment has 100 steps. Reversing keeps it from being cut into lanes."""

    def total(x, steps):
        def twice(i, x):
            return frit.while_loop(
                lambda s: s[0] < steps,
                lambda s: (s[0] + 1, (s[1] - 0.01 * s[1] ** 2)[::-1]),
                (0, x),
                5000,
            )[1]

        return frit.fori_loop(0, 2, twice, x).sum()

    gradient = frit.compile(frit.grad(total))
    first = np.linspace(0, 1, 1009)
    assert gradient.explain(first, 0).peak_bytes < 5e6
    for steps in 0, 1, 99, 100, 101, 200, 4999, 5000:
        x, expected = first, np.ones_like(first)
        for _ in range(2 * steps):
            x, expected = x - 0.01 * x**2, expected * (1 - 0.02 * x)
        np.testing.assert_allclose(gradient(first, steps), expected, rtol=1e-10)
