"""The arguments of a call that is traced, part by part, and the copies that the function is given.

core/tree/arguments.c takes them apart in the same way on every call, for their signature.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Hashable
from typing import Any

from frit import _core
from frit._introspection.containers import CONTAINERS, keys_of, subtrees
from frit._introspection.objects import OBJECTS, attributes_of, blank, is_input, set_attribute

Label = int | str  # an argument's position or name

_MAX_DEPTH = 200


class Role(enum.Enum):
    INPUT = enum.auto()
    FLAG = enum.auto()  # a bool, which only an export takes as an input
    STATIC = enum.auto()  # a whole argument
    CONSTANT = enum.auto()  # what an object holds beside arrays
    CONTAINER = enum.auto()
    OBJECT = enum.auto()
    REPEAT = enum.auto()  # an object that came earlier


@dataclasses.dataclass
class Part:
    role: Role
    value: Any
    path: tuple[Any, ...]  # the argument's label, and the keys that lead from there
    name: str
    details: Hashable = None  # of a container
    children: list["Part"] = dataclasses.field(default_factory=list)


def _has_attributes(node: Any) -> bool:
    return not isinstance(node, list | dict | tuple)


def _entries(node: Any) -> dict[Any, Any]:
    if _has_attributes(node):
        return attributes_of(node)
    return dict(node) if isinstance(node, dict) else dict(enumerate(node))


def _child_name(name: str, node: Any, key: Any) -> str:
    is_attribute = _has_attributes(node) or hasattr(node, "_fields")
    return f"{name}.{key}" if is_attribute else f"{name}[{key!r}]"


class Arguments:
    """Ordinary objects are opened for `attributes`, or for all theirs if that is None. Without
    `opens`, they are passed as they are."""

    def __init__(
        self,
        given: dict[Label, Any],
        names: Callable[[Label], str],
        static: frozenset[Label],
        attributes: frozenset[str] | None = None,
        opens: bool = True,
    ) -> None:
        self.attributes = attributes
        self.parts: list[Part] = []  # each before its children
        self._opens = opens
        self._opened: set[int] = set()
        self._copies: dict[int, Any] = {}  # by the id of the object
        self._given: list[tuple[Part, Any, dict[Any, Any]]] = []  # and what was in it at first
        self.top = {
            label: self._add(Part(Role.STATIC, value, (label,), names(label)))
            if label in static
            else self._split(value, (label,), names(label), False)
            for label, value in given.items()
        }

    def having(self, *roles: Role) -> list[Part]:
        return [part for part in self.parts if part.role in roles]

    def _add(self, part: Part) -> Part:
        self.parts.append(part)
        return part

    def _role(self, node: Any, in_object: bool) -> Role:
        container, opening = CONTAINERS[type(node)], OBJECTS[type(node)]
        if container is not None:
            looks = self._opens and (container.has_members or self.attributes is None)
            fields = container.all_fields
            if not looks or fields is None or {*fields}.issuperset(getattr(node, "__dict__", ())):
                return Role.CONTAINER
        elif opening is None:
            if in_object:
                return Role.INPUT if is_input(node) else Role.CONSTANT
            return Role.FLAG if type(node) is bool else Role.INPUT
        elif not self._opens or (in_object and not opening.slots and not attributes_of(node)):
            return Role.CONSTANT
        return Role.REPEAT if id(node) in self._opened else Role.OBJECT

    def _split(self, node: Any, path: tuple[Any, ...], name: str, in_object: bool) -> Part:
        if len(path) > _MAX_DEPTH + 1:
            message = f"containers are nested more than {_MAX_DEPTH} deep, or hold themselves"
            _core.fail(ValueError, message)
        part = self._add(Part(self._role(node, in_object), node, path, name))
        children = []
        if part.role is Role.OBJECT and (opening := OBJECTS[type(node)]):
            self._opened.add(id(node))
            children = [
                (key, child, in_object or key not in opening.inputs)
                for key, child in attributes_of(node).items()
                if opening.takes(key, self.attributes)
            ]
        elif part.role is Role.CONTAINER and (container := CONTAINERS[type(node)]):
            part.details, items = container.split(node)
            children = [(*pair, in_object) for pair in zip(keys_of(node), items, strict=False)]
        for key, child, is_held in children:
            child_name = _child_name(name, node, key)
            part.children.append(self._split(child, (*path, key), child_name, is_held))
        return part

    def copy(self, convert: Callable[[Part], Any]) -> dict[Label, Any]:
        """The arguments, with what `convert` gives for each input and flag."""
        return {label: self._copy(part, convert) for label, part in self.top.items()}

    def _copy(self, part: Part, convert: Callable[[Part], Any]) -> Any:
        node = part.value
        if part.role in (Role.INPUT, Role.FLAG):
            return convert(part)
        if part.role is Role.REPEAT:
            return self._copies[id(node)]
        if part.role is Role.OBJECT:
            node = self._copies[id(part.value)] = blank(type(node))
            for child in part.children:
                set_attribute(node, child.path[-1], self._copy(child, convert))
        elif part.role is Role.CONTAINER and (container := CONTAINERS[type(node)]):
            children = tuple([self._copy(child, convert) for child in part.children])
            node = container.join(part.details, children)
        elif not (part.role is Role.STATIC and self._opens and OBJECTS[type(node)]):
            return node
        if node is not None and not isinstance(node, tuple):
            self._given.append((part, node, _entries(node)))
        return node

    def withheld(self, error: AttributeError) -> bool:
        """Whether the error is for an attribute that an object has, but its copy was not given."""
        return self.attributes is not None and any(
            copy is error.obj and error.name in attributes_of(part.value)
            for part, copy, _ in self._given
            if part.role is not Role.STATIC and _has_attributes(copy)
        )

    def refuse_assignments(self, function: str, results: Any) -> None:
        """Fails if the function has changed an argument in a way that its caller would not see."""
        for part, node, before in self._given:
            after = _entries(node)
            keys = [*after, *before] if _has_attributes(node) else after
            for key in keys:
                old, new = before.get(key, self), after.get(key, self)
                if old is new or self._is_harmless(part, node, key, old, new, results):
                    continue
                if part.role is Role.STATIC and key in before:
                    set_attribute(node, key, old)
                _core.fail(
                    _core.TracerError,
                    f"{function} assigns to `{_child_name(part.name, node, key)}`, but a compiled "
                    "function cannot change its arguments. Return the new value, and assign it "
                    "after the call; for a change of its own, let it make a copy first",
                )

    def _is_harmless(self, part: Part, node: Any, key: Any, old: Any, new: Any, out: Any) -> bool:
        if isinstance(getattr(type(node), str(key), None), functools.cached_property):
            return True
        if part.role is Role.STATIC:  # it fills a cache, which is the caller's own
            is_traced = any(getattr(leaf, "_is_traced", False) for _, leaf in subtrees(new))
            return (old is None or old is self) and not is_traced
        kept = (node,) if _has_attributes(node) else (node, new)
        return any(returned is each for _, returned in subtrees(out) for each in kept)
