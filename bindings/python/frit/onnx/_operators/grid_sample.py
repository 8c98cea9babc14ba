"""GridSample: an image, read at coordinates that are themselves computed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

from frit._base.types import Array, kind_of
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32
from frit.onnx._operators.table import along, choose, operator

Tap = tuple[Array, Array]  # whole coordinates, and their weights


def _nearest(place: Array) -> list[Tap]:
    return [(xp.round(place), xp.ones_like(place))]


def _linear(place: Array) -> list[Tap]:
    below = xp.floor(place)
    return [(below, below + 1 - place), (below + 1, place - below)]


_MODES: dict[str, Callable[[Array], list[Tap]]] = {
    "nearest": _nearest,
    "linear": _linear,
    "bilinear": _linear,
}


def _place(coordinate: Array, extent: int, padding: str, align_corners: int) -> Array:
    """From -1 and 1 at the ends, to a position among the elements."""
    if padding == "reflection":
        coordinate = abs((coordinate - 1) % 4 - 2) - 1
    margin = 0 if align_corners else 0.5
    place = (coordinate + 1) * ((extent - 1) / 2 + margin) - margin
    return place if padding == "zeros" else xp.clip(place, 0, extent - 1)


@operator("GridSample")
@in_float32
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    padding = choose("padding", padding_mode, {p: p for p in ("zeros", "border", "reflection")})
    if kind_of(x.dtype) != "f":
        raise NotImplementedError(f"frit does not support sampling {x.dtype}")
    extents, image = x.shape[2:], xp.moveaxis(x, 1, -1)
    batch = along(xp.arange(len(x)), 0, grid.ndim - 1)
    taps = [
        choose("mode", mode, _MODES)(_place(coordinate, extent, padding, align_corners))
        for coordinate, extent in zip(xp.unstack(grid, axis=-1)[::-1], extents, strict=True)
    ]

    def term(corner: tuple[Tap, ...]) -> Array:
        places, weights = zip(*corner, strict=True)
        within = [(p >= 0) & (p < extent) for p, extent in zip(places, extents, strict=True)]
        is_inside = functools.reduce(xp.logical_and, within)
        key = (xp.astype(xp.where(is_inside, place, 0), xp.int64) for place in places)
        values = xp.where(is_inside[..., None], image[(batch, *key)], 0)
        return values * xp.astype(functools.reduce(xp.multiply, weights), x.dtype)[..., None]

    return xp.moveaxis(functools.reduce(xp.add, map(term, itertools.product(*taps))), -1, 1)
