"""New arrays, and conversions."""

from __future__ import annotations

import numbers
import operator
import sys
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import (
    NUMBERS,
    Array,
    ArrayLike,
    DType,
    DTypeLike,
    Shape,
    is_array,
    is_inexact,
    is_weak_dtype,
)
from frit._core import ops
from frit._devices import device_of, place
from frit._functions.dtypes import complex64, complex128, float32, float64, int64
from frit._semantics import views
from frit._semantics.operands import SEQUENCES, as_array, holds_only_numbers, operand, with_dtype

__all__ = [
    "arange", "array", "asarray", "astype", "empty", "empty_like", "eye", "from_dlpack", "full",
    "full_like", "linspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def _new(x: Array, device: str | None, *, row_major: bool = True) -> Array:
    return views.new_array(
        place(x, device_of(x) if device is None else device), row_major=row_major
    )


def _or(dtype: DTypeLike | None, default: DTypeLike) -> Any:
    return default if dtype is None else dtype


def _has_dtype(x: Array, dtype: DTypeLike) -> bool:
    return bool(x.dtype == dtype) and x._is_weak == is_weak_dtype(dtype)


def _default_dtype(weak: Array) -> DType:
    return complex64 if weak.dtype.kind == "c" else float32


def _without_copy(obj: Any, dtype: DTypeLike | None, device: str | None) -> Array:
    if isinstance(obj, SEQUENCES) or type(obj) in NUMBERS:
        raise ValueError(f"asarray: a {type(obj).__name__} cannot become an array without a copy")
    x = obj if is_array(obj) else views.borrowed(_core.to_array(obj, False))
    if not _has_dtype(x, _or(dtype, x.dtype)) or place(x, device) is not x:
        raise ValueError("asarray: another type or device takes a copy")
    return x


def asarray(
    obj: Any,
    /,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array of numbers, nested sequences or another library's array.

    Host memory is copied, unless `copy` is False. Python's floats become float32 by default, and
    its complex numbers complex64.
    """
    if copy is not None and not copy:
        return _without_copy(obj, dtype, device)
    if dtype is None and not is_array(obj):
        x = as_array(obj)
        if x._is_weak and holds_only_numbers(obj if isinstance(obj, SEQUENCES) else [obj]):
            x = ops.astype(x, _default_dtype(x))
        return _new(x, device, row_major=isinstance(obj, SEQUENCES))
    dtype = obj.dtype if dtype is None else dtype
    if is_array(obj) and _has_dtype(obj, dtype) and not (copy or views.is_scalar(obj)):
        return place(obj, device)
    return _new(with_dtype(obj, dtype), device, row_major=isinstance(obj, SEQUENCES))


def array(obj: Any, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """As asarray, but always a new array."""
    return asarray(obj, dtype=dtype, device=device, copy=True)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array of a DLPack producer's memory, which is shared if its layout allows."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__")
    if copy:
        return array(x, device=device)
    try:
        return place(views.borrowed(_core.to_array(x, False)), device)
    except ValueError as error:
        if copy is not None:
            raise BufferError(str(error)) from None
    return array(x, device=device)


def _like(x: Array, result: Array) -> Array:
    """Marks a result that is a scalar only if `x` is."""
    return result if views.is_scalar(x) else views.new_array(result, row_major=False)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """`x` as another type. Floats become integers toward zero, saturating."""
    if not is_array(x):
        return place(with_dtype(x, dtype), device)
    if not copy and _has_dtype(x, dtype):
        return place(x, device)
    return _like(x, place(ops.astype(x, dtype), device))


def copy(x: Array) -> Array:
    """A row-major copy. It has memory of its own, as another library may write through DLPack."""
    own = _core.to_array(x) if x._is_traced else ops.copy(x)
    return own if views.is_scalar(x) else _new(own, None)


def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Zeros, of float32 by default."""
    return _new(ops.zeros(_or(dtype, float32), shape), device)


def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Ones, of float32 by default."""
    return _new(ops.ones(_or(dtype, float32), shape), device)


def empty(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """The same as zeros."""
    return zeros(shape, dtype=dtype, device=device)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """`fill_value`, broadcast to `shape`. A float with no type yet becomes float32 by default."""
    filler = as_array(fill_value) if dtype is None else with_dtype(fill_value, dtype)
    is_new_float = dtype is None and filler._is_weak
    return _new(
        ops.full(filler, _default_dtype(filler) if is_new_float else filler.dtype, shape), device
    )


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """`fill_value`, with the shape, type and device of `x`."""
    x = as_array(x)
    filled = full(x.shape, fill_value, dtype=_or(dtype, x.dtype))
    return _new(filled, device or device_of(x), row_major=False)


def zeros_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """Zeros, with the shape, type and device of `x`."""
    return full_like(x, False, dtype=dtype, device=device)


def ones_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """Ones, with the shape, type and device of `x`."""
    return full_like(x, True, dtype=dtype, device=device)


def empty_like(
    x: ArrayLike, /, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """The same as zeros_like."""
    return zeros_like(x, dtype=dtype, device=device)


def _is_whole(number: Any) -> bool:
    return isinstance(number, numbers.Integral) or (is_array(number) and number.dtype.kind in "iu")


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Numbers from `start` up to `stop`: int64 if the three are integers, or else float32."""
    bounds: tuple[Any, ...] = (0, start, step) if stop is None else (start, stop, step)
    if not all(map(_is_whole, bounds)):
        return _new(ops.arange(_or(dtype, float32), *map(float, bounds)), device)
    first, end, stride = map(operator.index, bounds)
    if max(abs(first), abs(end), abs(stride)) <= 2**52 or not stride:
        return _new(ops.arange(_or(dtype, int64), first, end, stride), device)
    # The C function takes doubles, which would round these.
    places = ops.arange(int64, 0, len(range(first, end, stride)), 1)
    return _new(ops.astype(places * stride + first, _or(dtype, int64)), device)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers, along a new first axis if the ends are arrays."""
    if isinstance(start, (int, float)) and isinstance(stop, (int, float)):
        return _new(ops.linspace(_or(dtype, float32), start, stop, num, endpoint), device)
    ratio = as_array(ops.divide(operand(start), operand(stop)))
    are_numbers = type(start) in NUMBERS and type(stop) in NUMBERS
    wanted = np.dtype(_or(dtype, _default_dtype(ratio) if are_numbers else ratio.dtype))
    wide = complex128 if ratio.dtype.kind == "c" else float64
    first, last = (ops.astype(as_array(end), wide) for end in (start, stop))
    span = last - first
    fractions = _core.unplace(ops.linspace(float64, 0, 1, num, endpoint))
    fractions = ops.reshape(fractions, (num,) + (1,) * span.ndim)
    points = ops.where(fractions == 1, last, first + fractions * span)
    return _new(ops.astype(points if is_inexact(wanted) else ops.floor(points), wanted), device)


def _diagonal(k: int) -> int:
    """One that fits 64 bits. All beyond that lie outside any matrix."""
    return max(-sys.maxsize, min(operator.index(k), sys.maxsize))


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """Ones on diagonal `k`, which is positive above the main one, and zeros elsewhere."""
    columns = n_rows if n_cols is None else n_cols
    return _new(ops.eye(_or(dtype, float32), n_rows, columns, _diagonal(k)), device)


def _as_matrices(x: ArrayLike) -> Array:
    """As in NumPy, a vector is every row of a square matrix."""
    x = as_array(x)
    return ops.broadcast_to(x, x.shape * 2) if x.ndim == 1 else x


def tril(x: ArrayLike, /, *, k: int = 0) -> Array:
    """Each matrix, with zeros above diagonal `k`."""
    return ops.tril(_as_matrices(x), _diagonal(k))


def triu(x: ArrayLike, /, *, k: int = 0) -> Array:
    """Each matrix, with zeros below diagonal `k`."""
    return ops.triu(_as_matrices(x), _diagonal(k))


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Array, ...]:
    """The coordinates of a grid. With "xy" in place of "ij", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', not {indexing!r}")
    vectors = [as_array(x) for x in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].size for axis in axes]
    return tuple(
        ops.broadcast_to(
            ops.reshape(x, [x.size if i == axis else 1 for i in range(len(axes))]), shape
        )
        for x, axis in zip(vectors, axes, strict=True)
    )
