"""Reductions over some axes, or by default over all, and running totals along one."""

from __future__ import annotations

from collections.abc import Callable

from frit._base.types import Array, ArrayLike, Axes, DTypeLike
from frit._core import ops
from frit._functions.joining import flattened
from frit._semantics.operands import as_array, operand, resolve_axis, with_dtype

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "diff", "logcumsumexp", "max", "mean", "min", "prod",
    "std", "sum", "var",
]  # fmt: skip


def _in_dtype(
    op: Callable[..., Array], x: ArrayLike, dtype: DTypeLike | None, *rest: object
) -> Array:
    """Integers wrap, so a total that was taken in 64 bits narrows to the right value."""
    if dtype is None:
        return op(operand(x), *rest)
    return ops.astype(op(with_dtype(x, dtype), *rest), dtype)


def sum(
    x: ArrayLike, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The sum. By default, that of integers or bools has 64 bits."""
    return _in_dtype(ops.sum, x, dtype, axis, keepdims)


def prod(
    x: ArrayLike, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product. By default, that of integers or bools has 64 bits."""
    return _in_dtype(ops.prod, x, dtype, axis, keepdims)


def mean(
    x: ArrayLike, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The mean. By default, that of integers or bools is a weak float."""
    return _in_dtype(ops.mean, x, dtype, axis, keepdims)


def var(
    x: ArrayLike, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The sum of squared deviations, over the number of elements less `correction`."""
    return ops.var(operand(x), axis, keepdims, correction)


def std(
    x: ArrayLike, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False
) -> Array:
    """The square root of var."""
    return ops.std(operand(x), axis, keepdims, correction)


def max(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The greatest element, or NaN if there is one."""
    return ops.max(operand(x), axis, keepdims)


def min(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """The least element, or NaN if there is one."""
    return ops.min(operand(x), axis, keepdims)


def argmax(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first greatest element or NaN."""
    return ops.argmax(operand(x), axis, keepdims)


def argmin(x: ArrayLike, /, *, axis: int | None = None, keepdims: bool = False) -> Array:
    """The position of the first least element or NaN."""
    return ops.argmin(operand(x), axis, keepdims)


def all(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return ops.all(operand(x), axis, keepdims)


def any(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return ops.any(operand(x), axis, keepdims)


def count_nonzero(x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return ops.count_nonzero(operand(x), axis, keepdims)


def _along(who: str, x: ArrayLike, axis: int | None) -> tuple[Array, int]:
    x = as_array(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{who}: an array of shape {x.shape} needs an axis")
    return x if x.ndim else flattened(x), axis or 0


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sum, which with `include_initial` starts at 0."""
    x, axis = _along("cumulative_sum", x, axis)
    return _in_dtype(ops.cumulative_sum, x, dtype, axis, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running product, which with `include_initial` starts at 1."""
    x, axis = _along("cumulative_prod", x, axis)
    return _in_dtype(ops.cumulative_prod, x, dtype, axis, include_initial)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running sum; without an axis, of the flattened array."""
    return cumulative_sum(flattened(x) if axis is None else x, axis=axis, dtype=dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running product; without an axis, of the flattened array."""
    return cumulative_prod(flattened(x) if axis is None else x, axis=axis, dtype=dtype)


def cummax(x: ArrayLike, /, axis: int = 0) -> Array:
    """The greatest element so far, or NaN once there has been one."""
    return ops.cummax(operand(x), axis)


def cummin(x: ArrayLike, /, axis: int = 0) -> Array:
    """The least element so far, or NaN once there has been one."""
    return ops.cummin(operand(x), axis)


def logcumsumexp(x: ArrayLike, /, axis: int = 0) -> Array:
    """log(cumsum(exp(x))), with no overflow."""
    return ops.logcumsumexp(operand(x), axis)


def diff(
    x: ArrayLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Differences of neighbours, taken `n` times, after joining `prepend`, `x` and `append`."""
    x = as_array(x)
    if n == 0:
        return x
    edge = list(x.shape)
    edge[resolve_axis("diff", axis, x.ndim)] = 1
    given = [as_array(piece) for piece in (prepend, x, append) if piece is not None]
    pieces = [piece if piece.ndim else ops.broadcast_to(piece, edge) for piece in given]
    return ops.diff(ops.concat(pieces, axis), axis, n)
