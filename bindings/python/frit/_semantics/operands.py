"""Turning what a user passes, such as nested lists, into what the extension's ops take."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import (
    BFLOAT16,
    NUMBERS,
    Array,
    Axes,
    DTypeLike,
    Shape,
    is_array,
    is_inexact,
    is_weak_dtype,
)
from frit._core import ops

SEQUENCES = (list, tuple, range)
_NUMBERS = frozenset(NUMBERS)
_MAX_RANK = 8


def holds_only_numbers(items: Iterable[Any], depth: int = 1) -> bool:
    if depth > _MAX_RANK:
        raise ValueError(f"asarray: the sequences nest deeper than the limit of {_MAX_RANK}")
    return _NUMBERS.issuperset(map(type, items)) or all(
        type(item) in _NUMBERS
        or (isinstance(item, SEQUENCES) and holds_only_numbers(item, depth + 1))
        for item in items
    )


def from_sequence(items: Sequence[Any], dtype: DTypeLike | None = None) -> Array:
    """The array that nested sequences of numbers and arrays spell out. Host floats stay weak."""
    if dtype is not None and dtype in (BFLOAT16, "bfloat16") and holds_only_numbers(items):
        return ops.astype(np.array(items, np.float64), dtype)
    if holds_only_numbers(items):
        host = np.array(items, dtype=dtype)
        is_weak = is_inexact(host.dtype) and (dtype is None or is_weak_dtype(dtype))
        return ops.as_weak(host) if is_weak else _core.to_array(host)
    rows = operands(*items) if dtype is None else [with_dtype(item, dtype) for item in items]
    return ops.stack(rows, 0)


def with_dtype(x: Any, dtype: DTypeLike) -> Array:
    """A new array. Host floats are rounded only once."""
    if isinstance(x, SEQUENCES):
        return from_sequence(x, dtype)
    return ops.reshape(from_sequence([x], dtype), ()) if type(x) is int else ops.astype(x, dtype)


def operand(x: Any) -> Any:
    """`x`, or its array if it is a sequence. A host number stays weakly typed."""
    return _core.unplace(from_sequence(x)) if isinstance(x, SEQUENCES) else x


def operands(*xs: Any) -> Sequence[Any]:
    return [operand(x) for x in xs]


def as_array(x: Any) -> Array:
    """`x` itself if it is an array, or else a copy that is, and that goes to any device.

    As in NumPy, a host integer becomes int64. Only a float or a complex number stays weak.
    """
    if not is_array(x):
        x = _core.unplace(from_sequence(x) if isinstance(x, SEQUENCES) else _core.to_array(x))
    array: Array = ops.astype(x, x.dtype) if x._is_weak and not is_inexact(x.dtype) else x
    return array


def as_tuple(extents: Shape) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    items: Any = extents
    if isinstance(items, SEQUENCES) or getattr(items, "shape", None):
        return tuple(map(operator.index, items))
    return (operator.index(items),)


def resolve_axis(who: str, axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise np.exceptions.AxisError(f"{who}: axis {axis} is out of range for rank {rank}")
    return operator.index(axis) % rank


def resolve_axes(who: str, axes: Axes, rank: int) -> tuple[int, ...]:
    """Axes that are not negative. None stands for all."""
    if axes is None:
        return tuple(range(rank))
    resolved = tuple(resolve_axis(who, axis, rank) for axis in as_tuple(axes))
    if len(set(resolved)) < len(resolved):
        raise ValueError(f"{who}: an axis of {axes} is repeated")
    return resolved
