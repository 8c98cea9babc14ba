"""frit.special: the error bounds of docs/special.md against mpmath, and SciPy's special values."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from test_export import find

import frit
from frit import special

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
RNG = np.random.default_rng(0)
COUNT = 24
mp.mp.prec = 200


def between(low, high):
    return RNG.uniform(low, high, COUNT)


def decades(low, high):
    return 10 ** between(low, high)


def near(x):
    return np.r_[x + decades(-7, -1), x - decades(-7, -1)]


def slope(function, argument=0):
    return frit.grad(lambda *x: function(*x).sum(), argument)


def exact_slope(function, argument=0):
    """By a central difference, whose step is far below the rounding of float64."""

    def derivative(*x):
        step = x[argument] * mp.mpf(2) ** -80
        ends = [[*x[:argument], x[argument] + s, *x[argument + 1 :]] for s in (step, -step)]
        return (function(*ends[0]) - function(*ends[1])) / (2 * step)

    return derivative


def expect_within(bound, function, exact, operands, dtype, size=lambda y, *x: abs(y)):
    """The error is at most `bound` epsilons times `size`, wherever the result is normal."""
    limits = np.finfo(dtype)
    operands = [x.astype(dtype) for x in operands]
    results = np.asarray(frit.compile(function)(*operands))
    assert results.dtype == dtype
    checked = 0
    for result, *point in zip(results.tolist(), *(x.tolist() for x in operands), strict=True):
        y = exact(*map(mp.mpf, point)) if all(point) else 0
        if float(limits.tiny) < abs(y) < float(limits.max):
            checked += 1
            assert abs(result - y) <= bound * float(limits.eps) * size(y, *point), point
    assert checked > len(results) / 3


def ndtri(p):
    if p > 0.5:
        return -ndtri(1 - p)
    start = float(scipy.special.ndtri(float(p)))
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), start) if p else -mp.inf


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def gammaln(x):
    return mp.re(mp.loggamma(x))


def betaln(a, b):
    return gammaln(a) + gammaln(b) - gammaln(a + b)


def gammainc(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def gammaincc(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


POSITIVES = [between(0, 6), decades(-15, 15), near(1), near(2), near(3), near(1.4616321449683623)]
BESSEL_POINTS = [between(-14, 14), near(10), decades(-9, 9)]
UNARY = {
    "erfc": (mp.erfc, [between(-3, 3), between(3, 9), between(9, 27), near(0)]),
    "erfcx": (lambda x: mp.erfc(x) * mp.exp(x * x), [between(-9, 3), decades(-3, 9)]),
    "erfinv": (mp.erfinv, [between(-1, 1), 1 - decades(-7, 0), decades(-30, 0)]),
    "ndtr": (mp.ncdf, [between(-3, 6), between(-13, -3), between(-38, -13)]),
    "log_ndtr": (log_ndtr, [between(-3, 3), between(3, 38), -decades(0, 9)]),
    "ndtri": (ndtri, [between(0, 1), decades(-37, 0), decades(-307, -37)]),
    "gammaln": (gammaln, POSITIVES),
    "digamma": (mp.digamma, POSITIVES),
    "logit": (lambda p: mp.log(p / (1 - p)), [between(0, 1), near(0.5), decades(-37, 0)]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), BESSEL_POINTS),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), BESSEL_POINTS),
}


@DTYPES
@pytest.mark.parametrize("name", UNARY)
def test_values_and_slopes(name, dtype):
    exact, ranges = UNARY[name]
    function, x = getattr(special, name), [np.concatenate(ranges)]
    expect_within(8, function, exact, x, dtype)

    def size(y, x):
        return abs(y) + (abs(exact(x)) if name in ("i0e", "i1e") and abs(x) < 10 else 0)

    expect_within(16, slope(function), exact_slope(exact), x, dtype, size)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("erfc", [-2, 0.3, 20]),
        ("erfcx", [-3, 0, 0.5, 2, 1e3]),
        ("erfinv", [-0.999999, 0.3]),
        ("ndtr", [-30, 0.5]),
        ("log_ndtr", [-40, -2, 0, 10]),
        ("ndtri", [1e-6, 0.4]),
        ("gammaln", [-2.3, 0.01, 1, 3, 1e6]),
        ("logit", [1e-6, 0.7]),
        ("i0e", [-3, 0.2, 30, 1e6]),
        ("i1e", [-3, 0.2, 30, 1e6]),
    ],
)
def test_derivatives_nest(name, points):
    function = slope(getattr(special, name))
    for order in 2, 3:
        function = slope(function)
        expected = [float(mp.diff(UNARY[name][0], x, order, h=1e-14)) for x in points]
        np.testing.assert_allclose(function(np.array(points, float)), expected, rtol=1e-10)


@DTYPES
def test_gamma_functions_of_negative_numbers(dtype):
    x = [np.r_[between(-30, 0), -decades(-20, 0), near(-2)[COUNT:] - 1e-6]]
    for function, exact in (special.gammaln, gammaln), (special.digamma, mp.digamma):
        expect_within(16, function, exact, x, dtype, lambda y, x: max(abs(y), 1))


@DTYPES
@pytest.mark.parametrize("order", [0, 1, 2, 5, 8])
def test_polygamma(order, dtype):
    x = [np.r_[between(0, 12), decades(-3, 6), between(0.1, 0.4) - RNG.integers(2, 5, COUNT)]]
    expect_within(
        16, lambda x: special.polygamma(order, x), lambda x: mp.psi(order, x), x, dtype,
        lambda y, x: max(abs(y), x < 0),
    )  # fmt: skip


@DTYPES
def test_betaln(dtype):
    a = np.r_[between(0, 5), decades(-2, 1), decades(0, 9)]
    b = np.r_[between(0, 5), decades(0, 15), decades(0, 9)]
    expect_within(16, special.betaln, betaln, [a, b], dtype, lambda y, *x: max(abs(y), 1))
    for i in 0, 1:
        expect_within(
            16, slope(special.betaln, i), exact_slope(betaln, i), [a, b], dtype,
            lambda y, *x, i=i: abs(y) * max(1, 1 / x[1 - i]),
        )  # fmt: skip


def tail_size(dtype):
    def size(y, *x):
        wide = 16 * (1 + abs(mp.log(abs(y))) + mp.sqrt(max(x[:-1])) / 8)
        wide *= max(1, 1 / x[1]) if len(x) == 3 else 1
        return abs(y) * (wide if dtype == np.float64 else 1 + wide * 2**-29)

    return size


@DTYPES
def test_incomplete_gamma(dtype):
    a = np.r_[decades(-9, 0), decades(-1, 3), np.ceil(between(0, 9))]
    around = np.abs(a + np.sqrt(np.maximum(a, 1)) * RNG.uniform(-4, 4, a.shape))
    operands = [np.r_[a, a], np.r_[around, a * 10 ** RNG.uniform(-1, 1, a.shape)]]
    expect_within(1, special.gammainc, gammainc, operands, dtype, tail_size(dtype))
    expect_within(1, special.gammaincc, gammaincc, operands, dtype, tail_size(dtype))

    for i in 0, 1:

        def exact(a, x, i=i):
            return exact_slope(gammainc, i)(a, x) if x < a else -exact_slope(gammaincc, i)(a, x)

        some = [x[i::5] for x in operands]
        expect_within(2, slope(special.gammainc, i), exact, some, dtype, tail_size(dtype))


@DTYPES
def test_incomplete_beta(dtype):
    a = np.r_[decades(-3, 1), decades(1, 3), decades(-1, 0.5), decades(1, 3)]
    b = np.r_[decades(-3, 1), decades(1, 3), decades(1, 3), decades(-1, 0.5)]
    x = np.where(RNG.random(a.shape) < 0.6, RNG.beta(a, b), RNG.random(a.shape)).clip(1e-9, 0.99999)

    def density(a, b, x):
        return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b)

    def exact(a, b, x):
        return mp.betainc(a, b, 0, x, regularized=True)

    expect_within(1, special.betainc, exact, [a, b, x], dtype, tail_size(dtype))
    expect_within(2, slope(special.betainc, 2), density, [a, b, x], dtype, tail_size(dtype))


def test_large_parameters():
    a = np.array([1e5, 1e7, 1e9])
    x = a + 2 * np.sqrt(a)
    np.testing.assert_allclose(special.gammaincc(a, x), scipy.special.gammaincc(a, x), rtol=1e-10)
    np.testing.assert_allclose(special.betainc(a, a, 0.5), 0.5, rtol=1e-10)
    narrow = a.astype(np.float32)
    np.testing.assert_allclose(
        special.gammainc(narrow, narrow), scipy.special.gammainc(a, a), 1.2e-7
    )
    assert np.isnan(frit.compile(special.gammainc)(1e12, 1e12))


def test_mixed_derivatives_of_incomplete_gamma():
    a, x = np.array([0.5, 3.0]), np.array([2.0, 1.0])
    expected = np.exp(-x) * x ** (a - 1) / scipy.special.gamma(a)
    expected *= np.log(x) - scipy.special.digamma(a)
    for first, second in (0, 1), (1, 0):
        mixed = slope(slope(special.gammainc, first), second)
        np.testing.assert_allclose(mixed(a, x), expected, rtol=1e-13)


def test_what_is_lacking_is_an_error():
    with pytest.raises(NotImplementedError, match="none by a or b"):
        frit.grad(special.betainc, 1)(1.0, 2.0, 0.5)
    with pytest.raises(NotImplementedError, match="no second derivative by a"):
        frit.grad(frit.grad(special.gammaincc))(1.0, 2.0)
    with pytest.raises(ValueError, match="from 0 to 8, not 9"):
        special.polygamma(9, 1.0)


EDGES = [0.0, -0.0, 1, -1, 2, -2, -3, 0.5, -0.5, -1.5, np.inf, -np.inf, np.nan]


@DTYPES
@pytest.mark.parametrize("name", sorted({*special.__all__} - {"polygamma"}))
def test_scipys_ufuncs_trace_and_agree_at_the_edges(name, dtype):
    ufunc = getattr(scipy.special, name)
    values = EDGES + ([50, -50, 1e30, -1e30, 1e-30] if ufunc.nin == 1 else [])
    operands = np.array(list(itertools.product(values, repeat=ufunc.nin)), dtype).T.copy()
    with np.errstate(all="ignore"):
        expected = ufunc(*operands.astype(float)).astype(dtype)
    if name == "betaln":  # SciPy's is inf for a pole beside a NaN, and NaN for two infinities
        expected[np.isnan(operands).any(0)] = np.nan
        expected[(operands == np.inf).all(0)] = -np.inf
    for result in frit.compile(ufunc)(*operands), getattr(special, name)(*operands):
        np.testing.assert_allclose(result, expected, rtol=4e-6 if dtype == np.float32 else 1e-13)


def test_slopes_at_the_edges():
    for function, argument, point, expected in [
        (special.xlogy, 1, (0.0, 0.0), 0),
        (special.xlog1py, 1, (0.0, -1.0), 0),
        (special.xlogy, 0, (0.0, np.e), 1),
        (special.erfinv, 0, (1.0,), np.inf),
        (special.ndtri, 0, (0.0,), np.inf),
        (special.erfc, 0, (np.inf,), 0),
        (special.erfcx, 0, (np.inf,), 0),
        (special.log_ndtr, 0, (np.inf,), 0),
        (special.log_ndtr, 0, (-1e200,), 1e200),
        (special.i0e, 0, (np.inf,), 0),
        (special.i1e, 0, (0.0,), 0.5),
        (special.gammainc, 1, (1.0, 0.0), 1),
        (special.gammainc, 1, (2.0, np.inf), 0),
        (special.gammainc, 0, (2.0, 0.0), 0),
        (special.gammaincc, 0, (0.0, 1.0), scipy.special.exp1(1)),
        (special.betainc, 2, (1.0, 3.0, 0.0), 3),
        (special.betainc, 2, (2.0, 3.0, 1.0), 0),
    ]:
        actual = frit.grad(function, argument)(*map(np.float64, point))
        np.testing.assert_allclose(actual, expected, rtol=1e-14, err_msg=f"{function} {point}")


def test_an_element_depends_on_no_other():
    a, x = np.tile(decades(-1, 3), 100), np.tile(decades(-1, 3), 100)
    whole = np.asarray(frit.compile(special.gammainc)(a, x))
    assert np.array_equal(
        whole, np.tile(frit.compile(frit.vmap(special.gammainc))(a[:COUNT], x[:COUNT]), 100)
    )
    assert special.betainc(a[:0], 1, 0.5).shape == (0,)


def test_a_gradient_through_a_loop():
    def chain(a):
        return frit.fori_loop(0, 3, lambda _, x: special.gammainc(a, x + 1), np.float64(0.5))

    expected = mp.diff(lambda a: gammainc(a, gammainc(a, gammainc(a, 1.5) + 1) + 1), 2)
    np.testing.assert_allclose(
        frit.compile(frit.grad(chain))(np.float64(2)), float(expected), 1e-13
    )


def test_eager_results_have_the_bits_of_compiled_code():
    x = frit.asarray(between(-9, 9))
    for function in special.log_ndtr, special.i1e, lambda x: special.betaln(x, 2.5):
        whole = np.asarray(frit.compile(function)(x))
        for length in 1, 5, COUNT:
            assert np.array_equal(function(x[:length]), whole[:length], equal_nan=True)


def test_exports(tmp_path):
    def tail(a, x):
        return special.gammaincc(a, x) * special.ndtr(x)

    a, x, y = decades(-1, 1), decades(-1, 1), np.empty(COUNT)
    for name in "tail.so", "tail.frit":
        frit.compile(tail).export(tmp_path / name, a, x)
    assert find(tmp_path / "tail.so", "tail_tail")(a, x, y) == 0
    np.testing.assert_allclose(y, scipy.special.gammaincc(a, x) * scipy.special.ndtr(x), 1e-12)
    loaded = frit.load_graph(tmp_path / "tail.frit")
    np.testing.assert_allclose(slope(lambda *x: loaded(*x)[0])(a, x), slope(tail)(a, x), 1e-14)
