"""Pooling, in windows or over a whole image."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from frit import nn
from frit._base.types import Array
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.reductions import extremes
from frit.onnx._operators.table import integers, operator, positions
from frit.onnx._operators.windows import (
    Ints,
    Slide,
    auto_padded,
    keywords,
    on_each_slice,
    pad_image,
    slides_of,
    tap_keys,
)

Pools = Sequence[Callable[..., Array]]  # for one spatial axis, for two and for three


def _pool(x: Array, slides: Sequence[Slide], pools: Pools, **options: bool) -> Array:
    """With the channels last. Pooling is separable, so a fourth spatial axis goes by itself."""
    if len(slides) <= len(pools):
        sizes = [slide.taps for slide in slides]
        return pools[len(slides) - 1](x, sizes, **keywords(slides), **options)
    x = on_each_slice(lambda image: _pool(image, slides[1:], pools, **options), x)
    rows = xp.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
    rows = _pool(rows, slides[:1], pools, **options)
    return xp.reshape(rows, (*rows.shape[:2], *x.shape[2:]))


def _rounded_up(x: Array, slides: list[Slide], ceil_mode: int, auto_pad: str) -> list[Slide]:
    """Pads for a last window that overhangs, unless it would start after the image."""
    if not ceil_mode or auto_pad not in ("NOTSET", ""):
        return slides
    rounded = []
    for slide, extent in zip(slides, x.shape[2:], strict=True):
        start = -((slide.span - extent - slide.before - slide.after) // slide.stride) * slide.stride
        if start >= extent + slide.before:
            start -= slide.stride
        rounded.append(slide._replace(after=max(start + slide.span - extent - slide.before, 0)))
    return rounded


def _positions_of_maxima(image: Array, y: Array, slides: Sequence[Slide], transposed: int) -> Array:
    """Where each element of `y` first is in its window, as an index into the flattened input."""
    order = range(len(slides), 0, -1) if transposed else range(1, len(slides) + 1)
    index = xp.zeros(image.shape, dtype=xp.int64)
    for axis in (0, -1, *order):
        index = index * image.shape[axis] + positions(image, axis)
    values, index = pad_image(image, slides, extremes(image.dtype)[0]), pad_image(index, slides, -1)
    found = xp.full(y.shape, -1)
    for key in tap_keys(slides, image.shape[1:]):
        is_greatest = (values[key] == y) | (values[key] != values[key])
        found = xp.where((found < 0) & is_greatest, index[key], found)
    return found


@operator("MaxPool")
def max_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    output_count: int,
) -> tuple[Array, ...]:
    slides = auto_padded(x, slides_of(x, kernel_shape, strides, dilations, pads), auto_pad)
    slides = _rounded_up(x, slides, ceil_mode, auto_pad)
    image = xp.moveaxis(x, 1, -1)
    results = [_pool(image, slides, (nn.max_pool1d, nn.max_pool2d, nn.max_pool3d))]
    if output_count > 1:
        results.append(_positions_of_maxima(image, results[0], slides, storage_order))
    return tuple(xp.moveaxis(result, -1, 1) for result in results)


def _average(x: Array, slides: Sequence[Slide], count_padding: bool) -> Array:
    pools = nn.avg_pool1d, nn.avg_pool2d, nn.avg_pool3d
    y = _pool(xp.moveaxis(x, 1, -1), slides, pools, count_include_pad=count_padding)
    return xp.moveaxis(y, -1, 1)


@operator("AveragePool")
@in_float32
def average_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    slides = auto_padded(x, slides_of(x, kernel_shape, strides, dilations, pads), auto_pad)
    rounded = _rounded_up(x, slides, ceil_mode, auto_pad)
    if not count_include_pad or rounded == slides:
        return _average(x, rounded, bool(count_include_pad))
    # The padding counts, but an overhang does not, as in PyTorch.
    pairs = list(zip(slides, rounded, strict=True))
    if any(a.dilation > 1 and b.after > a.after for a, b in pairs):
        raise NotImplementedError(
            "frit does not support count_include_pad with a dilated window that overhangs, for "
            "which ONNX's own implementations give different results"
        )
    x = xp.pad(x, [(0, 0), (0, 0), *((a.before, min(a.after, b.after)) for a, b in pairs)])
    return _average(
        x, [b._replace(before=0, after=max(b.after - a.after, 0)) for a, b in pairs], False
    )


@operator("LpPool")
@in_float32
def lp_pool(
    x: Array,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    slides = auto_padded(x, slides_of(x, kernel_shape, strides, dilations, pads), auto_pad)
    means = _average(abs(x) ** p, _rounded_up(x, slides, ceil_mode, auto_pad), True)
    return (means * math.prod(kernel_shape)) ** (1 / p)


@operator("MaxUnpool")
def max_unpool(
    x: Array,
    indices: Array,
    output_shape: Array | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    extents = [
        (count - 1) * slide.stride + slide.span - slide.before - slide.after
        for slide, count in zip(
            slides_of(x, kernel_shape, strides, None, pads), x.shape[2:], strict=True
        )
    ]
    shape = integers("the shape", output_shape, (*x.shape[:2], *extents))
    return xp.reshape(xp.zeros(math.prod(shape), dtype=x.dtype).at[indices].set(x), shape)


def _globally(reduce: Callable[..., Array], x: Array) -> Array:
    """Reduces with the channels last, which is how a convolution leaves them."""
    y = reduce(xp.moveaxis(x, 1, -1), axis=tuple(range(1, x.ndim - 1)), keepdims=True)
    return xp.moveaxis(y, -1, 1)


@operator("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return _globally(xp.mean, x)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return _globally(xp.max, x)


@operator("GlobalLpPool")
@in_float32
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return _globally(xp.sum, abs(x) ** p) ** (1 / p)
