"""Reductions, running totals, and the positions of extremes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from frit import nn
from frit._base.types import Array, DType, kind_of
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.elementwise import divide
from frit.onnx._operators.table import (
    Integers,
    integers,
    known_scalar,
    operator,
    part,
    resolve,
)

Reduction = Callable[..., Array]  # of x, and the keywords axis and keepdims


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest value."""
    if dtype.kind in "iu":
        return xp.iinfo(dtype).min, xp.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


def _or_when_empty(reduce: Reduction, extreme: int) -> Reduction:
    def reduction(x: Array, **where: Any) -> Array:
        if x.size:
            return reduce(x, **where)
        return xp.full(xp.sum(x, **where).shape, extremes(x.dtype)[extreme], dtype=x.dtype)

    return reduction


def _mean(x: Array, **where: Any) -> Array:
    if kind_of(x.dtype) == "f":
        return xp.mean(x, **where)
    total = xp.sum(x, **where)
    return divide(total, xp.full_like(total, x.size // max(total.size, 1)))


def _precise(x: Array) -> Array:
    return x if kind_of(x.dtype) == "f" else xp.astype(x, xp.float64)


def _register(name: str, reduction: Reduction) -> None:
    @operator(name)
    @in_float32
    def reduce(
        x: Array, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        axis = tuple(integers("the axes", axes)) or (() if noop_with_empty_axes else None)
        return xp.astype(reduction(x, axis=axis, keepdims=bool(keepdims)), x.dtype)


_register("ReduceSum", xp.sum)
_register("ReduceProd", xp.prod)
_register("ReduceMean", _mean)
_register("ReduceMax", _or_when_empty(xp.max, 0))
_register("ReduceMin", _or_when_empty(xp.min, 1))
_register("ReduceL1", lambda x, **where: xp.sum(abs(x), **where))
_register("ReduceL2", lambda x, **where: xp.sqrt(xp.sum(_precise(x) ** 2, **where)))
_register("ReduceSumSquare", lambda x, **where: xp.sum(x * x, **where))
_register("ReduceLogSum", lambda x, **where: xp.log(_precise(xp.sum(x, **where))))
_register("ReduceLogSumExp", _or_when_empty(lambda x, **w: nn.logsumexp(_precise(x), **w), 0))


def _register_position(name: str, find: Reduction) -> None:
    @operator(name)
    def position(
        x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Array:
        if not select_last_index:
            return find(x, axis=axis, keepdims=bool(keepdims))
        from_the_end = find(xp.flip(x, axis=axis), axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - from_the_end


_register_position("ArgMax", xp.argmax)
_register_position("ArgMin", xp.argmin)


def _register_running(name: str, accumulate: Callable[..., Array]) -> None:
    @operator(name)
    def running(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
        along = resolve(known_scalar("the axis", axis), x.ndim)
        order = slice(None, None, -1 if reverse else 1)
        totals = accumulate(
            part(x, along, order), axis=along, dtype=x.dtype, include_initial=bool(exclusive)
        )
        return part(part(totals, along, slice(x.shape[along])), along, order)


_register_running("CumSum", xp.cumulative_sum)
_register_running("CumProd", xp.cumulative_prod)


@operator("TopK")
def top_k(
    x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """NaN counts as the greatest value."""
    axis, count = resolve(axis, x.ndim), known_scalar("k", k)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count}, but the axis has {x.shape[axis]} elements")
    if largest:
        return xp.top_k(x, count, axis=axis)
    indices = part(xp.argsort(x, axis=axis), axis, slice(count))
    return xp.take_along_axis(x, indices, axis=axis), indices
