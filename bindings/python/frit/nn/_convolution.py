"""Convolution and pooling, with the channels last.

A size, stride or dilation is one integer, or one for each spatial axis. Padding is "same", "valid",
an amount for all sides, or for each spatial axis an amount or a pair (before, after).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from frit._base.types import Array, ArrayLike, Shape
from frit._core import ops
from frit._semantics.operands import SEQUENCES, as_array, as_tuple, operand, operands

Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]


class _Call(NamedTuple):
    """Spells out the arguments of a function for each of its spatial axes."""

    name: str
    axes: int

    def image(self, x: Any) -> Any:
        shape = x.shape if hasattr(x, "shape") else as_array(x).shape
        if len(shape) != self.axes + 2:
            extents = ("length", "height, width", "depth, height, width")[self.axes - 1]
            raise ValueError(f"{self.name}: x must be [batch, {extents}, channels], not {shape}")
        return x

    def each(self, what: str, given: Shape, least: int = 1) -> tuple[int, ...]:
        values = as_tuple(given)
        if len(values) not in (1, self.axes) or min(values) < least:
            raise ValueError(
                f"{self.name}: {what} must be an integer of at least {least}, or one for each "
                f"spatial axis, not {given!r}"
            )
        return values if len(values) == self.axes else values * self.axes

    def sides(self, padding: Padding) -> list[tuple[int, ...]]:
        if not isinstance(padding, str):
            given: Any = padding if isinstance(padding, SEQUENCES) else [padding] * self.axes
            sides = [as_tuple(side) for side in given]
            if len(sides) == self.axes and all(len(side) in (1, 2) for side in sides):
                return [(side[0], side[-1]) for side in sides]
        elif padding.lower() in ("same", "valid"):
            return [(0, 0)] * self.axes
        raise ValueError(
            f"{self.name}: padding must be 'same', 'valid', an integer, or for each spatial axis "
            f"an integer or a pair (before, after), not {padding!r}"
        )

    def window(self, stride: Shape, padding: Padding, dilation: Shape) -> list[int]:
        fields = [int(isinstance(padding, str) and padding.lower() == "same")]
        steps = self.each("stride", stride), self.each("dilation", dilation)
        for axis, sides in enumerate(self.sides(padding)):
            fields += [steps[0][axis], steps[1][axis], *sides]
        return fields

    def convolution(
        self, x: ArrayLike, w: ArrayLike, stride: Shape, padding: Padding, dilation: Shape
    ) -> tuple[Any, ...]:
        x, w = operands(x, w)
        return self.image(x), w, self.window(stride, padding, dilation)

    def pooling(
        self, x: ArrayLike, size: Shape, stride: Shape | None, padding: Padding, dilation: Shape
    ) -> tuple[Any, ...]:
        sizes = self.each("size", size)
        window = self.window(sizes if stride is None else stride, padding, dilation)
        return self.image(operand(x)), sizes, window


def conv1d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
) -> Array:
    """`x` is [batch, length, in], and `w` is [taps, in / groups, out]."""
    return ops.conv(*_Call("conv1d", 1).convolution(x, w, stride, padding, dilation), groups)


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
) -> Array:
    """`x` is [batch, height, width, in], and `w` is [rows, columns, in / groups, out]."""
    return ops.conv(*_Call("conv2d", 2).convolution(x, w, stride, padding, dilation), groups)


def conv3d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
) -> Array:
    """`x` is [batch, depth, height, width, in], and `w` is [*taps, in / groups, out]."""
    return ops.conv(*_Call("conv3d", 3).convolution(x, w, stride, padding, dilation), groups)


def conv_transpose1d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
    output_padding: Shape = 0,
) -> Array:
    """The gradient of conv1d by its image, so `w` is [taps, out / groups, in]."""
    call = _Call("conv_transpose1d", 1)
    extra = call.each("output_padding", output_padding, least=0)
    return ops.conv_transpose(*call.convolution(x, w, stride, padding, dilation), groups, extra)


def conv_transpose2d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
    output_padding: Shape = 0,
) -> Array:
    """The gradient of conv2d by its image, so `w` is [rows, columns, out / groups, in]."""
    call = _Call("conv_transpose2d", 2)
    extra = call.each("output_padding", output_padding, least=0)
    return ops.conv_transpose(*call.convolution(x, w, stride, padding, dilation), groups, extra)


def conv_transpose3d(
    x: ArrayLike,
    w: ArrayLike,
    stride: Shape = 1,
    padding: Padding = "same",
    dilation: Shape = 1,
    groups: int = 1,
    output_padding: Shape = 0,
) -> Array:
    """The gradient of conv3d by its image, so `w` is [*taps, out / groups, in]."""
    call = _Call("conv_transpose3d", 3)
    extra = call.each("output_padding", output_padding, least=0)
    return ops.conv_transpose(*call.convolution(x, w, stride, padding, dilation), groups, extra)


def max_pool1d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
) -> Array:
    """The greatest of each window of [batch, length, channels]. The stride defaults to the size."""
    return ops.max_pool(*_Call("max_pool1d", 1).pooling(x, size, stride, padding, dilation))


def max_pool2d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
) -> Array:
    """The same as max_pool1d, for [batch, height, width, channels]."""
    return ops.max_pool(*_Call("max_pool2d", 2).pooling(x, size, stride, padding, dilation))


def max_pool3d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
) -> Array:
    """The same as max_pool1d, for [batch, depth, height, width, channels]."""
    return ops.max_pool(*_Call("max_pool3d", 3).pooling(x, size, stride, padding, dilation))


def avg_pool1d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
    count_include_pad: bool = True,
) -> Array:
    """The mean of each window of [batch, length, channels]. The stride defaults to the size."""
    call = _Call("avg_pool1d", 1)
    return ops.avg_pool(*call.pooling(x, size, stride, padding, dilation), count_include_pad)


def avg_pool2d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
    count_include_pad: bool = True,
) -> Array:
    """The same as avg_pool1d, for [batch, height, width, channels]."""
    call = _Call("avg_pool2d", 2)
    return ops.avg_pool(*call.pooling(x, size, stride, padding, dilation), count_include_pad)


def avg_pool3d(
    x: ArrayLike,
    size: Shape,
    stride: Shape | None = None,
    padding: Padding = "valid",
    dilation: Shape = 1,
    count_include_pad: bool = True,
) -> Array:
    """The same as avg_pool1d, for [batch, depth, height, width, channels]."""
    call = _Call("avg_pool3d", 3)
    return ops.avg_pool(*call.pooling(x, size, stride, padding, dilation), count_include_pad)
