"""Names for the types of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from frit._core import ArrayBase

if TYPE_CHECKING:
    from numpy.typing import DTypeLike as DTypeLike

    from frit._array import Array as Array
else:
    Array = ArrayBase
    DTypeLike = Any

DType: TypeAlias = np.dtype[Any]
ArrayLike: TypeAlias = Array | np.ndarray[Any, Any] | np.generic | float | Sequence[Any]
Axes: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = int | Sequence[int]


def is_array(candidate: object) -> TypeGuard[Array]:
    return isinstance(candidate, ArrayBase)
