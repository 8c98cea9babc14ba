"""What `explain` and `profile` return, and the switch that hunts NaNs."""

import contextlib
import os
import pathlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from frit import _core


class SourceLine(NamedTuple):
    file: str
    line: int


class Kernel(str):
    """A kernel's one-line summary, with its details as attributes."""

    kind: str  # "map", "reduce", "dot", "scatter", "loop" or "exchange"
    ops: tuple[str, ...]  # what was fused into it
    lines: tuple[SourceLine, ...]
    loop: int | None  # the index of the loop whose body it is in
    flops: int  # of one run, as are the bytes
    bytes: int


def _kernel(fields: "_core.KernelFields") -> Kernel:
    summary, kind, ops, lines, loop, flops, size = fields
    kernel = Kernel(summary)
    kernel.kind, kernel.ops = kind, ops
    kernel.lines = tuple(SourceLine(*line) for line in lines)
    kernel.loop = loop if loop >= 0 else None
    kernel.flops, kernel.bytes = int(flops), int(size)
    return kernel


@dataclass(frozen=True)
class Explanation:
    """What a call would do. Printing it shows the kernels, and how threads share them."""

    kernels: list[Kernel]
    peak_bytes: int
    source: str = field(repr=False)
    report: str = field(repr=False)
    _trace: _core.Trace = field(repr=False, compare=False)
    _target: str | None = field(repr=False, compare=False)

    def view(self, name: str) -> str:
        """Compiles the same trace again for one view of it, such as "assembly" or "dot"."""
        return self._trace.explain(name, self._target)

    def __str__(self) -> str:
        return self.report.rstrip()


def explanation_of(program: "_core.Program", trace: _core.Trace, target: str | None) -> Explanation:
    kernels = [_kernel(fields) for fields in program.kernels]
    return Explanation(kernels, program.peak_bytes, program.source, program.report, trace, target)


class Row(NamedTuple):
    """The means for one call, of a kernel or of all those of one kind."""

    name: str
    kernel: Kernel | None
    runs: float
    seconds: float
    share: float
    flops: float
    bytes: float

    @property
    def gflops_per_second(self) -> float:
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9 if self.seconds else 0.0


def _row(fields: "_core.RowFields") -> Row:
    return Row(fields[0], _kernel(fields[1]) if fields[1] else None, *fields[2:])


@dataclass(frozen=True, repr=False)
class Profile:
    """Where the time of a call goes. Printing it shows the rows, with the slowest first."""

    seconds: float
    kernels: list[Row]
    kinds: dict[str, Row]
    report: str
    trace: str

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the trace as a JSON file that Perfetto opens."""
        pathlib.Path(path).write_text(self.trace, encoding="utf-8")

    def __repr__(self) -> str:
        return self.report.rstrip()


def profile_of(trace: _core.Trace, operands: tuple[object, ...], calls: int) -> Profile:
    seconds, kernels, kinds, report, events = trace.profile(operands, calls)
    by_kind = {fields[0]: _row(fields) for fields in kinds}
    return Profile(seconds, [_row(fields) for fields in kernels], by_kind, report, events)


@contextlib.contextmanager
def debug_nans(on: bool = True) -> Iterator[None]:
    """Makes compiled functions, on every thread, name the op that put a NaN in their results."""
    previous = _core.get_debug_nans()
    _core.set_debug_nans(on)
    try:
        yield
    finally:
        _core.set_debug_nans(previous)
