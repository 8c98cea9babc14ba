"""Matrix and tensor products."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from frit._base.types import Array, ArrayLike, Shape, is_array
from frit._core import ops
from frit._functions.joining import flattened
from frit._semantics import views
from frit._semantics.operands import as_array, operands

__all__ = ["dot", "einsum", "matmul", "outer", "tensordot", "vecdot"]


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """x1 @ x2: the product of the last two axes, with the others broadcast."""
    return ops.matmul(*operands(x1, x2))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The sum of conj(x1) * x2 along `axis`, with the other axes broadcast."""
    return ops.vecdot(*operands(x1, x2), axis)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, *, axes: int | Sequence[Shape] = 2) -> Array:
    """Sums over the last `axes` of `x1` and the first of `x2`, or over two lists of axes."""
    if not isinstance(axes, Sequence):
        if operator.index(axes) < 0:
            raise ValueError(f"tensordot: the number of axes is {axes}")
        axes = (range(-axes, 0), range(axes))
    first, second = axes
    product = ops.tensordot(as_array(x1), as_array(x2), first, second)
    return views.new_array(product, row_major=False)


def dot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """NumPy's dot: sums over the last axis of `a` and the last but one of `b`."""
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return ops.multiply(a, b)
    return ops.matmul(a, b) if b.ndim <= 2 else ops.tensordot(a, b, -1, -2)


def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The matrix of each element of `a` times each of `b`."""
    return ops.multiply(ops.expand_dims(flattened(a), 1), flattened(b))


def _sums(equation: str) -> bool:
    inputs, arrow, output = equation.partition("->")
    return any(c not in output if arrow else inputs.count(c) > 1 for c in inputs if c.isalpha())


def einsum(subscripts: str, /, *arrays: ArrayLike, optimize: object = True) -> Array:
    """Einstein summation, as in einsum("bij,bjk->bik", a, b). frit always chooses the order."""
    if not isinstance(subscripts, str):
        raise TypeError("einsum: the equation must be a string; lists of labels are not supported")
    result = ops.einsum(subscripts, [*map(as_array, arrays)])
    # NumPy gives a view of a lone operand if nothing is summed.
    if len(arrays) == 1 and is_array(arrays[0]) and result.ndim and not _sums(subscripts):
        return views.possible_view(arrays[0], result)
    return result
