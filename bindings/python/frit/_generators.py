"""Refusing to trace a draw from the host's random generators, which every call would repeat."""

import contextlib
import importlib
import pickle
import random
import sys
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NoReturn

from frit import _authors, _core

_REMEDY = (
    "so every call would get the same numbers. Pass a key as an argument and use frit.random, as "
    "in frit.random.normal(key, shape); or draw outside, and pass the numbers"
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


def _global_generators() -> dict[str, Any]:
    modules = {
        name: sys.modules[name] for name in ("numpy.random", "random") if name in sys.modules
    }
    return {name: module.random.__self__ for name, module in modules.items()}


class _Entropy(threading.local):
    """Stands between NumPy and the system's entropy, to see a generator being made with no seed."""

    is_refused = False

    def __init__(self, source: Any) -> None:
        self._source = source

    def __call__(self, bits: int) -> Any:
        caller = sys._getframe(1)
        # RandomState(seed) takes entropy too, and then discards it.
        is_kept = "RandomState" not in caller.f_code.co_names
        if self.is_refused and is_kept and _authors.is_users(caller.f_globals):
            _refuse("a compiled function makes a generator with no seed only while it is traced")
        return self._source(bits)


def _entropy() -> _Entropy:
    namespace = getattr(sys.modules.get("numpy.random.bit_generator"), "__dict__", {})
    source = namespace.get("randbits")
    if not isinstance(source, _Entropy):
        source = namespace["randbits"] = _Entropy(source)
    return source


def _refuse(cause: str) -> NoReturn:
    _core.fail(_core.TracerError, f"{cause}, {_REMEDY}")


@contextlib.contextmanager
def no_draws(function: str, named: dict[str, Any]) -> Iterator[None]:
    """Fails if a generator moves meanwhile. The global ones count even if no code of the user's
    names them, unless another thread could be what draws."""
    generators = (_global_generators() if threading.active_count() == 1 else {}) | named
    states = {name: pickle.dumps(generator) for name, generator in generators.items()}
    entropy = _entropy()
    was_refused, entropy.is_refused = entropy.is_refused, True
    try:
        yield
    finally:
        entropy.is_refused = was_refused
    for name, generator in generators.items():
        if pickle.dumps(generator) != states[name]:
            _refuse(f"{function} draws from the host's generator `{name}` only while it is traced")
