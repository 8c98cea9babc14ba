"""The caches of compiled code: on disk, for later processes, and in memory, for each function.

Settings take effect at the next compile. None restores a default, which a FRIT_* variable can set.
"""

import os
from pathlib import Path
from typing import NamedTuple

from frit import _core
from frit._base.sizes import limit_bytes
from frit._tracing.recompiles import Policy, policy_number

__all__ = [
    "Stats",
    "clear",
    "set_directory",
    "set_enabled",
    "set_limit",
    "set_programs",
    "set_recompile",
    "stats",
]


class Stats(NamedTuple):
    """The disk cache. `directory` is None if the environment gives none."""

    enabled: bool
    directory: Path | None
    entries: int
    bytes: int
    limit: int


def stats() -> Stats:
    """Describes the disk cache, or raises a ValueError that says why its directory is not used."""
    enabled, directory, entries, size, limit = _core.cache_stats()
    return Stats(enabled, Path(directory) if directory else None, entries, size, limit)


def clear() -> None:
    """Removes frit's files from the disk cache."""
    _core.cache_clear()


def set_enabled(enabled: bool) -> None:
    """Sets whether compiles read and write the disk cache."""
    _core.cache_set_enabled(bool(enabled))


def set_directory(path: str | os.PathLike[str] | None) -> None:
    """Moves the disk cache, to a directory that only this user can write."""
    _core.cache_set_directory(path)


def set_limit(limit: int | str | None) -> None:
    """Bounds the disk cache, by a number of bytes or a size such as "2GiB"."""
    _core.cache_set_limit(limit_bytes(limit, "cache"))


def set_programs(count: int | None) -> None:
    """Sets how many programs each compiled function keeps in memory."""
    if count is not None and count < 1:
        raise ValueError(f"the number of programs must be positive or None, not {count!r}")
    _core.cache_set_programs(count or 0)


def set_recompile(policy: Policy | None) -> None:
    """Sets what a function does about compiling again: "allow", "warn" or "error"."""
    _core.cache_set_recompile(policy_number(policy))
