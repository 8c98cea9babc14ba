"""NumPy's own functions on frit arrays: those that the namespace lacks, keywords, and refusals."""

import re
from typing import Any

import numpy as np
import oracle
import pytest
from oracle import Case

import frit
from frit._numpy.functions import FUNCTIONS

ARRAYS = {
    "m": oracle.elements(1, "float64", (3, 4)),
    "t": oracle.elements(2, "float64", (2, 3, 4)),
    "v": oracle.elements(3, "float64", (4,)),
    "i": np.array([3, -7, 0, 1, -1, 25], np.int32),
    "s": np.array([-np.inf, -2.5, -0.0, 0, 1e-3, 27, 1e30, np.inf, np.nan], np.float32),
}
EXPRESSIONS = """
np.amax(m, 0), np.amin(t, (0, 2), None, True), np.max(m, axis=None, out=None), np.ptp(m, 1)
np.sum(m, 1, np.float32), np.mean(i, dtype=float), np.var(t, 1, ddof=1), np.std(m, keepdims=True)
np.average(m), np.average(m, 1, v + 3), np.average(m, weights=m * m), np.nansum(s[1:5]), np.nanmean(s[[1, 5, 8]])
np.append(m, v), np.append(m, [v], 0), np.hstack([m, m]), np.hstack((v, v[0])), np.vstack([m, v])
np.dstack([m, m]), np.dstack([v, v]), np.column_stack([v, m.T]), *np.array_split(i, 4), *np.array_split(m, [1], 1)
np.atleast_1d(v[0]), *np.atleast_2d(v, v[0]), *np.atleast_3d(v[0], v, m), np.fliplr(m), np.flipud(m), np.copy(m)
np.round(m, 1), np.around(s), np.round(i, -1), np.round(i, 2), np.round(m * 99, -1), m.round(1)
np.clip(m, a_min=0, a_max=None), np.clip(m, -1, v), np.reshape(m, (2, 6), order="C"), np.empty_like(m) * 0 == 9
np.convolve(v, m[0, :2]), np.convolve(i[:2], i, "same"), np.convolve(i, i[:4], "same"), np.convolve(v, [1, 2], "valid")
np.correlate(i, i[:3]), np.correlate(i[:4], i, "same"), np.correlate(i[:2], i, "full"), np.correlate(i, i[:4], "same")
np.diag(v), np.diag(v, -1), np.diag(v, 2), np.diag(m, 1), np.diagonal(t, -1, 2, 1), np.trace(m), t.trace(1), np.diagonal(m, 9)
np.inner(m, t), np.inner(m, 2), np.vdot(m, m), np.kron(m, v), np.cross(m, v[:3, None], axis=0), np.linalg.cross(v[:3], v[1:])
np.linalg.norm(t), np.linalg.norm(m, axis=1, keepdims=True), np.linalg.norm(m, "fro"), np.linalg.vector_norm(t, ord=3)
np.linalg.diagonal(t, offset=1), np.linalg.trace(t), np.linalg.matrix_norm(t, ord=1), np.linalg.matrix_transpose(t)
np.linalg.matmul(m, v), np.linalg.outer(v, v), np.linalg.tensordot(t, m), np.linalg.vecdot(t, v)
np.linalg.cholesky(np.diag(v * v + 1)), np.linalg.solve(np.diag(v * v + 1), v), np.linalg.inv(np.diag(v * v + 1)), np.linalg.det(np.diag(v * v + 1)), np.linalg.slogdet(np.diag(v * v + 1))
np.linalg.svdvals(t), np.linalg.svd(m, compute_uv=False), np.linalg.cond(m), np.linalg.norm(m, "nuc"), np.linalg.matrix_rank(t), np.linalg.matrix_rank(m, 2.5), np.linalg.matrix_rank(v)
np.linalg.qr(m[:2, :2]).R, np.linalg.eigh(np.diag(v), "U").eigenvalues, np.linalg.eigvalsh(np.diag(v)), np.linalg.pinv(v[None]), np.linalg.lstsq(v[:, None], m[0])[::3], np.linalg.eig(np.diag(v) + 0j).eigenvalues, np.linalg.eigvals(np.diag(v) + 0j)
tuple(np.linalg.norm(v, p) for p in (0, 1, 2, np.inf, -np.inf)) + tuple(np.linalg.norm(m, p) for p in (1, -1, np.inf))
np.fft.fft(v), np.fft.ifft(m, 2, 0), np.fft.rfft(m, norm="ortho"), np.fft.irfft(m, 5), np.fft.hfft(v), np.fft.ihfft(v, norm=None)
np.fft.fft2(t[:, :2]), np.fft.ifft2(m, (4, 2)), np.fft.rfft2(m, (2, 4)), np.fft.irfft2(m), np.fft.fftshift(m), np.fft.ifftshift(m, 0)
np.fft.fftn(m[:2]), np.fft.ifftn(t, axes=(0, 2)), np.fft.rfftn(m, (2, -1), (0, 1)), np.fft.irfftn(m, norm="forward")
np.interp(m, [-1, 0, 0.5, 2], v), np.interp(m, np.arange(4.0) / 3, v, -9, 9), np.polyval([2, 0, 1], m), np.polyval(v, m)
np.trapezoid(m), np.trapezoid(m, v), np.trapezoid(m, m * m, axis=0), np.trapezoid(v, dx=0.1), np.sinc(m / 3), np.linspace(v[0], v, 5)
np.isclose(s, s[:, None]), np.isclose(s, s * 1.000001, equal_nan=True), np.nan_to_num(s), np.nan_to_num(s, nan=1, posinf=2)
np.select([m > 1, m > 0], [m, -m], 5), np.where([True, False, True, True], m, 0), np.einsum("ij,kj", m, m, optimize=True)
np.zeros(2, like=m), np.ones((2, 1), int, like=m), np.full(2, v[0], like=m), np.array([v[0], 1], like=m), np.asarray(v, like=m)
np.angle(m + 1j * v, deg=True), np.iscomplex(1j * m), np.isreal(m), m * np.isrealobj(m)
m * np.ndim(m) * np.size(m) * np.size(m, 1) * np.shape(m)[0] * (not np.iscomplexobj(m)), np.empty(0, like=m), i.astype(np.result_type(i, 1))
np.cbrt(s), np.fabs(s), np.rint(s), np.exp2(s), np.deg2rad(s), np.degrees(s), np.heaviside(s, 0.5), np.float_power(i, 2)
np.fmax(s, s[:, None]), np.fmin(s, s[:, None]), np.fmod(s, s[:, None]), np.fmod(i, i[:, None]), np.reciprocal(i[:2]), *np.divmod(i, 4)
np.arcsin(m / 3), np.arctan2(m, v), np.arcsinh(m), np.absolute(i), np.invert(i), np.power(m, 2), np.multiply(i, i, dtype=np.float64)
*np.gradient(m), np.gradient(i), np.gradient(s), np.gradient(m, v[0] + 5, axis=1), *np.gradient(t[:, :, :3], 2, axis=(2, 1), edge_order=2)
np.gradient(m, [0, 1, 3, 7], axis=-1), np.gradient(m * m + 1, np.array([0, 2, 3, 7]), axis=1, edge_order=2), np.gradient(s, np.arange(9)), np.gradient(m[:2], 0.5, axis=0)
np.cov(m), np.cov(v), np.cov(i, i * i), np.cov(m, rowvar=False, bias=True), np.cov(m.T, v, False, ddof=2), np.cov(s[1:6]), np.cov(m, dtype=np.float32)
np.cov(m, fweights=[1, 2, 0, 3]), np.cov(m, aweights=v + 3), np.cov(m, fweights=abs(i[:4]), aweights=v + 3, ddof=0), np.cov(m[:1], rowvar=False, ddof=0)
np.bincount(abs(i), minlength=27), np.bincount(i > 0, s[1:7], 2), np.bincount([2, 0, 2, 5], v), np.bincount(i[:0], minlength=2)
*np.histogram(t), *np.histogram(i, 3), *np.histogram(s, 4, (-2.5, 27)), *np.histogram(m, [-1, 0, 0, 2], weights=m), *np.histogram(s[1:6], 7), *np.histogram(s, 2, (-4, 4), True)
*np.histogram(t, 5, density=True), *np.histogram(v[:1], 2), *np.histogram(v[:0], 2), *np.histogram(i, np.array([0, 2, 25]), weights=i), *np.histogram(i, 2, (0, 4), True)
*(np.linalg.matrix_power(t[..., :3], n) for n in (0, 1, 2, 3, 6, 7)), np.linalg.matrix_power(i[:4].reshape(2, 2), 5), np.linalg.matrix_power(m[:, 1:] > 0, 2)
np.add.reduce(m), np.multiply.reduce(m, 1), np.maximum.reduce(m, None), np.minimum.reduce(t, (0, 1), keepdims=True)
np.logical_and.reduce(m > 0), np.logical_or.reduce(m > 2, -1), np.add.accumulate(m), np.multiply.accumulate(v), np.subtract.outer(v, m)
np.exp(m, out=np.zeros_like(t)), np.add(m, v, out=m.copy(), where=m > 0), np.sum(m, 0, out=v.copy()), np.dot(m, v, v[:3].copy())
(lambda y: np.copyto(y, v, where=m > 0) or y)(m.copy()), (lambda y: y.fill(3) or y)(m.copy()), (lambda y: np.subtract.at(y, [1, 1], 2) or y)(v.copy())
m.sum(0), m.prod(), m.mean(1, keepdims=True), m.var(ddof=1), m.std(0), m.max(), m.min(1), m.argmax(), m.argmin(0), m.all(), m.any(1)
np.percentile(m, [5, 50], 0), np.quantile(v, 0.3), m.argsort(0), np.sort(m, None)
m.cumsum(), m.cumprod(1), m.clip(0), m.dot(v), m.repeat(2, 0), m.take([0, 5]), m.conj(), m.real, m.imag, m.astype(int), m.diagonal()
t.reshape(4, 6), t.reshape((-1,)), t.transpose(), t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.swapaxes(0, 1), t.T, t.mT, t.flatten(), t[:1].squeeze()
""".strip().splitlines()  # noqa: E501


