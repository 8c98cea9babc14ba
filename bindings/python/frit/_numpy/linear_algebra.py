"""NumPy's norms, diagonals and further products, under NumPy's names and signatures."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from frit._base.types import Array, ArrayLike, Axes
from frit._core import ops
from frit._devices import beside
from frit._functions import products
from frit._functions.joining import flattened
from frit._numpy.fallback import Unsupported
from frit._numpy.numerics import as_float
from frit._semantics import views
from frit._semantics.operands import as_array, operands, resolve_axes


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    def take(whole: Array) -> Array:
        matrices = ops.moveaxis(whole, (axis1, axis2), (-2, -1))
        shifted = matrices[..., max(-offset, 0) :, max(offset, 0) :]
        size = min(shifted.shape[-2:])
        return ops.einsum("...ii->...i", [shifted[..., :size, :size]])

    return views.view(x, take, None)


def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return ops.sum(diagonal(x, offset, axis1, axis2), -1, False)


def diag(x: Array, k: int = 0) -> Array:
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: shape {x.shape} is neither a vector's nor a matrix's")
    if x.ndim == 2:
        return diagonal(x, k)
    columns = ops.pad(x, max(k, 0), max(-k, 0), False)
    return ops.where(beside(ops.eye(bool, columns.size, columns.size, k), x), columns, False)


def inner(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = as_array(a), as_array(b)
    return ops.tensordot(a, b, -1, -1) if a.ndim and b.ndim else ops.multiply(a, b)


def vdot(a: ArrayLike, b: ArrayLike) -> Array:
    return products.vecdot(flattened(a), flattened(b))


def matrix_power(a: ArrayLike, n: int) -> Array:
    a = as_array(a)
    if n < 0:
        raise Unsupported("a negative power")
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: shape {a.shape} is not that of square matrices")
    return ops.matrix_power(a, n)


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = ops.reshape(a, [n for extent in outer for n in (extent, 1)])
    product = blocks * ops.reshape(b, [n for extent in inner for n in (1, extent)])
    return ops.reshape(product, [m * n for m, n in zip(outer, inner, strict=True)])


def cross(a: ArrayLike, b: ArrayLike, axis: int = -1) -> Array:
    a, b = (ops.moveaxis(x, axis, -1) for x in operands(a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements, not 3")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return ops.stack(parts, axis)


def _root(total: Array, order: float) -> Array:
    """Zeros are a kink of a norm, where the slope is taken as 0, as that of abs is."""
    vanishes = total == 0
    return ops.where(vanishes, 0, ops.where(vanishes, 1, total) ** (1 / order))


def vector_norm(x: ArrayLike, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = as_float(x)
    if ord == 2:
        return _root(ops.sum(x * x, axis, keepdims), 2)
    if ord == 0:
        return ops.astype(ops.count_nonzero(x, axis, keepdims), x.dtype)
    if math.isinf(ord):
        return (ops.max if ord > 0 else ops.min)(abs(x), axis, keepdims)
    total = ops.sum(abs(x) ** float(ord), axis, keepdims)
    return _root(total, float(ord)) if ord > 0 else total ** (1 / float(ord))


def norm(x: ArrayLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    x = as_float(x)
    axes = resolve_axes("norm", axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"norm: takes one or two axes of shape {x.shape}, not {len(axes)}")
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axes, keepdims)
    if isinstance(ord, str) or (len(axes) == 2 and abs(ord) not in (1, math.inf)):
        raise Unsupported(f"ord={ord!r}")
    if len(axes) == 1:
        return vector_norm(x, axes, keepdims, ord)
    sums = ops.sum(abs(x), axes[0] if abs(ord) == 1 else axes[1], True)
    return (ops.max if ord > 0 else ops.min)(sums, axes, keepdims)
