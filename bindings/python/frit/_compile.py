"""frit.compile: tracing a function, and all else that a call does not need every time."""

import contextlib
import functools
import inspect
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import Any, NamedTuple, overload

from frit import _core, _export
from frit._diagnostics import Explanation, Profile, explanation_of, profile_of
from frit._files import FilePath, encode_path
from frit._recompiles import Call, Policy, Watch

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Positions = int | Iterable[int] | None
Names = str | Iterable[str] | None


class Stats(NamedTuple):
    """What a compiled function has done so far."""

    compiles: int
    disk_hits: int
    calls: int


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", None) or type(function).__name__)


def _select(
    function: Callable[..., Any], what: str, positions: Positions, names: Names
) -> frozenset[int | str]:
    """The position and the name of each chosen parameter, as a caller may use either."""
    if positions is None:
        positions = ()
    numbers = [
        operator.index(i) for i in (positions if isinstance(positions, Iterable) else [positions])
    ]
    words = [names] if isinstance(names, str) else list(names or ())
    if not numbers and not words:
        return frozenset()
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = list(inspect.signature(lambda *args, **kwargs: None).parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any_number = inspect.Parameter.VAR_POSITIONAL in kinds

    chosen: set[int | str] = set(words)
    for number in numbers:
        if not (number >= 0 if takes_any_number else -len(positional) <= number < len(positional)):
            raise ValueError(f"{what}_argnums: {name_of(function)} has no argument {number}")
        chosen.add(number if number >= 0 else number + len(positional))
    for word in words:
        if not isinstance(word, str):
            raise TypeError(f"{what}_argnames takes strings, not {word!r}")
        if word not in named and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise ValueError(f"{what}_argnames: {name_of(function)} has no argument {word!r}")
    for position, parameter in enumerate(positional):
        if parameter.name in named and not chosen.isdisjoint((position, parameter.name)):
            chosen |= {position, parameter.name}
    return frozenset(chosen)


def _map_leaves(convert: Callable[[Any], Any], tree: Any) -> Any:
    leaves, layout = _core.flatten(tree)
    return layout.rebuild([convert(leaf) for leaf in leaves])


def _as_argument(leaf: Any) -> Any:
    """An argument of a function that is not being compiled on its own."""
    if not _core.is_operand(leaf):
        raise TypeError(
            f"a compiled function takes arrays, numbers and containers of them, not "
            f"{type(leaf).__name__}; name such an argument in static_argnums or static_argnames"
        )
    # Only a traced array can be weakly typed, so outside a trace a host number stays as it is.
    if type(leaf) in (bool, int, float) and _core.current_trace() is None:
        return leaf
    return _core.as_argument(leaf)


def _as_result(leaf: Any) -> Any:
    array = _core.to_array(leaf)
    return _core.ops.astype(array, array.dtype) if array._is_weak else array


# A lock for each signature that some thread is compiling. A forked child has none of those threads.
_compiling: dict[tuple[int, _core.Layout], threading.RLock] = {}
os.register_at_fork(after_in_child=_compiling.clear)


class Compiled(_core.Dispatcher):
    """A function that is compiled once for each signature that it is called with."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: frozenset[int | str],
        donated: frozenset[int | str],
        recompile: Policy | None = None,
    ) -> None:
        super().__init__(static)
        functools.update_wrapper(self, function)
        self._function = function
        self._static = static
        self._donated = donated
        self._watch = Watch(function, name_of(function), recompile)

    def stats(self) -> Stats:
        """How many programs were compiled, how many of those came from disk, and the calls."""
        return Stats(self._watch.compiles, self._watch.disk_hits, self._calls)

    def explain(self, *args: Any, target: str | None = None, **kwargs: Any) -> Explanation:
        """Compiles for these arguments without running, and describes the program.

        `target` names another machine to compile for, such as "cpu:x86-64-v4" or "cuda:sm_90".
        """
        with _core.Trace(name_of(self._function), False) as trace:
            program = trace.compile(self._record(trace, args, kwargs)[1], target, True)
        return explanation_of(program, trace, target)

    def profile(self, *args: Any, calls: int = 10, **kwargs: Any) -> Profile:
        """Times each kernel over `calls` calls. No argument changes, or is used up by donation."""
        with _core.Trace(name_of(self._function), False) as trace:
            operands, results = self._record(trace, args, kwargs)
            for result in _core.flatten(results)[0]:
                trace.output(result)
        return profile_of(trace, tuple(operands), calls)

    def export(
        self,
        path: FilePath,
        /,
        *args: Any,
        name: str | None = None,
        target: str = "cpu",
        threads: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Writes a library that runs without frit, as a frit.Library of this one function does.

        A path that ends in ".frit" gets a graph file instead, which is the same for every target.
        """
        if encode_path("export", path).endswith(b".frit"):
            if target != "cpu" or threads is not None:
                raise ValueError("a graph file has no target or threads; give them to `frit build`")
            return _export.save_graph(path, self, args, kwargs, name)
        library = _export.Library(target, threads)
        library.add(self, *args, name=name, **kwargs)
        library.save(path)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {name_of(self._function)}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorator has taken the function's name, so that is the only way to find either.
        found: Any = inspect.getmodule(self._function)
        name = name_of(self._function)
        for part in name.split("."):
            found = getattr(found, part, None)
        arguments = self._function, self._static, self._donated, self._watch.policy
        return name if found is self else (Compiled, arguments)

    def _apply(self, convert: Callable[[int | str, Any], Any], args: Args, kwargs: Kwargs) -> Any:
        """Calls the function, with each leaf of the arguments that are not static converted."""

        def prepare(label: int | str, argument: Any) -> Any:
            if label in self._static:
                return argument
            return _map_leaves(functools.partial(convert, label), argument)

        return self._function(
            *[prepare(position, argument) for position, argument in enumerate(args)],
            **{name: prepare(name, argument) for name, argument in kwargs.items()},
        )

    def _record(self, trace: _core.Trace, args: Args, kwargs: Kwargs) -> tuple[list[Any], Any]:
        """Traces a call, and returns the operand of each of the graph's inputs, and the results."""
        operands = []

        def as_input(label: int | str, leaf: Any) -> Any:
            operands.append(leaf)
            return trace.input(leaf, label in self._donated)

        return operands, self._apply(as_input, args, kwargs)

    def _trace(self, args: Args, kwargs: Kwargs) -> _core.Program:
        with _core.Trace(name_of(self._function), False) as trace:
            return trace.compile(self._record(trace, args, kwargs)[1], None, False)

    def _compile(self, signature: _core.Layout, args: Args, kwargs: Kwargs) -> _core.Program:
        job = id(self), signature
        try:
            with _compiling.setdefault(job, threading.RLock()):
                return self._programs.get(signature) or self._add_program(signature, args, kwargs)
        finally:
            _compiling.pop(job, None)

    def _add_program(self, signature: _core.Layout, args: Args, kwargs: Kwargs) -> _core.Program:
        capacity = _core.cache_get_programs()
        call = Call(args, kwargs, self._static)
        self._watch.review(call)
        program = self._trace(args, kwargs)
        self._watch.record(call, program)
        program.last_use = self._calls
        # Other threads may change the dict meanwhile. A call in progress keeps its program alive.
        kept = sorted(self._programs.copy().items(), key=lambda item: -item[1].last_use)
        for unused, _ in kept[capacity - 1 :]:
            self._programs.pop(unused, None)
        self._programs[signature] = program
        return program

    def _call_uncompiled(self, args: Args, kwargs: Kwargs) -> Any:
        results = self._apply(lambda _, leaf: _as_argument(leaf), args, kwargs)
        return _map_leaves(_as_result, results)


class _Method(functools.partial[Any]):
    """A compiled function that is bound to an instance, for `explain` and the like too."""

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.func, name)
        return MethodType(attribute, self.args[0]) if name in ("explain", "profile") else attribute

    def export(self, path: FilePath, /, *args: Any, **kwargs: Any) -> None:
        self.func.export(path, *self.args, *args, **kwargs)  # type: ignore[attr-defined]


