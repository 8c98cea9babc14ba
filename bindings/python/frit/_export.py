"""Ahead of time: tracing a call into a graph whose parts have names, and libraries of those."""

import inspect
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from frit import _autodiff, _compile, _core
from frit._files import FilePath, encode_path
from frit._introspection.containers import CONTAINERS, Path, subtrees


def leaves_by_path(tree: Any) -> dict[Path, Any]:
    return {path: node for path, node in subtrees(tree) if CONTAINERS[type(node)] is None}


def _form(tree: Any) -> dict[Path, Any]:
    return {
        path: (getattr(leaf, "dtype", None), getattr(leaf, "shape", None))
        for path, leaf in leaves_by_path(tree).items()
    }


def dotted(*path: Any) -> str:
    return ".".join(map(str, path)) or "_"


def _positional_names(function: Callable[..., Any]) -> Iterator[str]:
    rest = "argument"
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    for parameter in parameters:
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            yield parameter.name
        elif parameter.kind == parameter.VAR_POSITIONAL:
            rest = parameter.name
    yield from (dotted(rest, index) for index in itertools.count())


def _result_names(results: Any, donated: dict[str, Any]) -> tuple[str, ...]:
    """The part of the results that succeeds a donated argument takes that argument's names.

    It has the same containers, types and shapes, and is under the argument's name or else first.
    """
    parts = [(path, _form(node)) for path, node in subtrees(results)] if donated else []
    names: dict[Path, str] = {}
    for by_name, (name, argument) in itertools.product((True, False), list(donated.items())):
        form = _form(argument)
        for root, candidate in parts:
            fits = name in donated and candidate == form and (not by_name or root[-1:] == (name,))
            if fits and not any((*root, *path) in names for path in form):
                names |= {(*root, *path): dotted(name, *path) for path in form}
                del donated[name]
    return tuple(
        names.get(path) or dotted(*path if path and type(path[0]) is str else ("result", *path))
        for path in leaves_by_path(results)
    )


def trace_call(
    compiled: "_compile.Compiled", args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _core.Trace:
    """A trace that has ended, of a graph that has its results and all its names."""
    function = compiled._function
    labels: list[int | str] = [*range(len(args)), *kwargs]
    positional = itertools.islice(_positional_names(function), len(args))
    names = dict(zip(labels, [*positional, *kwargs], strict=True))
    recording = compiled._record(args, kwargs, takes_flags=True)
    recording.add_outputs()
    donated = {
        names[label]: part.value
        for label, part in recording.arguments.top.items()
        if label in compiled._donated
    }
    own_name = getattr(function, "__name__", "")
    with recording.trace as trace:
        trace.name(
            own_name if own_name.isidentifier() else None,
            tuple(dotted(names[part.path[0]], *part.path[1:]) for part in recording.inputs),
            _result_names(recording.results, donated),
        )
    return trace


def save_graph(
    path: FilePath,
    compiled: "_compile.Compiled",
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    name: str | None,
) -> None:
    # Whoever loads the graph may differentiate it, so custom rules are traced as if they would.
    with _autodiff.derivatives.more(2):
        trace = trace_call(compiled, args, kwargs)
    _core.save_graph(encode_path("export", path), trace, name)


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
        if isinstance(function, _compile._Method):
            args = (*function.args, *args)
            function = function.func
        if not isinstance(function, _compile.Compiled):
            function = _compile.compile(function)
        trace = trace_call(function, args, kwargs)
        with self._lock:
            self._library.add(trace, name)

    def save(self, path: FilePath) -> None:
        """Writes a ".so", ".a" or ".o" file and a header beside it, or after a failure neither."""
        with self._lock:
            self._library.save(encode_path("export", path))
