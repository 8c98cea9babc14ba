"""Refusing to trace a draw from the host's random generators, which every call would repeat."""

import contextlib
import dis
import importlib
import pickle
import random
import sys
import threading
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from frit import _core
from frit._introspection import authors

_SOURCES = random.Random.seed, random.SystemRandom.getrandbits, random.SystemRandom.random
_REMEDY = (
    "so every call, step or lane would get the same numbers. Pass a key as an argument and use "
    "frit.random, as in frit.random.normal(key, shape); or draw outside, and pass the numbers"
)


def loaded(name: str) -> ModuleType | None:
    """The module, if it is loaded. NumPy's generators must be, for their states to be taken."""
    return importlib.import_module(name) if name == "numpy.random" else sys.modules.get(name)


def is_generator(value: Any) -> bool:
    if isinstance(value, random.Random):
        return not isinstance(value, random.SystemRandom)
    module = sys.modules.get("numpy.random")
    kinds = "Generator", "RandomState", "BitGenerator", "SeedSequence"
    return isinstance(value, tuple(getattr(module, kind, random.Random) for kind in kinds))


def _takes_entropy(frame: FrameType) -> bool:
    """Whether the user's code has called one of _SOURCES, perhaps through NumPy, to seed from the
    system. NumPy's RandomState(seed) does that too, and then discards what it got."""
    if frame.f_code is random.Random.seed.__code__ and frame.f_locals["a"] is not None:
        return False
    caller = frame.f_back
    while caller and caller.f_globals is frame.f_globals:
        caller = caller.f_back
    if caller is None or not authors.is_users(caller.f_globals):
        return False
    done = [x for x in dis.get_instructions(caller.f_code) if x.offset <= caller.f_lasti]
    return "RandomState" not in caller.f_code.co_names or not done[-1].arg


def _state(generator: Any) -> bytes:
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator)


class Generators:
    """Those that a function can reach, and their states before it does."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Any, str, bytes]] = {}
        self._has_unseeded = False

    def hear(self, frame: FrameType) -> bool:
        """Whether the function that is being entered can be a source of entropy."""
        is_source = any(frame.f_code is source.__code__ for source in _SOURCES)
        self._has_unseeded |= is_source and _takes_entropy(frame)
        return is_source

    def add(self, generator: Any, name: str) -> None:
        if id(generator) not in self._states:
            self._states[id(generator)] = generator, name, _state(generator)

    @contextlib.contextmanager
    def unused(self, function: str) -> Iterator[None]:
        """Fails if one moves meanwhile. The global ones count even if no code of the user's names
        them, unless another thread could be what draws."""
        for name in ("numpy.random", "random") if threading.active_count() == 1 else ():
            if module := sys.modules.get(name):
                self.add(module.random.__self__, name)
        yield
        drawn = [
            f"the host's generator `{name}`"
            for generator, name, state in self._states.values()
            if _state(generator) != state
        ]
        for source in drawn + ["a host generator with no seed"] * self._has_unseeded:
            message = f"{function} draws from {source} only while it is traced, {_REMEDY}"
            _core.fail(_core.TracerError, message)
