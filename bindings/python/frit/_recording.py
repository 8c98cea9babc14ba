"""One traced call of a compiled function, and what its program takes for granted."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from frit import _core, _generators
from frit._arguments import Arguments, Label, Part, Role
from frit._guards import MISSING, Guard, Kind, Version
from frit._mentions import ANY_ATTRIBUTE
from frit._survey import Survey

Purpose = Literal["call", "report", "export"]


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


class Recording:
    """Surveys a call when it is made. `run` then traces it."""

    def __init__(
        self, function: Callable[..., Any], name: str, arguments: Arguments, trace: _core.Trace
    ) -> None:
        self.arguments = arguments
        self.trace = trace
        self.inputs: list[Part] = []
        self.results: Any = None
        self._function = function
        self._name = name
        self._survey = self._take_survey()
        self._was_evaluated = False

    def _take_survey(self) -> Survey:
        copied = self.arguments.having(Role.CONTAINER, Role.OBJECT)
        classes = dict.fromkeys(type(part.value) for part in copied)
        return Survey(self._function, self._name, _roots(self.arguments), classes)

    def attributes(self) -> frozenset[str] | None:
        """Those that the arguments' objects must be opened for, or None for all."""
        opened, named = self.arguments.attributes, self._survey.attributes
        reads_any = ANY_ATTRIBUTE.key in named
        containers = self.arguments.having(Role.CONTAINER)
        has_records = any(hasattr(part.value, "__dataclass_fields__") for part in containers)
        if opened is None or (has_records and (reads_any or self._survey.probes)):
            return None
        if not self.arguments.having(Role.OBJECT) or named <= opened:
            return opened
        return None if reads_any else opened | named

    def run(self, donated: frozenset[Label], purpose: Purpose) -> None:
        trace = self.trace

        def as_input(part: Part) -> Any:
            if part.role is Role.FLAG and purpose != "export":
                return part.value
            self.inputs.append(part)
            traced.append(trace.input(part.value, part.path[0] in donated))
            return traced[-1]

        traced: list[Any] = []
        memory = self._survey.memory
        check = _core.Check(list(self._survey.guards.values()))
        with _generators.no_draws(self._name, self._survey.generators), trace:
            copies = self.arguments.copy(as_input)
            if purpose == "call" and (not traced or traced[0].device == "cpu"):
                memory.add_inputs(trace)
            _core.watch_captures(trace, memory.meet)
            try:
                results = call_with(self._function, self._name, self.arguments, copies)
                leaves, layout = _core.flatten(results)
                self.results = layout.rebuild([_traced(leaf) for leaf in leaves])
            finally:
                self._was_evaluated = _core.watch_captures(trace, None)
        if changed := check.failures():
            self._review(changed)

    def _review(self, changed: list[Guard]) -> None:
        """Decides what becomes of the guards that the function itself has broken. It may count its
        traces or fill a cache; if it reads what it changes otherwise, the trace serves one call."""
        after = self._take_survey().guards
        guards = self._survey.guards
        guards.update(after)
        for guard in changed:
            self._refuse_traced(guard, after.get(guard.place))
            if guard.place not in self._survey.read:
                del guards[guard.place]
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
        check = _core.Check(list(self._survey.guards.values()))
        captured = tuple(_core.to_array(host, False) for host in memory.inputs)
        return Version(self.compile(), check, captured, self.arguments.attributes)


def _traced(result: Any) -> Any:
    """A captured array that is returned must be met while the trace is watched."""
    return _core.to_array(result) if hasattr(type(result), "__dlpack__") else result
