"""Resize. Each axis in turn is a weighted sum of gathers, which the shapes alone decide."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from frit._base.types import Array, kind_of
from frit._functions import namespace as xp
from frit._semantics.halves import widened
from frit.onnx._graph import constant
from frit.onnx._operators.table import along, choose, known, operator, resolve

Reals = NDArray[Any]


class Stretch(NamedTuple):
    """What becomes of one axis."""

    axis: int
    old: int
    new: int
    scale: float
    region: tuple[float, float]  # as fractions of the axis

    def sources(self, mode: str) -> Reals:
        """Where each new element lies on the old axis."""
        index = np.arange(self.new)
        centers = (index + 0.5) / self.scale - 0.5
        fractions = index / max(self.new - 1, 1)
        start, end = self.region
        modes = {
            "half_pixel": centers,
            "half_pixel_symmetric": centers + (self.old - self.new / self.scale) / 2,
            "pytorch_half_pixel": centers * (self.new > 1),
            "tf_half_pixel_for_nn": centers + 0.5,
            "asymmetric": index / self.scale,
            "align_corners": fractions * (self.old - 1),
            "tf_crop_and_resize": (self.old - 1)
            * (start + (end - start) * (fractions if self.new > 1 else fractions + 0.5)),
        }
        return choose("coordinate transformation", mode, modes)


_ROUNDINGS: dict[str, Callable[[Reals], Reals]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _take(x: Array, stretch: Stretch, indices: Reals) -> Array:
    """Beyond its ends, an axis goes on with its first and last elements."""
    indices = np.clip(indices, 0, stretch.old - 1).astype(np.int64)
    repeats = max(stretch.new // stretch.old, 1)
    if np.array_equal(indices, np.repeat(np.arange(stretch.old), repeats)):
        return xp.repeat(x, repeats, axis=stretch.axis)  # a view, which needs no table
    return xp.take(x, constant(indices), axis=stretch.axis)


def _linear(distance: Reals) -> Reals:
    weights: Reals = np.maximum(1 - distance, 0)
    return weights


def _cubic(distance: Reals, a: float) -> Reals:
    """Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


class Filter(NamedTuple):
    kernel: Callable[[Reals], Reals]  # of the distance
    radius: int

    def apply(
        self, x: Array, stretch: Stretch, sources: Reals, antialias: int, exclude_outside: int
    ) -> Array:
        if kind_of(x.dtype) != "f":
            raise NotImplementedError(f"frit does not support interpolating {x.dtype}")
        sharpness = min(stretch.scale, 1) if antialias else 1
        reach = math.ceil(self.radius / sharpness)
        indices = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
        weights = self.kernel(np.abs(indices - sources) * sharpness)
        if exclude_outside:
            weights *= (indices >= 0) & (indices < stretch.old)
        totals = weights.sum(axis=0)
        weights /= np.where(totals == 0, 1, totals)
        wide = widened(x)
        terms = (
            _take(wide, stretch, index) * along(constant(weight, wide.dtype), stretch.axis, x.ndim)
            for index, weight in zip(indices, weights, strict=True)
        )
        return xp.astype(functools.reduce(xp.add, terms), x.dtype)


def _targets(
    old: Sequence[int], scales: Sequence[float], sizes: Sequence[int], policy: str
) -> list[tuple[int, float]]:
    """The new extent and the scale of each axis."""
    given = sizes or scales
    if (scales and sizes) or len(given) != len(old) or not all(0 < g < math.inf for g in given):
        raise ValueError(f"needs a positive scale, or else a size, for each of {len(old)} axes")
    if scales:
        return [(int(np.float32(n) * np.float32(s)), s) for n, s in zip(old, scales, strict=True)]
    scales = [size / extent for size, extent in zip(sizes, old, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, scales, strict=True))
    scale = choose("policy", policy, {"not_larger": min(scales), "not_smaller": max(scales)})
    return [(int(scale * extent + 0.5), scale) for extent in old]


@operator("Resize", settings=slice(1, None))
def resize(
    x: Array,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Array:
    axes = [resolve(axis, x.ndim) for axis in axes or range(x.ndim)]
    old = [x.shape[axis] for axis in axes]
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    bounds = known("the region", roi) if crops and roi is not None else []
    regions = zip(bounds[: len(axes)], bounds[len(axes) :], strict=True)
    targets = _targets(
        old,
        [] if scales is None else known("the scales", scales),
        [] if sizes is None else known("the sizes", sizes),
        keep_aspect_ratio_policy,
    )
    cubic = Filter(functools.partial(_cubic, a=cubic_coeff_a), 2)
    smooth = choose("mode", mode, {"nearest": None, "linear": Filter(_linear, 1), "cubic": cubic})

    is_outside = constant(False)
    for axis, extent, (new, scale) in zip(axes, old, targets, strict=True):
        stretch = Stretch(axis, extent, new, scale, next(regions, (0, 1)))
        if (new, scale, stretch.region) == (extent, 1, (0, 1)):
            continue
        sources = stretch.sources(coordinate_transformation_mode)
        # Scales are float32, so further digits would only push a tie to one side.
        rough = sources.astype(np.float32)
        if smooth:
            x = smooth.apply(x, stretch, sources, antialias, exclude_outside)
        else:
            x = _take(x, stretch, choose("rounding", nearest_mode, _ROUNDINGS)(rough))
        is_outside = is_outside | along(constant((rough < 0) | (rough > extent - 1)), axis, x.ndim)
    return xp.where(is_outside, constant(extrapolation_value, x.dtype), x) if crops else x
