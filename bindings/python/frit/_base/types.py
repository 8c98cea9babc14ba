"""Names for the types of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from frit._core import ArrayBase, promote_types, weak_complex_dtype, weak_dtype

if TYPE_CHECKING:
    from numpy.typing import DTypeLike as DTypeLike

    from frit._array import Array as Array
else:
    Array = ArrayBase
    DTypeLike = Any

DType: TypeAlias = np.dtype[Any]
ArrayLike: TypeAlias = Array | np.ndarray[Any, Any] | np.generic | complex | Sequence[Any]
Axes: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = int | Sequence[int]

NUMBERS: tuple[type, ...] = (bool, int, float, complex)
BFLOAT16: DType = promote_types("bfloat16", "bfloat16")


def kind_of(dtype: DType) -> str:
    """NumPy's letter for the kind, but "f" for bfloat16, which NumPy does not know for a float."""
    return "f" if dtype == BFLOAT16 else dtype.kind


def dtype_name(dtype: DType) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def is_inexact(dtype: DType) -> bool:
    """Whether it is a float or a complex type: one that has derivatives, and weak arrays."""
    return kind_of(dtype) in "fc"


def is_weak_dtype(dtype: object) -> bool:
    return dtype is weak_dtype or dtype is weak_complex_dtype


def is_array(candidate: object) -> TypeGuard[Array]:
    return isinstance(candidate, ArrayBase)
