"""Functions that give views: the same elements in another shape or order."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from frit._base.types import Array, ArrayLike, Axes, Shape
from frit._core import ops
from frit._semantics import views
from frit._semantics.operands import as_array, as_tuple, resolve_axes, resolve_axis

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "expand_dims", "flip",
    "matrix_transpose", "moveaxis", "permute_dims", "ravel", "reshape", "split", "squeeze",
    "swapaxes", "transpose", "unstack",
]  # fmt: skip


def _reshaped_view(x: Array, take: Callable[[Array], Array]) -> Array:
    return views.view(x, take, lambda whole, part: ops.reshape(part, whole.shape), keeps_order=True)


def _only_splits_axes(old: Sequence[int], new: Sequence[int]) -> bool:
    """Whether NumPy can reshape so without a copy, whatever the strides."""
    return {*itertools.accumulate(old, operator.mul)} <= {
        1,
        *itertools.accumulate(new, operator.mul),
    }


def reshape(x: ArrayLike, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The elements in row-major order, in another shape. One extent may be -1."""
    x = as_array(x)
    result = ops.reshape(x, shape)
    if copy:
        return views.new_array(ops.copy(result), row_major=True)
    new = result.shape
    if copy is not None or views.is_row_major(x) or _only_splits_axes(x.shape, new):
        return _reshaped_view(x, lambda whole: ops.reshape(whole, new))
    return views.possible_view(x, result)


def ravel(x: ArrayLike, /) -> Array:
    """The elements in row-major order, as a vector."""
    x = as_array(x)
    if views.is_row_major(x):
        return reshape(x, x.size)
    return views.possible_view(x, ops.reshape(x, x.size))


def expand_dims(x: ArrayLike, /, axis: Shape = 0) -> Array:
    """`x` with new axes of extent 1, at these places in the result."""
    axes = as_tuple(axis)
    return _reshaped_view(as_array(x), lambda whole: ops.expand_dims(whole, axes))


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """`x` without these axes of extent 1, or without all such axes."""
    axes = None if axis is None else as_tuple(axis)
    return _reshaped_view(as_array(x), lambda whole: ops.squeeze(whole, axes))


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """`x` with its axes in the order given."""
    order = as_tuple(axes)
    return views.view(
        as_array(x),
        lambda whole: ops.permute_dims(whole, order),
        lambda _, part: ops.moveaxis(part, None, order),
    )


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """As permute_dims; by default the order is reversed."""
    x = as_array(x)
    return permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def moveaxis(x: ArrayLike, source: Shape, destination: Shape, /) -> Array:
    """`x` with some axes moved, and the others in their order."""
    old, new = as_tuple(source), as_tuple(destination)
    return views.view(
        as_array(x),
        lambda whole: ops.moveaxis(whole, old, new),
        lambda _, part: ops.moveaxis(part, new, old),
    )


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """`x` with two axes exchanged."""
    x = as_array(x)
    first, second = (resolve_axis("swapaxes", axis, x.ndim) for axis in (axis1, axis2))
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return permute_dims(x, order)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """`x` with its last two axes exchanged."""
    return views.view(as_array(x), ops.matrix_transpose, lambda _, part: ops.matrix_transpose(part))


def flip(x: ArrayLike, /, *, axis: Axes = None) -> Array:
    """`x` reversed along these axes, or along all."""
    x = as_array(x)
    axes = resolve_axes("flip", axis, x.ndim)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


def broadcast_to(x: ArrayLike, /, shape: Shape) -> Array:
    """A read-only view of `x`, repeated to fill `shape`."""
    extents = as_tuple(shape)
    return views.view(as_array(x), lambda whole: ops.broadcast_to(whole, extents), None)


def broadcast_shapes(*shapes: Shape) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    return tuple(np.broadcast_shapes(*shapes))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """The arrays, broadcast to one shape."""
    given = [as_array(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in given))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in given)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The part of `x` at each position along `axis`."""
    x = as_array(x)
    before = (slice(None),) * resolve_axis("unstack", axis, x.ndim)
    return tuple(x[(*before, i)] for i in range(x.shape[axis]))


def split(x: ArrayLike, /, indices_or_sections: Shape, axis: int = 0) -> list[Array]:
    """`x` cut along `axis`, into a number of equal parts or before each of several positions."""
    x = as_array(x)
    before = (slice(None),) * resolve_axis("split", axis, x.ndim)
    extent = x.shape[axis]
    cuts = as_tuple(indices_or_sections)
    if not np.iterable(indices_or_sections):
        (count,) = cuts
        if count < 1 or extent % count:
            raise ValueError(f"split: axis {axis} of shape {x.shape} has no {count} equal parts")
        cuts = tuple(i * extent // count for i in range(1, count))
    return [x[(*before, slice(*ends))] for ends in itertools.pairwise((0, *cuts, extent))]
