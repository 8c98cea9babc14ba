"""Where a view lies in its base, and which views an assignment can reach."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import ref

from frit._base.types import Array

# For each axis of a base, the one position or the range of them that a view has.
Box = tuple[int | range, ...]


def narrowed(box: Box | None, key: tuple[Any, ...] | None) -> Box | None:
    """The part of a box that a valid key picks, if that is only positions, slices and `...`."""
    if box is None or key is None:
        return None
    items: list[Any] = []
    for item in key:
        if item is ...:
            items += [slice(None)] * (sum(type(side) is range for side in box) - len(key) + 1)
        elif type(item) is int or type(item) is slice:
            items.append(item)
        else:
            return None
    items.reverse()
    return tuple([side[items.pop()] if items and type(side) is range else side for side in box])


def as_ranges(box: Box) -> list[range]:
    return [range(side, side + 1) if isinstance(side, int) else side for side in box]


def _may_meet(a: range, b: range) -> bool:
    if not a or not b:
        return False
    return min(a[0], a[-1]) <= max(b[0], b[-1]) and min(b[0], b[-1]) <= max(a[0], a[-1])


def may_overlap(a: Box | None, b: Box) -> bool:
    return a is None or all(map(_may_meet, as_ranges(a), as_ranges(b)))


class BoxIndex:
    """Living arrays by the first position that their box fixes, so a row is found at once."""

    __slots__ = ("_by_axis", "additions")

    def __init__(self) -> None:
        self._by_axis: dict[int, dict[int, list[ref[Array]]]] = {}
        self.additions = 0

    def add(self, x: Array, box: Box | None) -> None:
        fixed = ((axis, side) for axis, side in enumerate(box or ()) if isinstance(side, int))
        axis, position = next(fixed, (-1, 0))
        self._by_axis.setdefault(axis, {}).setdefault(position, []).append(ref(x))
        self.additions += 1

    def near(self, box: Box) -> Iterator[Array]:
        """All that may overlap the box, and some others."""
        for axis, by_position in self._by_axis.items():
            side = box[axis] if 0 <= axis < len(box) else None
            lists = [by_position.get(side, [])] if isinstance(side, int) else by_position.values()
            for references in lists:
                living = [x for reference in references if (x := reference()) is not None]
                references[:] = map(ref, living)
                yield from living
