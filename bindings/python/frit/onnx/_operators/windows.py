"""The sliding windows of convolution and pooling.

ONNX has the channels second and frit has them last, so each operator is wrapped in two transposes.
They are views, and those between one layer and the next cancel.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from frit._base.types import Array
from frit._functions import namespace as xp
from frit.onnx._operators.table import choose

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


def slides_of(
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


def is_same(auto_pad: str) -> bool:
    modes = {"NOTSET": False, "": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}
    return choose("padding", auto_pad, modes)


def auto_padded(x: Array, slides: list[Slide], auto_pad: str) -> list[Slide]:
    if not is_same(auto_pad):
        return slides
    return [
        slide.padded_by(max(slide.span - 1 - (extent - 1) % slide.stride, 0), auto_pad)
        for slide, extent in zip(slides, x.shape[2:], strict=True)
    ]


def keywords(slides: Sequence[Slide]) -> dict[str, list[int] | list[tuple[int, int]]]:
    return {
        "stride": [slide.stride for slide in slides],
        "padding": [(slide.before, slide.after) for slide in slides],
        "dilation": [slide.dilation for slide in slides],
    }


def pad_image(x: Array, slides: Sequence[Slide], filler: float = 0) -> Array:
    """Pads the first spatial axes of a channels-last image."""
    widths = [(0, 0), *((slide.before, slide.after) for slide in slides)]
    return xp.pad(x, widths + [(0, 0)] * (x.ndim - len(widths)), constant_values=filler)


def tap_keys(slides: Sequence[Slide], extents: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """For each tap of a window, the part of the padded channels-last image that it meets."""
    for taps in itertools.product(*(range(slide.taps) for slide in slides)):
        yield slice(None), *map(Slide.tap, slides, taps, extents)


def on_each_slice(function: Callable[[Array], Array], x: Array) -> Array:
    """Applies a function with the first spatial axis as a part of the batch."""
    y = function(xp.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])))
    return xp.reshape(y, (*x.shape[:2], *y.shape[1:]))