def evaluator(expression: str) -> Any:
    return lambda xp, *arrays: eval(
        f"({expression})", {"np": np, **dict(zip(ARRAYS, arrays, strict=True))}
    )


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:24])
def test_expressions(expression: str) -> None:
    case = Case(evaluator(expression), [*ARRAYS.values()], expression)
    oracle.check_eager(case, np, ulps=16)
    oracle.check_compiled([case], np, ulps=16)


def test_every_function_outside_the_namespace_has_an_expression() -> None:
    called = set(re.findall(r"np\.([\w.]+)\(", " ".join(EXPRESSIONS)))
    assert not {name for name in FUNCTIONS if not hasattr(frit, name)} - called


def test_a_numpy_model_compiles_and_differentiates_unchanged() -> None:
    def loss(w: Any, x: Any, labels: Any) -> Any:
        logits = np.dot(np.tanh(x), w)
        logits -= np.max(logits, axis=1, keepdims=True)
        p = np.exp(logits) / np.sum(np.exp(logits), axis=1)[:, np.newaxis]
        return -np.mean(np.log(p[np.arange(len(x)), labels])) + 0.1 * np.linalg.norm(w)

    w, data = ARRAYS["m"].T, (ARRAYS["t"][0], np.array([2, 0, 1]))
    value, gradient = frit.compile(frit.value_and_grad(loss))(w, *data)
    steps = 1e-6 * np.eye(w.size).reshape(-1, *w.shape)
    slopes = [(loss(w + step, *data) - loss(w - step, *data)) / 2e-6 for step in steps]
    np.testing.assert_allclose(value, loss(w, *data), rtol=1e-14)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-8)


