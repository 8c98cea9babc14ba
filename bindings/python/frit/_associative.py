"""Running combinations under an associative function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from frit import tree
from frit._autodiff import in_trace
from frit._base.types import Array
from frit._control import flatten
from frit._core import fail, ops
from frit._state.survey import without_host_draws

_WHO = "associative_scan"


def associative_scan(
    fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """Gives `a, fn(a, b), fn(fn(a, b), c), ...` for the entries of a tree along `axis`.

    `fn` must be associative and keep types. It is given two trees with many entries each, about
    2 log2(n) times. `reverse` starts from the last entry.
    """

    def work() -> Any:
        leaves, structure = flatten(_WHO, "elems", elems)

        def combine(arrays: list[Array]) -> list[Any]:
            halves = arrays[: len(leaves)], arrays[len(leaves) :]
            result = fn(*(tree.unflatten(structure, half) for half in halves))
            combined, given = flatten(_WHO, "the result", result)
            if given != structure:
                fail(TypeError, f"{_WHO}: elems is {structure}, but the function gives {given}")
            return combined

        totals = leaves and ops.associative_scan(combine, leaves, axis, bool(reverse))
        return tree.unflatten(structure, totals)

    with without_host_draws(_WHO, fn):
        return in_trace(_WHO, work)
