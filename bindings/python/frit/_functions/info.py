"""The standard's constants, and what the namespace says about itself."""

from __future__ import annotations

import math
from typing import Any

from frit import _core, _devices
from frit._base.types import DType
from frit._functions import dtypes
from frit._semantics.halves import is_half

__all__ = ["__array_api_version__", "__array_namespace_info__", "e", "inf", "nan", "newaxis", "pi"]

REVISIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = REVISIONS[-1]

e = math.e
inf = math.inf
nan = math.nan
newaxis = None
pi = math.pi


class NamespaceInfo:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": False, "data-dependent shapes": False, "max dimensions": 8}

    def default_device(self) -> str:
        return _devices.DEFAULT_DEVICE

    def devices(self) -> tuple[str, ...]:
        return _devices.devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        _devices.check_device(device)
        return {
            "real floating": dtypes.float32,
            "complex floating": dtypes.complex64,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        _devices.check_device(device)
        standard = (t for t in _core.dtypes if not is_half(t))
        return {t.name: t for t in standard if kind is None or dtypes.isdtype(t, kind)}


def __array_namespace_info__() -> NamespaceInfo:
    """The capabilities, devices and element types of this namespace."""
    return NamespaceInfo()
