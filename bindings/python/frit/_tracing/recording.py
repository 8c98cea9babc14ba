"""One traced call of a compiled function, and what its program takes for granted."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

from frit import _core
from frit._state.entries import Entries
from frit._state.guards import MISSING, Guard, Kind, Version
from frit._state.mentions import ANY_ATTRIBUTE, compared_with_bools
from frit._state.survey import Survey
from frit._tracing.arguments import Arguments, Label, Part, Role


def call_with(function: Callable[..., Any], name: str, arguments: Arguments, copies: Any) -> Any:
    """Calls the function on copies of its arguments."""
    results = function(
        *[copy for label, copy in copies.items() if isinstance(label, int)],
        **{label: copy for label, copy in copies.items() if isinstance(label, str)},
    )
    arguments.refuse_assignments(name, results)
    return results


def _roots(arguments: Arguments) -> Iterator[tuple[str, Any]]:
    """What the function is given as it is."""
    for part in arguments.parts:
        if part.role in (Role.STATIC, Role.CONSTANT):
            yield part.name, part.value
        for key, value in getattr(part.details, "attributes", {}).items():
            yield f"{part.name}.{key}", value


def _holds_traced(value: Any) -> bool:
    leaves = _core.flatten(value)[0]
    return any(isinstance(leaf, _core.ArrayBase) and leaf._is_traced for leaf in leaves)


def _was_filled(before: Guard, after: Guard | None) -> bool:
    """Whether the place only gained what it lacked, as a cache does."""
    if after is None or before.kind > Kind.ITEMS or before.kind is Kind.FUNCTION:
        return False
    now = after.contents()
    return not isinstance(before.owner, list) and all(
        old is None or old is MISSING or now.get(key) is old
        for key, old in before.contents().items()
    )


def _survey(name: str, function: Any, arguments: Arguments, entries: Entries) -> Survey:
    copied = arguments.having(Role.CONTAINER, Role.OBJECT)
    classes = dict.fromkeys(type(part.value) for part in copied)
    return Survey([(name, function), *_roots(arguments)], classes, entries)


def _records(arguments: Arguments) -> list[Any]:
    nodes = [part.value for part in arguments.having(Role.CONTAINER)]
    return [node for node in nodes if dataclasses.is_dataclass(node)]


def _needed_attributes(arguments: Arguments, survey: Survey) -> frozenset[str] | None:
    opened, named = arguments.attributes, survey.attributes
    reads_any = ANY_ATTRIBUTE.key in named
    if opened is None or ((reads_any or survey.probes) and _records(arguments)):
        return None
    if not arguments.having(Role.OBJECT) or named <= opened:
        return opened
    return None if reads_any else opened | named


def attributes_to_open(name: str, function: Any, arguments: Arguments) -> frozenset[str] | None:
    """Those that any code under the function may take of the arguments' objects; None for all."""
    has_extras = any(
        vars(node).keys() - node.__dataclass_fields__.keys()
        for node in _records(arguments)
        if hasattr(node, "__dict__")
    )
    if arguments.attributes is None or not (has_extras or arguments.having(Role.OBJECT)):
        return arguments.attributes
    return _needed_attributes(arguments, _survey(name, function, arguments, Entries(knows=False)))


class Recording:
    def __init__(
        self, name: str, function: Callable[..., Any], arguments: Arguments, trace: _core.Trace
    ) -> None:
        self.arguments = arguments
        self.trace = trace
        self.inputs: list[Part] = []
        self.results: Any = None
        self._name = name
        self._function = function
        self._entries = Entries(knows=True)
        self._survey = _survey(name, function, arguments, self._entries)
        self._was_evaluated = False

    def run(self, donated: frozenset[Label], *, takes_flags: bool, reads_in_place: bool) -> bool:
        """Traces the call. False if that must be done again without `reads_in_place`."""
        trace, memory = self.trace, self._survey.memory

        def as_input(part: Part) -> Any:
            if part.role is Role.FLAG and not takes_flags:
                return part.value
            self.inputs.append(part)
            return trace.input(part.value, part.path[0] in donated)

        with trace:
            copies = self.arguments.copy(as_input)
            meet = functools.partial(memory.meet, trace if reads_in_place else None)
            _core.watch_captures(trace, meet)
            try:
                with self._survey.running(self._name):
                    results = call_with(self._function, self._name, self.arguments, copies)
                leaves, layout = _core.flatten(results)
                self.results = layout.rebuild([_traced(leaf) for leaf in leaves])
            finally:
                self._was_evaluated = _core.watch_captures(trace, None)
        if takes_flags:
            self._refuse_tests_of_flags()
        watched = self._survey.written | self._survey.guards
        if changed := _core.Check(list(watched.values())).failures():
            self._review(changed)
        return not memory.has_rewritten_inputs()

    def _refuse_tests_of_flags(self) -> None:
        codes = self._survey.codes.values()
        for part in self.arguments.having(Role.FLAG):
            name = part.path[-1] if len(part.path) > 1 else part.name
            if any(name in compared_with_bools(code) for code in codes):
                _core.fail(
                    _core.TracerError,
                    f"`{part.name}` is a run-time input of the export, so it is never True or "
                    "False itself; name it in static_argnames, or choose with frit.where",
                )

    def _review(self, changed: list[Guard]) -> None:
        """Decides what becomes of the guards that the function itself has broken. It may count its
        traces or fill a cache; if it reads what it changes otherwise, the trace serves one call."""
        second = _survey(self._name, self._function, self.arguments, self._entries)
        after = second.written | second.guards
        guards = self._survey.guards
        guards.update(second.guards)
        for guard in changed:
            self._refuse_traced(guard, after.get(guard.place))
            if guard.place not in self._survey.read:
                guards.pop(guard.place, None)
            elif not _was_filled(guard, after.get(guard.place)):
                guards[guard.place] = guard._replace(kind=Kind.TEST, value=lambda: False)

    def _refuse_traced(self, before: Guard, after: Guard | None) -> None:
        now = after.contents() if after else {}
        for key, old in before.contents().items():
            new = now.get(key, old)
            is_replaced = new is not old and old is not None and old is not MISSING
            if is_replaced and _holds_traced(new) and not _holds_traced(old):
                before.restore(key, old)
                place = f"{before.name}[{key!r}]" if before.kind is Kind.ITEMS else before.name
                _core.fail(
                    _core.TracerError,
                    f"{self._name} assigns an array to `{place}`, which would happen only while it "
                    "is traced. Take the old value as an argument, and return the new one",
                )

    def compile(self, target: str | None = None, keep_source: bool = False) -> _core.Program:
        with self.trace:
            return self.trace.compile(self.results, target, keep_source)

    def add_outputs(self) -> None:
        with self.trace:
            for result in _core.flatten(self.results)[0]:
                self.trace.output(result)

    def version(self) -> Version:
        memory = self._survey.memory
        memory.finish(self._was_evaluated)
        check = self._survey.check()
        captured = tuple(_core.to_array(host, False) for host in memory.inputs)
        attributes = self.arguments.attributes
        if not self.arguments.having(Role.OBJECT):  # a later call's dataclasses may hold more
            attributes = _needed_attributes(self.arguments, self._survey)
        return Version(self.compile(), check, captured, attributes)


def _traced(result: Any) -> Any:
    """A captured array that is returned must be met while the trace is watched."""
    return _core.to_array(result) if hasattr(type(result), "__dlpack__") else result
