"""Storing a result in an existing array, for `x += y` and NumPy's `out=`."""

from __future__ import annotations

import numpy as np

from frit._base.types import BFLOAT16, Array, DType, is_weak_dtype, kind_of
from frit._core import ops
from frit._semantics import views


def fitted(who: str, result: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The result with the type and shape of its destination, if NumPy would store it there."""
    source, target = (np.float32 if t == BFLOAT16 else t for t in (result.dtype, dtype))
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"{who}: cannot store {result.dtype} in an array of {dtype}")
    if is_weak_dtype(dtype) and kind_of(result.dtype) == kind_of(dtype):
        dtype = result.dtype  # a weak array takes the type that it meets
    try:
        return ops.full(result, dtype, shape)
    except ValueError:
        raise ValueError(f"{who}: cannot store shape {result.shape} in shape {shape}") from None


def store(who: str, destination: Array, result: Array) -> Array:
    views.assign(destination, fitted(who, result, destination.dtype, destination.shape))
    return destination
