"""Sorts, and the statistics and sets that rest on them."""

from __future__ import annotations

from typing import NamedTuple

from frit import _core
from frit._base.types import Array, ArrayLike, Axes
from frit._core import ops
from frit._semantics.operands import as_array, operand, with_dtype

__all__ = [
    "argsort", "median", "nonzero", "quantile", "sort", "top_k", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip

QUANTILE_METHODS = ("linear", "lower", "higher", "midpoint", "nearest")  # frit_quantile_method
_VALUES, _INDICES, _INVERSE, _COUNTS = range(4)  # frit_unique_parts


def sort(
    x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Array:
    """The elements in order, with NaN above every number. Every sort is stable."""
    return ops.sort(operand(x), axis, descending)


def argsort(
    x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Array:
    """The positions in `x` of what `sort` gives."""
    return ops.argsort(operand(x), axis, descending)


def top_k(x: ArrayLike, /, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The first `k` elements of a descending sort, and their positions."""
    values, positions = ops.top_k(operand(x), k, axis)
    return values, positions


def median(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element or the mean of the middle two, or NaN if there is one."""
    return ops.median(operand(x), axis, keepdims)


def quantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which lie the shares `q` of the elements. The axes of `q` come first."""
    if method not in QUANTILE_METHODS:
        raise ValueError(f"quantile: the method is one of {QUANTILE_METHODS}, not {method!r}")
    levels = with_dtype(q, "float64")
    return ops.quantile(operand(x), levels, axis, keepdims, QUANTILE_METHODS.index(method))


def _count_now(who: str, x: Array) -> int:
    try:
        return int(ops.count_nonzero(x, None, False))
    except _core.TracerError:
        raise _core.TracerError(
            f"{who}: the shape of the result depends on the data, which a trace does not have."
            " Give it a `size`"
        ) from None


def nonzero(x: ArrayLike, /, *, size: int | None = None, fill_value: int = 0) -> tuple[Array, ...]:
    """For each axis, the indices of the elements that are not zero.

    With `size`, which a trace needs, they are cut to that length or filled out with `fill_value`.
    """
    x = as_array(x)
    rows = ops.nonzero(x, _count_now("nonzero", x) if size is None else size, fill_value)
    return tuple(ops.index(rows, (axis,)) for axis in range(x.ndim))


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def _unique(
    who: str, x: ArrayLike, size: int | None, fill_value: ArrayLike | None, *parts: int
) -> list[Array]:
    """The values, and then the other parts."""
    x, parts = as_array(x), (_VALUES, *parts)
    counts, *results = ops.unique(x, x.size if size is None else size, (_COUNTS, *parts))
    if size is None:
        found = (slice(_count_now(who, counts)),)
        return [
            result if part == _INVERSE else ops.copy(ops.index(result, found))
            for part, result in zip(parts, results, strict=True)
        ]
    if fill_value is not None:
        results[0] = ops.where(ops.greater(counts, 0), results[0], with_dtype(fill_value, x.dtype))
    return results


def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct elements, ascending. Each NaN is distinct.

    With `size`, which a trace needs, they are cut to that length, or filled out with `fill_value`
    or else the least of them.
    """
    return _unique("unique_values", x, size, fill_value)[0]


def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCounts:
    """`unique_values`, and how often each occurs, which for a filler is 0."""
    return UniqueCounts(*_unique("unique_counts", x, size, fill_value, _COUNTS))


def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverse:
    """`unique_values`, and the place among them of each element of `x`."""
    return UniqueInverse(*_unique("unique_inverse", x, size, fill_value, _INVERSE))


def unique_all(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueAll:
    """All of those, and where each value first occurs in the flattened `x`."""
    return UniqueAll(*_unique("unique_all", x, size, fill_value, _INDICES, _INVERSE, _COUNTS))
