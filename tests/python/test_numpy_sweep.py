"""Every NumPy function and ufunc that frit takes, on float64, small integers and Python scalars.

No operand is float32, so every float must have float64's precision, eager and compiled.
"""

import re
from typing import Any

import numpy as np
import pytest
import scipy.special

import frit
from frit._numpy.functions import FUNCTIONS
from frit._numpy.ufuncs import UFUNCS

# `m` is a matrix of 3 by 4, `v` a vector of 4, `e` one element, and `s` a Python scalar.
EXPRESSIONS = """
np.all(m); np.any(m, 0); np.amax(m); np.amin(m, 1); np.max(m, 0); np.min(m); np.ptp(m, 1)
np.argmax(m); np.argmin(m, 0); np.count_nonzero(m, 1); np.sum(m); np.prod(v); np.mean(m, 0)
np.std(m); np.var(m, 1); np.nansum(m); np.nanmean(m, 1); np.average(m); np.average(m, 1, v)
np.average(v, weights=[0.1, 0.2, 0.3, s]); np.cumsum(m); np.cumprod(v); np.cumulative_sum(v)
np.cumulative_prod(v); np.diff(m); np.diff(v, prepend=s); np.diff(m, 2, append=s); np.trace(m)
np.trapezoid(m, dx=s); np.trapezoid(m, v); np.linalg.norm(m); np.linalg.norm(v, 3)
np.gradient(m, s); np.gradient(v, [0, 0.1, 0.3, 9]); np.cov(m); np.histogram(m, 3, (0.1, 9))
np.bincount([1, 0, 1, 3], v); np.linalg.matrix_power(m[:, 1:], 3)
np.linalg.diagonal(m); np.linalg.trace(m); np.linalg.matrix_norm(m); np.linalg.matrix_transpose(m)
np.linalg.matmul(m, v); np.linalg.outer(v, v); np.linalg.tensordot(m, m); np.linalg.vecdot(m, v)
np.linalg.cholesky(m @ m.T + np.eye(3)); np.linalg.solve(m @ m.T + np.eye(3), m)
np.linalg.inv(m @ m.T + np.eye(3)); np.linalg.det(m[:, 1:])
np.linalg.slogdet(m @ m.T + np.eye(3))[1]
np.linalg.qr(m)[1][0]; np.linalg.svd(m).S; np.linalg.svdvals(m); np.linalg.cond(m)
np.linalg.eigh(m[:, 1:])[0]; np.linalg.eigvalsh(m[:, 1:]); np.linalg.matrix_rank(m)
abs(np.linalg.eig(m[:, 1:])[0]); abs(np.linalg.eigvals(m[:, 1:]))
np.linalg.pinv(m); np.linalg.lstsq(v[:, None], m[1] * s)
np.linalg.vector_norm(m, axis=0); np.linalg.norm(m, 1)
np.fft.fft(v); np.fft.ifft(v); np.fft.rfft(m); np.fft.irfft(m); np.fft.hfft(v); np.fft.ihfft(v)
np.fft.fft2(m[:2]); np.fft.ifft2(m[:2]); np.fft.rfft2(m[:2]); np.fft.irfft2(m[:2, :2])
np.fft.fftn(v); np.fft.ifftn(v); np.fft.rfftn(v); np.fft.irfftn(v); np.fft.ifftshift(m)
np.fft.fftshift(m)
np.append(v, s); np.append(v, [s, 0.1]); np.hstack([v, s]); np.vstack([e, s]); np.dstack([e, s])
np.column_stack([e, s]); np.stack([e, s]); np.concatenate([v, [s]]); np.concatenate([v, s], None)
np.atleast_1d(e, s); np.atleast_2d(v, s); np.atleast_3d(m, s); np.broadcast_arrays(v, s)
np.meshgrid(v, s); np.pad(v, 1, constant_values=s); np.pad(m, 2, "reflect"); np.tile(v, 2)
np.array([e, s], like=m); np.array([0.1, 0.2], like=m); np.asarray([0.1], like=m); np.copy(m)
np.full(2, s, like=m); np.full_like(m, s); np.zeros(2, like=m) + s; np.ones(2, like=m) * s
np.empty(0, like=m); np.empty_like(m[:0]); np.zeros_like(m) + s; np.ones_like(m) * s
np.linspace(e, s, 4); np.astype(m, np.float64); np.astype(m, np.result_type(m, s)); copied(m, s)
np.array_split(v, 3); np.split(m, 2, 1); np.unstack(m); np.broadcast_to(v, (2, 4)); np.ravel(m)
np.expand_dims(v, 0); np.squeeze(m[:1]); np.reshape(m, (2, 6)); np.transpose(m); np.flip(m)
np.fliplr(m); np.flipud(m); np.matrix_transpose(m); np.moveaxis(m, 0, 1); np.swapaxes(m, 0, 1)
np.roll(m, 1); np.repeat(v, 2); np.take(v, [3, 0]); np.take_along_axis(v, np.array([1]), 0)
np.diag(v); np.diagonal(m); np.tril(m); np.triu(m, 1); np.tril(v); np.triu(v, -1); np.real(m)
np.angle(m); np.iscomplex(m); np.isreal(m); v * np.isrealobj(m)
np.imag(m); v * np.ndim(m); v * np.size(m); v * np.shape(m)[0]; v * np.iscomplexobj(m)
np.dot(m, v); np.dot(v, s); np.dot(s, m); np.inner(v, s); np.inner(m, m); np.outer(v, s)
np.kron(v, s); np.kron(m, v); np.vdot(e, s); np.vdot(m, m); np.tensordot(v, s, 0); np.matmul(m, v)
np.matmul(m, [s, 1, 0.1, 2]); np.vecdot(m, v); np.einsum("i,->i", v, s); np.einsum("ij,j", m, v)
np.cross(v[:3], [s, 1, 2]); np.linalg.cross(v[:3], v[1:]); np.convolve(v, s); np.convolve(v, v)
np.correlate(v, [s, 1]); np.polyval([s, 2, 1], v); np.polyval(v, s); np.polyval([3, 2, 1], v)
np.interp(v, [0, 0.7, 300], [0.1, s, 0.3]); np.interp(s, [0, 1, 2, 5], v); np.sinc(m / 7)
np.interp(v, [1, 2], [0.1, 0.2], s, 0.7); np.polyval([s], v)
np.clip(m, 0.1, s); np.clip(m, None, s); np.round(m, 1)
np.around(m / 7, 3); np.round(m / 7, -1); np.nan_to_num(m, nan=s); np.isclose(m, s); np.isin(m, s)
np.isin(v / 10, [0.1, 0.3]); np.searchsorted([0.1, 3, 200], v); np.searchsorted(v[:1], s)
np.where(m > 2, m, s); np.where(m > 2, s, 0.3); v * np.where(v > 2, 100, s); np.where(e, s, v)
np.select([m > 5, m > 2], [m, s]); np.select([m > 5, m > 2], [0.1, 0.3], s); np.sinc(v * s / 1e9)
np.sort(m, 0); np.argsort(v); np.median(m, 1); np.quantile(v, 1.0); np.percentile(v, [0, 100], 0)
np.maximum.accumulate(m); np.minimum.accumulate(v)
np.add.reduce(m); np.multiply.accumulate(v); np.maximum.reduce(m); np.multiply.outer(v, s)
np.subtract.outer(s, v); m - m.mean(); v * np.maximum(s, 100); np.add(s > 0, s > 1) * v
"""
CALLS = [call.strip() for call in re.split(r"[;\n]", EXPRESSIONS.strip())]
SPECIAL = {name: getattr(scipy.special, name) for name in UFUNCS if not hasattr(np, name)}
# Absolute ones: its betaln cancels, and its gammainc gives 0 for a subnormal.
SCIPYS_ERRORS = {"betaln": 1e-13, "gammainc": 1e-308}


