"""Sequences and optionals, which exist only while tracing: as lists, and as a value or None."""

from __future__ import annotations

from typing import Any

import numpy as np

from frit._base.types import Array
from frit._functions import namespace as xp
from frit.onnx._graph import Value, constant
from frit.onnx._operators.shapes import cut
from frit.onnx._operators.table import integers, known_scalar, operator, resolve


def _position(sequence: list[Array], position: Array | None, count: int) -> int:
    """One of `count` places, which by default is the last."""
    index = count - 1 if position is None else int(known_scalar("the position", position))
    if not -len(sequence) <= index < count:
        raise IndexError(f"position {index} is out of range for {len(sequence)} tensors")
    return index + len(sequence) if index < 0 else index


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> list[Array]:
    return []


@operator("SequenceConstruct")
def construct(*tensors: Array) -> list[Array]:
    return list(tensors)


@operator("SequenceLength")
def length(sequence: list[Array]) -> Array:
    return constant(len(sequence), np.int64)


@operator("SequenceAt")
def at(sequence: list[Array], position: Array) -> Array:
    return sequence[_position(sequence, position, len(sequence))]


@operator("SequenceInsert")
def insert(sequence: list[Array], tensor: Array, position: Array | None = None) -> list[Array]:
    index = _position(sequence, position, len(sequence) + 1)
    return [*sequence[:index], tensor, *sequence[index:]]


@operator("SequenceErase")
def erase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    index = _position(sequence, position, len(sequence))
    return [*sequence[:index], *sequence[index + 1 :]]


@operator("SplitToSequence")
def split(x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    if split is None and not keepdims:
        return list(xp.unstack(x, axis=axis))
    if split is not None and split.ndim:
        return cut(x, axis, integers("the lengths", split))
    extent = x.shape[resolve(axis, x.ndim)]
    step = 1 if split is None else known_scalar("the length", split)
    return cut(x, axis, [min(step, extent - start) for start in range(0, extent, step)])


@operator("ConcatFromSequence")
def concat(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return xp.stack(sequence, axis=axis) if new_axis else xp.concat(sequence, axis=axis)


@operator("Optional")
def optional(value: Value = None, *, type: Any = None) -> Value:
    return value


@operator("OptionalHasElement")
def has_element(value: Value = None) -> Array:
    return constant(value is not None)


@operator("OptionalGetElement")
def get_element(value: Value) -> Value:
    if value is None:
        raise ValueError("the optional is empty")
    return value
