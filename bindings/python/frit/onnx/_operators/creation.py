"""Constants, and arrays that are made from a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frit._base.types import Array, DType, kind_of
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._graph import constant
from frit.onnx._operators.table import along, integers, known_scalar, operator, scalar


@operator("Constant")
def literal(
    *,
    value: NDArray[Any] | None = None,
    sparse_value: NDArray[Any] | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Array:
    forms = zip(
        (value, sparse_value, value_float, value_floats, value_int, value_ints),
        (None, None, np.float32, np.float32, np.int64, np.int64),
        strict=True,
    )
    given = [form for form in forms if form[0] is not None]
    if len(given) != 1:
        raise ValueError(f"has {len(given)} values, not one")
    return constant(*given[0])


@operator("ConstantOfShape")
def constant_of_shape(shape: Array, *, value: NDArray[Any] | None = None) -> Array:
    filler = constant(0, np.float32) if value is None else constant(value.reshape(()))
    return xp.full(integers("the shape", shape), filler)


@operator("Shape")
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return constant(x.shape[start:end], np.int64)


@operator("Size")
def size_of(x: Array) -> Array:
    return constant(x.size, np.int64)


@operator("Range", settings=slice(None))
@in_float32
def arange(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, end, step = (known_scalar("the range", bound) for bound in (start, limit, delta))
    if kind_of(start.dtype) != "f":
        return xp.arange(first, end, step, dtype=start.dtype)
    steps = (end - first) / step
    if not math.isfinite(steps):
        raise ValueError(f"there is no range from {first} to {end} in steps of {step}")
    return scalar(start) + xp.arange(math.ceil(steps), dtype=start.dtype) * scalar(delta)


@operator("EyeLike", element_types=["dtype"])
def eye_like(x: Array, *, dtype: DType | None = None, k: int = 0) -> Array:
    rows, columns = x.shape
    return xp.eye(rows, columns, k=k, dtype=x.dtype if dtype is None else dtype)


@operator("OneHot", settings=slice(1, None))
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    """An index out of range is no error, and marks nothing."""
    count = int(known_scalar("the depth", depth))
    indices = xp.expand_dims(xp.astype(indices, xp.int64), axis)
    classes = along(xp.arange(count), axis, indices.ndim)
    return xp.where(
        xp.where(indices < 0, indices + count, indices) == classes, values[1], values[0]
    )