def ufunc_calls(name: str) -> list[str]:
    ufunc = SPECIAL.get(name) or getattr(np, name)
    callee = name if name in SPECIAL else f"np.{name}"
    if not isinstance(ufunc, np.ufunc) or ufunc.signature:
        return []
    forms = [["m", "m / 256", "s"], ["m, v", "v, s", "s, v"], ["v, 2.5, m / 256"]][ufunc.nin - 1]
    return [f"{callee}({form})" for form in forms]


UFUNC_CALLS = [call for name in UFUNCS for call in ufunc_calls(name)]

DIGITS = np.array([[1, 40, 3, 7], [100, 2, 9, 120], [5, 66, 0, 1]])
SIGNS = np.array([[1, 1, 1, 1], [-1, 1, -1, 1], [1, -1, 1, -1]])
OPERANDS = {
    "float64-float": (DIGITS * SIGNS / 10, 0.1),
    "float64-large": (DIGITS * SIGNS / 10, 1700000001.5),
    "float64-int": (DIGITS * SIGNS / 10, 16777217),
    "uint8-int": ((DIGITS * 2).astype(np.uint8), 3),
    "int8-float": (np.where(DIGITS == 9, -128, DIGITS * SIGNS).astype(np.int8), 0.3),
}


def copied(m: Any, s: Any) -> Any:
    destination = m.copy()
    np.copyto(destination, s, where=m > 2)
    return destination


