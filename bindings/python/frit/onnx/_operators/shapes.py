"""The same elements in another shape or order, with more around them, or in pieces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from frit._base.types import Array
from frit._functions import namespace as xp
from frit.onnx._operators.table import (
    Integers,
    choose,
    integers,
    operator,
    part,
    positions,
    resolve,
    scalar,
)


@operator("Reshape")
def reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    extents = integers("the shape", shape)
    if not allowzero:
        extents = [extent or x.shape[resolve(axis, x.ndim)] for axis, extent in enumerate(extents)]
    return xp.reshape(x, extents)


@operator("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    cut = axis if axis == x.ndim else resolve(axis, x.ndim)
    return xp.reshape(x, (math.prod(x.shape[:cut]), math.prod(x.shape[cut:])))


@operator("Squeeze")
def squeeze(x: Array, axes: Integers | None = None) -> Array:
    return xp.squeeze(x, None if axes is None else integers("the axes", axes))


@operator("Unsqueeze")
def unsqueeze(x: Array, axes: Integers) -> Array:
    return xp.expand_dims(x, integers("the axes", axes))


@operator("Transpose")
def transpose(x: Array, *, perm: Sequence[int] | None = None) -> Array:
    return xp.transpose(x, perm)


@operator("Expand")
def expand(x: Array, shape: Array) -> Array:
    extents = tuple(integers("the shape", shape))
    return xp.broadcast_to(x, xp.broadcast_shapes(x.shape, extents))


@operator("Tile")
def tile(x: Array, repeats: Array) -> Array:
    return xp.tile(x, integers("the repeats", repeats))


@operator("Concat")
def concat(*pieces: Array, axis: int) -> Array:
    return xp.concat(pieces, axis=axis)


def cut(x: Array, axis: int, lengths: Sequence[int]) -> list[Array]:
    extent = x.shape[resolve(axis, x.ndim)]
    if sum(lengths) != extent or min(lengths, default=0) < 0:
        raise ValueError(f"an axis of {extent} elements has no pieces of {list(lengths)}")
    ends = itertools.accumulate(lengths, initial=0)
    return [part(x, axis, slice(*bounds)) for bounds in itertools.pairwise(ends)]


@operator("Split")
def split(
    x: Array,
    split: Integers | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> tuple[Array, ...]:
    extent, count = x.shape[resolve(axis, x.ndim)], num_outputs or output_count
    length = -(-extent // count)
    even = [min(length, max(extent - i * length, 0)) for i in range(count)]
    return tuple(cut(x, axis, integers("the lengths", split) or even))


def _clamped(start: int, end: int, step: int, extent: int) -> slice:
    """As Python's, but that going backward, a start before the first element is moved onto it."""
    return slice(max(start, -extent), end, step)


@operator("Slice")
def strided_slice(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Array:
    ranges = zip(
        integers("the axes", axes, range(starts.size)),
        integers("the starts", starts),
        integers("the ends", ends),
        integers("the steps", steps, [1] * starts.size),
        strict=True,
    )
    for axis, start, end, step in ranges:
        extent = x.shape[resolve(axis, x.ndim)]
        x = part(x, axis, _clamped(start, end, step, extent))
    return x


@operator("Pad", settings=slice(1, None))
def pad(
    x: Array,
    pads: Integers,
    constant_value: Array | None = None,
    axes: Array | None = None,
    *,
    mode: str = "constant",
) -> Array:
    """A negative width crops, and does so first."""
    mode = choose("mode", mode, {name: name for name in ("constant", "edge", "reflect", "wrap")})
    amounts, padded = integers("the pads", pads), integers("the axes", axes, range(x.ndim))
    if len(amounts) != 2 * len(padded):
        raise ValueError(f"{len(padded)} axes cannot have the pads {amounts}")
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(padded, amounts, amounts[len(padded) :], strict=False):
        extent = x.shape[resolve(axis, x.ndim)] + before + after
        if extent < 0:
            raise ValueError(f"the pads {amounts} crop more than the shape {x.shape} holds")
        x = part(x, axis, slice(-min(before, 0), min(after, 0) or None))
        before = min(max(before, 0), extent)
        widths[axis] = before, extent - before - x.shape[axis]
    if constant_value is None or not constant_value.size or mode != "constant":
        return xp.pad(x, widths, mode)
    return xp.pad(x, widths, constant_values=scalar(constant_value))


@operator("Trilu")
def triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    offsets = positions(x, -1) - positions(x, -2)
    bound = 0 if k is None else scalar(k)
    return xp.where(offsets >= bound if upper else offsets <= bound, x, xp.zeros_like(x))


# From [batch, channels, height, rows of a block, width, columns of a block], the order of the axes
# once the blocks have joined the channels.
_BLOCK_ORDERS = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}


@operator("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, channels, height, width = x.shape
    height, width = height // blocksize, width // blocksize
    blocks = xp.reshape(x, (batch, channels, height, blocksize, width, blocksize))
    blocks = xp.permute_dims(blocks, choose("mode", mode, _BLOCK_ORDERS))
    return xp.reshape(blocks, (batch, channels * blocksize**2, height, width))


@operator("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, depth, height, width = x.shape
    order = choose("mode", mode, _BLOCK_ORDERS)
    extents = (batch, depth // blocksize**2, height, blocksize, width, blocksize)
    blocks = xp.moveaxis(xp.reshape(x, [extents[axis] for axis in order]), range(6), order)
    return xp.reshape(blocks, (*extents[:2], height * blocksize, width * blocksize))
