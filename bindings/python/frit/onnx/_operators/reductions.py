"""Reductions, running totals, and the positions of extremes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import frit
from frit import Array, nn
from frit._base.types import DType
from frit.onnx._operators.elementwise import divide
from frit.onnx._operators.table import (
    Integers,
    integers,
    known_scalar,
    operator,
    part,
    positions,
    resolve,
)

Reduction = Callable[..., Array]  # of x, and the keywords axis and keepdims


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest value."""
    if dtype.kind in "iu":
        return frit.iinfo(dtype).min, frit.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


def _or_when_empty(reduce: Reduction, extreme: int) -> Reduction:
    def reduction(x: Array, **where: Any) -> Array:
        if x.size:
            return reduce(x, **where)
        return frit.full(frit.sum(x, **where).shape, extremes(x.dtype)[extreme], dtype=x.dtype)

    return reduction


def _mean(x: Array, **where: Any) -> Array:
    if x.dtype.kind == "f":
        return frit.mean(x, **where)
    total = frit.sum(x, **where)
    return divide(total, frit.full_like(total, x.size // max(total.size, 1)))


def _precise(x: Array) -> Array:
    return x if x.dtype.kind == "f" else frit.astype(x, frit.float64)


def _register(name: str, reduction: Reduction) -> None:
    @operator(name)
    def reduce(
        x: Array, axes: Integers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        axis = tuple(integers("the axes", axes)) or (() if noop_with_empty_axes else None)
        return frit.astype(reduction(x, axis=axis, keepdims=bool(keepdims)), x.dtype)


_register("ReduceSum", frit.sum)
_register("ReduceProd", frit.prod)
_register("ReduceMean", _mean)
_register("ReduceMax", _or_when_empty(frit.max, 0))
_register("ReduceMin", _or_when_empty(frit.min, 1))
_register("ReduceL1", lambda x, **where: frit.sum(abs(x), **where))
_register("ReduceL2", lambda x, **where: frit.sqrt(frit.sum(_precise(x) ** 2, **where)))
_register("ReduceSumSquare", lambda x, **where: frit.sum(x * x, **where))
_register("ReduceLogSum", lambda x, **where: frit.log(_precise(frit.sum(x, **where))))
_register("ReduceLogSumExp", _or_when_empty(lambda x, **w: nn.logsumexp(_precise(x), **w), 0))


def _register_position(name: str, find: Reduction) -> None:
    @operator(name)
    def position(
        x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Array:
        if not select_last_index:
            return find(x, axis=axis, keepdims=bool(keepdims))
        from_the_end = find(frit.flip(x, axis=axis), axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - from_the_end


_register_position("ArgMax", frit.argmax)
_register_position("ArgMin", frit.argmin)


def _register_running(name: str, accumulate: Callable[..., Array]) -> None:
    @operator(name)
    def running(x: Array, axis: Array, *, exclusive: int = 0, reverse: int = 0) -> Array:
        along = resolve(known_scalar("the axis", axis), x.ndim)
        order = slice(None, None, -1 if reverse else 1)
        totals = accumulate(
            part(x, along, order), axis=along, dtype=x.dtype, include_initial=bool(exclusive)
        )
        return part(part(totals, along, slice(x.shape[along])), along, order)


_register_running("CumSum", frit.cumulative_sum)
_register_running("CumProd", frit.cumulative_prod)


@operator("TopK")
def top_k(
    x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """frit has no sort, so each of the k takes a pass. NaN counts as the greatest value."""
    axis, count = resolve(axis, x.ndim), known_scalar("k", k)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count}, but the axis has {x.shape[axis]} elements")
    keys = frit.stop_gradient(x)
    extreme, worst = (frit.max if largest else frit.min), extremes(x.dtype)[0 if largest else 1]

    def pick(left: Array, _: None) -> tuple[Array, Array]:
        numbers = left & (keys == keys)
        best = extreme(
            frit.where(numbers, keys, frit.full_like(x, worst)), axis=axis, keepdims=True
        )
        nan_rank = 3 if largest else 1
        ranks = frit.where(left & ~numbers, nan_rank, frit.where(numbers & (keys == best), 2, 0))
        index = frit.argmax(ranks, axis=axis)
        return left & (positions(x, axis) != frit.expand_dims(index, axis)), index

    picks = frit.scan(pick, frit.ones(x.shape, dtype=frit.bool), length=count)[1]
    indices = frit.moveaxis(picks, 0, axis)
    return frit.take_along_axis(x, indices, axis=axis), indices
