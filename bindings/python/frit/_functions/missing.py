"""The parts of the standard that frit lacks, each with an error that says so."""

from __future__ import annotations

from typing import NoReturn

_ABSENT = {
    "fft": "frit lacks the standard's fft extension",
}


def missing_attribute(name: str) -> NoReturn:
    """The `__getattr__` of the module `frit`."""
    reason = f": {_ABSENT[name]}" if name in _ABSENT else ""
    raise AttributeError(f"module 'frit' has no attribute {name!r}{reason}")
