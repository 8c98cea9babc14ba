"""NumPy's diagonals and further products, under NumPy's names and signatures."""

from __future__ import annotations

from typing import Any

import numpy as np

from frit import linalg
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._devices import beside
from frit._functions import products
from frit._functions.joining import flattened
from frit._numpy.fallback import Unsupported
from frit._semantics import views
from frit._semantics.operands import as_array, operands


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    def take(whole: Array) -> Array:
        return ops.diagonal(ops.moveaxis(whole, (axis1, axis2), (-2, -1)), offset)

    return views.view(x, take, None)


def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return ops.trace(ops.moveaxis(x, (axis1, axis2), (-2, -1)), offset)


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


# NumPy's `hermitian` only promises what a general matrix's method does not need.


def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    return linalg.svd(a, full_matrices=full_matrices) if compute_uv else linalg.svdvals(a)


def qr(a: Array, mode: Any = "reduced") -> Any:
    if mode == "raw":
        raise Unsupported("mode='raw'")
    return linalg.qr(a, mode=mode)


def matrix_rank(a: ArrayLike, tol: Any = None, hermitian: bool = False, rtol: Any = None) -> Array:
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: tol and rtol are both given")
    a = as_array(a)
    if a.ndim < 2:
        return ops.astype(ops.any(a, None, False), np.int64)
    return ops.matrix_rank(*operands(a, rtol if tol is None else 0, tol))


def pinv(a: ArrayLike, rcond: Any = None, hermitian: bool = False, rtol: Any = ...) -> Array:
    """NumPy's default is for float64, which it always computes in."""
    a = as_array(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("pinv: rcond and rtol are both given")
    if rcond is None and rtol is ...:
        rtol = 1e-15 if a._is_weak or np.result_type(a.real.dtype, 1.0) == np.float64 else None
    return linalg.pinv(a, rtol=rtol if rcond is None else rcond)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: Any = None) -> tuple[Array, ...]:
    """NumPy also leaves out the residuals if the rank is short, but no shape may depend on that."""
    a = as_array(a)
    if isinstance(rcond, (int, float)) and not 0 < rcond < 1:  # as LAPACK takes it
        rcond = float(np.finfo(np.result_type(a.dtype, 1.0)).eps)
    x, residuals, rank, s = linalg.lstsq(a, b, rcond)
    residuals = residuals if a.shape[-2] > a.shape[-1] else residuals[..., :0]
    return x, residuals, ops.astype(rank, np.int32), s
