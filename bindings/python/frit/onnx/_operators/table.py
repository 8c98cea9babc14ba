"""The table of operators, and what they share.

An operator is a function of frit arrays. Its positional parameters are the node's inputs, with None
for one that is left out. Its keywords are the node's attributes, and a node with any other is
refused. A parameter that is an attribute in one opset and an input in the next takes either. A
keyword `output_count` is given the number of the node's outputs. Several results are a tuple.

Shapes are static, so arithmetic on them depends only on constants, and `known` can read it while
tracing.
"""

from __future__ import annotations

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from frit._base.types import Array
from frit._core import TracerError
from frit._functions import namespace as xp

FIRST_OPSET = 11
LAST_OPSET = 29

Integers: TypeAlias = "Array | Sequence[int]"
# Of a product, given its attributes: the axis of its second input that the outputs run along.
Columns: TypeAlias = Callable[[Mapping[str, Any]], int | None]
_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    settings: slice  # the float inputs that are not weights, since training must not change them
    element_types: Sequence[str]  # the attributes that name one, and are given as a dtype
    columns: Columns

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)


_OPERATORS: dict[str, dict[int, Operator]] = defaultdict(dict)


def operator(
    name: str,
    since: int = 0,
    settings: slice = slice(0),
    element_types: Sequence[str] = (),
    columns: Columns = lambda _: None,
) -> Callable[[_Function], _Function]:
    """Makes a function the meaning of an operator, from opset `since` until another takes over."""

    def register(function: _Function) -> _Function:
        _OPERATORS[name][since] = Operator(function, settings, element_types, columns)
        return function

    return register


def operators(functions: Mapping[str, Callable[..., Any]]) -> None:
    for name, function in functions.items():
        operator(name)(function)


def find_operator(name: str, version: int) -> Operator | None:
    meanings = _OPERATORS.get(name, {})
    versions = [since for since in meanings if since <= version]
    return meanings[max(versions)] if versions else None


def not_static(what: str) -> Exception:
    return TracerError(
        f"frit's shapes are static, so {what} cannot depend on the contents of a compiled "
        "function's arguments, or on the step of a loop; pass the model a constant for it"
    )


def known(what: str, x: Array) -> list[Any]:
    """The elements of an input that decides a shape."""
    try:
        elements: list[Any] = xp.reshape(x, -1).tolist()
    except TracerError:
        raise not_static(what) from None
    return elements


def known_scalar(what: str, x: Array) -> Any:
    return known(what, scalar(x))[0]


def integers(what: str, given: Integers | None, default: Sequence[int] = ()) -> list[int]:
    """An attribute, or an input that decides a shape."""
    if given is None:
        return list(default)
    return known(what, given) if isinstance(given, Array) else list(given)


def scalar(x: Array) -> Array:
    """Models often give a vector of one element where the standard asks for a scalar."""
    return xp.reshape(x, ())


def choose(what: str, choice: Any, choices: Mapping[Any, _T]) -> _T:
    if choice not in choices:
        raise NotImplementedError(f"frit does not support the {what} {choice!r}")
    return choices[choice]


def resolve(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def along(vector: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis of an array."""
    return xp.reshape(vector, (vector.size, *[1] * (rank - 1 - resolve(axis, rank))))


def positions(x: Array, axis: int) -> Array:
    """The index of each element of `x` along an axis, shaped to broadcast."""
    return along(xp.arange(x.shape[axis]), axis, x.ndim)


def part(x: Array, axis: int, key: slice) -> Array:
    return x[(*[slice(None)] * resolve(axis, x.ndim), key)]
