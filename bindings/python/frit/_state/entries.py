"""Learning which functions a trace runs, each just before it first does."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType


def _nothing() -> None:
    pass


class Entries:
    """Puts off work for a function until its code is entered. Where the interpreter cannot tell of
    that, as under a profiler, every function counts as entered."""

    def __init__(self, knows: bool) -> None:
        self._knows = knows
        self._entered: dict[int, CodeType] = {}
        self._waiting: dict[int, list[Callable[[], None]]] = {}

    def defers(self, code: CodeType, work: Callable[[], None]) -> bool:
        """False if the work is due already, and so is left to the caller."""
        is_early = self._knows and id(code) not in self._entered
        if is_early:
            self._waiting.setdefault(id(code), []).append(work)
        return is_early

    def _give_up(self) -> None:
        self._knows = False
        while self._waiting:
            for work in self._waiting.popitem()[1]:
                work()

    @contextlib.contextmanager
    def heard(self, listener: Callable[[FrameType], bool]) -> Iterator[None]:
        """`listener` is shown each first entry, and says whether to count the next as one too."""
        entered = self._entered

        def hear(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and id(code := frame.f_code) not in entered:
                entered[id(code)] = code
                for work in self._waiting.pop(id(code), ()):
                    work()
                if listener(frame):
                    del entered[id(code)]

        if sys.getprofile() is None:
            sys.setprofile(hear)
            _nothing()  # is not heard inside a debugger
        try:
            if id(_nothing.__code__) not in entered:
                self._give_up()
            yield
        finally:
            if sys.getprofile() is hear:
                sys.setprofile(None)
            else:
                self._give_up()
            self._waiting.clear()
