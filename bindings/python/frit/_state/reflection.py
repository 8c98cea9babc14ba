"""Looking into objects of any class, with as little of their own code run as can be."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from frit._state.guards import MISSING


def own_attributes(value: Any) -> Mapping[str, Any]:
    try:
        attributes: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def classes_of(value: Any) -> tuple[type, ...]:
    return (value if isinstance(value, type) else type(value)).__mro__


def unnamed_attributes(value: Any, is_users: bool) -> list[str]:
    """Those that a library's code may read of the value."""
    own = {} if isinstance(value, type | types.ModuleType) else own_attributes(value)
    if any(cls.__module__ == "collections" for cls in type(value).__mro__):
        return list(own)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value)]
    is_namespace = isinstance(value, types.SimpleNamespace)
    return [
        key for key in own if isinstance(own[key], np.ndarray) and not (is_users or is_namespace)
    ]


def cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def slot_contents(descriptor: types.MemberDescriptorType, owner: Any) -> Any:
    try:
        return descriptor.__get__(owner)
    except AttributeError:
        return MISSING


def asked(owner: Any, key: str) -> Any:
    """Whatever this raises is for the function to meet, if it comes to that."""
    try:
        return getattr(owner, key)
    except Exception:
        return MISSING


def function_of(member: Any) -> Any:
    """What a class's member runs when it is taken or called."""
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member
