"""Python's operators on arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from frit import _core
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._semantics import views
from frit._semantics.in_place import store
from frit._semantics.operands import SEQUENCES, operand

Operator = Callable[["Array", ArrayLike], "Array"]

# Python counts bools in these. NumPy takes them as logic, or refuses them.
_COUNTING = frozenset(("abs", "add", "multiply", "negative", "positive", "subtract"))


def _counted(number: Array) -> Array:
    return ops.multiply(number, 1) if number.dtype.kind == "b" else number


def unary(name: str) -> Callable[[Array], Array]:
    op: Callable[[Array], Array] = getattr(ops, name)
    counts = name in _COUNTING
    return lambda self: op(_counted(self) if counts and self._is_weak else self)


def binary(name: str, *, reflected: bool = False) -> Operator:
    op = getattr(ops, name)
    counts = name in _COUNTING

    def method(self: Array, other: ArrayLike, /) -> Any:
        if type(other) in (type(self), float, int) and not self._is_weak:
            return op(other, self) if reflected else op(self, other)
        if isinstance(other, SEQUENCES):
            other = operand(other)
        elif not _core.is_operand(other):
            return NotImplemented
        if self._is_weak and counts and getattr(other, "_is_weak", type(other) is bool):
            self = _counted(self)
        return op(other, self) if reflected else op(self, other)

    return method


def all_forms(name: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place forms. As in NumPy, a scalar never changes."""
    plain = binary(name)

    def in_place(self: Array, other: ArrayLike, /) -> Array:
        result = plain(self, other)
        if result is NotImplemented or views.is_scalar(self):
            return result
        if self._take_over(result):
            return self
        return store(name, self, result)

    return plain, binary(name, reflected=True), in_place
