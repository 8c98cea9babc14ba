"""Element types, which are NumPy's dtype objects, and questions about them."""

from __future__ import annotations

import builtins
from typing import Any, NamedTuple

import numpy as np

from frit import _core
from frit._base.types import BFLOAT16, NUMBERS, DType, DTypeLike, is_weak_dtype, kind_of

__all__ = [
    "bfloat16", "bool", "can_cast", "complex64", "complex128", "finfo", "float16", "float32",
    "float64", "iinfo", "int8", "int16", "int32", "int64", "isdtype", "result_type", "uint8",
    "uint16", "uint32", "uint64",
]  # fmt: skip

bool: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
bfloat16: DType = BFLOAT16
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

# NumPy's letter for each kind that the standard names.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    dtype = x if isinstance(x, type) else getattr(x, "dtype", x)
    return _core.promote_types(dtype, dtype)


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a float type or a complex type's parts, or of an array's."""
    if _dtype_of(type) == bfloat16:
        greatest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, greatest, -greatest, 2.0**-126, bfloat16)
    info = np.finfo(_dtype_of(type))
    limits = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    eps, greatest, least, smallest_normal = limits
    return FloatInfo(info.bits, eps, greatest, least, smallest_normal, info.dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer type, or of an array's."""
    info = np.iinfo(_dtype_of(type))
    return IntegerInfo(info.bits, info.max, info.min, info.dtype)


def isdtype(dtype: DTypeLike, kind: Any) -> builtins.bool:
    """Whether the type is `kind`: a type, a name such as "integral", or one of a tuple of them."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return builtins.bool(np.dtype(dtype) == np.dtype(kind))
    if kind not in _KINDS:
        raise ValueError(f"isdtype: {kind!r} is none of the kinds {', '.join(_KINDS)}")
    return kind_of(np.dtype(dtype)) in _KINDS[kind]


def _sample(x: Any) -> Any:
    """A zero that is promoted as `x` is."""
    if type(x) in NUMBERS:
        return type(x)()
    zero = np.zeros((), _dtype_of(x))
    return zero.item() if is_weak_dtype(x) or getattr(x, "_is_weak", False) else zero


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The type in which these arrays, types and host numbers are combined."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: there must be an array or a type")
    return _core.ops.stack([*map(_sample, arrays_and_dtypes)], 0).dtype


def can_cast(from_: Any, to: DTypeLike, /) -> builtins.bool:
    """Whether promotion can take a type, or an array's, to `to`."""
    return _core.promote_types(_dtype_of(from_), to) == _dtype_of(to)
