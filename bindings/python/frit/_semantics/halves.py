"""Floats of 16 bits are for storage, so a function that is a formula works on them in float32."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from frit._base.types import DType, is_array, kind_of
from frit._core import ops

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and kind_of(dtype) == "f"


def _float_type(x: Any) -> DType | None:
    is_typed = not x._is_weak if is_array(x) else isinstance(x, np.ndarray | np.generic)
    return x.dtype if is_typed and kind_of(x.dtype) == "f" else None


def widened(x: Any) -> Any:
    """`x`, as float32 if it is an array of 16-bit floats."""
    dtype = _float_type(x)
    return ops.astype(x, np.float32) if dtype is not None and is_half(dtype) else x


def _rounded(result: Any, dtype: DType) -> Any:
    if isinstance(result, tuple):
        return tuple(_rounded(item, dtype) for item in result)
    return ops.astype(result, dtype) if _float_type(result) == np.float32 else result


def in_float32(function: _Function) -> _Function:
    """Widens the arguments. If all their floats have one type of 16 bits, so have the results."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        types = {_float_type(x) for x in (*args, *kwargs.values())}
        halves = [dtype for dtype in types if dtype is not None and is_half(dtype)]
        result = function(*map(widened, args), **{key: widened(x) for key, x in kwargs.items()})
        return _rounded(result, halves[0]) if halves and len(types - {None}) == 1 else result

    return cast(_Function, call)
