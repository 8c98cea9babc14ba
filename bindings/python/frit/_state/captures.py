"""Keeping a program true to the arrays that its function captured.

A frit array counts its changes. Host memory does not, so a call compares it with a copy. A large
NumPy array is spared that if the function only hands it, or views of it, to frit's ops: each
becomes one more input, which the program reads in place.
"""

import array
import contextlib
import copy
import dataclasses
import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from frit import _core
from frit._base.foreign import plain_array
from frit._base.types import Array, is_array
from frit._core import ops
from frit._introspection import authors
from frit._semantics import views
from frit._state.guards import Guard, Kind, unchanged
from frit._state.mentions import reads_of_local

Host = np.ndarray[Any, Any]

_LARGE_BYTES = 1 << 16  # less is compared in about a microsecond
_SAMPLES = 64
_DLPACK_CPU = 1


def _root(host: Host) -> Host:
    while isinstance(host.base, np.ndarray):
        host = host.base
    return host


def _key(host: Host) -> Hashable:
    return byte_bounds(host), host.shape, host.strides, host.dtype


def _dense(host: Host) -> tuple[Host, list[int]] | None:
    """The row-major array of which `host` is a permutation, and the order of its axes there."""
    order = sorted(range(host.ndim), key=lambda axis: -host.strides[axis])
    order = list(range(host.ndim)) if host.flags.c_contiguous else order
    permuted = host.transpose(order)
    return (permuted, order) if permuted.flags.c_contiguous else None


def _memory_of(value: Any) -> Host | None:
    """A view of the host memory that an array holds its elements in, if that can change."""
    if isinstance(value, np.ndarray):
        return value.view(np.ndarray) if type(value) is not np.ndarray else value
    if is_array(value) and not views.is_borrowed(value):
        return None
    if hasattr(type(value), "__dlpack_device__"):
        with contextlib.suppress(BufferError, RuntimeError, TypeError, ValueError):
            return np.asarray(value) if value.__dlpack_device__()[0] == _DLPACK_CPU else None
    return None


def _contents_guard(host: Host, name: str) -> Guard:
    dense = _dense(host)
    if dense is None:
        return unchanged(host, np.ndarray.tobytes, name)
    return Guard(Kind.MEMORY, host, byte_bounds(host)[0], dense[0].tobytes(), name)


def _digest(host: Host) -> bytes:
    import hashlib  # not sooner, since it takes milliseconds to load

    return hashlib.sha256(np.ascontiguousarray(host).view(np.uint8).data).digest()


