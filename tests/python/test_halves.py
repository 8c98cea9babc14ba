"""float16 and bfloat16, against NumPy, ml_dtypes and JAX."""

import pickle
import platform
import subprocess
import sys

import jax
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_export import find

import frit
from frit import nn

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
each_type = pytest.mark.parametrize("dtype", HALVES, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on overflow and NaN


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def normal(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def wide(x):
    return np.asarray(x).astype(np.float64)


def assert_same(actual, expected):
    """The same type and bits, but for those of NaNs."""
    for a, b in zip(frit.tree.leaves(actual), frit.tree.leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert a.dtype == b.dtype
        assert_array_equal(wide(a), wide(b), strict=True)
        assert_array_equal(np.signbit(wide(a)) & (a == a), np.signbit(wide(b)) & (b == b))


def assert_rounded(actual, exact, dtype, steps=1):
    """Within so many roundings of the greatest element."""
    assert actual.dtype == dtype
    bound = steps * frit.finfo(dtype).eps * np.abs(wide(exact)).max()
    assert_allclose(wide(actual), wide(exact), 0, bound)


def ties(dtype, wider):
    """Numbers at and beside the middle of each pair of neighbours, and the nearest to each."""
    values = every_value(dtype)[: np.array(np.inf, dtype).view(np.uint16) + 1]
    low, high, numbers = values[:-1], values[1:], wide(values)
    numbers[-1] = 2 * numbers[-2] - numbers[-3]
    middle = ((numbers[:-1] + numbers[1:]) / 2).astype(wider)
    even = np.where(low.view(np.uint16) % 2, high, low)
    extremes = np.array([np.nan, np.inf, np.finfo(wider).max, np.finfo(wider).smallest_subnormal])
    x = [np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf), extremes.astype(wider)]
    y = [low, even, high, np.array([np.nan, np.inf, np.inf, 0], dtype)]
    x, y = np.concatenate(x), np.concatenate(y)
    return np.concatenate([x, -x]), np.concatenate([y, -y])


def conversions(dtype):
    """A function, its arguments and its results."""
    x, (singles, first), (doubles, second) = every_value(dtype), *map(ties, [dtype] * 2, "fd")
    (other,) = set(HALVES) - {dtype}

    def convert(x, singles, doubles):
        widened = [x.astype(t) for t in (np.float32, np.float64, other, bool)]
        return *widened, singles.astype(dtype), doubles.astype(dtype)

    exact = x.astype(np.float32)
    return (
        convert,
        (x, singles, doubles),
        (exact, wide(x), exact.astype(other), x != 0, first, second),
    )


# ---- Values ----


@each_type
def test_conversions(dtype):
    convert, arguments, expected = conversions(dtype)
    assert_same(frit.compile(convert)(*arguments), expected)
    assert_same(convert(*map(frit.asarray, arguments)), expected)


@each_type
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs code for x86-64")
def test_conversions_in_a_library_for_a_processor_that_has_none(dtype, tmp_path):
    convert, arguments, expected = conversions(dtype)
    path = tmp_path / "libconvert.so"
    frit.compile(convert).export(path, *arguments, name="convert", target="cpu:x86-64-v2")
    results = [np.empty_like(x) for x in expected]
    assert find(path, "convert")(*arguments, *results) == 0
    assert_same(results, expected)
    assert "const uint16_t *x" in next(tmp_path.glob("*.h")).read_text()


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("x86-64-v2", "pand"),
        ("x86-64-v3", "vcvtps2ph"),
        ("x86-64-v4", "vcvtph2ps"),
        ("aarch64", "fcvtn"),
    ],
)
def test_no_target_calls_a_helper_to_convert(target, instruction):
    @frit.compile
    def mixed(a, b, c, i):
        return [(x.astype(t) * 3, x.sum().astype(t)) for x in (a, b, c, i) for t in (*HALVES, "d")]

    arguments = [np.ones(67, t) for t in (*HALVES, np.float64, np.int64)]
    assembly = mixed.explain(*arguments, target=f"cpu:{target}").view("assembly")
    assert instruction in assembly
    assert not any(helper in assembly for helper in ("__trunc", "__extend", "__gnu_", "__float"))


