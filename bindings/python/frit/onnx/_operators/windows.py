"""Convolution and pooling.

ONNX has the channels second and frit has them last, so each operator is wrapped in two transposes.
They are views, and those between one layer and the next cancel.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import frit
from frit import Array, nn
from frit.onnx._operators.reductions import extremes
from frit.onnx._operators.table import choose, integers, operator, positions

Ints = Sequence[int] | None


class Slide(NamedTuple):
    """How a window moves along one spatial axis."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def count(self, extent: int) -> int:
        return (extent + self.before + self.after - self.span) // self.stride + 1

    def tap(self, tap: int, extent: int) -> slice:
        """The elements of the padded axis that one tap meets."""
        first = tap * self.dilation
        return slice(first, first + (self.count(extent) - 1) * self.stride + 1, self.stride)

    def padded_by(self, total: int, auto_pad: str) -> Slide:
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        return self._replace(before=before, after=total - before)


def _slides(
    x: Array, taps: Sequence[int], strides: Ints, dilations: Ints, pads: Ints
) -> list[Slide]:
    rank = x.ndim - 2
    pads = pads or [0] * 2 * rank
    columns = taps, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:]
    if rank < 1 or any(len(column) != rank for column in columns):
        raise ValueError(f"the window does not have the spatial axes of the shape {x.shape}")
    slides = [Slide(*row) for row in zip(*columns, strict=True)]
    if any(min(slide[:3]) < 1 or min(slide[3:]) < 0 for slide in slides):
        raise ValueError("sizes, strides and dilations must be positive, and pads not negative")
    return slides


def _is_same(auto_pad: str) -> bool:
    modes = {"NOTSET": False, "": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}
    return choose("padding", auto_pad, modes)


def _auto_padded(x: Array, slides: list[Slide], auto_pad: str) -> list[Slide]:
    if not _is_same(auto_pad):
        return slides
    return [
        slide.padded_by(max(slide.span - 1 - (extent - 1) % slide.stride, 0), auto_pad)
        for slide, extent in zip(slides, x.shape[2:], strict=True)
    ]


def _keywords(slides: Sequence[Slide]) -> dict[str, list[int] | list[tuple[int, int]]]:
    return {
        "stride": [slide.stride for slide in slides],
        "padding": [(slide.before, slide.after) for slide in slides],
        "dilation": [slide.dilation for slide in slides],
    }


def _padded(x: Array, slides: Sequence[Slide], filler: float = 0) -> Array:
    """Pads the first spatial axes of a channels-last image."""
    widths = [(0, 0), *((slide.before, slide.after) for slide in slides)]
    return frit.pad(x, widths + [(0, 0)] * (x.ndim - len(widths)), constant_values=filler)


def _on_each_slice(function: Callable[[Array], Array], x: Array) -> Array:
    """Applies a function with the first spatial axis as a part of the batch."""
    y = function(frit.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])))
    return frit.reshape(y, (*x.shape[:2], *y.shape[1:]))


# ---- Convolution ----


def _convolve(x: Array, w: Array, slides: Sequence[Slide], groups: int) -> Array:
    """With the channels last. frit has up to two spatial axes; a third is a sum over its taps."""
    if len(slides) <= 2:
        convolve: Callable[..., Array] = nn.conv1d if len(slides) == 1 else nn.conv2d
        return convolve(x, w, groups=groups, **_keywords(slides))
    padded = _padded(x, slides[:1])
    terms = (
        _on_each_slice(
            functools.partial(_convolve, w=w[tap], slides=slides[1:], groups=groups),
            padded[:, slides[0].tap(tap, x.shape[1])],
        )
        for tap in range(slides[0].taps)
    )
    return functools.reduce(frit.add, terms)


def _filter(w: Array, kernel_shape: Ints) -> Array:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the filter's shape is {w.shape}")
    return frit.permute_dims(w, (*range(2, w.ndim), 1, 0))


@operator("Conv")
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    slides = _auto_padded(x, _slides(x, w.shape[2:], strides, dilations, pads), auto_pad)
    y = _convolve(frit.moveaxis(x, 1, -1), _filter(w, kernel_shape), slides, group)
    return frit.moveaxis(y if bias is None else y + bias, -1, 1)


