"""Which classes are containers of a tree, and when two static values count as the same."""

import dataclasses
import functools
import itertools
import struct
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

Children = tuple[Any, ...]
Path = tuple[Any, ...]  # the keys that lead to a node

_IDENTITY_HASH: object = object.__hash__
_COMPUTED = (property, functools.cached_property)


class Container(NamedTuple):
    """`split` gives a node's hashable details and its children; `join` undoes that.

    If a node is nothing but the attributes in `fields`, the extension calls neither.
    """

    split: Callable[[Any], tuple[Hashable, Children]]
    join: Callable[[Any, Children], Any]
    fields: tuple[str, ...] | None = None
    all_fields: tuple[str, ...] | None = None  # of a dataclass, with the static ones
    has_members: bool = False  # whether the dataclass has attributes that an instance could hide
    is_registered: bool = False


def static_key(value: Any) -> Hashable:
    """A key that is equal only for the same type and bits: not for 0.0 and -0.0, or 1 and 1.0."""
    kind = type(value)
    if isinstance(value, np.generic):
        return kind, value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple):
        return kind, tuple(map(static_key, value))
    if isinstance(value, frozenset):
        return kind, frozenset(map(static_key, value))
    if kind.__hash__ is None:
        raise TypeError(
            f"a static value must be hashable, and {kind.__name__} is not; "
            "pass a tuple or a frozen dataclass, or do not make it static"
        )
    if dataclasses.is_dataclass(value) and kind.__hash__ is not _IDENTITY_HASH:
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return kind, tuple(static_key(getattr(value, name)) for name in fields)
    return kind, value


class _Statics:
    """Static fields, and attributes that hide those of a dataclass, by their static key."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        self.attributes = attributes
        self.key = tuple(attributes), static_key(tuple(attributes.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Statics) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return repr(tuple(self.attributes.values()))


def _dataclass(cls: type) -> Container:
    names = tuple(field.name for field in dataclasses.fields(cls))
    static = [field.name for field in dataclasses.fields(cls) if field.metadata.get("static")]
    dynamic = tuple(name for name in names if name not in static)
    members = {
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if not name.startswith(("__", "_abc_")) and not isinstance(member, _COMPUTED)
    }.difference(names)
    set_field = object.__setattr__

    def split(node: object) -> tuple[Hashable, Children]:
        hiding = sorted(members.intersection(getattr(node, "__dict__", ()))) if members else ()
        statics = {name: getattr(node, name) for name in (*static, *hiding)}
        children = tuple([getattr(node, name) for name in dynamic])
        return _Statics(statics) if statics else None, children

    def join(statics: _Statics | None, children: Children) -> object:
        # The fields have been through __init__ and __post_init__ once already.
        node: object = object.__new__(cls)
        for name, child in zip(dynamic, children, strict=True):
            set_field(node, name, child)
        if statics is not None:
            for name, value in statics.attributes.items():
                set_field(node, name, value)
        return node

    return Container(split, join, None if static else dynamic, names, bool(members))


def registered(
    flatten: Callable[[Any], tuple[Iterable[Any], Any]], unflatten: Callable[[Any, Children], Any]
) -> Container:
    def split(node: object) -> tuple[Hashable, Children]:
        children, static = flatten(node)
        return None if static is None else _Statics({"static": static}), tuple(children)

    def join(statics: _Statics | None, children: Children) -> object:
        return unflatten(None if statics is None else statics.attributes["static"], children)

    return Container(split, join, is_registered=True)


def is_registered(cls: type) -> bool:
    container = CONTAINERS[cls]
    return container is not None and container.is_registered


def keys_of(node: Any) -> Iterable[Any]:
    """What the children of a container are called, in the order in which it is split."""
    if is_registered(type(node)):
        return itertools.count()
    if dataclasses.is_dataclass(node) and not isinstance(node, tuple):
        return (f.name for f in dataclasses.fields(node) if not f.metadata.get("static"))
    if isinstance(node, dict):
        return node
    return iter(getattr(node, "_fields", itertools.count()))


def _sequence(join: Callable[[Any, Children], Any]) -> Container:
    return Container(lambda node: (None, tuple(node)), join)


def _mapping(cls: type) -> Container:
    return Container(
        lambda node: (tuple(node), tuple(node.values())),
        lambda keys, children: cls(zip(keys, children, strict=True)),
    )


class _Containers(dict[type, Container | None]):
    def __missing__(self, cls: type) -> Container | None:
        container = None
        if issubclass(cls, tuple):
            if hasattr(cls, "_fields"):
                container = _sequence(lambda _, children: tuple.__new__(cls, children))
        elif dataclasses.is_dataclass(cls):
            container = _dataclass(cls)
        return self.setdefault(cls, container)


CONTAINERS = _Containers(
    {
        type(None): Container(lambda _: (None, ()), lambda *_: None),
        tuple: _sequence(lambda _, children: children),
        list: _sequence(lambda _, children: list(children)),
        dict: _mapping(dict),
        OrderedDict: _mapping(OrderedDict),
        defaultdict: Container(
            lambda node: ((node.default_factory, tuple(node)), tuple(node.values())),
            lambda details, children: defaultdict(
                details[0], zip(details[1], children, strict=True)
            ),
        ),
    }
)
"""Gives None for the class of a leaf."""


def subtrees(node: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each node of a tree, with a container before its children."""
    yield path, node
    if container := CONTAINERS[type(node)]:
        for key, child in zip(keys_of(node), container.split(node)[1], strict=False):
            yield from subtrees(child, (*path, key))
