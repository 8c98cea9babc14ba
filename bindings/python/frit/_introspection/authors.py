"""Whose code is the user's, so that what it names is watched."""

import functools
import os
import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

Namespace = Mapping[str, Any]  # a module's globals

NUMPY_USERS = ("matplotlib", "pandas", "scipy", "seaborn", "sklearn")
"""Libraries that work on NumPy's arrays alone."""

_STANDARD_FOLDER = os.path.dirname(os.__file__)

# Installed packages that count as the user's, and the modules that were found not to make one so.
_adopted: set[str] = set()
_examined: set[str] = set()


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


@functools.cache
def _is_fixed(name: object, file: object) -> bool:
    is_beside_python = file is None or str(file).startswith(_STANDARD_FOLDER)
    is_standard = package_of(name) in sys.stdlib_module_names and is_beside_python
    return is_standard or package_of(name) in ("frit", "numpy")


def is_fixed(namespace: Namespace) -> bool:
    """Whether it is part of Python, NumPy or frit, whose variables nobody changes."""
    return _is_fixed(namespace.get("__name__"), namespace.get("__file__"))


def _is_frits(value: Any) -> bool:
    if type(value) is ModuleType:
        return package_of(value.__name__) == "frit"
    return type(value) in (FunctionType, type) and package_of(value.__module__) == "frit"


def adopt(function: object) -> None:
    """The package of a function that is compiled is the user's, wherever it is installed."""
    package = package_of(getattr(function, "__module__", None))
    if package not in NUMPY_USERS:
        _adopted.add(package)


def is_users(namespace: Namespace) -> bool:
    """Whether the module is not installed, or its package imports frit."""
    if is_fixed(namespace):
        return False
    name, file = str(namespace.get("__name__")), str(namespace.get("__file__"))
    if "/site-packages/" not in file and "/dist-packages/" not in file:
        return True
    if name not in _examined and any(map(_is_frits, list(namespace.values()))):
        _adopted.add(package_of(name))
    _examined.add(name)
    return package_of(name) in _adopted


def is_users_class(cls: type) -> bool:
    module = sys.modules.get(str(cls.__module__))
    return module is None or is_users(vars(module))
