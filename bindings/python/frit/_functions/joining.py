"""Functions that copy elements: joining, repeating, padding and picking."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from frit._base.types import Array, ArrayLike, Axes, Shape
from frit._core import TracerError, ops
from frit._semantics.operands import SEQUENCES, as_array, as_tuple, operand, operands, resolve_axis

__all__ = [
    "concat", "concatenate", "isin", "pad", "repeat", "roll", "searchsorted", "stack", "take",
    "take_along_axis", "tile",
]  # fmt: skip

# In the order of frit_border.
BORDERS = ("edge", "reflect", "symmetric", "wrap")


def flattened(x: ArrayLike) -> Array:
    return ops.reshape(as_array(x), -1)


def concat(arrays: Iterable[ArrayLike], /, *, axis: int | None = 0) -> Array:
    """The arrays end to end along `axis`; if that is None, flattened first."""
    pieces = operands(*arrays)
    return ops.concat([*map(flattened, pieces)], 0) if axis is None else ops.concat(pieces, axis)


def concatenate(arrays: Iterable[ArrayLike], /, axis: int | None = 0) -> Array:
    """NumPy's name for concat."""
    return concat(arrays, axis=axis)


def stack(arrays: Iterable[ArrayLike], /, *, axis: int = 0) -> Array:
    """Arrays of one shape, side by side along a new axis."""
    return ops.stack(operands(*arrays), axis)


def tile(x: ArrayLike, repetitions: Shape, /) -> Array:
    """The whole of `x`, repeated along its last axes."""
    return ops.tile(operand(x), repetitions)


def repeat(x: ArrayLike, repeats: ArrayLike, /, *, axis: int | None = None) -> Array:
    """Each element repeated along `axis`. The counts fix the shape, so they cannot be traced."""
    x, axis = (flattened(x), 0) if axis is None else (as_array(x), axis)
    try:
        counts = np.asarray(repeats)
    except TracerError:
        raise TracerError("repeat: the shape would depend on the data of the counts") from None
    if counts.size == 1:
        return ops.repeat(x, operator.index(counts.item()), axis)
    extent = x.shape[resolve_axis("repeat", axis, x.ndim)]
    return ops.take(x, np.repeat(np.arange(extent), counts if counts.size else 0), axis)


def roll(x: ArrayLike, /, shift: Shape, *, axis: Axes = None) -> Array:
    """`x` shifted round along these axes, or as if it were flat."""
    x = as_array(x)
    if axis is None:
        return ops.roll(x, [sum(as_tuple(shift))], None)
    x = ops.roll(x, [], ())
    for amount, along in np.broadcast(as_tuple(shift), as_tuple(axis)):
        x = ops.roll(x, [amount], along)
    return x


def _pairs(what: str, given: Any, rank: int) -> Any:
    try:
        return np.broadcast_to(np.asarray(given), (rank, 2)).tolist()
    except ValueError:
        raise ValueError(f"pad: {what} {given!r} do not give a pair for {rank} axes") from None


def pad(
    x: ArrayLike, /, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Array:
    """`x` with a border. Widths and constants are one number, (before, after), or such a pair for
    each axis. The modes are NumPy's constant, edge, reflect, symmetric and wrap."""
    x = as_array(x)
    widths = _pairs("the widths", pad_width, x.ndim)
    before, after = ([pair[side] for pair in widths] for side in (0, 1))
    if mode in BORDERS:
        return ops.extend(x, before, after, BORDERS.index(mode))
    if mode != "constant":
        raise ValueError(f"pad: mode {mode!r} is none of constant, {', '.join(BORDERS)}")
    if not isinstance(constant_values, SEQUENCES) and not getattr(constant_values, "ndim", 0):
        return ops.pad(x, before, after, constant_values)
    none = [0] * x.ndim
    for axis, (first, last) in enumerate(_pairs("the constants", constant_values, x.ndim)):
        x = ops.pad(x, [*none[:axis], before[axis], *none[axis + 1 :]], none, first)
        x = ops.pad(x, none, [*none[:axis], after[axis], *none[axis + 1 :]], last)
    return x


def take(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`; if that is None, of the flattened array."""
    x, axis = (flattened(x), 0) if axis is None else (as_array(x), axis)
    return ops.take(x, operand(indices), axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = -1) -> Array:
    """As take, with indices of their own for each position along the other axes."""
    x, axis = (flattened(x), 0) if axis is None else (as_array(x), axis)
    return ops.take_along_axis(x, operand(indices), axis)


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, *, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    """Where `x2` would go in the vector `x1`, which ascends, or does in the order `sorter`."""
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side is 'left' or 'right', not {side!r}")
    x1, x2 = operands(x1, x2)
    return ops.searchsorted(x1 if sorter is None else take(x1, sorter), x2, side == "right")


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`."""
    found = ops.isin(*operands(x1, x2))
    return ops.logical_not(found) if invert else found