@np.errstate(all="ignore")
def evaluate(call: str, m: Any, s: Any) -> Any:
    return eval(call, {"np": np, "copied": copied, **SPECIAL}, dict(m=m, v=m[0], e=m[0, 1], s=s))


def numpy_result(call: str, m: Any, s: Any) -> list[Any] | None:
    """None if NumPy refuses. Where it would give small integers a short float, it gets int64."""
    try:
        result = frit.tree.leaves(evaluate(call, m, s))
    except (TypeError, ValueError, OverflowError):
        return None
    if np.asarray(result[0]).dtype in (np.float16, np.float32):
        return frit.tree.leaves(evaluate(call, m.astype(np.int64), s))
    return result


def differs(actual: Any, expected: Any, atol: float) -> bool:
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return True
    if expected.dtype.kind != "f":
        return not np.array_equal(actual, expected)
    return not np.allclose(actual, expected, rtol=1e-13, atol=atol, equal_nan=True)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("operands", OPERANDS)
def test_against_numpy(operands: str, compiled: bool) -> None:
    m, s = OPERANDS[operands]
    results = {call: numpy_result(call, m, s) for call in CALLS + UFUNC_CALLS}
    expected = {call: result for call, result in results.items() if result is not None}
    assert len(expected) > 0.85 * len(results)

    def run(m: Any, s: Any) -> list[Any]:
        return [frit.tree.leaves(evaluate(call, m, s)) for call in expected]

    actual = frit.compile(run)(m, s) if compiled else run(frit.asarray(m), s)
    wrong = [
        f"{call}: {mine!r}, not {theirs!r}"
        for call, parts in zip(expected, actual, strict=True)
        for mine, theirs in zip(parts, expected[call], strict=True)
        if differs(mine, theirs, SCIPYS_ERRORS.get(call.partition("(")[0], 0))
    ]
    assert not wrong, "\n".join(wrong)


def test_every_function_and_ufunc_has_a_call_that_numpy_takes() -> None:
    taken = [
        call
        for call in CALLS + UFUNC_CALLS
        if any(numpy_result(call, *operands) is not None for operands in OPERANDS.values())
    ]
    assert set(CALLS) <= set(taken)
    assert not {*FUNCTIONS, *UFUNCS} - {
        "copyto",
        *re.findall(r"(?:np\.)?([\w.]+)\(", " ".join(taken)),
    }