def _traced_frames() -> list[FrameType]:
    """The user's, from the innermost out to the compiled function."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = itertools.takewhile(
        lambda f: f.f_globals.get("__name__") != "frit._tracing.recording", frames
    )
    return [frame for frame in inside if not authors.is_fixed(frame.f_globals)]


@dataclasses.dataclass
class _Large:
    host: Host
    name: str
    mentions: int = 0
    sites: set[Hashable] = dataclasses.field(default_factory=set)  # where an op took it in place
    # For each local variable that held it then, the reads beyond the one that a mention stands for.
    more_reads: dict[Hashable, int] = dataclasses.field(default_factory=dict)

    def note_site(self) -> None:
        frames = _traced_frames()
        self.sites.add(tuple((frame.f_code, frame.f_lasti) for frame in frames))
        for frame in frames:
            code = frame.f_code
            for name, value in frame.f_locals.items():
                is_own = isinstance(value, np.ndarray) and name not in code.co_freevars
                if is_own and self.holds(value):
                    self.more_reads[code, name] = max(reads_of_local(code, name) - 1, 0)

    def holds(self, view: Host) -> bool:
        (low, high), (start, end) = byte_bounds(self.host), byte_bounds(view)
        is_usable = view.dtype in _core.dtypes and view.nbytes <= self.host.nbytes
        return is_usable and low <= start < end <= high and _dense(self.host) is not None

    def guard(self, was_evaluated: bool) -> Guard:
        """A read that no op accounts for may be NumPy's own work on it, which was not traced.
        The samples are for such work that the count misses."""
        if was_evaluated or len(self.sites) < self.mentions + sum(self.more_reads.values()):
            return _contents_guard(self.host, self.name)
        samples = self.host.ravel("K")[:: self.host.size // _SAMPLES | 1]
        return unchanged(samples, np.ndarray.tobytes, self.name)


class Memory:
    """The arrays that a function names, and then those that its trace meets."""

    def __init__(self, watch: Callable[[Guard], None]) -> None:
        self._watch = watch
        self._named: dict[int, Host] = {}  # the roots, by id
        self._small: dict[Hashable, Host] = {}
        self._large: dict[Hashable, _Large] = {}
        self._met: list[list[weakref.ref[Any]]] = []  # an operand, and what it is a view of
        self._inputs: dict[Hashable, tuple[Host, bytes, Array]] = {}  # with its digest when met

    def add(self, value: Any, name: str) -> bool:
        """Notes a mention of the contents. False if the value is no array."""
        if is_array(value) and not value._is_traced:
            self._watch(Guard(Kind.VERSION, value, None, _core.version_of(value), name))
        if (host := _memory_of(value)) is not None:
            self._add_host(host, name, is_array(value) or _root(host).flags.writeable)
            if hasattr(type(value), "mask"):
                self._watch(unchanged(value, lambda x: np.asarray(x.mask).tobytes(), name, "mask"))
        elif isinstance(value, array.array | bytearray):
            self._watch(unchanged(value, bytes, name))
        elif hasattr(type(value), "__array__") and hasattr(type(value), "equals"):  # of pandas
            before = copy.deepcopy(value)
            self._watch(Guard(Kind.TEST, value, None, lambda: value.equals(before), name))
        else:
            return hasattr(type(value), "__dlpack__")
        self._named[id(value)] = value
        return True

    def _add_host(self, host: Host, name: str, can_change: bool) -> None:
        self._named[id(_root(host))] = _root(host)
        key = _key(host)
        if host.nbytes < _LARGE_BYTES:
            self._watch(_contents_guard(self._small.setdefault(key, host), name))
        elif can_change:
            self._large.setdefault(key, _Large(host, name)).mentions += 1

    def _input(self, trace: _core.Trace, view: Host) -> Array:
        host, order = _dense(view) or (view, list(range(view.ndim)))
        if _key(host) not in self._inputs:
            self._inputs[_key(host)] = host, _digest(host), trace.known_input(host)
        return ops.permute_dims(self._inputs[_key(host)][2], np.argsort(order).tolist())

    @property
    def inputs(self) -> list[Host]:
        return [host for host, _, _ in self._inputs.values()]

    def has_rewritten_inputs(self) -> bool:
        """Whether the function has changed an array after it was taken in place."""
        return any(_digest(host) != before for host, before, _ in self._inputs.values())

    def meet(self, trace: _core.Trace | None, operand: Any) -> Array | None:
        """For _core.watch_captures. Without a trace, nothing is read in place."""
        plain = plain_array(operand) if isinstance(operand, np.ndarray) else operand
        view = _memory_of(plain) if self._large else None
        holders = [
            large for large in self._large.values() if view is not None and large.holds(view)
        ]
        if trace and view is not None and holders and _core.to_array(0.0).device == "cpu":
            min(holders, key=lambda large: large.host.nbytes).note_site()
            return self._input(trace, view)
        if type(operand).__weakrefoffset__:
            viewed = [_root(operand)] if isinstance(operand, np.ndarray) else []
            self._met.append([weakref.ref(each) for each in (operand, *viewed)])
        return None

    def finish(self, was_evaluated: bool) -> None:
        """After the trace, guards the large arrays, and any that it met and that outlive it."""
        for references in self._met:
            alive = [each for reference in references if (each := reference()) is not None]
            is_fixed = alive and isinstance(alive[0], np.ndarray) and not alive[0].flags.writeable
            if alive and not is_fixed and not any(id(each) in self._named for each in alive):
                self.add(alive[0], f"an array of shape {np.shape(alive[0])} that it captured")
        for large in self._large.values():
            self._watch(large.guard(was_evaluated))
