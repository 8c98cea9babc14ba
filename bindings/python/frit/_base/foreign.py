"""Other libraries: their arrays, which frit takes if they are nothing but their elements, and their
calls of NumPy."""

import sys
from types import FrameType
from typing import Any

import numpy as np

from frit import _core
from frit._introspection.authors import NUMPY_USERS, package_of

_UNITS = ("unit", "units")
_ARITHMETIC = ("__array_ufunc__", "__array_function__", "__add__", "__mul__")


def _loss(foreign: Any) -> str | None:
    """What its elements do not hold, and the remedy."""
    kind = type(foreign)
    if "numpy.ma" in sys.modules and isinstance(foreign, np.ma.MaskedArray):  # it is slow to load
        return "its mask; pass x.filled(value), and np.ma.getmaskarray(x) beside it"
    if any(hasattr(kind, name) or name in getattr(foreign, "__dict__", ()) for name in _UNITS):
        return "its unit; convert it to the unit that you want, and pass the plain numbers"
    if isinstance(foreign, np.ndarray) and any(
        getattr(kind, name) is not getattr(np.ndarray, name) for name in _ARITHMETIC
    ):
        return "the meaning that it gives to arithmetic; pass np.asarray(x) for its elements alone"
    return None


def plain_array(foreign: Any) -> np.ndarray[Any, Any]:
    """The elements of an instance of a subclass of ndarray, or of an object with `__array__`."""
    if loss := _loss(foreign):
        _core.fail(
            TypeError, f"frit does not take a {type(foreign).__name__}: it would lose {loss}"
        )
    return np.asarray(foreign)


def expects_numpy(caller: FrameType) -> bool:
    """Whether the caller of a NumPy function relies on getting NumPy's own arrays from it."""
    package = package_of(caller.f_globals.get("__name__"))
    return package in NUMPY_USERS and _core.current_trace() is None
