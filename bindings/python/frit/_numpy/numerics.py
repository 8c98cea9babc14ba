"""NumPy's numerical functions that the standard lacks, under NumPy's names and signatures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from frit._base.types import Array, ArrayLike, Axes, is_inexact, kind_of
from frit._core import ops
from frit._functions import reductions
from frit._functions.dtypes import finfo, result_type
from frit._functions.joining import flattened
from frit._semantics.halves import in_float32
from frit._semantics.operands import as_array, operand, operands, resolve_axes, resolve_axis

_SINC_DEGREE = 22  # the next term, and its first four derivatives, are below 1e-19 up to 1


def as_float(x: ArrayLike) -> Array:
    x = as_array(x)
    return x if is_inexact(x.dtype) else ops.as_weak(x)


def reciprocal(x: Array) -> Array:
    """Unlike frit's, it keeps integers."""
    return ops.reciprocal(x) if is_inexact(x.dtype) else ops.where(abs(x) == 1, x, 0)


@in_float32
def cbrt(x: Array) -> Array:
    """The exponent is not quite a third, so a step of Newton's method follows the power."""
    x = as_float(x)
    is_plain = ops.isfinite(x) & (x != 0)
    plain = ops.where(is_plain, x, 1)
    root = ops.copysign(abs(plain) ** (1 / 3), plain)
    # At 0 the square root has the same value, and is as steep.
    edge = ops.where(x == 0, ops.sqrt(ops.where(x == 0, x, 1)), ops.stop_gradient(x))
    return ops.where(is_plain, root + (plain / (root * root) - root) / 3, edge)


def fmod(a: Any, b: Any) -> Array:
    if kind_of(result_type(a, b)) == "f":
        a, b = as_float(a), as_float(b)
        sign = ops.stop_gradient(ops.copysign(1, a))
        return sign * ops.remainder(sign * a, abs(b))
    rest = ops.remainder(a, b)
    return ops.where((rest != 0) & ((as_array(a) < 0) != (as_array(b) < 0)), rest - b, rest)


def heaviside(x: Any, at_zero: Any) -> Array:
    x = as_float(x)
    return ops.where(x == 0, at_zero, ops.maximum(ops.sign(x), 0))


@in_float32
def round(x: ArrayLike, decimals: int = 0) -> Array:
    x = as_array(x)
    if x.dtype.kind == "c":
        return ops.complex(round(x.real, decimals), round(x.imag, decimals))
    if decimals == 0 or (decimals > 0 and kind_of(x.dtype) != "f"):
        return ops.round(x)
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return ops.round(x * scale) / scale
    wide = x if kind_of(x.dtype) == "f" else ops.astype(x, np.float64)
    return ops.astype(ops.round(wide / scale) * scale, x.dtype)


def angle(z: ArrayLike, deg: bool = False) -> Array:
    radians = ops.angle(as_array(z))
    return radians * (180 / math.pi) if deg else radians


@in_float32
def sinc(x: ArrayLike) -> Array:
    """The derivatives of sin(a) / a cancel near 0, so there it is a Taylor series."""
    angle = math.pi * as_float(x)
    is_near = abs(angle) < 1
    far = ops.where(is_near, 1, angle)
    square = ops.square(ops.where(is_near, angle, 0))
    series: Any = 0
    for power in range(_SINC_DEGREE, -1, -2):
        series = 1 / math.factorial(power + 1) - square * series
    return ops.where(is_near, series, ops.sin(far) / far)


@in_float32
def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    a, b = operands(a, b)
    y = as_float(b)
    close = ((abs(y - a) <= atol + rtol * abs(y)) & ops.isfinite(y)) | ops.equal(a, y)
    return close | (ops.isnan(a) & ops.isnan(y)) if equal_nan else close


def nan_to_num(
    x: ArrayLike, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    x = as_array(x)
    if x.dtype.kind == "c":
        return ops.complex(*(nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)))
    if kind_of(x.dtype) != "f":
        return x.copy()
    limit = finfo(x).max
    above = ops.where(x == math.inf, limit if posinf is None else posinf, x)
    finite = ops.where(x == -math.inf, -limit if neginf is None else neginf, above)
    return ops.astype(ops.where(ops.isnan(x), nan, finite), x.dtype)


def select(condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: Any = 0) -> Any:
    *choices, chosen = operands(*choicelist, default)
    chosen = ops.astype(as_array(chosen), result_type(*choices, chosen))
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        chosen = ops.where(operand(condition), choice, chosen)
    return chosen


