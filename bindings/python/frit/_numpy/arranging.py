"""NumPy's ways to build and rearrange arrays that the standard lacks or spells otherwise."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import Array, ArrayLike, DTypeLike, Shape, is_array
from frit._core import ops
from frit._functions import creation, dtypes, elementwise, joining, shapes
from frit._numpy.fallback import NumPyDestination, Unsupported
from frit._semantics.in_place import store
from frit._semantics.operands import SEQUENCES, as_array, holds_only_numbers, operands, resolve_axis


def float64_by_default(create: Callable[..., Array]) -> Callable[..., Array]:
    """For `like=`, where the caller expects NumPy's default type."""

    def function(shape: Shape, dtype: DTypeLike | None = None) -> Array:
        return create(shape, dtype=np.dtype(dtype))

    return function


def array(x: Any, dtype: DTypeLike | None = None) -> Array:
    """For `like=`, as the next two are. Host floats keep their 64 bits."""
    if dtype is None and isinstance(x, SEQUENCES) and not holds_only_numbers(x):
        x = stack(array(row) if isinstance(row, SEQUENCES) else row for row in x)
    return creation.array(as_array(x) if dtype is None else x, dtype)


def asarray(x: Any, dtype: DTypeLike | None = None) -> Array:
    return creation.asarray(x, dtype=dtype) if is_array(x) else array(x, dtype)


def full(shape: Shape, filler: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    return creation.full(shape, filler, dtype=as_array(filler).dtype if dtype is None else dtype)


def copyto(destination: Any, source: ArrayLike, where: ArrayLike = True) -> None:
    if not is_array(destination):
        raise NumPyDestination
    store("numpy.copyto", destination, elementwise.where(where, source, destination))


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None
) -> Array:
    return creation.linspace(start, stop, num, dtype=dtype, endpoint=endpoint)


def where(condition: ArrayLike, *choices: ArrayLike) -> Array:
    if len(choices) != 2:
        raise Unsupported("one argument, whose result's shape depends on the data,")
    return elementwise.where(condition, *choices)


def with_rank(rank: int, x: ArrayLike) -> Array:
    """`x` with at least this rank, where new axes go as for NumPy's atleast_1d, 2d and 3d."""
    x = as_array(x)
    if x.ndim >= rank:
        return x
    front = range(min(rank, 2) - x.ndim)
    return shapes.expand_dims(x, (*front, 2) if rank == 3 else front)


def at_least(rank: int) -> Callable[..., Any]:
    def function(*arrays: ArrayLike) -> Any:
        results = tuple(with_rank(rank, x) for x in arrays)
        return results[0] if len(results) == 1 else results

    return function


def concatenate(arrays: Iterable[ArrayLike], axis: int | None = 0) -> Array:
    """Of NumPy's ways to join, only this one lets a host integer take the others' type."""
    pieces = operands(*arrays)
    if axis is None:
        dtype = dtypes.result_type(*pieces)
        pieces = [_core.unplace(ops.astype(piece, dtype)) for piece in pieces]
    return joining.concat(pieces, axis=axis)


def stack(arrays: Iterable[ArrayLike], axis: int = 0) -> Array:
    return joining.stack(map(as_array, arrays), axis=axis)


def hstack(arrays: Iterable[ArrayLike]) -> Array:
    pieces = [with_rank(1, x) for x in arrays]
    return joining.concat(pieces, axis=int(pieces[0].ndim > 1))


def vstack(arrays: Iterable[ArrayLike]) -> Array:
    return joining.concat(with_rank(2, x) for x in arrays)


def dstack(arrays: Iterable[ArrayLike]) -> Array:
    return joining.concat((with_rank(3, x) for x in arrays), axis=2)


def column_stack(arrays: Iterable[ArrayLike]) -> Array:
    pieces = map(as_array, arrays)
    return joining.concat((x if x.ndim > 1 else x.reshape(x.size, 1) for x in pieces), axis=1)


def append(x: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return joining.concat((x, values), axis=axis)


def array_split(x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if np.iterable(indices_or_sections):
        return shapes.split(x, [*indices_or_sections], axis)
    extent = x.shape[resolve_axis("array_split", axis, x.ndim)]
    lengths = map(len, np.array_split(range(extent), indices_or_sections))
    return shapes.split(x, [*itertools.accumulate(lengths)][:-1], axis)


def pad(x: Array, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Array:
    if mode != "constant" and mode not in joining.BORDERS:
        raise Unsupported(f"mode={mode!r}")
    return joining.pad(x, pad_width, mode, constant_values=constant_values)
