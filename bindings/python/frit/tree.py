"""Trees: nested tuples, lists, dicts, named tuples, dataclasses and None, with leaves in them.

A dict's leaves are listed in the order of its sorted keys, so dicts with the same keys have the
same structure. A dict that is rebuilt has its keys in the order of the one that was flattened.
"""

import builtins
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from frit._introspection.containers import CONTAINERS, Children

__all__ = ["Structure", "flatten", "leaves", "map", "structure", "unflatten"]

IsLeaf = Callable[[Any], bool] | None


@dataclass(frozen=True, slots=True, repr=False)
class Structure:
    """The containers of a tree, without its leaves."""

    _class: type | None  # None for a leaf
    _details: Hashable = None
    _children: tuple["Structure", ...] = ()
    _key_order: tuple[Hashable, ...] = field(default=(), compare=False)

    @property
    def num_leaves(self) -> int:
        return 1 if self._class is None else sum(child.num_leaves for child in self._children)

    def __repr__(self) -> str:
        if self._class is None:
            return "*"
        if self._class is type(None):
            return "None"
        parts = [repr(child) for child in self._children]
        if self._class is dict:
            keys = _sorted_keys(self._key_order)
            parts = [f"{key!r}: {part}" for key, part in zip(keys, parts, strict=True)]
        elif self._details is not None:
            parts.append(repr(self._details))
        return f"{self._class.__name__}({', '.join(parts)})"


_LEAF = Structure(None)


def _sorted_keys(keys: Iterable[Any]) -> tuple[Hashable, ...]:
    try:
        return tuple(sorted(keys))
    except TypeError:
        return tuple(sorted(keys, key=lambda key: (type(key).__name__, repr(key))))


def _split(node: Any) -> tuple[Hashable, Children] | None:
    if type(node) is dict:
        keys = _sorted_keys(node)
        return keys, tuple([node[key] for key in keys])
    container = CONTAINERS[type(node)]
    return None if container is None else container.split(node)


def _flatten(node: Any, is_leaf: IsLeaf, found: list[Any]) -> Structure:
    parts = None if is_leaf is not None and is_leaf(node) else _split(node)
    if parts is None:
        found.append(node)
        return _LEAF
    details, children = parts
    structures = tuple([_flatten(child, is_leaf, found) for child in children])
    return Structure(type(node), details, structures, tuple(node) if type(node) is dict else ())


def _unflatten(structure: Structure, supply: Iterator[Any]) -> Any:
    container = None if structure._class is None else CONTAINERS[structure._class]
    if container is None:
        return next(supply)
    children = tuple([_unflatten(child, supply) for child in structure._children])
    node = container.join(structure._details, children)
    return {key: node[key] for key in structure._key_order} if structure._class is dict else node


def _match(structure: Structure, node: Any, found: list[Any]) -> None:
    """Finds what `node` has in the place of each of the structure's leaves."""
    if structure._class is None:
        found.append(node)
        return
    parts = _split(node) if type(node) is structure._class else None
    if parts is None or parts[0] != structure._details or len(parts[1]) != len(structure._children):
        raise ValueError(f"the trees differ: one has {structure}, and another {flatten(node)[1]}")
    for child_structure, child in zip(structure._children, parts[1], strict=True):
        _match(child_structure, child, found)


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves and the structure. `is_leaf` can stop a container from being opened."""
    found: list[Any] = []
    return found, _flatten(tree, is_leaf, found)


def unflatten(treedef: Structure, leaves: Iterable[Any]) -> Any:
    """The tree with this structure and these leaves."""
    given = list(leaves)
    if len(given) != treedef.num_leaves:
        raise ValueError(f"{treedef} has {treedef.num_leaves} leaves, not {len(given)}")
    return _unflatten(treedef, iter(given))


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of a tree."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> Structure:
    """The structure of a tree."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree like `tree`, of `f` applied to each leaf and to what the others have in its place."""
    first, treedef = flatten(tree, is_leaf)
    others: list[list[Any]] = [[] for _ in rest]
    for other, found in zip(rest, others, strict=True):
        _match(treedef, other, found)
    return _unflatten(treedef, iter(list(builtins.map(f, first, *others))))
