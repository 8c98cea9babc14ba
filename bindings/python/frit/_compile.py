"""frit.compile: tracing a function, and all else that a call does not need every time."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, NamedTuple, overload

from frit import _core
from frit._autodiff import derivatives
from frit._diagnostics import Explanation, Profile, explanation_of, profile_of
from frit._export import name_parts
from frit._files import FilePath, encode_path
from frit._introspection import authors
from frit._introspection.callables import (
    Names,
    Positions,
    name_of,
    parameters_of,
    select_parameters,
)
from frit._state.guards import Version
from frit._tracing.arguments import Arguments, Label, Part, Role
from frit._tracing.recompiles import Call, Policy, policy_number
from frit._tracing.recording import Recording, attributes_to_open, call_with

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Stats(NamedTuple):
    """What a compiled function has done so far."""

    compiles: int
    disk_hits: int
    calls: int


def _as_argument(part: Part) -> Any:
    """An argument of a function that is not being compiled on its own."""
    leaf = part.value
    if not _core.is_operand(leaf):
        raise TypeError(
            "a compiled function takes arrays, numbers, and containers and your own objects that "
            f"hold them, not {type(leaf).__name__}; name such an argument in static_argnums or "
            "static_argnames"
        )
    # Only a traced integer can be weak, so outside a trace a host number stays as it is.
    if part.role is Role.FLAG or (
        type(leaf) in (int, float, complex) and _core.current_trace() is None
    ):
        return leaf
    return _core.as_argument(leaf)


def _as_result(leaf: Any) -> Any:
    array = _core.to_array(leaf)
    return _core.ops.astype(array, array.dtype) if array._is_weak else array


class Compiled(_core.Dispatcher):
    """A function that is compiled once for each signature that it is called with."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: frozenset[int | str],
        donated: frozenset[int | str],
        recompile: Policy | None = None,
        flush_subnormals: bool = False,
    ) -> None:
        super().__init__(static, policy_number(recompile))
        functools.update_wrapper(self, function)
        self._function = function
        self._static = static
        self._donated = donated
        self._flush_subnormals = flush_subnormals
        self._recompile = recompile
        authors.adopt(function)

    def stats(self) -> Stats:
        """How many programs were compiled, how many of those came from disk, and the calls."""
        return Stats(*self._stats())

    def explain(self, *args: Any, target: str | None = None, **kwargs: Any) -> Explanation:
        """Compiles for these arguments without running, and describes the program.

        `target` names another machine to compile for, such as "cpu:x86-64-v4" or "cuda:sm_90".
        """
        recording = self._record(args, kwargs)
        return explanation_of(recording.compile(target, True), recording.trace, target)

    def profile(self, *args: Any, calls: int = 10, **kwargs: Any) -> Profile:
        """Times each kernel over `calls` calls. No argument changes, or is used up by donation."""
        recording = self._record(args, kwargs)
        recording.add_outputs()
        return profile_of(recording.trace, tuple(part.value for part in recording.inputs), calls)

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
        file = encode_path("export", path)
        if not file.endswith(b".frit"):
            library = _core.Library(target, threads or 0, self._flush_subnormals)
            library.add(self._trace_for_export(args, kwargs), name)
            return library.save(file)
        if target != "cpu" or threads is not None:
            raise ValueError("a graph file has no target or threads; give them to `frit build`")
        # Whoever loads the graph may differentiate it, so custom rules are traced as if they would.
        with derivatives.more(2):
            trace = self._trace_for_export(args, kwargs)
        _core.save_graph(file, trace, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else BoundCompiled(self, instance)

    def __repr__(self) -> str:
        return f"<compiled function {name_of(self._function)}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorator has taken the function's name, so that is the only way to find either.
        found: Any = inspect.getmodule(self._function)
        name = name_of(self._function)
        for part in name.split("."):
            found = getattr(found, part, None)
        options = self._static, self._donated, self._recompile, self._flush_subnormals
        return name if found is self else (Compiled, (self._function, *options))

    @functools.cached_property
    def _parameters(self) -> list[str]:
        return [p.name for p in parameters_of(self._function) if p.kind <= p.POSITIONAL_OR_KEYWORD]

    def _arguments(self, args: Args, kwargs: Kwargs, opens: bool = True) -> Arguments:
        def name(label: Label) -> str:
            is_named = isinstance(label, int) and label < len(self._parameters)
            return self._parameters[int(label)] if is_named else str(label)

        given = dict[Label, Any]([*enumerate(args), *kwargs.items()])
        return Arguments(given, name, self._static, self._attributes, opens)

    def _record(
        self, args: Args, kwargs: Kwargs, *, takes_flags: bool = False, reads_in_place: bool = False
    ) -> Recording:
        """Traces a call, once its objects are opened for all the attributes that it needs."""
        name = name_of(self._function)
        while True:
            arguments = self._arguments(args, kwargs)
            needed = attributes_to_open(name, self._function, arguments)
            if needed != arguments.attributes:
                self._attributes = needed
                continue
            trace = _core.Trace(name, False, self._flush_subnormals)
            recording = Recording(name, self._function, arguments, trace)
            try:
                if recording.run(
                    self._donated, takes_flags=takes_flags, reads_in_place=reads_in_place
                ):
                    return recording
                reads_in_place = False
            except AttributeError as error:
                if not arguments.withheld(error):
                    raise
                self._attributes = None

    def _trace_for_export(self, args: Args, kwargs: Kwargs) -> _core.Trace:
        """A trace that has ended, of a graph that has its results and all its names."""
        recording = self._record(args, kwargs, takes_flags=True)
        recording.add_outputs()
        name_parts(recording, self._function, self._donated)
        return recording.trace

    def _describe(self, args: Args, kwargs: Kwargs) -> Call:
        return Call(self._arguments(args, kwargs))

    def _reason(self, call: Call, previous: Call, stale: Version | None) -> tuple[str, str | None]:
        failures = stale.check.failures() if stale else []
        change = failures[0].change() if failures else call.change_from(previous)
        return name_of(self._function), change

    def _compile(self, args: Args, kwargs: Kwargs) -> tuple[Version, Call]:
        recording = self._record(args, kwargs, reads_in_place=True)
        version = recording.version()
        if version.attributes is None:
            self._attributes = None
        return version, Call(recording.arguments)

    def _is_obsolete(self, stale: Version) -> bool:
        """A version whose guards fail stays only if a change of setting may bring it back."""
        return not all(guard.is_setting for guard in stale.check.failures())

    def _call_uncompiled(self, args: Args, kwargs: Kwargs) -> Any:
        arguments = self._arguments(args, kwargs, opens=False)
        copies = arguments.copy(_as_argument)
        results = call_with(self._function, name_of(self._function), arguments, copies)
        leaves, layout = _core.flatten(results)
        return layout.rebuild([_as_result(leaf) for leaf in leaves])


class BoundCompiled(functools.partial[Any]):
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
    flush_subnormals: bool = False,
) -> Compiled: ...
@overload
def compile(
    *,
    static_argnums: Positions = None,
    static_argnames: Names = None,
    donate_argnums: Positions = None,
    donate_argnames: Names = None,
    recompile: Policy | None = None,
    flush_subnormals: bool = False,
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
    flush_subnormals: bool = False,
) -> Compiled | Callable[[Callable[..., Any]], Compiled]:
    """Compiles `function` into one native program for each signature that it is called with.

    Arguments and results are trees of arrays and numbers. A static argument is any hashable value,
    which the function sees as it is; each new one compiles again. The arrays of a donated argument
    give their memory to the results, and cannot be used afterwards. `recompile` is "allow", "warn"
    or "error", in place of what frit.cache.set_recompile has chosen. With `flush_subnormals`,
    arithmetic on a CPU takes subnormal floats as zero.

    It compiles again when something that it captured has changed.
    """

    def decorate(function: Callable[..., Any]) -> Compiled:
        if not callable(function):
            raise TypeError(f"compile takes a function, not {type(function).__name__}")
        static = select_parameters(function, "static", static_argnums, static_argnames)
        donated = select_parameters(function, "donate", donate_argnums, donate_argnames)
        if both := static & donated:
            raise ValueError(f"argument {max(both, key=str)!r} is both static and donated")
        return Compiled(function, static, donated, recompile, bool(flush_subnormals))

    return decorate if function is None else decorate(function)


@contextlib.contextmanager
def disable_compile(disable: bool = True) -> Iterator[None]:
    """Makes this thread run compiled functions op by op, so that their values can be inspected."""
    previous = _core.set_compile_disabled(bool(disable))
    try:
        yield
    finally:
        _core.set_compile_disabled(previous)
