"""Sorts, quantiles, sets, running totals and shuffles, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

SPECIAL = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 1, 1 + 2**-52])


def sample(shape, dtype, kind="mixed"):
    random = np.random.default_rng(0)
    if dtype == "bool":
        return random.random(shape) < 0.5
    if np.dtype(dtype).kind == "f":
        x, special = random.normal(size=shape), random.choice(SPECIAL, shape)
    else:
        info = np.iinfo(dtype)
        x = random.integers(info.min, info.max, shape, dtype)
        special = random.choice(np.array([info.min, info.max, 0, 1, 2], dtype), shape)
    share = {"plain": 0, "mixed": 0.3, "ties": 1}[kind]
    return np.where(random.random(shape) < share, special, x).astype(dtype)


def order_of(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def sorts(x, axis=-1):
    return [
        function(x, axis=axis, descending=descending)
        for descending in (False, True)
        for function in (frit.argsort, frit.sort)
    ]


def check_sorts(x, results, axis=-1):
    for descending in (False, True):
        order = order_of(x, axis, descending)
        assert_array_equal(results[2 * descending], order, strict=True)
        values = np.asarray(results[2 * descending + 1])
        assert values.tobytes() == np.take_along_axis(x, order, axis).tobytes()


@pytest.fixture(params=[1, 2, 5])
def threads(request):
    before = frit.get_threads()
    frit.set_threads(request.param)
    yield
    frit.set_threads(before)


@pytest.mark.parametrize("dtype", "bool int8 uint32 int32 uint64 int64 float32 float64".split())
def test_sorts_are_stable_at_every_length(dtype):
    for length in [*range(140), 255, 257, 1000, 5003]:
        for kind in ("mixed", "ties"):
            x = sample(length, dtype, kind)
            check_sorts(x, sorts(x))


@pytest.mark.parametrize(
    "shape, axis", [((4, 3, 50), 0), ((4, 3, 50), 1), ((700, 41), 1), ((0, 9), 1)]
)
def test_compiled_sorts_along_any_axis(shape, axis):
    x = sample(shape, "float32")
    check_sorts(x, frit.compile(lambda x: sorts(x, axis))(x), axis)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_threads_share_a_long_row(threads, dtype):
    compiled, length = frit.compile(sorts), 50021
    inputs = [sample(length, dtype, kind) for kind in ("plain", "mixed", "ties")]
    inputs += [np.full(length, value) for value in (inputs[2].min(), inputs[2].max())]
    for x in [*inputs, np.arange(length, dtype=dtype), np.arange(length, dtype=dtype) % 2048]:
        check_sorts(x, compiled(x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_top_k(dtype):
    inputs = [sample((2, 9001), dtype, kind) for kind in ("plain", "mixed", "ties")]
    for x in [*inputs, np.sort(inputs[0])]:
        for k in (0, 1, 33, 1024, 1025, 9001):
            values, positions = frit.top_k(x, k)
            assert_array_equal(positions, order_of(x, descending=True)[:, :k])
            assert_array_equal(values, np.take_along_axis(x, np.asarray(positions), 1), strict=True)
    with pytest.raises(ValueError, match="top_k.*k must be"):
        frit.top_k(inputs[0], 3, axis=0)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles(method):
    x = sample((6, 5, 4), "float64", "plain")
    x[0, 0, 0] = np.nan
    for q, axis, keepdims in [(0.3, 1, False), ([[0, 0.5, 0.71, 1]], (0, 2), True)]:
        expected = np.quantile(x, q, axis, method=method, keepdims=keepdims)
        result = frit.quantile(x, q, axis, method=method, keepdims=keepdims)
        assert_allclose(result, expected, rtol=1e-14, strict=True)


def test_statistics_at_the_extremes():
    assert frit.median(np.float32([3e38, 3e38])) == np.float32(3e38)
    assert frit.median(np.array([1, 2, 8, 3])) == 2.5
    assert frit.quantile(np.array([-np.inf, 1, np.inf]), [0, 0.2, 0.5, 0.7, 1]).tolist() == [
        *(-np.inf, -np.inf, 1, np.inf, np.inf)
    ]
    assert frit.quantile(np.float32([-3e38, 3e38]), 0.5) == 0
    for q in (1.5, np.nan):
        with pytest.raises(ValueError, match="outside"):
            frit.compile(frit.quantile)(np.ones(3), q)


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
@pytest.mark.parametrize("shape", [(0,), (1, 1), (7, 9)])
def test_sets_and_nonzero(dtype, shape):
    x = sample(shape, dtype, "ties")
    np.testing.assert_equal(tuple(map(np.asarray, frit.nonzero(x))), np.nonzero(x))
    for result, expected in zip(frit.unique_all(x), np.unique_all(x), strict=True):
        assert_array_equal(result, expected, strict=True)


def test_a_trace_needs_a_size():
    def sets(x):
        return *frit.nonzero(x, size=5, fill_value=-1), *frit.unique_counts(x, size=4)

    results = frit.compile(sets)(np.array([3, 0, 3, 2]))
    assert [r.tolist() for r in results] == [[0, 2, 3, -1, -1], [0, 2, 3, 0], [1, 1, 2, 0]]
    assert frit.unique_counts(np.array([3, 0, 0, 2]), size=1).counts.tolist() == [2]
    for function in (frit.nonzero, frit.unique_values):
        with pytest.raises(frit.TracerError, match="size"):
            frit.compile(function)(np.ones(3))


@pytest.mark.parametrize("shape", [(70001,), (300, 1100), (5, 3)])
def test_running_totals(threads, shape):
    def totals(x):
        functions = frit.cumsum, frit.cummax, frit.cummin, frit.logcumsumexp
        return *(f(x, 0) for f in functions), frit.cumprod(1 + x / 1e3, 0)

    x = sample(shape, "float64", "plain")
    expected = [f.accumulate(x) for f in (np.add, np.maximum, np.minimum, np.logaddexp)]
    for results in (totals(x), frit.compile(totals)(x)):
        assert_allclose(results, [*expected, np.cumprod(1 + x / 1e3, 0)], rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "uint64", "int8", "bool"])
def test_running_extremes_keep_their_type(dtype):
    x = sample((30, 20), dtype)
    assert_array_equal(frit.cummax(x, 1), np.maximum.accumulate(x, 1), strict=True)
    assert_array_equal(frit.cummin(x), np.minimum.accumulate(x), strict=True)


def test_long_running_sums_stay_precise():
    x = np.full(2**21, 0.1, np.float32)
    assert_allclose(frit.cumsum(x), np.cumsum(x, dtype=float), rtol=4e-6)
    x = np.linspace(-3, 3, 2**19, dtype=np.float32)
    assert_allclose(frit.logcumsumexp(x), np.logaddexp.accumulate(x, dtype=float), atol=3e-6)


def test_logcumsumexp_at_the_extremes():
    x = np.array([-np.inf, -np.inf, -1e30, 1000, 1000, -np.inf, 1e30, np.inf, np.inf, 0, np.nan, 1])
    with np.errstate(invalid="ignore"):
        assert_allclose(frit.logcumsumexp(x), np.logaddexp.accumulate(x))
    slopes = frit.grad(lambda x: frit.logcumsumexp(x)[-1])(x[:6])
    assert_allclose(slopes, [0, 0, 0, 0.5, 0.5, 0])


@pytest.mark.parametrize(
    "product",
    [lambda x: frit.cumprod(x)[-1], lambda x: x[:2].at[[0] * 8].multiply(x[1:])[0]],
)
def test_products_have_exact_derivatives_at_zeros(product):
    x = np.array([2.0, 0, 3, 1, 0, 1, 1, 1, 5])
    assert not frit.grad(product)(x).any()
    mixed = frit.compile(frit.grad(lambda x: frit.grad(product)(x)[1]))(x)
    assert mixed.tolist() == [0, 0, 0, 0, 30, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["float64", "int8", "bool"])
def test_scatters_combine_duplicates(dtype):
    x, values, rows = sample((4, 3), dtype, "plain"), sample((9, 3), dtype)[::-1], np.arange(9) % 3
    for name, ufunc in {"multiply": np.multiply, "max": np.maximum, "min": np.minimum}.items():
        expected = x.copy()
        with np.errstate(all="ignore"):
            ufunc.at(expected, rows, values)
        change = frit.compile(lambda x, rows, values, name=name: getattr(x.at[rows], name)(values))
        assert_array_equal(change(x, rows, values), expected, strict=True)


@pytest.mark.parametrize("length", [0, 1, 2, 13])
@pytest.mark.parametrize("reverse", [False, True])
def test_associative_scan_keeps_the_order(length, reverse):
    matrices = np.random.default_rng(0).integers(-2, 3, (length, 2, 2))
    step = -1 if reverse else 1
    expected = matrices[::step].copy()
    for i in range(1, length):
        expected[i] = expected[i - 1] @ expected[i]
    result = frit.associative_scan(lambda a, b: {"m": a["m"] @ b["m"]}, {"m": matrices}, reverse)
    assert_array_equal(result["m"], expected[::step])


def test_associative_scan_has_a_gradient_and_checks_its_function():
    slopes = frit.grad(lambda x: frit.associative_scan(frit.add, x, axis=-1).sum())(np.ones((1, 5)))
    assert slopes.tolist() == [[5, 4, 3, 2, 1]]
    with pytest.raises(TypeError, match="associative_scan.*turns"):
        frit.associative_scan(frit.less, np.ones(4))
    with pytest.raises(ZeroDivisionError):
        frit.associative_scan(lambda a, b: 1 / 0, np.ones(4))


def test_shuffles_are_those_of_jax():
    key, weights = frit.random.key(7), [0.1, 0, 0.4, 0.2, 0.3]
    permutation, choice = frit.random.permutation, frit.random.choice
    assert permutation(key, 8).tolist() == [4, 2, 3, 5, 0, 7, 6, 1]
    assert permutation(key, 5000)[:5].tolist() == [801, 2388, 2559, 1874, 528]
    assert permutation(key, np.arange(6).reshape(2, 3), 1, True).tolist() == [[2, 0, 1], [4, 3, 5]]
    assert choice(key, np.arange(10), (6,)).tolist() == [9, 2, 0, 7, 2, 6]
    assert choice(key, 1003, (3,)).tolist() == [200, 600, 673]
    assert choice(key, 100003, (3,)).tolist() == [89974, 94552, 9617]
    assert choice(key, 10, (4,), False).tolist() == [9, 4, 2, 3]
    assert choice(key, 5, (8,), p=weights).tolist() == [2, 0, 3, 3, 2, 2, 3, 3]
    assert choice(key, 5, (3,), False, weights).tolist() == [4, 2, 0]
    with pytest.raises(ValueError, match="too few weights"):
        choice(key, 5, (5,), False, weights)


def test_a_nan_is_followed_through_a_sort():
    with frit.debug_nans(), pytest.raises(FloatingPointError, match="made by log"):
        frit.compile(lambda x: frit.cumsum(frit.sort(frit.log(x))))(np.arange(-1.0, 9) + 0.5)


def test_an_ensemble_sorts_in_its_loop(threads):
    def step(u, _):
        return frit.cumsum(frit.sort(frit.sin(u))) / 3, frit.argsort(u)[0]

    u = starts = sample((3000, 9), "float64", "plain")
    for _ in range(4):
        least, u = u.argmin(1), np.sort(np.sin(u)).cumsum(1) / 3
    last, history = frit.compile(frit.vmap(lambda u: frit.scan(step, u, length=4)))(starts)
    assert_allclose(last, u, atol=1e-13)
    assert_array_equal(history[:, -1], least)


def test_a_donated_array_is_sorted_whole(threads):
    x = sample((2, 40000), "float32")
    assert_array_equal(frit.compile(frit.sort, donate_argnums=0)(frit.asarray(x)), np.sort(x))


def test_rows_pass_through_a_sort_a_tile_at_a_time():
    x = frit.ones((8192, 256))
    report = frit.compile(lambda x: frit.cumsum(frit.sort(frit.exp(x)), 1).max(1)).explain(x)
    assert report.peak_bytes < 1.25 * x.nbytes
