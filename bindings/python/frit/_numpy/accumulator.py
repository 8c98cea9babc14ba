"""`total += x`, where `total` is a NumPy array and `x` is traced.

NumPy memory cannot hold a traced value. But if a local variable has the only reference to the
array, and the statement is about to overwrite that variable, then giving back a traced array in
its place cannot be told from changing it.
"""

from __future__ import annotations

import dis
import functools
import itertools
import sys
from types import FrameType
from typing import Any

import numpy as np


def references(out: tuple[Any, ...]) -> int:
    """A count for a ufunc's output. It means something only beside that of `_Probe`."""
    return sys.getrefcount(out[0])


class _Probe:
    """Counts from where `array_ufunc` does, as the interpreter's own references vary by version."""

    count = 0

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> None:
        self.count = references(kwargs["out"])


@functools.cache
def _references_if_unshared() -> int:
    probe: Any = _Probe()
    total = np.zeros(1)
    total += probe
    return int(probe.count)


def _is_updating_a_local(frame: FrameType) -> bool:
    """Whether the frame is in an augmented assignment to one of its own variables."""
    instructions = (
        instruction
        for instruction in dis.get_instructions(frame.f_code)
        if instruction.offset >= frame.f_lasti and instruction.opname != "EXTENDED_ARG"
    )
    current, following = itertools.islice(itertools.chain(instructions, [None]), 2)
    if current is None or following is None:
        return False
    is_augmented = current.opname.startswith("INPLACE_") or (
        current.opname == "BINARY_OP" and current.argrepr.endswith("=")
    )
    return is_augmented and (
        following.opname.startswith("STORE_FAST")
        or (following.opname == "STORE_DEREF" and following.argval in frame.f_code.co_cellvars)
    )


def can_replace(out: np.ndarray[Any, Any], count: int, frame: FrameType) -> bool:
    """Whether the statement that `frame` is running may get another array in place of `out`."""
    return (
        count == _references_if_unshared()
        and out.flags.owndata
        and out.flags.writeable
        and _is_updating_a_local(frame)
    )
