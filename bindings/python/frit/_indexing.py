"""x[key], x[key] = values and x.at[key]."""

from __future__ import annotations

import operator
from enum import IntEnum
from typing import Any

import numpy as np

from frit import _core
from frit._base.types import Array, ArrayLike, is_array
from frit._core import ops
from frit._semantics import views
from frit._semantics.operands import SEQUENCES, as_array, from_sequence, with_dtype

# Holds only what the extension reads: int, slice of int, None, Ellipsis and arrays.
Key = tuple[Any, ...]
_BASIC = (int, slice, type(...))


class Change(IntEnum):
    """frit_change."""

    SET = 0
    ADD = 1
    MULTIPLY = 2
    MIN = 3
    MAX = 4


def _bound(bound: Any) -> int | None:
    return None if bound is None else operator.index(bound)


def _subscript(item: Any) -> Any:
    if type(item) is int or item is None or item is ...:
        return item
    if isinstance(item, slice):
        return slice(_bound(item.start), _bound(item.stop), _bound(item.step))
    if isinstance(item, SEQUENCES):
        return _core.unplace(from_sequence(item, None if item else np.int64))
    if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
        return int(item)
    if _core.is_operand(item) and not isinstance(item, float):
        array = as_array(item)
        return array if is_array(item) else views.new_array(array, row_major=False)
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(
        "an index is an integer, a slice, None, ... or an array of integers or bools, not"
        f" {type(item).__name__}"
    )


def _parse(key: Any) -> Key:
    return tuple(map(_subscript, key)) if isinstance(key, tuple) else (_subscript(key),)


def _is_mask(item: Any) -> bool:
    return is_array(item) and item.dtype == np.bool_


def _without_masks(x: Array, key: Key, refusal: NotImplementedError) -> tuple[Array, Key]:
    """`x`, with a new axis for each mask of rank 0, and the key with the positions that its masks
    pick, if those are known now."""
    if not any(map(_is_mask, key)):
        raise refusal
    opening: list[Any] = []
    expanded: list[Any] = []
    for item in key:
        if _is_mask(item):
            opening += [slice(None)] * item.ndim or [None]
            try:
                expanded += np.nonzero(np.atleast_1d(np.asarray(item)))
            except _core.TracerError:
                raise refusal from None
        else:
            opening += [] if item is None else [item if item is ... else slice(None)]
            expanded.append(item)
    return ops.index(x, tuple(opening)) if None in opening else x, tuple(expanded)


def _get(x: Array, key: Key) -> Array:
    try:
        return ops.index(x, key)
    except NotImplementedError as refusal:
        return ops.index(*_without_masks(x, key, refusal))


def _change(x: Array, key: Key, change: Change, values: Any) -> Array:
    if isinstance(values, SEQUENCES):
        values = _core.unplace(from_sequence(values, x.dtype))
    try:
        return ops.index_change(x, key, change, values)
    except NotImplementedError as refusal:
        changed = ops.index_change(*_without_masks(x, key, refusal), change, values)
        return changed if changed.ndim == x.ndim else ops.reshape(changed, x.shape)


def _gives_view(x: Array, key: Key) -> bool:
    """Whether NumPy's indexing is basic, and gives more than a scalar."""
    arrays = [item for item in key if is_array(item)]
    if not all(views.is_scalar(item) and item.dtype != np.bool_ for item in arrays):
        return False
    return len(arrays) + sum(type(item) is int for item in key) < max(x.ndim, len(key))


def _step(key: Key) -> views.Step:
    return views.Step(
        lambda whole: ops.index(whole, key),
        lambda whole, part: ops.index_change(whole, key, Change.SET, part),
        key,
    )


def get_item(x: Array, key: Any) -> Array:
    if is_array(key) and key.ndim:
        return _get(x, (key,))
    parsed = _parse(key)
    if not _gives_view(x, parsed):
        return _get(x, parsed)
    if views.is_scalar(x):
        return views.new_array(_get(x, parsed), row_major=True)
    fixed = tuple(_core.to_array(item) if is_array(item) else item for item in parsed)
    step = _step(fixed)
    return views.view(x, step.take, step.put, key=fixed)


def adopt(x: Array, how: Any, view: Array) -> None:
    """Marks a pending view of `x`, which a step took or else is x[how]."""
    views.mark_view(x, how if type(how) is views.Step else _step(_parse(how)), view)


def _new_part(x: Array, key: Key, values: ArrayLike) -> Array | None:
    """What x[key] would become, or None if changing the whole will raise a better error."""
    try:
        return _change(ops.index(x, key), (), Change.SET, values)
    except (IndexError, ValueError):
        return None


def set_item(x: Array, key: Any, values: ArrayLike) -> None:
    parsed = _parse(key)
    if views.may_write(x) and all(type(item) in _BASIC for item in parsed):
        part = _new_part(x, parsed, values)
        if part is not None and views.write_part(x, parsed, part):
            return
    views.assign(x, _change(x, parsed, Change.SET, values))


class Part:
    """x.at[key]. Its methods leave `x` as it is, and return a changed copy.

    Values are converted to the type of `x`. Duplicate indices are each combined in turn, so the
    last one that is set wins.
    """

    __slots__ = ("_key", "_x")

    def __init__(self, x: Array, key: Any) -> None:
        self._x = x
        self._key = _parse(key)

    def get(self) -> Array:
        return _get(self._x, self._key)

    def set(self, values: ArrayLike) -> Array:
        return _change(self._x, self._key, Change.SET, values)

    def add(self, values: ArrayLike) -> Array:
        return _change(self._x, self._key, Change.ADD, values)

    def subtract(self, values: ArrayLike) -> Array:
        return self.add(ops.negative(with_dtype(values, self._x.dtype)))

    def multiply(self, values: ArrayLike) -> Array:
        return _change(self._x, self._key, Change.MULTIPLY, values)

    def min(self, values: ArrayLike) -> Array:
        return _change(self._x, self._key, Change.MIN, values)

    def max(self, values: ArrayLike) -> Array:
        return _change(self._x, self._key, Change.MAX, values)


class At:
    """x.at, which is there to be indexed."""

    __slots__ = ("_x",)

    def __init__(self, x: Array) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Part:
        return Part(self._x, key)
