"""frit.Library: several functions, compiled ahead of time into one library."""

import threading
from collections.abc import Callable
from typing import Any

from frit import _core
from frit._compile import BoundCompiled, Compiled, compile
from frit._files import FilePath, encode_path


class Library:
    """Functions that are compiled ahead of time, to be written as one library for C and C++.

    `target` is "cpu" (this machine), another such as "cpu:x86-64-v3" or "cpu:aarch64", or a GPU's,
    such as "cuda:sm_90". `threads` is the most that a call can use; by default, frit.get_threads().
    `flush_subnormals` is as for frit.compile, and holds for all the functions.
    """

    def __init__(
        self, target: str = "cpu", threads: int | None = None, *, flush_subnormals: bool = False
    ) -> None:
        self._library = _core.Library(target, threads or 0, flush_subnormals)
        self._lock = threading.Lock()

    def add(
        self, function: Callable[..., Any], /, *args: Any, name: str | None = None, **kwargs: Any
    ) -> None:
        """Compiles a function for the types and shapes of these arguments.

        `name` is its name in C. By default, that of `predict` in "model.so" is model_predict.
        """
        if isinstance(function, BoundCompiled):
            args = (*function.args, *args)
            function = function.func
        if not isinstance(function, Compiled):
            function = compile(function)
        trace = function._trace_for_export(args, kwargs)
        with self._lock:
            self._library.add(trace, name)

    def save(self, path: FilePath) -> None:
        """Writes a ".so", ".a" or ".o" file and a header beside it, or after a failure neither."""
        with self._lock:
            self._library.save(encode_path("export", path))