@operator("ConvTranspose")
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """The gradient of a convolution by its image, with zeros after it where no window reaches."""
    slides = _slides(x, w.shape[2:], strides, dilations, pads)
    extras = output_padding or [0] * len(slides)
    extents, margins = [], []
    for axis, (slide, count, extra) in enumerate(zip(slides, x.shape[2:], extras, strict=True)):
        reach = (count - 1) * slide.stride + slide.span
        if output_shape or _is_same(auto_pad):
            wanted = output_shape[axis - len(slides)] if output_shape else count * slide.stride
            if _is_same(auto_pad) and wanted > reach + extra:
                raise NotImplementedError(f"frit does not support negative {auto_pad} padding")
            slide = slide.padded_by(max(reach + extra - wanted, 0), auto_pad)
        else:
            wanted = reach + extra - slide.before - slide.after
        extents.append(min(wanted, reach - slide.before))
        margins.append((0, wanted - extents[-1]))
        slides[axis] = slide._replace(after=reach - slide.before - extents[-1])

    image = frit.zeros((x.shape[0], *extents, w.shape[1] * group), dtype=x.dtype)
    w = _filter(w, kernel_shape)
    pullback = frit.vjp(lambda image: _convolve(image, w, slides, group), image)[1]
    y = frit.pad(pullback(frit.moveaxis(x, 1, -1))[0], [(0, 0), *margins, (0, 0)])
    return frit.moveaxis(y if bias is None else y + bias, -1, 1)


# ---- Pooling ----

Pools = tuple[Callable[..., Array], Callable[..., Array]]  # for one spatial axis, and for two


def _pool(x: Array, slides: Sequence[Slide], pools: Pools, **options: bool) -> Array:
    """With the channels last. Pooling is separable, so a third spatial axis is pooled by itself."""
    if len(slides) <= 2:
        sizes = [slide.taps for slide in slides]
        return pools[len(slides) - 1](x, sizes, **_keywords(slides), **options)
    x = _on_each_slice(lambda image: _pool(image, slides[1:], pools, **options), x)
    rows = frit.reshape(x, (*x.shape[:2], math.prod(x.shape[2:])))
    rows = _pool(rows, slides[:1], pools, **options)
    return frit.reshape(rows, (*rows.shape[:2], *x.shape[2:]))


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
    index = frit.zeros(image.shape, dtype=frit.int64)
    for axis in (0, -1, *order):
        index = index * image.shape[axis] + positions(image, axis)
    values, index = _padded(image, slides, extremes(image.dtype)[0]), _padded(index, slides, -1)
    found = frit.full(y.shape, -1)
    for taps in itertools.product(*(range(slide.taps) for slide in slides)):
        key = (slice(None), *map(Slide.tap, slides, taps, image.shape[1:]))
        is_greatest = (values[key] == y) | (values[key] != values[key])
        found = frit.where((found < 0) & is_greatest, index[key], found)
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
    slides = _auto_padded(x, _slides(x, kernel_shape, strides, dilations, pads), auto_pad)
    slides = _rounded_up(x, slides, ceil_mode, auto_pad)
    image = frit.moveaxis(x, 1, -1)
    results = [_pool(image, slides, (nn.max_pool1d, nn.max_pool2d))]
    if output_count > 1:
        results.append(_positions_of_maxima(image, results[0], slides, storage_order))
    return tuple(frit.moveaxis(result, -1, 1) for result in results)


def _average(x: Array, slides: Sequence[Slide], count_padding: bool) -> Array:
    pools = nn.avg_pool1d, nn.avg_pool2d
    y = _pool(frit.moveaxis(x, 1, -1), slides, pools, count_include_pad=count_padding)
    return frit.moveaxis(y, -1, 1)


@operator("AveragePool")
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
    slides = _auto_padded(x, _slides(x, kernel_shape, strides, dilations, pads), auto_pad)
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
    x = frit.pad(x, [(0, 0), (0, 0), *((a.before, min(a.after, b.after)) for a, b in pairs)])
    return _average(
        x, [b._replace(before=0, after=max(b.after - a.after, 0)) for a, b in pairs], False
    )


@operator("LpPool")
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
    slides = _auto_padded(x, _slides(x, kernel_shape, strides, dilations, pads), auto_pad)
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
            _slides(x, kernel_shape, strides, None, pads), x.shape[2:], strict=True
        )
    ]
    shape = integers("the shape", output_shape, (*x.shape[:2], *extents))
    return frit.reshape(frit.zeros(math.prod(shape), dtype=x.dtype).at[indices].set(x), shape)


def _globally(reduce: Callable[..., Array], x: Array) -> Array:
    """Reduces with the channels last, which is how a convolution leaves them."""
    y = reduce(frit.moveaxis(x, 1, -1), axis=tuple(range(1, x.ndim - 1)), keepdims=True)
    return frit.moveaxis(y, -1, 1)


@operator("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return _globally(frit.mean, x)


@operator("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return _globally(frit.max, x)


@operator("GlobalLpPool")
def global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return _globally(frit.sum, abs(x) ** p) ** (1 / p)
