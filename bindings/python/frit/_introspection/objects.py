"""Which ordinary objects a compiled function opens, so that their arrays are its inputs."""

import dataclasses
import enum
import types
from collections.abc import Hashable
from typing import Any, NamedTuple

from frit._introspection import authors
from frit._introspection.containers import static_key

_NEUTRAL_BASES = ("abc", "builtins", "typing")


class Opening(NamedTuple):
    """How the instances of a class are opened. core/tree/arguments.c reads this too."""

    slots: tuple[str, ...]
    always: frozenset[str] | None  # the attributes to take even if no code names them; None for all
    inputs: frozenset[str]  # those whose numbers are inputs too: a dataclass's

    def takes(self, key: str, named: frozenset[str] | None) -> bool:
        return named is None or self.always is None or key in named or key in self.always


def blank(cls: type) -> Any:
    base: Any = types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else object
    return base.__new__(cls)


def _can_copy(cls: type) -> bool:
    """Whether an instance is nothing but its attributes."""
    marks = "__array__", "__buffer__", "__del__", "__dlpack__"
    if issubclass(cls, enum.Enum) or any(hasattr(cls, mark) for mark in marks):
        return False
    try:
        blank(cls)
    except TypeError:
        return False
    return True


def _opening(cls: type) -> Opening | None:
    is_namespace = cls is types.SimpleNamespace or cls.__module__ == "argparse"
    is_record = dataclasses.is_dataclass(cls)
    if not (is_record or ((is_namespace or authors.is_users_class(cls)) and _can_copy(cls))):
        return None
    members = {key: member for base in cls.__mro__[-2::-1] for key, member in vars(base).items()}
    slots = [key for key, x in members.items() if isinstance(x, types.MemberDescriptorType)]
    fields = dataclasses.fields(cls) if is_record else ()
    names = frozenset(field.name for field in fields)
    # Nothing tells which attributes the methods of a library's class read.
    is_known = is_namespace or all(
        base.__module__ in _NEUTRAL_BASES or authors.is_users_class(base)
        for base in cls.__mro__[1:]
    )
    return Opening(
        tuple(slot for slot in slots if slot != "__dict__"),
        names.union(members).difference(slots if not is_record else ()) if is_known else None,
        frozenset(field.name for field in fields if not field.metadata.get("static")),
    )


class _Objects(dict[type, Opening | None]):
    def __missing__(self, cls: type) -> Opening | None:
        return self.setdefault(cls, _opening(cls))


OBJECTS = _Objects()
"""Gives None for a class whose instances are not opened."""


def attributes_of(node: Any) -> dict[str, Any]:
    opening = OBJECTS[type(node)]
    slots = [slot for slot in (opening.slots if opening else ()) if hasattr(node, slot)]
    return {**getattr(node, "__dict__", {}), **{slot: getattr(node, slot) for slot in slots}}


def set_attribute(node: Any, key: str, value: Any) -> None:
    """Sets one of `attributes_of`, and runs none of the class's code."""
    opening = OBJECTS[type(node)]
    if opening and key in opening.slots:
        object.__setattr__(node, key, value)
    else:
        vars(node)[key] = value


def is_input(attribute: Any) -> bool:
    return hasattr(type(attribute), "__dlpack__")


class Identity:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def constant_key(attribute: Any) -> Hashable:
    """As static_key, but what is not hashable counts by its identity."""
    try:
        key = static_key(frozenset(attribute) if type(attribute) is set else attribute)
        hash(key)
    except TypeError:
        return Identity(attribute)
    return key
