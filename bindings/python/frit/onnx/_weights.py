"""A model's initializers, held once, in the order in which compiled code reads them.

A program shares the memory of a frit array that it captures, unless it must reorder it. So the
weights of products and convolutions are kept in the compiler's panels, and traced as views of them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from frit import _core
from frit._base.types import Array, DType
from frit._core import ops
from frit._semantics.halves import is_half

_PANEL_BYTES = 64  # a cache line, as in src/passes/pack_constants.h


@dataclass(frozen=True)
class Initializer:
    dtype: DType
    shape: tuple[int, ...]
    stored: Array
    order: tuple[int, ...] = ()  # if it is in panels: the axes of the depth, and then the columns

    @staticmethod
    def of(array: Array, columns: int | None) -> Initializer:
        """`columns` is the axis of a matrix or a filter that its products' outputs run along."""
        shape, width = array.shape, _PANEL_BYTES // array.dtype.itemsize
        # Those of 16 bits are packed as they are widened.
        is_matrix = 2 <= len(shape) <= (2 if columns else 4) and not is_half(array.dtype)
        if columns is None or not is_matrix or shape[columns] % width or not array.size:
            return Initializer(array.dtype, shape, array)
        order = (0, 1) if columns else (*range(2, len(shape)), 1, 0)
        matrix = np.asarray(array).transpose(order)
        panels = np.moveaxis(matrix.reshape(*matrix.shape[:-1], -1, width), -2, 0)
        return Initializer(array.dtype, shape, _core.host_copy(panels), order)

    def value(self) -> Array:
        """A new array, which goes to any device."""
        x = _core.to_array(self.stored)
        if self.order:
            depth = range(1, x.ndim - 1)
            x = ops.permute_dims(x, [*depth, 0, x.ndim - 1])
            x = ops.reshape(x, [self.shape[axis] for axis in self.order])
            x = ops.permute_dims(x, np.argsort(self.order).tolist())
        return _core.unplace(x)
