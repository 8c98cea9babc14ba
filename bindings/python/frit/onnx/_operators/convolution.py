"""Convolution, and the two operators that are its transposes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

from frit import nn
from frit._autodiff import vjp
from frit._base.types import Array
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.table import integers, operator
from frit.onnx._operators.windows import (
    Ints,
    Slide,
    auto_padded,
    is_same,
    keywords,
    on_each_slice,
    pad_image,
    slides_of,
    tap_keys,
)


def _convolve(x: Array, w: Array, slides: Sequence[Slide], groups: int) -> Array:
    """With the channels last. frit has up to three spatial axes; another is a sum over its taps."""
    convolutions: Sequence[Callable[..., Array]] = nn.conv1d, nn.conv2d, nn.conv3d
    if len(slides) <= len(convolutions):
        return convolutions[len(slides) - 1](x, w, groups=groups, **keywords(slides))
    padded = pad_image(x, slides[:1])
    terms = (
        on_each_slice(
            functools.partial(_convolve, w=w[tap], slides=slides[1:], groups=groups),
            padded[:, slides[0].tap(tap, x.shape[1])],
        )
        for tap in range(slides[0].taps)
    )
    return functools.reduce(xp.add, terms)


def _filter(w: Array, kernel_shape: Ints) -> Array:
    if kernel_shape and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the filter's shape is {w.shape}")
    return xp.permute_dims(w, (*range(2, w.ndim), 1, 0))


@operator("Conv", columns=lambda attributes: 0 if attributes.get("group", 1) == 1 else None)
@in_float32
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
    slides = auto_padded(x, slides_of(x, w.shape[2:], strides, dilations, pads), auto_pad)
    y = _convolve(xp.moveaxis(x, 1, -1), _filter(w, kernel_shape), slides, group)
    return xp.moveaxis(y if bias is None else y + bias, -1, 1)


@operator("ConvTranspose")
@in_float32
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
    slides = slides_of(x, w.shape[2:], strides, dilations, pads)
    extras = output_padding or [0] * len(slides)
    extents, margins = [], []
    for axis, (slide, count, extra) in enumerate(zip(slides, x.shape[2:], extras, strict=True)):
        reach = (count - 1) * slide.stride + slide.span
        if output_shape or is_same(auto_pad):
            wanted = output_shape[axis - len(slides)] if output_shape else count * slide.stride
            if is_same(auto_pad) and wanted > reach + extra:
                raise NotImplementedError(f"frit does not support negative {auto_pad} padding")
            slide = slide.padded_by(max(reach + extra - wanted, 0), auto_pad)
        else:
            wanted = reach + extra - slide.before - slide.after
        extents.append(min(wanted, reach - slide.before))
        margins.append((0, wanted - extents[-1]))
        slides[axis] = slide._replace(after=reach - slide.before - extents[-1])

    image = xp.zeros((x.shape[0], *extents, w.shape[1] * group), dtype=x.dtype)
    w = _filter(w, kernel_shape)
    pullback = vjp(lambda image: _convolve(image, w, slides, group), image)[1]
    y = xp.pad(pullback(xp.moveaxis(x, 1, -1))[0], [(0, 0), *margins, (0, 0)])
    return xp.moveaxis(y if bias is None else y + bias, -1, 1)


@operator("Col2Im")
@in_float32
def columns_to_image(
    columns: Array,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    """The transpose of gathering each window into a column."""
    taps = integers("the block's shape", block_shape)
    shape = len(columns), columns.shape[1] // math.prod(taps), *integers("the shape", image_shape)
    image = xp.zeros(shape, dtype=columns.dtype)
    slides = slides_of(image, taps, strides, dilations, pads)

    def gather(image: Array) -> Array:
        padded = pad_image(xp.moveaxis(image, 1, -1), slides)
        windows = [xp.moveaxis(padded[key], -1, 1) for key in tap_keys(slides, shape[2:])]
        return xp.reshape(xp.stack(windows, axis=2), columns.shape)

    overlapped: Array = vjp(gather, image)[1](columns)[0]
    return overlapped
