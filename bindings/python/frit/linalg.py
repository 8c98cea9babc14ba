"""Linear algebra: the array API standard's linalg extension, and some of NumPy's and SciPy's more.

A matrix is the last two axes of an array, and the axes before them are a batch.
"""

from __future__ import annotations

import math

from frit._base.types import Array, ArrayLike, Axes, DTypeLike
from frit._core import ops
from frit._functions import products, reductions
from frit._functions.products import matmul, tensordot, vecdot
from frit._functions.shapes import matrix_transpose
from frit._functions.solving import (
    cho_factor,
    cho_solve,
    cholesky,
    det,
    expm,
    inv,
    lu_factor,
    lu_solve,
    slogdet,
    solve,
    solve_triangular,
)
from frit._semantics import views
from frit._semantics.operands import as_array, operand, operands, resolve_axes

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "expm",
    "inv",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "slogdet",
    "solve",
    "solve_triangular",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_Order = float | str | None

# In the order of frit_norm.
_MATRIX_NORMS = ("fro", 1, -1, math.inf, -math.inf)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three along `axis`, with the other axes broadcast."""
    return ops.cross(*operands(x1, x2), axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of each element of one vector times each of another."""
    x1, x2 = as_array(x1), as_array(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"outer: shapes {x1.shape} and {x2.shape} are not those of vectors")
    return products.outer(x1, x2)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A read-only view of the diagonal that is `offset` above the main one."""
    return views.view(as_array(x), lambda whole: ops.diagonal(whole, offset), None)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of the diagonal that is `offset` above the main one."""
    if dtype is None:
        return ops.trace(operand(x), offset)
    return reductions.sum(ops.diagonal(operand(x), offset), axis=-1, dtype=dtype)


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """A square matrix to a whole power."""
    return ops.matrix_power(operand(x), n)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """sum(abs(x)**ord)**(1 / ord), with no overflow or underflow on the way."""
    return ops.vector_norm(operand(x), axis, keepdims, ord)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: _Order = "fro") -> Array:
    """The Frobenius norm, or the norm of another of NumPy's orders."""
    order = "fro" if ord is None else ord
    if order not in _MATRIX_NORMS:
        raise ValueError(f"matrix_norm: the order is {ord!r}, not one of {_MATRIX_NORMS}")
    result = ops.matrix_norm(operand(x), _MATRIX_NORMS.index(order))
    return ops.expand_dims(result, (-2, -1)) if keepdims else result


def norm(x: ArrayLike, ord: _Order = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """NumPy's norm: `vector_norm` along one axis, or `matrix_norm` along two."""
    x = as_array(x)
    axes = resolve_axes("norm", axis, x.ndim)
    if len(axes) == 2:
        result = matrix_norm(ops.moveaxis(x, axes, (-2, -1)), ord=ord)
        return ops.expand_dims(result, axes) if keepdims else result
    if len(axes) != 1 and (ord is not None or axis is not None):
        raise ValueError(f"norm: takes one or two axes of shape {x.shape}, not {len(axes)}")
    if isinstance(ord, str):
        raise ValueError(f"norm: the order {ord!r} is not one for vectors")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
