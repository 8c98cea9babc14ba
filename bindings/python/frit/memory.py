"""The memory that frit holds for arrays and for the temporaries of calls."""

import re
from typing import NamedTuple

from frit import _core
from frit._base.sizes import limit_bytes

__all__ = ["Stats", "release", "set_limit", "stats"]


class Stats(NamedTuple):
    """Bytes: those in use, those in use or kept for reuse, and the most that have been in use."""

    in_use: int
    reserved: int
    peak: int


def stats(device: str = "cpu") -> Stats:
    """The bytes that frit holds on a device."""
    return Stats(*_core.memory_stats(device))


def set_limit(limit: int | float | str | None, device: str = "cpu") -> None:
    """Bounds the bytes that are reserved on a device. None restores the default.

    The limit is a number of bytes, a size such as "2GiB", or a part of all the device's memory
    such as 0.5 or "50%".
    """
    if isinstance(limit, str) and (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", limit)):
        limit = float(match[1]) / 100
    if isinstance(limit, float):
        _core.memory_set_fraction(device, limit)
        return
    _core.memory_set_limit(device, limit_bytes(limit, "memory"))


def release(device: str = "cpu") -> None:
    """Returns the memory that is kept for reuse to the system."""
    _core.memory_release(device)