@each_type
def test_each_op_is_rounded_as_numpy_rounds_it(dtype):
    def ops(a, b):
        exact = [a + b, a - b, a * b, a / b, np.sqrt(a), a // b, a % b, np.nextafter(a, b)]
        signs = [-a, abs(a), np.copysign(a, np.where(b == b, b, a))]
        return *exact, *signs, np.floor(a), a < b, a == b, (a * b + a) * dtype.type(0.1) - b

    a = every_value(dtype)
    b = np.random.default_rng(0).permutation(a)
    expected = ops(a, b)
    assert_same(frit.compile(ops)(a, b), expected)
    assert_same(ops(frit.asarray(a), frit.asarray(b)), expected)


@each_type
def test_promotion(dtype):
    x = frit.ones(2, dtype=dtype)
    for other in 2, 0.1, True, frit.arange(2), frit.arange(2) / 3, x:
        assert (x * other).dtype == (x / other).dtype == frit.result_type(x, other) == dtype
    assert (x + frit.ones(2)).dtype == frit.result_type(*HALVES) == frit.float32
    assert frit.isdtype(dtype, "real floating")
    assert_same(x * 0.1, np.full(2, 0.1, dtype))
    x += frit.ones(2)
    assert_same(x, np.full(2, 2, dtype))
    ours, theirs = frit.finfo(dtype), ml_dtypes.finfo(dtype)
    assert ours[:5] == (16, theirs.eps, theirs.max, theirs.min, theirs.smallest_normal)


FORMULAS = [
    lambda x: (frit.tanh(x), x**3, frit.logaddexp(x, x.T), frit.special.gammaln(x), nn.gelu(x)),
    lambda x: (x.sum(), x.prod(0), x.mean(1), x.var(), x.std(0), x.max(1), frit.median(x)),
    lambda x: (x.cumsum(0), frit.sort(x), frit.logcumsumexp(x), frit.top_k(x, 2)[0]),
    lambda x: (x @ x, frit.vecdot(x, x), frit.einsum("ij,jk,k", x, x, x[0]), np.linalg.norm(x)),
    lambda x: (nn.softmax(x), nn.logsumexp(x), nn.layer_norm(x, x[0], x[1]), np.sinc(x)),
    lambda x: (nn.cross_entropy(x, frit.arange(12)), nn.huber_loss(x, x.T), np.nanmean(x)),
    lambda x: nn.dot_product_attention(*[x.reshape(1, 12, 2, 6)] * 3),
    lambda x: nn.conv2d(x.reshape(1, 6, 6, 4), x.reshape(3, 3, 4, 4), padding="valid"),
    lambda x: (nn.avg_pool2d(x.reshape(1, 6, 6, 4), 3), x.at[frit.arange(12) % 2].add(x)),
]


@each_type
def test_a_formula_is_rounded_once(dtype):
    x = frit.asarray(normal(dtype, 12, 12))
    for formula in FORMULAS:
        exact = frit.tree.leaves(formula(x.astype(frit.float32)))
        for ours, theirs in zip(frit.tree.leaves(formula(x)), exact, strict=True):
            assert_rounded(ours, theirs, dtype, 0.501)


@each_type
def test_long_sums_do_not_stall_or_overflow(dtype):
    @frit.compile
    def totals(x, big):
        scattered = frit.zeros(1, dtype=dtype).at[frit.zeros(x.size, dtype=int)].add(x)
        slope = frit.grad(lambda b: (x + b).sum())(x[0])
        return x.sum(), x @ x, x.cumsum()[-1], scattered[0], slope, big.mean(), big.std()

    results = totals(np.ones(8192, dtype), np.tile(np.array([16384, 49152], dtype), 500))
    assert_same(results, [dtype.type(x) for x in [8192] * 5 + [32768, 16384]])


# ---- Products ----


@each_type
@pytest.mark.parametrize(
    ("rows", "depth", "columns", "form"),
    [(67, 1100, 150, "NN"), (150, 523, 41, "TT"), (3, 300, 700, "NT"), (700, 300, 3, "TN")],
)
def test_products(dtype, rows, depth, columns, form):
    @frit.compile
    def product(a, b):
        return (a.T if form[0] == "T" else a) @ (b.T if form[1] == "T" else b)

    a, b = normal(dtype, rows, depth), normal(dtype, depth, columns)
    stored = [x.T.copy() if mark == "T" else x for x, mark in zip((a, b), form, strict=True)]
    assert_rounded(product(*stored), wide(a) @ wide(b), dtype, 0.501)


@pytest.mark.parametrize("rows", [1, 4, 64])
def test_weights_are_read_as_they_are_stored_even_in_a_loop(rows):
    @frit.compile
    def decode(x, w):
        return frit.fori_loop(0, 9, lambda _, x: frit.tanh(x @ w), x)

    w = frit.zeros((2048, 2048), dtype=frit.bfloat16)
    assert decode.explain(w[:rows], w).peak_bytes < 1.5 * w.nbytes


def test_adding_to_a_row_in_a_loop_widens_no_other():
    @frit.compile(donate_argnums=0)
    def count(x):
        return frit.fori_loop(0, 99, lambda i, x: x.at[i % 7].add(0.5), x)

    x = frit.zeros((4096, 64), dtype=frit.float16)
    assert count.explain(x).peak_bytes < 0.51 * count.explain(x.astype(frit.float32)).peak_bytes
    assert_same(count(x)[:8, 0], np.float16([7.5, 7, 7, 7, 7, 7, 7, 0]))


# ---- Transforms, draws and optimisers ----


@each_type
def test_derivatives_of_a_mapped_loop(dtype):
    def loss(w, xs):
        def run(xs):
            return frit.scan(lambda h, x: (frit.tanh(h @ w + x), h), xs[0], xs)[1]

        return nn.log_softmax(frit.vmap(run)(xs) ** 2).mean()

    @frit.compile
    def slopes(w, xs):
        return frit.grad(loss)(w, xs), frit.jvp(lambda w: loss(w, xs), (w,), (w,))[1]

    w, xs = normal(dtype, 9, 9) / dtype.type(3), normal(dtype, 2, 4, 9)
    for ours, exact in zip(slopes(w, xs), slopes(wide(w), wide(xs)), strict=True):
        assert_rounded(ours, exact, dtype, 8)


@each_type
def test_draws(dtype):
    key, random = frit.random.key(3), frit.random
    uniform = random.uniform(key, (999,), dtype)
    assert_same(uniform, np.asarray(jax.random.uniform(jax.random.key(3), (999,), dtype)))
    for draw in [
        random.normal,
        random.gumbel,
        random.exponential,
        lambda key, shape, dtype: random.truncated_normal(key, -1, 2, shape, dtype),
        lambda key, shape, dtype: random.beta(key, 0.5, 3.0, shape, dtype),
        nn.initializers.glorot_uniform(),
    ]:
        assert_same(draw(key, (9, 9), dtype), draw(key, (9, 9), frit.float32).astype(dtype))


@each_type
def test_an_optimiser_keeps_its_moments_in_float32(dtype):
    """In float16 the square of this gradient is 0, and so is epsilon."""
    optimizer = frit.optim.chain(frit.optim.clip_by_global_norm(1), frit.optim.adam(0.25))
    w = frit.ones(3, dtype=dtype)
    state = optimizer.init(w)
    for _ in range(2):
        updates, state = optimizer.update(frit.asarray([1e-4, 0, -1e-4], dtype=dtype), state)
        w = w + updates
    assert state[1].nu.dtype == frit.float32
    assert_same(w, np.array([0.5, 1, 1.5], dtype))


@each_type
def test_an_equation_is_solved_in_float32(dtype):
    ts = frit.asarray([0, 1, 2], dtype=dtype)
    u = frit.ode.solve(lambda u, t, args: -u, frit.ones((), dtype=dtype), ts)
    assert_rounded(u, np.exp(-wide(ts)), dtype, 0.501)


@each_type
def test_a_callback_gets_and_gives_the_types_that_it_names(dtype):
    @frit.compile
    def both(x):
        return frit.pure_callback(lambda x: (x, np.float32(x) / 3), (x, x.astype(frit.float32)), x)

    x = normal(dtype, 3)
    assert_same(both(x), (x, np.float32(x) / 3))


# ---- Files and other libraries ----


@each_type
def test_a_graph_file_keeps_every_bit_of_its_constants(dtype, tmp_path):
    table = every_value(dtype)
    few = table[[0x8000, 1, 0x7FFF, 0x7F81, 0x7C01, 0x3555]]
    frit.compile(lambda x: (x * 0.1, frit.asarray(few), table)).export(tmp_path / "f.frit", few)
    scaled, *constants = frit.load_graph(tmp_path / "f.frit")(few)
    assert_same(scaled, few * dtype.type(0.1))
    assert [np.asarray(x).tobytes() for x in constants] == [few.tobytes(), table.tobytes()]


@each_type
def test_arrays_come_and_go(dtype, tmp_path):
    host = normal(dtype, 4, 6)
    x = frit.asarray(host)
    np.save(tmp_path / "x.npy", host)
    for copy in pickle.loads(pickle.dumps(x)), frit.load(tmp_path / "x.npy"):
        assert_same(copy, host)
    assert_same(np.asarray(jax.dlpack.from_dlpack(x)), host)
    assert_same(frit.from_dlpack(jax.numpy.asarray(host)), host)
    assert_same(frit.asarray(host.T[::-2], copy=False), host.T[::-2])
    assert np.shares_memory(np.asarray(x), np.asarray(x))
    assert frit.asarray(host[1, 2]).item() == float(host[1, 2]) == x.tolist()[1][2]
    assert repr(frit.asarray([1.5, -2.25], dtype=dtype)).endswith(f"-2.25], dtype={dtype})")


def test_only_float16_has_a_format_in_the_buffer_protocol():
    assert memoryview(frit.ones(2, dtype=frit.float16)).format == "e"
    with pytest.raises(BufferError, match="no format for bfloat16"):
        memoryview(frit.ones(2, dtype=frit.bfloat16))


def test_a_captured_array_is_watched():
    for size in 3, 300_000:
        table = np.ones(size, ml_dtypes.bfloat16)
        total = frit.compile(lambda: frit.asarray(table).astype(float).sum())  # noqa: B023
        assert total() == size
        table[1] = 2
        assert total() == size + 1


def test_bfloat16_needs_no_other_package(tmp_path):
    program = """if True:
        import pickle, sys
        sys.modules["ml_dtypes"] = None
        import frit, numpy as np
        x = frit.asarray([1, 0.1], dtype="bfloat16") * frit.asarray(2, dtype=frit.bfloat16)
        frit.save("x.safetensors", x)
        x = pickle.loads(pickle.dumps(frit.load("x.safetensors", like=x)))
        x += 1
        assert x.dtype == frit.bfloat16 == frit.result_type(x, 1.0) == frit.grad(frit.sum)(x).dtype
        assert np.asarray(x).dtype == np.float32 and x.tolist() == [3, 1.203125]
        assert repr(x).endswith("dtype=bfloat16)") and frit.finfo(x).eps == 2**-7
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
