"""Gathers and scatters. An index that is out of range fails the call."""

from __future__ import annotations

from collections.abc import Callable

from frit._base.types import Array, kind_of
from frit._functions import namespace as xp
from frit.onnx._operators.table import along, choose, operator, positions, resolve

Key = tuple[Array, ...]


@operator("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return xp.take(x, indices, axis=axis)


def _elements(x: Array, indices: Array, axis: int) -> Key:
    """For each element of `indices`, its own position but along one axis."""
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of shape {indices.shape} do not suit the shape {x.shape}")
    axis = resolve(axis, x.ndim)
    return tuple(indices if i == axis else positions(indices, i) for i in range(x.ndim))


@operator("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_elements(x, indices, axis)]


@operator("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    batches = [along(xp.arange(x.shape[i]), i, indices.ndim - 1) for i in range(batch_dims)]
    if not indices.shape[-1]:
        raise NotImplementedError("frit does not support indices that have no coordinates")
    return x[(*batches, *xp.unstack(indices, axis=-1))]


def _mean(x: Array, key: Key, updates: Array) -> Array:
    if kind_of(x.dtype) != "f":
        raise NotImplementedError("frit does not support the mean of integers")
    return x.at[key].add(updates) / xp.ones_like(x).at[key].add(1)


_REDUCTIONS: dict[str, Callable[[Array, Key, Array], Array]] = {
    "none": lambda x, key, updates: x.at[key].set(updates),
    "add": lambda x, key, updates: x.at[key].add(updates),
    "mean": _mean,
    "mul": lambda x, key, updates: x.at[key].multiply(updates),
    "max": lambda x, key, updates: x.at[key].max(updates),
    "min": lambda x, key, updates: x.at[key].min(updates),
}


@operator("ScatterElements")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return choose("reduction", reduction, _REDUCTIONS)(x, _elements(x, indices, axis), updates)


@operator("ScatterND")
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return choose("reduction", reduction, _REDUCTIONS)(x, xp.unstack(indices, axis=-1), updates)


@operator("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    steps, ends = positions(x, time_axis), along(lengths, batch_axis, x.ndim)
    sources = xp.where(steps < ends, ends - 1 - steps, steps)
    return xp.take_along_axis(x, xp.broadcast_to(sources, x.shape), axis=time_axis)
