"""Guards: what a program takes for granted about the host, in a form that the extension checks."""

import enum
import reprlib
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from frit import _core

MISSING: Any = _core.missing
"""The value of a place that holds nothing."""

PLAIN = (bool, int, float, complex, str, bytes, type(None), type(MISSING))


class Kind(enum.IntEnum):
    """As core/call/guards.c numbers them. Each says what `value` is."""

    ENTRY = 0  # owner[key] of a dict, or of a class's own dict
    ATTRIBUTE = 1  # vars(owner)[key]
    SLOT = 2  # what the descriptor `key` gets from the owner
    CELL = 3  # the contents of a closure's cell
    FUNCTION = 4  # its code, defaults and keyword defaults
    ITEMS = 5  # a tuple of a list's items, or of a dict's keys and values in turn
    LENGTH = 6  # len(owner)
    VERSION = 7  # _core.version_of(owner)
    MEMORY = 8  # the bytes at the address `key`, which the owner keeps
    TEST = 9  # a function that gives True


class Guard(NamedTuple):
    kind: Kind
    owner: Any
    key: Any
    value: Any
    name: str  # as the user's code spells it

    @property
    def place(self) -> Hashable:
        extent = len(self.value) if self.kind is Kind.MEMORY else id(self.owner)
        return self.kind, extent, self.key

    @property
    def is_setting(self) -> bool:
        """Whether it may well hold again after it has failed, and keeps no array alive."""
        return self.kind <= Kind.CELL and (type(self.value) in PLAIN or callable(self.value))

    def change(self) -> str:
        """Words its failure."""
        is_shown = self.kind <= Kind.CELL and type(self.value) in PLAIN
        was = f" from {reprlib.repr(self.value)}" if is_shown and self.value is not MISSING else ""
        return f"`{self.name}` changed{was}; pass what keeps changing as an argument"

    def restore(self, key: Any, value: Any) -> None:
        """Puts a value back in the place, or among the owner's ITEMS at `key`."""
        if self.kind is Kind.CELL:
            self.owner.cell_contents = value
        elif self.kind is Kind.SLOT:
            key.__set__(self.owner, value)
        elif isinstance(self.owner, type):
            setattr(self.owner, key, value)
        else:
            (vars(self.owner) if self.kind is Kind.ATTRIBUTE else self.owner)[key] = value

    def contents(self) -> dict[Any, Any]:
        """The values that the place held, by the key that `restore` takes."""
        if self.kind is not Kind.ITEMS:
            return {self.key: self.value} if self.kind <= Kind.CELL else {}
        if isinstance(self.owner, dict):
            return dict(zip(self.value[::2], self.value[1::2], strict=True))
        return dict(enumerate(self.value))


def unchanged(owner: Any, read: Callable[[Any], Any], name: str, key: Any = None) -> Guard:
    """A guard that `read(owner)` goes on being equal to what it is now."""
    before = read(owner)
    return Guard(Kind.TEST, owner, key, lambda: read(owner) == before, name)


class Version(NamedTuple):
    """A program, and when it may be used. core/call/dispatch.c reads this."""

    program: _core.Program
    check: _core.Check
    captured: tuple[_core.ArrayBase, ...]  # its inputs after those of the arguments
    attributes: frozenset[str] | None  # those for which the arguments' objects were opened
