"""Turning what a user passes, such as nested lists, into what the extension's ops take."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from frit import _core
from frit._core import ops
from frit._types import Array, Axes, DTypeLike, Shape, is_array

SEQUENCES = (list, tuple, range)
_NUMBERS = frozenset((bool, int, float))
_MAX_RANK = 8


def _holds_only_numbers(items: Iterable[Any], depth: int = 1) -> bool:
    if depth > _MAX_RANK:
        raise ValueError(f"asarray: the sequences nest deeper than the limit of {_MAX_RANK}")
    return _NUMBERS.issuperset(map(type, items)) or all(
        type(item) in _NUMBERS
        or (isinstance(item, SEQUENCES) and _holds_only_numbers(item, depth + 1))
        for item in items
    )


def from_sequence(items: Sequence[Any], dtype: DTypeLike | None = None) -> Array:
    """The array that nested sequences of numbers and arrays spell out."""
    if _holds_only_numbers(items):
        host = np.array(items, dtype=dtype)
        narrows = dtype is None and host.dtype == np.float64
        return ops.astype(host, np.float32) if narrows else _core.to_array(host)
    rows = operands(*items) if dtype is None else [with_dtype(item, dtype) for item in items]
    return ops.stack(rows, 0)


def with_dtype(x: Any, dtype: DTypeLike) -> Array:
    """A new array. Host floats are rounded only once."""
    if isinstance(x, SEQUENCES):
        return from_sequence(x, dtype)
    return ops.astype(np.array(x, dtype) if type(x) is int else x, dtype)


def operand(x: Any) -> Any:
    """`x`, or its array if it is a sequence. A host number stays weakly typed."""
    return _core.unplace(from_sequence(x)) if isinstance(x, SEQUENCES) else x


def operands(*xs: Any) -> Sequence[Any]:
    """The same for the operands of one op. Beside float64, listed floats keep their 64 bits."""
    if not any(isinstance(x, SEQUENCES) for x in xs):
        return xs
    wide = any(getattr(x, "dtype", None) is np.dtype(np.float64) for x in xs)
    return [
        _core.unplace(from_sequence(x, np.float64 if wide else None))
        if isinstance(x, SEQUENCES)
        else x
        for x in xs
    ]


def as_array(x: Any) -> Array:
    """`x` itself if it is an array, or else a copy that is, and that goes to any device."""
    if is_array(x):
        return x
    return _core.unplace(from_sequence(x) if isinstance(x, SEQUENCES) else _core.to_array(x))


def as_tuple(extents: Shape) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    items: Any = extents
    if isinstance(items, SEQUENCES) or getattr(items, "shape", None):
        return tuple(map(operator.index, items))
    return (operator.index(items),)


def resolve_axis(who: str, axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ValueError(f"{who}: axis {axis} is out of range for rank {rank}")
    return operator.index(axis) % rank


def resolve_axes(who: str, axes: Axes, rank: int) -> tuple[int, ...]:
    """Axes that are not negative. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    resolved = tuple(resolve_axis(who, axis, rank) for axis in as_tuple(axes))
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{who}: an axis of {axes} is repeated")
    return resolved
