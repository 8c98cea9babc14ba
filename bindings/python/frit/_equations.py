"""What the solvers of equations share: functions of a tree and the time, as ones of lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from frit import tree
from frit._base.types import Array
from frit._control import flatten, require_functions
from frit._core import fail

Field: TypeAlias = Callable[[Any, Array, Any], Any]
Listed: TypeAlias = Callable[[list[Array]], list[Any]]


def method_number(who: str, method: str, methods: Sequence[str]) -> int:
    if method not in methods:
        names = " or ".join(map(repr, methods))
        fail(ValueError, f"{who}: the method is {names}, not {method!r}")
    return methods.index(method)


class State:
    """The leaves of a first state. A listed function takes its arrays and then the time."""

    def __init__(self, who: str, u0: Any, args: Any) -> None:
        self._who, self._args = who, args
        self.leaves, self._structure = flatten(who, "the state", u0)

    def holding(self, arrays: Sequence[Array]) -> Any:
        return tree.unflatten(self._structure, arrays)

    def to_scalar(self, f: Field, what: str) -> Listed:
        require_functions(self._who, f)

        def listed(arrays: list[Array]) -> list[Any]:
            values, _ = flatten(self._who, f"the {what}", self._call(f, arrays))
            if len(values) != 1:
                fail(TypeError, f"{self._who}: the {what} is {len(values)} values, not one")
            return values

        return listed

    def to_state(self, f: Field, what: str) -> Listed:
        require_functions(self._who, f)

        def listed(arrays: list[Array]) -> list[Any]:
            values, given = flatten(self._who, f"the {what}", self._call(f, arrays))
            if given != self._structure:
                message = f"the state is {self._structure}, but its {what} is {given}"
                fail(TypeError, f"{self._who}: {message}")
            return values

        return listed

    def _call(self, f: Field, arrays: list[Array]) -> Any:
        return f(self.holding(arrays[:-1]), arrays[-1], self._args)
