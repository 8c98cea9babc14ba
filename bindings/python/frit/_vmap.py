"""Mapping a function over an axis: trees on this side, and lists of arrays on the other."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from frit import _core, tree
from frit._autodiff import in_trace
from frit._base.types import Array
from frit._core import fail, ops
from frit._introspection.callables import name_of
from frit._state.survey import without_host_draws

_UNMAPPED = -(2**31)


def _is_none(node: Any) -> bool:
    return node is None


def _axis(name: str, axis: Any) -> int:
    if axis is None:
        return _UNMAPPED
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        fail(TypeError, f"vmap: {name} may hold ints and None, not {type(axis).__name__}")
    if abs(axis) >= -_UNMAPPED:
        fail(ValueError, f"vmap: {name} has {axis}, which is out of range")
    return operator.index(axis)


def _axis_of_each_leaf(name: str, axes: Any, values: Any) -> list[int]:
    """`axes` is a prefix of the tree `values`: each of its leaves stands for a whole subtree."""
    pairs: list[tuple[Any, Any]] = []
    try:
        tree.map(lambda axis, part: pairs.append((axis, part)), axes, values, is_leaf=_is_none)
    except ValueError:
        fail(ValueError, f"vmap: {name} is {axes!r}, which does not fit {tree.structure(values)}")
    return [_axis(name, axis) for axis, part in pairs for _ in tree.leaves(part)]


def _require_operand(what: str, leaf: Any, advice: str = "") -> Any:
    if not _core.is_operand(leaf):
        fail(TypeError, f"vmap: {what} a {type(leaf).__name__}, which is not an array{advice}")
    return leaf


class _Mapping:
    """One call of a mapped function."""

    def __init__(self, fun: Callable[..., Any], arguments: Any, out_axes: Any) -> None:
        self._fun = fun
        self._leaves, self._structure = tree.flatten(arguments)
        self._out_prefix = out_axes
        self._in_axes: list[int] = []
        self._out_axes: list[int] = []

    def _lane(self, parts: list[Array]) -> list[Any]:
        leaves = [
            leaf if axis == _UNMAPPED else _core.as_argument(part)
            for leaf, part, axis in zip(self._leaves, parts, self._in_axes, strict=True)
        ]
        args, kwargs = tree.unflatten(self._structure, leaves)
        result = self._fun(*args, **kwargs)
        leaves, self._result_structure = tree.flatten(result)
        self._out_axes += _axis_of_each_leaf("out_axes", self._out_prefix, result)
        return [_require_operand("the function returned", leaf) for leaf in leaves]

    def trace(self, in_axes: list[int], lanes: int) -> Any:
        self._in_axes = in_axes
        advice = "; give it None in in_axes"
        mapped = [
            0 if axis == _UNMAPPED else _require_operand("cannot map over", leaf, advice)
            for leaf, axis in zip(self._leaves, in_axes, strict=True)
        ]
        results = ops.vmap(self._lane, mapped, in_axes, lanes, self._out_axes)
        return tree.unflatten(self._result_structure, results)


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """A function that applies `fun` at each position along an axis, and stacks the results.

    `in_axes` is the axis of every positional argument, or a tuple with an entry for each. An entry
    is an int, None for a value that all positions share, or a container of those that is a prefix
    of the argument. `out_axes` is the same for the result. Keyword arguments are mapped over axis
    0. `axis_size` is the number of positions, needed only if no argument is mapped.
    """
    if not callable(fun):
        raise TypeError(f"vmap takes a function, not {type(fun).__name__}")
    if isinstance(in_axes, list):
        in_axes = tuple(in_axes)
    for name, axes in ("in_axes", in_axes), ("out_axes", out_axes):
        for axis in tree.leaves(axes):
            _axis(name, axis)
    if axis_size is not None and operator.index(axis_size) < 0:
        raise ValueError(f"vmap: axis_size is negative: {axis_size}")

    @functools.wraps(fun, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        axes = _axis_of_each_leaf("in_axes", in_axes, args) + [0] * len(tree.leaves(kwargs))
        mapping = _Mapping(fun, (args, kwargs), out_axes)
        lanes = -1 if axis_size is None else axis_size
        with without_host_draws(name_of(fun), fun):
            return in_trace(name_of(fun), lambda: mapping.trace(axes, lanes))

    return wrapper