UNSUPPORTED = {
    "np.unique(v)": "numpy.unique",
    "np.quantile(m, 0.3, method='hazen')": "numpy.quantile with method='hazen'",
    "np.linalg.qr(m, 'raw')": "numpy.linalg.qr with mode='raw'",
    "np.gcd(i, 4)": "numpy.gcd",
    "np.subtract.reduce(v)": "numpy.subtract.reduce",
    "np.add.reduceat(v, [0, 2])": "numpy.add.reduceat",
    "np.where(v > 0)": "numpy.where with one argument",
    "np.sum(m, where=m > 0)": "numpy.sum with the keyword 'where'",
    "np.max(m, initial=0)": "numpy.max with the keyword 'initial'",
    "np.ravel(m, 'F')": "numpy.ravel with the keyword 'order'",
    "np.take(v, 9, mode='clip')": "numpy.take with the keyword 'mode'",
    "np.add(v, v, casting='unsafe')": "numpy.add with the keyword 'casting'",
    "np.pad(v, 1, 'mean')": "numpy.pad with mode='mean'",
    "np.histogram(v, 'auto')": "numpy.histogram with bins='auto'",
    "np.multiply(v, np.longdouble(2))": "numpy.multiply with an operand of float128",
    "np.sum(m, 0, out=np.zeros(4))": "numpy.sum with a NumPy array",
}


