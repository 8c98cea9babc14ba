"""The parts of the standard that frit lacks, each with an error that says so."""

from __future__ import annotations

from typing import NoReturn

from frit._base.types import ArrayLike

__all__ = [
    "argsort", "nonzero", "sort", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

_SORTING = "frit has no sorting"
_DATA_DEPENDENT = "the shape of its result depends on the data"
_ABSENT = {
    "complex64": "frit has no complex numbers",
    "complex128": "frit has no complex numbers",
    "fft": "frit lacks the standard's fft extension",
    "linalg": "frit lacks the standard's linalg extension, though numpy.linalg.norm can be traced",
}


def missing_attribute(name: str) -> NoReturn:
    """The `__getattr__` of the module `frit`."""
    reason = f": {_ABSENT[name]}" if name in _ABSENT else ""
    raise AttributeError(f"module 'frit' has no attribute {name!r}{reason}")


def _refuse(name: str, reason: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} is not supported: {reason}. Use NumPy for it, outside a compiled function"
    )


def sort(
    x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> NoReturn:
    """Not supported."""
    _refuse("sort", _SORTING)


def argsort(
    x: ArrayLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> NoReturn:
    """Not supported."""
    _refuse("argsort", _SORTING)


def nonzero(x: ArrayLike, /) -> NoReturn:
    """Not supported."""
    _refuse("nonzero", _DATA_DEPENDENT)


def unique_all(x: ArrayLike, /) -> NoReturn:
    """Not supported."""
    _refuse("unique_all", _DATA_DEPENDENT)


def unique_counts(x: ArrayLike, /) -> NoReturn:
    """Not supported."""
    _refuse("unique_counts", _DATA_DEPENDENT)


def unique_inverse(x: ArrayLike, /) -> NoReturn:
    """Not supported."""
    _refuse("unique_inverse", _DATA_DEPENDENT)


def unique_values(x: ArrayLike, /) -> NoReturn:
    """Not supported."""
    _refuse("unique_values", _DATA_DEPENDENT)
