"""NumPy's signatures for sorts and quantiles."""

from __future__ import annotations

from frit._base.types import Array, ArrayLike, Axes, kind_of
from frit._core import ops
from frit._functions import sorting
from frit._functions.joining import flattened
from frit._numpy.fallback import Unsupported
from frit._semantics.operands import as_array, with_dtype


def sort(
    x: ArrayLike, axis: int | None = -1, kind: str | None = None, stable: bool | None = None
) -> Array:
    return sorting.sort(flattened(x)) if axis is None else sorting.sort(x, axis=axis)


def argsort(
    x: ArrayLike, axis: int | None = -1, kind: str | None = None, stable: bool | None = None
) -> Array:
    x = as_array(x)
    if axis is None or not x.ndim:
        return sorting.argsort(flattened(x), axis=axis or 0)
    return sorting.argsort(x, axis=axis)


def quantile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Array:
    """NumPy keeps integers where a method picks one of them."""
    keeps_integers = kind_of(as_array(x).dtype) != "f" and method not in ("linear", "midpoint")
    if method not in sorting.QUANTILE_METHODS or keeps_integers:
        raise Unsupported(f"method={method!r}")
    return sorting.quantile(x, q, axis, method=method, keepdims=keepdims)


def percentile(
    x: ArrayLike, q: ArrayLike, axis: Axes = None, method: str = "linear", keepdims: bool = False
) -> Array:
    return quantile(x, ops.divide(with_dtype(q, "float64"), 100), axis, method, keepdims)
