"""Trees: leaves in tuples, lists, dicts, named tuples, dataclasses, None and registered classes.

A dict's leaves are listed in the order of its sorted keys, so dicts with the same keys have the
same structure. A dict that is rebuilt has its keys in the order of the one that was flattened.
"""

import builtins
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from frit._base.types import Array
from frit._core import ops, to_array
from frit._introspection.containers import CONTAINERS, Children, is_registered, registered

__all__ = ["Structure", "flatten", "leaves", "map", "ravel", "register", "structure", "unflatten"]

IsLeaf = Callable[[Any], bool] | None
Class = TypeVar("Class", bound=type)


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


def ravel(tree: Any) -> tuple[Array, Callable[[Any], Any]]:
    """The elements of all the leaves as one vector, and the function that makes a tree of such.

    If the leaves have several types, the vector has their common one, and they get theirs back.
    """
    found, treedef = flatten(tree)
    arrays = [to_array(leaf) for leaf in found]
    shapes, dtypes = [x.shape for x in arrays], [x.dtype for x in arrays]
    bounds = [0, *itertools.accumulate(math.prod(shape) for shape in shapes)]

    def unravel(vector: Any) -> Any:
        vector = to_array(vector)
        if vector.shape != (bounds[-1],):
            raise ValueError(f"unravel takes a vector of {bounds[-1]}, not shape {vector.shape}")
        parts = [ops.index(vector, [slice(*ends)]) for ends in itertools.pairwise(bounds)]
        if len(set(dtypes)) > 1:
            parts = list(builtins.map(ops.astype, parts, dtypes))
        return unflatten(treedef, builtins.map(ops.reshape, parts, shapes))

    pieces = [ops.reshape(x, x.size) for x in arrays]
    return ops.concat(pieces, 0) if pieces else ops.zeros("float32", 0), unravel


def register(
    cls: Class,
    flatten: Callable[[Any], tuple[Iterable[Any], Hashable]] | None = None,
    unflatten: Callable[[Any, Children], Any] | None = None,
) -> Class:
    """Makes a class, but not its subclasses, a container. It is also a decorator.

    `flatten(node)` gives `(children, static)`, where `static` is hashable, and `unflatten(static,
    children)` gives the node. By default they are the class's `tree_flatten` and `tree_unflatten`.
    """
    if not isinstance(cls, type):
        raise TypeError(f"register takes a class, not {type(cls).__name__}")
    is_standard = cls.__module__ in ("builtins", "collections", "numpy") or issubclass(cls, tuple)
    if is_standard or hasattr(cls, "__dlpack__") or is_registered(cls):
        raise ValueError(f"register: {cls.__name__} has its meaning in a tree already")
    flatten = flatten or getattr(cls, "tree_flatten", None)
    unflatten = unflatten or getattr(cls, "tree_unflatten", None)
    if not callable(flatten) or not callable(unflatten):
        raise TypeError("register needs two functions, or methods tree_flatten and tree_unflatten")
    CONTAINERS[cls] = registered(flatten, unflatten)
    return cls
