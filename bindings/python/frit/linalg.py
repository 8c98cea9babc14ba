"""Linear algebra: the array API standard's linalg extension, and some of NumPy's and SciPy's more.

A matrix is the last two axes of an array, and the axes before them are a batch.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, overload

from frit._base.types import Array, ArrayLike, Axes, DTypeLike
from frit._core import ops
from frit._functions import products, reductions
from frit._functions.elementwise import conj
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
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu_factor",
    "lu_solve",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_Order = float | str | None

# In the order of frit_norm.
_MATRIX_NORMS = ("fro", 1, -1, math.inf, -math.inf, 2, -2, "nuc")


def _matrix_norm(who: str, order: _Order) -> int:
    if order not in _MATRIX_NORMS:
        raise ValueError(f"{who}: the order is {order!r}, not one of {_MATRIX_NORMS}")
    return _MATRIX_NORMS.index(order)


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
    result = ops.matrix_norm(operand(x), _matrix_norm("matrix_norm", "fro" if ord is None else ord))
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


def cond(x: ArrayLike, p: _Order = None) -> Array:
    """The condition number in the matrix norm of order `p`, which by default is 2."""
    return ops.cond_number(operand(x), _matrix_norm("cond", 2 if p is None else p))


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


class LstsqResult(NamedTuple):
    x: Array
    residuals: Array
    rank: Array
    s: Array


@overload
def qr(x: ArrayLike, /, *, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(x: ArrayLike, /, *, mode: Literal["r"]) -> Array: ...
def qr(x: ArrayLike, /, *, mode: str = "reduced") -> QRResult | Array:
    """x = Q @ R, with orthonormal columns and an upper triangle. The mode "r" gives R alone."""
    if mode == "r":
        return ops.qr_triangle(operand(x))
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: the mode is {mode!r}, not 'reduced', 'complete' or 'r'")
    return QRResult(*ops.qr(operand(x), int(mode == "complete")))


def _lower_triangle(who: str, x: ArrayLike, triangle: str) -> Array:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"{who}: UPLO is {triangle!r}, not 'L' or 'U'")
    return as_array(x) if triangle.upper() == "L" else conj(matrix_transpose(x))


def eigh(x: ArrayLike, /, *, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    Only the lower triangle is read, or with UPLO="U" the upper.
    """
    return EighResult(*ops.eigh(_lower_triangle("eigh", x, UPLO)))


def eigvalsh(x: ArrayLike, /, *, UPLO: str = "L") -> Array:
    """The eigenvalues of `eigh`."""
    return ops.eigvalsh(_lower_triangle("eigvalsh", x, UPLO))


def eig(x: ArrayLike, /) -> EigResult:
    """The complex eigenvalues of a square matrix, and its eigenvectors as columns. CPU only."""
    return EigResult(*ops.eig(operand(x)))


def eigvals(x: ArrayLike, /) -> Array:
    """The eigenvalues of `eig`."""
    return ops.eigvals(operand(x))


def svd(x: ArrayLike, /, *, full_matrices: bool = True) -> SVDResult:
    """x = (U * S) @ Vh, where S descends. `full_matrices` fills U and Vh out to be square."""
    return SVDResult(*ops.svd(operand(x), full_matrices))


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in descending order."""
    return ops.svdvals(operand(x))


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The number of singular values above `rtol` times the greatest.

    By default `rtol` is the longer side times the type's epsilon.
    """
    return ops.matrix_rank(*operands(x, rtol), None)


def pinv(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The Moore-Penrose inverse, at the rank that `matrix_rank` gives."""
    return ops.pinv(*operands(x, rtol))


def lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None) -> LstsqResult:
    """The shortest x with the least |a @ x - b|, its sums of squares, and the rank and S of `a`.

    `b` is one vector, or matrices. `rcond` is the `rtol` of `matrix_rank`.
    """
    return LstsqResult(*ops.lstsq(*operands(a, b, rcond)))
