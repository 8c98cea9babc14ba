"""frit.fft, against NumPy's transforms in long double."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
NORMS = ["backward", "ortho", "forward"]


def sample(name, shape, dtype="float64"):
    """An operand for the function of this name."""
    re, im = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    return re if name.startswith(("rfft", "ihfft")) else re + 1j * im


def check(result, name, x, *args, **kwargs):
    """Holds a result to the manual's bound."""
    exact = getattr(np.fft, name)(x.astype(np.result_type(x, np.longdouble)), *args, **kwargs)
    result = np.asarray(result)
    assert (result.shape, result.dtype.kind) == (exact.shape, exact.dtype.kind), (name, args)
    assert result.real.dtype == x.real.dtype
    bound = (2 + np.log2(max(x.shape + exact.shape)) / 2) * np.finfo(x.dtype).eps
    assert np.linalg.norm(result - exact) <= bound * np.linalg.norm(exact), (name, args)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", KINDS[:4])
def test_every_radix_and_large_primes(name, dtype):
    longer = [2 * 67, 3**5, 4 * 61, 7 * 11 * 13, 1009, 1024, 2 * 1009, 59 * 61, 6000, 16411, 2**15]
    for n in [*range(1, 71), *longer]:
        x = sample(name, (2, n // 2 + 1 if name == "irfft" else n), dtype)
        check(getattr(frit.fft, name)(x, n), name, x, n)


@pytest.mark.parametrize("dtype, first", [("float32", 0), ("float64", 1)])
def test_compiled_transforms_short_and_long(dtype, first):
    lengths = [1, 2, 3, 4, 5, 6, 7, 8, 9, 64, 67, 300]
    cases = [
        (name, n, -1, NORMS[(i + n) % 3])
        for i, name in enumerate(KINDS)
        for n in lengths[(i + first) % 3 :: 3]
    ]
    operands = [sample(name, (5, n + 1), dtype) for name, n, *_ in cases]

    def transforms(operands):
        return [getattr(np.fft, c[0])(x, *c[1:]) for c, x in zip(cases, operands, strict=True)]

    for (name, *args), x, y in zip(
        cases, operands, frit.compile(transforms)(operands), strict=True
    ):
        check(y, name, x, *args)


def test_lengths_axes_and_norms():
    for name, norm in itertools.product(KINDS, NORMS):
        x = sample(name, (6, 5, 4))
        for n, axis in [(None, 0), (3, 1), (12, -3), (5, -1)]:
            check(getattr(frit.fft, name)(x, n=n, axis=axis, norm=norm), name, x, n, axis, norm)
    forms = [(None, None), (None, (2, 0)), ((9, 2), (0, -1)), ((-1, -1), (1, 0)), ((7,), (1,))]
    for kind, norm in itertools.product(KINDS[:4], NORMS):
        x = sample(kind, (6, 5, 4))
        for s, axes in forms:
            check(getattr(frit.fft, kind + "n")(x, s, axes, norm), kind + "n", x, s, axes, norm)
        check(getattr(frit.fft, kind + "2")(x, norm=norm), kind + "2", x, norm=norm)
        check(getattr(frit.fft, kind + "n")(x, s=(3, 8)), kind + "2", x, (3, 8))


@pytest.mark.parametrize("shape", [(1, 3), (4, 21), (9, 2), (30, 3), (64, 9), (67, 2), (243, 77)])
def test_columns(shape):
    for dtype in ("float32", "float64"):
        x = sample("ifft", shape, dtype)
        check(frit.fft.ifft(x, axis=0), "ifft", x, axis=0)
    check(frit.compile(lambda x: frit.fft.ifft(x, axis=0))(x), "ifft", x, axis=0)


def test_other_types_and_shapes():
    counts = np.arange(12, dtype=np.int8)
    assert_allclose(frit.fft.ifft(counts), np.fft.ifft(counts.astype(float)), atol=1e-14)
    assert (frit.fft.fft(counts) * frit.ones(12)).dtype == frit.complex64
    assert frit.fft.rfft(counts.astype(np.float16)).dtype == frit.complex64
    assert frit.fft.irfft(frit.ones(4)).dtype == frit.float32
    assert frit.fft.fftn(frit.ones(()), axes=()).dtype == frit.complex64
    for run in (frit.fft.fft, frit.compile(frit.fft.fft, static_argnums=1)):
        assert run(np.ones((0, 16)), None).shape == (0, 16)
        assert run(np.ones((2, 0)), 9).tolist() == [[0] * 9] * 2
        x = sample("fft", (2, 1, 1, 1, 1, 1, 3, 10))
        check(run(x, None), "fft", x)
    check(frit.compile(lambda x: frit.fft.fft(x.mT, axis=-2))(x), "fft", x.mT, axis=-2)


def test_what_is_real_by_symmetry_is_exactly_so():
    for run in (frit.fft.rfft, frit.compile(frit.fft.rfft)):
        for n in (6, 14, 67, 134):
            ends = np.asarray(run(sample("rfft", (n,))))[[0, -1 + n % 2]]
            assert not ends.imag.any()


def test_frequencies_and_shifts():
    for n, name in itertools.product([1, 2, 7, 10], ["fftfreq", "rfftfreq"]):
        ours, theirs = getattr(frit.fft, name), getattr(np.fft, name)
        assert_array_equal(ours(n, d=0.3, dtype=frit.float64), theirs(n, 0.3))
        assert_array_equal(ours(n), theirs(n).astype(np.float32), strict=True)
    assert frit.compile(lambda d: frit.fft.fftfreq(4, d))(0.25).tolist() == [0, 1, -2, -1]
    x = np.arange(20).reshape(4, 5)
    for name, axes in itertools.product(["fftshift", "ifftshift"], [None, 1, (-2,), ()]):
        expected = getattr(np.fft, name)(x, axes) if axes != () else x
        assert_array_equal(getattr(frit.fft, name)(x, axes=axes), expected, strict=True)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("n", [5, 6, 18])
def test_derivatives_are_the_matrix_of_the_transform(name, n):
    def on_parts(xp, parts):
        x = parts[0] if name in ("rfft", "ihfft") else parts[0] + 1j * parts[1]
        y = getattr(xp.fft, name)(x, n)
        return xp.stack([xp.real(y), xp.imag(y)])

    columns = [on_parts(np, unit.reshape(2, n)) for unit in np.eye(2 * n)]
    matrix = np.stack(columns, -1).reshape(2, -1, 2, n)
    for jacobian in (frit.jacfwd, frit.jacrev):
        assert_allclose(jacobian(lambda x: on_parts(frit, x))(np.ones((2, n))), matrix, atol=1e-14)


def test_an_ensemble_diffuses_in_a_loop_and_has_a_gradient():
    def diffused(rate, u):
        decay = frit.exp(-rate * frit.fft.rfftfreq(24, dtype=u.dtype) ** 2)
        step = lambda _, u: frit.fft.irfft(decay * frit.fft.rfft(u))  # noqa: E731
        return frit.sum(frit.fori_loop(0, 5, step, u) ** 2)

    u, squares = sample("rfft", (24, 3000)), np.fft.fftfreq(24)[:, None] ** 2
    energies = abs(np.fft.fft(u, axis=0)) ** 2 * np.exp(-10 * 0.7 * squares) / 24
    value, slope = frit.compile(frit.vmap(frit.value_and_grad(diffused), (None, 1)))(0.7, u)
    assert_allclose(value, energies.sum(0), rtol=1e-13)
    assert_allclose(slope, (-10 * squares * energies).sum(0), rtol=1e-12)


def test_a_custom_rule_may_transform_its_tangent():
    spectrum = frit.custom_jvp(lambda x: frit.real(frit.fft.fft(x)))
    spectrum.defjvp(lambda x, t: (spectrum(*x), 2 * frit.real(frit.fft.fft(*t))))
    assert frit.grad(lambda x: spectrum(x)[0])(np.ones(12)).tolist() == [2] * 12


def test_a_nan_spoils_only_its_own_row():
    x = sample("rfft", (9, 32)) + 9
    x[4, 7] = -1
    spectra = frit.compile(lambda x: frit.fft.rfft(frit.log(x)))
    assert np.isnan(np.asarray(spectra(x))).any(1).tolist() == [i == 4 for i in range(9)]
    with frit.debug_nans(), pytest.raises(FloatingPointError, match="made by log"):
        spectra(x)


def test_a_graph_file_has_the_transform_and_no_table(tmp_path):
    x = sample("fft", (2, 1009))
    frit.compile(lambda x: frit.fft.irfft2(x)).export(tmp_path / "f.frit", x)
    assert [path.stat().st_size < 2000 for path in tmp_path.iterdir()] == [True]
    check(*frit.load_graph(tmp_path / "f.frit")(x), "irfft2", x)


def test_rows_pass_through_a_transform_a_tile_at_a_time():
    x = frit.ones((8192, 256))
    report = frit.compile(lambda x: frit.abs(frit.fft.rfft(x * x)).max(1)).explain(x)
    assert report.peak_bytes < 1.25 * x.nbytes


@pytest.mark.parametrize(
    "call, error, words",
    [
        ("fft(x, 0)", ValueError, "cannot transform 0 points"),
        ("fft(x, -1)", ValueError, "cannot transform -1 points"),
        ("fft(x[:, :0])", ValueError, "cannot transform 0 points"),
        ("irfft(x[:, :1])", ValueError, "cannot transform 0 points"),
        ("fft(x, 2**45)", (ValueError, TypeError, MemoryError), "fft"),
        ("fft(x, axis=None)", TypeError, "integer"),
        ("fft(x[0, 0])", np.exceptions.AxisError, "axis"),
        ("fftn(x, (-1,), (2,))", np.exceptions.AxisError, "axis"),
        ("fftn(x, axes=(0, 0))", ValueError, "axis"),
        ("fftn(x, (2, 3), (0,))", ValueError, "one length for each axis"),
        ("fftn(x, (2, 3, 4))", ValueError, "one length for each axis"),
        ("rfftn(x, axes=())", ValueError, "needs an axis"),
        ("rfft(x * 1j)", TypeError, "real numbers"),
        ("ifft(x, norm='none')", ValueError, "'ortho'"),
        ("fftfreq(0)", ValueError, "sample"),
        ("fftfreq(3, x)", ValueError, "scalar"),
        ("rfftfreq(3, dtype=int)", TypeError, "floats"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, vars(frit.fft).copy(), {"x": frit.ones((2, 4))})
