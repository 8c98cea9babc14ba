"""GridSample: an image, read at coordinates that are themselves computed."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import frit
from frit import Array
from frit.onnx._operators.table import along, choose, operator

Tap = tuple[Array, Array]  # whole coordinates, and their weights


def _nearest(place: Array) -> list[Tap]:
    return [(frit.round(place), frit.ones_like(place))]


def _linear(place: Array) -> list[Tap]:
    below = frit.floor(place)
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
    return place if padding == "zeros" else frit.clip(place, 0, extent - 1)


@operator("GridSample")
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Array:
    padding = choose("padding", padding_mode, {p: p for p in ("zeros", "border", "reflection")})
    if x.dtype.kind != "f":
        raise NotImplementedError(f"frit does not support sampling {x.dtype}")
    extents, image = x.shape[2:], frit.moveaxis(x, 1, -1)
    batch = along(frit.arange(len(x)), 0, grid.ndim - 1)
    taps = [
        choose("mode", mode, _MODES)(_place(coordinate, extent, padding, align_corners))
        for coordinate, extent in zip(frit.unstack(grid, axis=-1)[::-1], extents, strict=True)
    ]

    def term(corner: tuple[Tap, ...]) -> Array:
        places, weights = zip(*corner, strict=True)
        within = [(p >= 0) & (p < extent) for p, extent in zip(places, extents, strict=True)]
        is_inside = functools.reduce(frit.logical_and, within)
        key = (frit.astype(frit.where(is_inside, place, 0), frit.int64) for place in places)
        values = frit.where(is_inside[..., None], image[(batch, *key)], 0)
        return values * frit.astype(functools.reduce(frit.multiply, weights), x.dtype)[..., None]

    return frit.moveaxis(functools.reduce(frit.add, map(term, itertools.product(*taps))), -1, 1)
