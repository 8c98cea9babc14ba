"""Sizes in bytes, as a user may write them."""

import operator
import re

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024))
}


def _bytes(limit: int | str, what: str) -> int:
    if not isinstance(limit, str):
        return operator.index(limit)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", limit.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'the {what} limit must be a size such as "512MiB", not {limit!r}')
    return int(float(match[1]) * _UNITS[match[2]])


def limit_bytes(limit: int | str | None, what: str) -> int:
    """A limit as the library takes it, with 0 for the default."""
    size = 0 if limit is None else _bytes(limit, what)
    if limit is not None and size <= 0:
        raise ValueError(f"the {what} limit must be positive or None, not {limit!r}")
    return size
