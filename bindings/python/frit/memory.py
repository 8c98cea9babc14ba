"""The memory that frit holds for arrays and for the temporaries of calls."""

import operator
import re
from typing import NamedTuple

from frit import _core

__all__ = ["Stats", "release", "set_limit", "stats"]

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


class Stats(NamedTuple):
    """Bytes: those in use, those in use or kept for reuse, and the most that have been in use."""

    in_use: int
    reserved: int
    peak: int


def stats(device: str = "cpu") -> Stats:
    """The bytes that frit holds on a device."""
    return Stats(*_core.memory_stats(device))


def _bytes(limit: int | str) -> int:
    if not isinstance(limit, str):
        return operator.index(limit)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", limit.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'the memory limit must be a size such as "512MiB", not {limit!r}')
    return int(float(match[1]) * _UNITS[match[2]])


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
    size = 0 if limit is None else _bytes(limit)
    if limit is not None and size <= 0:
        raise ValueError(f"the memory limit must be positive or None, not {limit!r}")
    _core.memory_set_limit(device, size)


def release(device: str = "cpu") -> None:
    """Returns the memory that is kept for reuse to the system."""
    _core.memory_release(device)