def nansum(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return ops.sum(ops.where(ops.isnan(x), False, x), axis, keepdims)


@in_float32
def nanmean(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return nansum(as_float(x), axis, keepdims) / ops.count_nonzero(~ops.isnan(x), axis, keepdims)


def ptp(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return ops.max(x, axis, keepdims) - ops.min(x, axis, keepdims)


@in_float32
def average(
    x: ArrayLike, axis: Axes = None, weights: ArrayLike | None = None, keepdims: bool = False
) -> Array:
    if weights is None:
        return reductions.mean(x, axis=axis, keepdims=keepdims)
    x, weights = map(as_float, operands(x, weights))
    if weights.shape != x.shape:
        if not isinstance(axis, int) or weights.shape != (
            x.shape[resolve_axis("average", axis, x.ndim)],
        ):
            raise ValueError(f"average: weights {weights.shape} fit no axis given of {x.shape}")
        weights = ops.reshape(weights, (-1,) + (1,) * (x.ndim - 1 - axis % x.ndim))
    total = ops.sum(ops.broadcast_to(weights, x.shape), axis, keepdims)
    return ops.sum(x * weights, axis, keepdims) / total


@in_float32
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y, x = operands(y, x)
    y = as_array(y)
    y = ops.moveaxis(y, resolve_axis("trapezoid", axis, y.ndim), -1)
    if x is not None:
        x = as_array(x)
        dx = ops.diff(x if x.ndim == 1 else ops.moveaxis(x, axis, -1), -1, 1)
    return ops.sum(ops.multiply(dx, y[..., 1:] + y[..., :-1]) / 2, -1, False)


def gradient(
    f: ArrayLike, *spacings: Any, axis: Axes = None, edge_order: int = 1
) -> Array | tuple[Array, ...]:
    f, given = as_array(f), list(operands(*spacings)) or [1]
    axes = resolve_axes("gradient", axis, f.ndim)
    if len(given) == 1 and not np.ndim(given[0]):
        given *= len(axes)
    if len(given) != len(axes):
        raise TypeError(f"gradient: there are {len(given)} spacings for {len(axes)} axes")
    slopes = [ops.finite_difference(f, *pair, edge_order) for pair in zip(given, axes, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@in_float32
def polyval(p: Any, x: ArrayLike) -> Array:
    x = as_array(x)
    total = ops.where(False, x, False)
    for coefficient in as_array(p):
        total = total * x + coefficient
    return total


@in_float32
def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: Any = None, right: Any = None
) -> Array:
    x, xp, fp = map(as_float, operands(x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: points {xp.shape} and values {fp.shape} must be equal vectors")
    after = ops.minimum(ops.searchsorted(xp, x, True), xp.size - 1)
    before = ops.maximum(after - 1, 0)
    width = xp[after] - xp[before]
    slope = (fp[after] - fp[before]) / ops.where(width == 0, 1, width)
    within = ops.where((x < xp[0]) | (x >= xp[-1]), xp[before], x)
    inside = fp[before] + slope * (within - xp[before])
    # Beside a value that is not finite, NumPy takes the line from its other end, or else a point.
    from_after = fp[after] + slope * (within - xp[after])
    is_at_point = (x == xp[before]) | ((fp[before] == fp[after]) & (x == x))
    inside = ops.where(ops.isnan(inside), ops.where(is_at_point, fp[before], from_after), inside)
    inside = ops.where((x >= xp[-1]) | (xp.size == 1), fp[-1], inside)
    inside = ops.where(x < xp[0], fp[0] if left is None else left, inside)
    return ops.where(x > xp[-1], fp[-1] if right is None else right, inside)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> Array:
    a, v = map(flattened, operands(a, v))
    if a.size < v.size:
        return ops.flip(correlate(v, a, mode), 0).conj()
    margins = {"valid": (0, 0), "same": (v.size // 2, (v.size - 1) // 2), "full": (v.size - 1,) * 2}
    if mode not in margins or not v.size:
        raise ValueError("correlate: needs elements, and a mode of 'valid', 'same' or 'full'")
    return ops.correlate(a, v.conj(), *margins[mode])


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> Array:
    shorter, longer = sorted(map(flattened, operands(v, a)), key=len)
    return correlate(longer, ops.flip(shorter, 0).conj(), mode)
