"""frit.save and frit.load: trees of arrays as safetensors files, and NumPy's files.

An array is named by its path in the tree, as in "layers.0.w". The containers are described apart,
by an outline: JSON in the file's metadata, in which each node is a list that starts with its kind.
"""

import dataclasses
import json
import os
import sys
from collections import OrderedDict, defaultdict, namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _core
from frit import tree as trees
from frit._base.types import NUMBERS, Array, dtype_name, is_array, is_inexact, kind_of
from frit._functions.creation import asarray
from frit._introspection.containers import CONTAINERS
from frit._semantics.halves import is_half

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Outline = list[Any]

_OUTLINE_KEY = "frit.tree"
_OUTLINE_VERSION = 1
_ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")  # with members, and with none
_SEQUENCES = {"tuple": tuple, "list": list}
_MAPPINGS = {"dict": dict, "OrderedDict": OrderedDict, "defaultdict": defaultdict}


def _fields(cls: object) -> list[str] | None:
    """The fields of a class of named tuples, or of a dataclass."""
    if isinstance(cls, type) and dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    is_named = isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")
    return list(cls._fields) if is_named else None  # type: ignore[attr-defined]


def _is_static(cls: type, name: str) -> bool:
    return bool(
        dataclasses.is_dataclass(cls) and cls.__dataclass_fields__[name].metadata.get("static")
    )


def _literal(value: Any) -> Outline:
    """A key or a static field. One that JSON cannot hold is left for `like` to supply."""
    if type(value) is tuple:
        return ["tuple", [_literal(item) for item in value]]
    is_plain = value is None or type(value) in (str, bool, int, float)
    return ["value", value] if is_plain else ["absent", type(value).__qualname__]


def _leaf_kind(leaf: Any) -> str:
    """A weak float must come back weak, or it would widen the float32 arrays that it meets."""
    if type(leaf) in NUMBERS:
        return "number"
    return "weak" if is_array(leaf) and leaf._is_weak and is_inexact(leaf.dtype) else "array"


class _Outliner:
    """Takes a tree apart, into its outline and its leaves by name."""

    def __init__(self, tree: Any) -> None:
        self.leaves: dict[str, Any] = {}
        self.outline = self._visit(tree, ())

    def _visit(self, node: Any, path: tuple[Any, ...]) -> Outline:
        cls = type(node)
        if node is None or cls is str:
            return _literal(node)
        if cls in _SEQUENCES.values():
            return [cls.__name__, [self._visit(item, (*path, i)) for i, item in enumerate(node)]]
        if cls in _MAPPINGS.values():
            items = [[_literal(key), self._visit(node[key], (*path, key))] for key in node]
            return [cls.__name__, items]
        if (container := CONTAINERS[cls]) and container.is_registered:
            return ["registered", cls.__qualname__, self._visit(container.split(node)[1], path)]
        if (fields := _fields(cls)) is None:
            return [_leaf_kind(node), self._add_leaf(node, path)]
        values = {
            name: _literal(getattr(node, name))
            if _is_static(cls, name)
            else self._visit(getattr(node, name), (*path, name))
            for name in fields
        }
        return ["record", cls.__module__, cls.__qualname__, values]

    def _add_leaf(self, leaf: Any, path: tuple[Any, ...]) -> str:
        name = ".".join(map(str, path)) if path else "array"
        if not _core.is_operand(leaf):
            raise TypeError(
                f"a file holds arrays, numbers, strings and containers of them, but {name!r} is "
                f"of type {type(leaf).__name__}"
            )
        while name in self.leaves or name == "__metadata__":
            name += "'"
        self.leaves[name] = leaf
        return name


class _Unbuildable(Exception):
    """The outline is sound, but does not say enough."""


def _record(module: str, name: str, values: dict[str, Any]) -> Any:
    """An instance of a class that has been imported, made without running any of its code."""
    cls: Any = sys.modules.get(module)
    for part in name.split("."):
        cls = getattr(cls, "__dict__", {}).get(part)
    if _fields(cls) != list(values):
        return namedtuple(name.rpartition(".")[2], list(values), rename=True)(*values.values())
    if issubclass(cls, tuple):
        return tuple.__new__(cls, values.values())
    record = object.__new__(cls)
    for field, value in values.items():
        object.__setattr__(record, field, value)
    return record


def _build(outline: Outline, take: Callable[[str, str], Any]) -> Any:
    match outline:
        case ["value", value]:
            return value
        case ["array" | "number" | "weak" as kind, str(name)]:
            return take(kind, name)
        case ["absent", str(kind)]:
            raise _Unbuildable(f"a key or static field of type {kind}")
        case ["registered", str(name), _]:
            raise _Unbuildable(f"a container of the registered class {name}")
        case ["record", str(module), str(name), dict(values)]:
            return _record(module, name, {key: _build(values[key], take) for key in values})
        case [str(kind), list(items)] if kind in _SEQUENCES:
            return _SEQUENCES[kind](_build(item, take) for item in items)
        case [str(kind), list(items)] if kind in _MAPPINGS:
            mapping: dict[Any, Any] = _MAPPINGS[kind]()
            mapping.update((_build(key, take), _build(item, take)) for key, item in items)
            return mapping
    raise ValueError(f"{outline!r:.60} describes no container")