@pytest.mark.parametrize("expression", UNSUPPORTED)
def test_what_is_unsupported_is_named_if_traced_and_else_left_to_numpy(expression: str) -> None:
    function = evaluator(expression)
    with pytest.raises(TypeError, match=re.escape(UNSUPPORTED[expression])):
        frit.compile(lambda *arrays: function(np, *arrays))(*ARRAYS.values())
    result = function(np, *map(frit.asarray, ARRAYS.values()))
    np.testing.assert_equal(result, function(np, *ARRAYS.values()))


def test_a_traced_bincount_has_the_length_that_is_given() -> None:
    x = frit.asarray([3, 0, 3])
    assert np.bincount(x).tolist() == [1, 0, 0, 2]
    with pytest.raises(TypeError, match="minlength"):
        frit.compile(np.bincount)(x)
    for wrong in x + 1, x - 1:
        with pytest.raises(IndexError, match="out of range for 4 bins"):
            frit.compile(lambda x: np.bincount(x, minlength=4))(wrong)


@pytest.mark.parametrize(
    "expression",
    """np.histogram(s); np.histogram(v, 0); np.histogram(v, [2, 1]); np.histogram(v, 2, (1, 0))
    np.histogram(v, weights=i); np.cov(m, aweights=v - 9); np.cov(m, aweights=i); np.cov(t)
    np.gradient(v[:1]); np.gradient(v, i); np.gradient(v, edge_order=3); np.bincount(i)
    np.linalg.matrix_power(m, 2)""".replace("\n", ";").split(";"),
)
def test_bad_arguments_to_statistics_are_refused(expression: str) -> None:
    with pytest.raises(ValueError):
        evaluator(expression)(np, *map(frit.asarray, ARRAYS.values()))


def test_numpy_arrays_take_concrete_operands_in_place() -> None:
    total = same = np.ones(2)
    total += frit.ones(2)
    assert total is same and total.tolist() == [2, 2]
    assert np.allclose(frit.ones(2), 1) is True


def test_numpy_never_writes_into_a_frit_array() -> None:
    x = frit.zeros((2, 2))
    with pytest.raises(ValueError, match="read-only"):
        np.fill_diagonal(x, 1)
    with pytest.raises(TypeError, match="numpy.hypot.at"):
        np.hypot.at(x, 0, 1)
    assert not x.any()
