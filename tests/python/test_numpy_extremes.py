"""NumPy's functions at kinks, beside NaN, on operands that frit cannot hold, and on bad axes."""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

KINKS = [
    "np.linalg.norm(x)",
    "np.linalg.norm(x, axis=1).sum()",
    "np.linalg.norm(x, 'fro')",
    "np.linalg.norm(x[0], 3)",
    "np.linalg.norm(x[0], np.inf)",
    "np.linalg.vector_norm(x, ord=1.5)",
    "np.std(x + 3)",
    "np.hypot(x, x).sum()",
]


@pytest.mark.parametrize("size", KINKS)
def test_a_size_has_slope_zero_where_it_vanishes(size: str) -> None:
    def guarded(x: Any) -> Any:
        return frit.maximum(eval(size), 1e-6)

    for gradient in frit.grad(guarded), frit.compile(frit.grad(guarded)):
        assert_array_equal(gradient(frit.zeros((2, 3))), np.zeros((2, 3)))


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-5), (np.float64, 1e-13)])
def test_derivatives_of_sinc(dtype: Any, tolerance: float) -> None:
    """sinc(x) is the integral of cos(pi x t) over t from 0 to 1."""
    x = np.array([0, 1e-20, 1e-6, -1e-3, 0.05, 0.31, 0.33, -0.9, 2.3], dtype)
    nodes, weights = np.polynomial.legendre.leggauss(30)
    rates = math.pi * (nodes + 1) / 2
    function: Any = np.sinc
    for order in range(4):
        waves = np.real(1j**order * np.exp(1j * np.outer(x, rates)))
        assert_allclose(frit.vmap(function)(x), waves * rates**order @ weights / 2, tolerance)
        function = frit.grad(function)


def test_interp_beside_values_that_are_not_finite() -> None:
    x = np.array([-np.inf, -1, 0, 0.5, 1, 1.5, 2, 3, np.inf, np.nan])
    compiled = frit.compile(np.interp)
    for values in itertools.product([5, np.nan, np.inf, -np.inf], repeat=3):
        for count in (1, 3):
            points, fp = np.arange(3.0)[:count], np.array(values[:count], float)
            assert_array_equal(compiled(x, points, fp), np.interp(x, points, fp), str(fp))


def test_no_term_is_made_up_and_no_total_wraps() -> None:
    kernel, counts = np.array([np.inf, 1, 2]), np.full(3, 2**62)
    for mode in ("full", "same", "valid"):
        signal = frit.asarray([1.0, 2, 3, 4])
        assert_array_equal(
            np.convolve(signal, kernel, mode), np.convolve([1, 2, 3, 4], kernel, mode)
        )
    for mean in (np.mean, np.nanmean, np.average):
        assert mean(frit.asarray(counts)) == 2.0**62


def test_slopes_at_the_edges() -> None:
    by_values = frit.grad(lambda fp: np.interp([-np.inf, 0.25, np.inf], [0, 1], fp).sum())
    assert by_values(frit.ones(2)).tolist() == [1.75, 1.25]
    slopes = frit.vmap(frit.grad(np.cbrt))(np.array([0, 8, np.inf]))
    assert_allclose(slopes, [np.inf, 1 / 12, 0])
    assert frit.vmap(frit.grad(lambda x: np.fmod(x, 2)))(np.array([0.0, -1])).tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        "np.where(x > 0, 'r', 'b')",
        "np.where(x > 0, x, None)",
        "np.select([x > 0], ['up'], 'down')",
        "np.append(x, ['end'])",
        "np.full_like(x, 'a', dtype=object)",
        "np.multiply(x, Fraction(1, 2))",
        "np.add(x, 10**30)",
        "np.astype(x, np.longdouble)",
        "np.sum(x, dtype=np.clongdouble)",
        "np.exp(x, dtype=np.longdouble)",
    ],
)
def test_what_frit_cannot_hold_is_left_to_numpy_or_else_refused(call: str) -> None:
    def function(x: Any) -> Any:
        return eval(call, {"np": np, "Fraction": Fraction, "x": x})

    x = np.array([-1.0, 2.0])
    assert_array_equal(function(frit.asarray(x)), function(x), strict=True)
    with pytest.raises(TypeError):
        frit.compile(function)(x)


@pytest.mark.parametrize(
    "call",
    """frit.expand_dims(x[0], axis=-2); x.sum(1); x.argmax(-2); x.cumsum(1); x.squeeze(1)
    frit.flip(x, axis=1); frit.stack([x], axis=2); frit.concat([x], axis=1); x.take([0], 1)
    frit.moveaxis(x, 0, 1); x.swapaxes(0, 1); frit.roll(x, 1, axis=1); x.repeat(2, 1)
    frit.diff(x, axis=1); frit.unstack(x, axis=1); np.array_split(x, 2, 1); np.average(x, 1, [1])
    np.linalg.norm(x, axis=1); frit.nn.softmax(x, axis=1); frit.vmap(frit.sin, 1)(x)""".replace(
        "\n", ";"
    ).split(";"),
)
def test_a_bad_axis_is_an_index_error_and_a_value_error(call: str) -> None:
    with pytest.raises(np.exceptions.AxisError, match="out of range"):
        eval(call.strip(), {"np": np, "frit": frit, "x": frit.zeros(2)})


def test_the_gradient_of_a_convolution_keeps_no_matrix() -> None:
    slopes = frit.compile(frit.grad(lambda a, v, w: (np.convolve(a, v) * w).sum(), argnums=(0, 1)))
    a, v, w = (np.random.default_rng(n).integers(-3, 4, n) * 1.0 for n in (3000, 700, 3699))
    assert_array_equal(slopes(a, v, w)[0], np.correlate(w, v))
    assert_array_equal(slopes(a, v, w)[1], np.correlate(w, a))
    assert slopes.explain(a, v, w).peak_bytes < 10 * w.nbytes