def _from_outline(path: str, text: str, arrays: dict[str, Array]) -> Any:
    def take(kind: str, name: str) -> Any:
        if name not in arrays:
            raise ValueError(f"it lacks the array {name!r}")
        array = arrays.pop(name)
        if kind == "number":
            return array.item()
        return _core.ops.as_weak(array) if kind == "weak" else array

    try:
        version, outline = json.loads(text)
        if version != _OUTLINE_VERSION:
            raise _Unbuildable(f"containers described in version {version!r}")
        tree = _build(outline, take)
        if arrays:
            raise ValueError(f"the array {next(iter(arrays))!r} has no place in them")
    except _Unbuildable as error:
        raise ValueError(f"{path} has {error}; pass a tree of the same form as `like`") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} does not fit the containers that it describes: {error}") from None
    return tree


def _describe(x: Any) -> str:
    return f"{dtype_name(x.dtype)}{list(x.shape)}"


def _fitted(path: str, name: str, array: Array, like: Any, device: str | None) -> Any:
    if type(like) in NUMBERS:
        if array.shape:
            raise ValueError(f"{path} has {name!r} as {_describe(array)}, not as a number")
        return array.item()
    if _leaf_kind(like) == "weak" and kind_of(array.dtype) == kind_of(like.dtype):
        array = _core.ops.as_weak(array)
    elif is_half(array.dtype) and getattr(like, "dtype", None) == np.float32:
        array = _core.ops.astype(array, np.float32)
    if hasattr(like, "dtype") and _describe(array) != _describe(like):
        raise ValueError(f"{path} has {name!r} as {_describe(array)}, not {_describe(like)}")
    return array.to_device(like.device) if is_array(like) and device is None else array


def _from_like(path: str, like: Any, arrays: dict[str, Array], device: str | None) -> Any:
    # Each leaf becomes an object of its own, by which its name is found again.
    marked = trees.map(lambda leaf: leaf if type(leaf) is str else bytearray(), like)
    names = {id(mark): name for name, mark in _Outliner(marked).leaves.items()}
    for verb, odd in [
        ("lacks", [name for name in names.values() if name not in arrays]),
        ("has, beyond what `like` does,", sorted(arrays.keys() - names.values())),
    ]:
        if odd:
            more = f" and {len(odd) - 1} more" if len(odd) > 1 else ""
            raise ValueError(f"{path} {verb} the array {odd[0]!r}{more}")

    def fill(leaf: Any, mark: Any) -> Any:
        name = names.get(id(mark))
        return leaf if name is None else _fitted(path, name, arrays[name], leaf, device)

    return trees.map(fill, like, marked)


def encode_path(who: str, path: FilePath) -> bytes:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{who} takes a path first, not {type(path).__name__}")
    return os.fsencode(path)


def save(path: FilePath, tree: Any) -> None:
    """Writes a tree of arrays, numbers and strings as a safetensors file, whole or not at all."""
    target = encode_path("save", path)
    parts = _Outliner(tree)
    is_flat = parts.outline == ["dict", [[["value", key], ["array", key]] for key in parts.leaves]]
    metadata = {} if is_flat else {_OUTLINE_KEY: json.dumps([_OUTLINE_VERSION, parts.outline])}
    _core.save_archive(target, parts.leaves, metadata)


def _signature(path: bytes) -> bytes:
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read(4)


def _load_npz(path: str) -> dict[str, Array] | None:
    """None for a zip archive of something else."""
    import zipfile  # slow to import, and seldom needed
    import zlib

    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            if not all(name.endswith(".npy") for name in archive.zip.namelist()):
                return None
            arrays = {name: np.asarray(x) for name, x in archive.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as a .npz file: {error}") from None
    for name, x in arrays.items():
        dtype = x.dtype.newbyteorder("=")
        if dtype not in _core.dtypes:
            raise TypeError(f"{path}: {name!r} has the element type {dtype}, which frit lacks")
        arrays[name] = x.astype(dtype, copy=False)
    return {name: asarray(x) for name, x in arrays.items()}


def _read(path: bytes) -> tuple[dict[str, Array], str | None]:
    """The arrays of a file in any of the formats, and its outline if it has one."""
    signature = _signature(path)
    if signature == b"\x93NUM":
        return {"array": _core.load_array(path)}, json.dumps([_OUTLINE_VERSION, ["array", "array"]])
    if signature in _ZIP_SIGNATURES and (arrays := _load_npz(os.fsdecode(path))) is not None:
        return arrays, None
    arrays, metadata = _core.load_archive(path)
    return arrays, metadata.get(_OUTLINE_KEY)


def load(path: FilePath, like: Any = None, *, device: str | None = None) -> Any:
    """The tree that `save` wrote, a .npy file's array, or a dict of the arrays of a .npz file or
    of any other safetensors file.

    With `like`, the result has that tree's containers, and the file must have exactly its arrays,
    by name, type and shape, except that floats of 16 bits are widened where `like` has float32.
    Arrays go to `device`, or else to that of `like`'s, or else to the CPU.
    """
    arrays, outline = _read(encode_path("load", path))
    if device is not None:
        arrays = {name: array.to_device(device) for name, array in arrays.items()}
    if like is not None:
        return _from_like(os.fsdecode(path), like, arrays, device)
    if outline is not None:
        return _from_outline(os.fsdecode(path), outline, arrays)
    return arrays