@overload
def compile(
    function: Callable[..., Any],
    /,
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
    recompile: Policy | None = None,
) -> Compiled: ...
@overload
def compile(
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
    recompile: Policy | None = None,
) -> Callable[[Callable[..., Any]], Compiled]: ...
def compile(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
    recompile: Policy | None = None,
) -> Compiled | Callable[[Callable[..., Any]], Compiled]:
    """Compiles `function` into one native program for each signature that it is called with.

    Arguments and results are trees of arrays and numbers. A static argument is any hashable value,
    which the function sees as it is; each new one compiles again. The arrays of a donated argument
    give their memory to the results, and cannot be used afterwards. `recompile` is "allow", "warn"
    or "error", in place of what frit.cache.set_recompile has chosen.
    """

    def decorate(function: Callable[..., Any]) -> Compiled:
        if not callable(function):
            raise TypeError(f"compile takes a function, not {type(function).__name__}")
        static = _select(function, "static", static_argnums, static_argnames)
        donated = _select(function, "donate", donate_argnums, donate_argnames)
        if both := static & donated:
            raise ValueError(f"argument {max(both, key=str)!r} is both static and donated")
        return Compiled(function, static, donated, recompile)

    return decorate if function is None else decorate(function)


@contextlib.contextmanager
def disable_compile(disable: bool = True) -> Iterator[None]:
    """Makes this thread run compiled functions op by op, so that their values can be inspected."""
    previous = _core.set_compile_disabled(bool(disable))
    try:
        yield
    finally:
        _core.set_compile_disabled(previous)
