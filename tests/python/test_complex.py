"""Complex arrays: values against NumPy, and derivatives against finite differences."""

import itertools
import pickle

import numpy as np
import pytest

import frit

COMPLEX = [np.complex64, np.complex128]
FUNCTIONS = """sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh
acosh atanh""".split()


def sample(shape, dtype=np.complex128, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def from_parts(re, im, dtype):
    z = np.empty(np.broadcast(re, im).shape, dtype)
    z.real, z.imag = re, im
    return z.ravel()


def assert_close(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    is_exact = expected.dtype.kind in "biu"
    tolerance = 0 if is_exact else 100 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


EXPRESSIONS = """
a + b; a - x; x * a; a * b; a / b; x / a; a / 3; -a; 2j * x; a + 0.5 - 1j; i * a; abs(a); a.real
a.imag; a.conj(); np.angle(a); np.sign(a); np.round(a * 3); np.round(a, 1); np.square(a)
np.reciprocal(a); a ** 2; a ** -3; a ** 0.5; a ** b; 2 ** a; a ** x; a == b; a != a.T.T
np.where(x > 0, a, 1j); a.T; a[::-1, 1:]; a[i[0]]; a.reshape(-1)[3]; np.concatenate([a, x])
np.stack([a, b], -1); np.pad(a, 1); np.roll(a, 2); np.tile(a, 2); np.tril(a); np.diag(a[0])
np.trace(a); np.diff(a); np.broadcast_to(a, (2, 3, 5)); a.sum(); a.sum(0); a.mean(1); a.prod()
a.prod(1); a[:0].prod(0); a[:0].sum(); a.var(); a.std(0); a.cumsum(1); a.cumprod(1); a.all()
np.count_nonzero(a * i); a.astype(bool); x.astype(a.dtype); a.astype(np.complex128)
a.astype(np.complex64); a @ b.T; a @ x[0]; np.vecdot(a, b); np.vdot(a, b)
np.einsum("ij,kj->ik", a, b); np.tensordot(a, b, 2); np.outer(a, b); np.convolve(a[0], b[0, :3])
np.correlate(a[0, :2], b[0], "full"); np.isclose(a, b); np.isin(a, a[0]); np.kron(a, b)
np.zeros_like(a); np.full_like(a, 2 - 1j); np.nan_to_num(a); np.iscomplex(a)
np.cov(a).astype(a.dtype); np.gradient(a, axis=1); np.linalg.norm(a); np.linalg.norm(a, 1, axis=0)
np.linalg.norm(a, np.inf)
"""


@pytest.mark.parametrize("dtype", COMPLEX)
def test_expressions_give_what_numpy_does(dtype):
    texts = [text.strip() for text in EXPRESSIONS.replace("\n", ";").split(";") if text]
    a, b = sample((3, 5), dtype), sample((3, 5), dtype, 1)
    arguments = a, b, b.imag.copy(), np.arange(15, dtype=np.int8).reshape(3, 5) % 3

    def evaluate(a, b, x, i):
        return {text: eval(text, {"np": np, "a": a, "b": b, "x": x, "i": i}) for text in texts}

    expected = evaluate(*arguments)
    for found in evaluate(*map(frit.asarray, arguments)), frit.compile(evaluate)(*arguments):
        for text in texts:
            assert isinstance(found[text], frit.Array), text
            try:
                assert_close(found[text], expected[text])
            except AssertionError as error:
                raise AssertionError(text) from error


@pytest.mark.parametrize("dtype", COMPLEX)
def test_eager_kernels_take_over_from_the_interpreter(dtype):
    def evaluate(a, b):
        return a * b, a[::-1, ::2] * 2j, abs(a.T), a[1].imag, a @ b.T, b.sum(0), a[[2, 0]] + a[0, 0]

    arrays = sample((3, 5), dtype), sample((3, 5), dtype, 1)
    for _ in range(100):
        found = evaluate(*map(frit.asarray, arrays))
    for value, expected in zip(found, evaluate(*arrays), strict=True):
        assert_close(value, expected)


def reference(name, z):
    """In long doubles. NumPy's log1p and expm1 lack C's accuracy and special values."""
    wide = z.astype(np.clongdouble)
    x, y = wide.real, wide.imag
    if name == "log1p":
        result = np.log(from_parts(x + 1, y, wide.dtype))
        return np.where(
            abs(wide) < 1e-3, wide * sum((-wide) ** k / (k + 1) for k in range(7)), result
        )
    if name == "expm1":
        power = np.exp(wide)
        near = np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2
        return from_parts(np.where(abs(x) < 1, near, power.real - 1), power.imag, wide.dtype)
    if name in ("log2", "log10"):
        result, base = np.log(wide), np.log(np.longdouble(name[3:]))
        return from_parts(result.real / base, result.imag / base, wide.dtype)
    return getattr(np, name)(wide)


@frit.compile
def all_functions(z):
    return {name: getattr(frit, name)(z) for name in FUNCTIONS}


@pytest.mark.parametrize("dtype", COMPLEX)
@np.errstate(all="ignore")
def test_functions_over_the_whole_plane(dtype):
    info = np.finfo(dtype)
    edge = np.log(info.max)
    sizes = [0, info.smallest_subnormal * 3, info.tiny, np.sqrt(info.tiny), info.eps, 1e-3, 0.5]
    sizes += [0.6, 0.8, 1 - info.eps, 1, 1 + info.eps, np.pi / 2, 2, 20, edge + 0.2, 1.5 * edge]
    sizes += [1 / info.eps, 4 * np.sqrt(info.max), info.max, np.inf, np.nan]
    parts = np.array([sign * size for size in sizes for sign in (1, -1)], info.dtype)
    z = np.concatenate([from_parts(parts[:, None], parts, dtype), sample((2000,), dtype) * 2])
    faults = []
    for name, found in all_functions(z).items():
        exact = reference(name, z)
        found, expected = np.asarray(found), exact.astype(dtype)
        # C leaves signs open where a part of z is not finite; the next test has those it fixes.
        is_open = ~np.isfinite(z)
        size = np.maximum(abs(expected.real), abs(expected.imag))
        for part in np.real, np.imag:
            got, wanted = part(found), part(expected)
            got = np.where(
                is_open & ((wanted == 0) | np.isinf(wanted)), np.copysign(got, wanted), got
            )
            # Each part has its own digits, but for the real parts of these two where they cancel.
            scale = size if name in ("expm1", "log1p") and part is np.real else abs(wanted)
            is_near = (
                abs(got - wanted)
                <= 8 * info.eps * np.where(np.isfinite(scale), scale, abs(wanted)) + 8 * info.tiny
            )
            is_right = (
                (is_near & np.isfinite(wanted))
                | (got == wanted)
                | (np.isnan(got) & np.isnan(wanted))
            )
            on_axis = ((z.real == 0) | (z.imag == 0)) & (part(exact) == 0) & (name != "log1p")
            is_right &= ~on_axis | (np.signbit(got) == np.signbit(wanted))
            for k in np.flatnonzero(~is_right)[:4]:
                faults.append(f"{name}{z[k]} is {found[k]}, not {expected[k]}")
    assert not faults, "\n".join(faults)


def test_signs_at_infinity():
    inf, nan, pi = np.inf, np.nan, np.pi
    cases = [
        ("sqrt", (-inf, 1), (0, inf)), ("sqrt", (nan, -inf), (inf, -inf)),
        ("exp", (-inf, 2), (-0.0, 0)), ("exp", (inf, -2), (-inf, -inf)),
        ("exp", (nan, -0.0), (nan, -0.0)), ("expm1", (-inf, inf), (-1, 0)),
        ("log", (-inf, -1), (inf, -pi)), ("acos", (-inf, 1), (pi, -inf)),
        ("acos", (nan, inf), (nan, -inf)), ("acos", (inf, 1), (0, -inf)),
        ("acosh", (inf, -1), (inf, -0.0)), ("asinh", (-inf, 1), (-inf, 0)),
        ("asinh", (nan, 0), (nan, 0)), ("atanh", (-inf, -1), (-0.0, -pi / 2)),
        ("cosh", (-inf, 0), (inf, -0.0)), ("sinh", (-inf, 1), (-inf, inf)),
        ("tanh", (-inf, 1), (-1, 0)), ("tanh", (inf, nan), (1, 0)),
    ]  # fmt: skip
    for name, z, expected in cases:
        assert repr(getattr(frit, name)(np.complex128(complex(*z))).item()) == repr(
            complex(*expected)
        ), name


@pytest.mark.parametrize("dtype", COMPLEX)
@np.errstate(all="ignore")
def test_nothing_overflows_needlessly(dtype):
    info = np.finfo(dtype)
    units = np.array([info.max / 4, 1, info.tiny, 16 * info.smallest_subnormal], info.dtype)
    a, b = from_parts(3 * units, 4 * units, dtype), from_parts(4 * units, -3 * units, dtype)
    found = frit.compile(lambda a, b: (a / b, frit.sign(a), abs(a / 2) / units))(a, b)
    for value, expected in zip(found, (1j, 0.6 + 0.8j, 2.5), strict=True):
        np.testing.assert_allclose(value, np.full(4, expected), atol=4 * info.eps)
    special = from_parts(*np.meshgrid(*[[0, -0.0, 1, -2, np.inf, np.nan]] * 2), dtype)
    for name in "abs isnan isinf isfinite conj negative square angle".split():
        np.testing.assert_allclose(getattr(frit, name)(special), getattr(np, name)(special), 1e-6)
    column = special[:, None]
    quotients = np.asarray(frit.divide(column, special))
    np.testing.assert_allclose(
        quotients.view(info.dtype), (column / special).view(info.dtype), 1e-6
    )
    assert frit.sign(dtype(0)) == 0 and frit.pow(dtype(1 + 1j), 8) == 16
    assert frit.pow(np.zeros(2, dtype), np.array([0, 2 + 1j], dtype)).tolist() == [1, 0]


def test_promotion():
    for a, b in itertools.product([np.float16, np.float32, np.float64, *COMPLEX], COMPLEX):
        assert frit.result_type(a, b) == (frit.zeros(1, dtype=a) + frit.zeros(1, dtype=b)).dtype
        assert frit.result_type(a, b) == np.result_type(a, b)
        assert frit.result_type(a, 1j) == np.result_type(a, 1j)
    assert frit.result_type(np.int64, np.complex64) == np.complex64
    phases = frit.exp(0.1j * frit.arange(4))  # weak, so it keeps its digits and widens nothing
    assert_close(phases, np.exp(0.1j * np.arange(4)))
    assert (
        (phases * frit.ones(4)).dtype
        == (frit.zeros_like(phases) + frit.ones(4)).dtype
        == np.complex64
    )
    assert (phases.real * frit.ones(4)).dtype == np.float32
    for new in frit.asarray(1j), frit.asarray([1, 2j]), frit.full(2, 1j), frit.linspace(0, 1j, 3):
        assert new.dtype == frit.complex64
    assert_close(frit.linspace(1, 2j, 4, dtype=frit.complex128), np.linspace(1, 2j, 4))
    assert_close(frit.eye(2, dtype=frit.complex64), np.eye(2, dtype=np.complex64))
    assert_close(frit.arange(3, dtype=frit.complex64), np.arange(3, dtype=np.complex64))
    assert frit.finfo(frit.complex64) == frit.finfo(frit.float32)
    assert frit.isdtype(frit.complex128, "complex floating")
    assert not frit.can_cast(frit.complex64, frit.float64)


def test_a_squared_error_is_real():
    a, b = sample((5,)), sample((5,), seed=1)
    assert_close(frit.nn.mean_squared_error(a, b), np.mean(abs(a - b) ** 2))


def test_a_host_number_is_a_run_time_argument():
    traces = []
    times = frit.compile(lambda x, c: traces.append(0) or x * c)
    for c in 1j, 2 - 3j:
        assert_close(times(np.ones(3, np.float32), c), np.full(3, c, np.complex64))
        assert_close(frit.pow(np.complex128(2), c), np.complex128(2) ** c)
    assert len(traces) == 1


REFUSED = """
z < z; z // z; z % z; frit.floor(z); frit.maximum(z, z); z.max(); z.argmin(); frit.sort(z)
frit.median(z); frit.clip(z, 0, 1); frit.erf(z); frit.hypot(z, z); frit.signbit(z); frit.cummax(z)
z.astype(frit.float32); frit.complex(z, z); frit.ones(3).at[0].set(1j); z.at[i].max(z)
frit.ones(3)[z]; frit.searchsorted(z, z); frit.special.gammaln(z); frit.nn.relu(z)
frit.nn.sigmoid(z); frit.nn.softmax(z); float(z[0])
frit.optim.sgd(0.1).update(z, frit.optim.sgd(0.1).init(z), z)
frit.random.normal(frit.random.key(0), 3, z.dtype)
"""


def test_what_has_no_meaning_is_refused():
    names = {"frit": frit, "z": frit.asarray(sample((3,))), "i": frit.arange(3)}
    for text in filter(None, REFUSED.replace("\n", ";").split(";")):
        with pytest.raises((TypeError, ValueError, IndexError), match="complex"):
            print(text, eval(text.strip(), names))


def test_arrays_in_python(tmp_path):
    for dtype in COMPLEX:
        host = sample((3, 4), dtype)
        z = frit.asarray(host)
        for same in (
            np.from_dlpack(z),
            frit.from_dlpack(host),
            memoryview(z),
            pickle.loads(pickle.dumps(z)),
        ):
            assert_close(same, host)
        assert_close(frit.asarray(host.astype(host.dtype.newbyteorder()).T), host.T)
        assert complex(z[1, 2]) == z[1, 2].item() == host[1, 2] and z.tolist() == host.tolist()
        for x in z, host:
            x[1:, ::2] = 2j
            x[[0, 2], 1] += x[0, :2]
            x.T[0] *= 1j
        assert_close(z, host)
        np.save(tmp_path / "swapped.npy", host.astype(host.dtype.newbyteorder()))
        assert_close(frit.load(tmp_path / "swapped.npy"), host)
        frit.save(tmp_path / "z.safetensors", {"z": z, "c": 2j})
        loaded = frit.load(tmp_path / "z.safetensors")
        assert_close(loaded["z"], host)
        assert loaded["c"] == 2j and type(loaded["c"]) is complex
    assert repr(frit.asarray([1 - 2j])) == "Array([1.-2.j], dtype=complex64)"
    repeated = np.array([1j, 0, 1, 1j, -1j, 1], np.complex64)
    assert_close(frit.unique_values(repeated), np.unique(repeated))
    assert_close(frit.nonzero(repeated)[0], np.nonzero(repeated)[0])


def test_a_graph_file_keeps_values_and_derivatives(tmp_path):
    z, w = sample((3,)), sample((3,), seed=1)
    frit.compile(lambda z, c: frit.exp(z * w) * c).export(tmp_path / "f.frit", z, 1j)
    graph = frit.load_graph(tmp_path / "f.frit")
    assert_close(graph(z, 2j)[0], 2j * np.exp(z * w))
    assert_close(frit.grad(lambda z: graph(z, 2j)[0].real.sum())(z), 2j * w * np.exp(z * w))


def test_donated_memory_may_change_its_type():
    z = sample((40,), np.complex64)
    step = frit.compile(lambda z: z.at[3].add(1) * z[::-1].conj(), donate_argnums=0)
    assert_close(step(frit.asarray(z)), (z + (np.arange(40) == 3)) * z[::-1].conj())
    swap = frit.compile(lambda z: frit.stack([z.imag, z.real], axis=1), donate_argnums=0)
    assert_close(swap(frit.asarray(z)), np.stack([z.imag, z.real], 1))
    deep = z[:16].reshape(2, 1, 2, 1, 2, 1, 2, 1)
    assert_close(frit.compile(lambda z: z * z.T)(deep), deep * deep.T)


def numeric_gradient(f, z, step=1e-6):
    """In JAX's convention: df/dx - i df/dy."""
    gradient = np.zeros_like(z)
    for index, unit in itertools.product(np.ndindex(z.shape), (1, 1j)[: 1 + (z.dtype.kind == "c")]):
        move = np.zeros_like(z)
        move[index] = step * unit
        gradient[index] += np.conj(unit) * (float(f(z + move)) - float(f(z - move))) / (2 * step)
    return gradient


def recurrence(z):
    def step(carry, row):
        carry = frit.cond(row[0].real > 0, lambda: carry * row, lambda: carry.conj() + z[0])
        return carry, carry[0] * 1j

    last, outputs = frit.scan(step, z[1], z)
    return last + outputs.sum() + frit.fori_loop(0, 3, lambda i, total: total * 0.5 + z[i, 1], 0.0)


LOSSES = [
    lambda z: z * z.conj() / (z.T + 3),
    lambda z: abs(z) + 1j * frit.angle(z) + frit.sign(z),
    lambda z: (z @ z.mT.conj()).astype(frit.complex128).cumsum(0).cumprod(1),
    lambda z: z.prod(0) * z.var() + frit.vecdot(z, z.T) + z.mean(),
    lambda z: z.at[np.array([0, 0])].add(z[1:] * 1j).at[2, 1].set(z[0, 0])[np.array([2, 0, 2])],
    lambda z: frit.where(z.real > 0, z**z, z**3) + np.convolve(z[0], z[1], "same"),
    lambda z: frit.vmap(lambda row: frit.exp(row * z[0]) @ z)(z),
    recurrence,
]


@pytest.mark.parametrize("function", LOSSES)
def test_derivatives(function):
    z, weights = sample((3, 3)), sample((3,), seed=1)

    def loss(z):
        return (function(z) * weights).real.sum()

    expected = numeric_gradient(frit.compile(loss), z)
    gradient, (_, change) = frit.compile(
        lambda z: (frit.grad(loss)(z), frit.jvp(loss, [z], [z.T]))
    )(z)
    np.testing.assert_allclose(gradient, expected, 1e-5, 1e-6)
    np.testing.assert_allclose(change, (expected * z.T).real.sum(), 1e-5)


def test_holomorphic_derivatives_on_and_off_the_axes():
    points = np.array([0, 0.5, 0.5j, -0.3 + 1e-200j, 0.7 - 1.2j, -2 + 0.1j, 3 - 4j])
    for name in FUNCTIONS:
        z = points[4:] if name in ("sqrt", "log", "log2", "log10", "acosh") else points
        z = np.append(z, 1.5) if z.size == 3 else z
        f, host = getattr(frit, name), getattr(np, name)
        first = frit.grad(f, holomorphic=True)
        slopes, curvatures = frit.vmap(frit.value_and_grad(first, holomorphic=True))(z)
        h = 1e-4
        np.testing.assert_allclose(
            slopes, (host(z + h) - host(z - h)) / (2 * h), 1e-6, 1e-7, err_msg=name
        )
        np.testing.assert_allclose(
            curvatures, (host(z + h) - 2 * host(z) + host(z - h)) / h**2, 1e-5, 1e-6, err_msg=name
        )
    assert frit.grad(frit.tanh, holomorphic=True)(np.complex64(-200 + 1j)) == 0
    assert frit.grad(abs)(0j) == 0
    guarded = frit.grad(lambda z: frit.where(z != 0, frit.log(z) / z, 0).real.sum())
    assert_close(guarded(np.array([0, 1 + 0j])), np.array([0, 1 + 0j]))


def test_jacobians_and_custom_rules():
    z, matrix = sample((3,)), sample((3, 3), seed=1)
    for jacobian in frit.jacfwd, frit.jacrev:
        assert_close(jacobian(lambda z: matrix @ z**2, holomorphic=True)(z), 2 * matrix * z)
        with pytest.raises(TypeError, match="needs holomorphic=True"):
            jacobian(lambda z: z)(z)
    assert_close(frit.jacfwd(lambda x: matrix @ x)(z.real), matrix)
    assert_close(frit.jacrev(lambda z: (matrix @ z).real)(z), matrix)
    assert_close(frit.hessian(lambda z: (z**3).sum(), holomorphic=True)(z), np.diag(6 * z))
    assert_close(frit.vjp(lambda z: matrix @ z, z)[1](z)[0], z @ matrix)
    assert_close(frit.grad(lambda x: (x * z).imag.sum())(z.real), z.imag)
    with pytest.raises(TypeError, match="needs holomorphic=True"):
        frit.grad(lambda z: z * z)(1j)
    with pytest.raises(TypeError, match="needs complex arguments"):
        frit.grad(lambda x: x * 1j, holomorphic=True)(1.0)

    backward, forward = frit.custom_vjp(lambda z: z), frit.custom_jvp(lambda z: z)
    backward.defvjp(lambda z: (z, z), lambda z, c: (c * z,))
    forward.defjvp(lambda primals, tangents: (primals[0], tangents[0] * primals[0]))
    for f in backward, forward:
        assert_close(frit.grad(lambda z, f=f: (2j * f(z)).real.sum())(z), 2j * z)


def test_lanes_of_a_loop_end_apart():
    def escape(c):
        return frit.while_loop(
            lambda s: (abs(s[0]) < 2) & (s[1] < 20), lambda s: (s[0] ** 2 + c, s[1] + 1), (0, 0)
        )

    points = sample((64,))
    expected = []
    for c in points:
        z, steps = 0, 0
        while abs(z) < 2 and steps < 20:
            z, steps = z**2 + c, steps + 1
        expected.append((z, steps))
    for found, wanted in zip(
        frit.compile(frit.vmap(escape))(points), zip(*expected, strict=True), strict=True
    ):
        np.testing.assert_allclose(found, wanted, 1e-9)


def test_an_ode_with_a_complex_state():
    times = np.linspace(0, 1, 3)

    def end(rate):
        field = lambda u, t, rate: (rate * u[0], -u[1])  # noqa: E731
        return frit.ode.solve(
            field, (np.complex128(1j), np.float64(1)), times, rate, rtol=1e-9, atol=1e-9
        )[0][-1]

    value, slope = frit.value_and_grad(end, holomorphic=True)(np.complex128(2j))
    np.testing.assert_allclose([value, slope], 1j * np.exp(2j), 1e-6)


def test_the_hunt_for_nans():
    f = frit.compile(lambda z: (z / z.imag).real)
    with frit.debug_nans():
        assert f(np.array([1j])) == 0
        with pytest.raises(FloatingPointError, match="made by div"):
            f(np.array([0j]))
