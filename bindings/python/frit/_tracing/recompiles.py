"""Noticing that a function compiles again, and telling its user why."""

import collections
import reprlib
import warnings
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple

from frit import _core
from frit._introspection.containers import static_key
from frit._introspection.objects import constant_key
from frit._state.guards import Guard
from frit._tracing.arguments import Arguments, Part, Role

Policy = Literal["allow", "warn", "error"]

_POLICIES = (None, "allow", "warn", "error")  # as frit_recompile numbers them


class RecompileWarning(RuntimeWarning):
    """A compiled function keeps meeting new signatures."""

    __module__ = "frit"


class RecompileError(ValueError):
    """A compiled function met a new signature, and may not compile again."""

    __module__ = "frit"


def policy_number(policy: Policy | None) -> int:
    if policy not in _POLICIES:
        raise ValueError(f'recompile must be "allow", "warn", "error" or None, not {policy!r}')
    return _POLICIES.index(policy)


class _Fact(NamedTuple):
    """What a signature holds of one part of an argument."""

    key: Hashable
    describe: Callable[[], str]


def _static_fact(value: Any) -> _Fact:
    return _Fact(constant_key(value), lambda: f"{reprlib.repr(value)} ({type(value).__name__})")


def _leaf_fact(leaf: Any) -> _Fact:
    if hasattr(leaf, "dtype") and hasattr(leaf, "shape"):
        device = str(getattr(leaf, "device", "cpu"))
        key = getattr(leaf, "_is_weak", False), leaf.dtype, tuple(leaf.shape), device
        return _Fact(key, lambda: _describe_array(*key))
    kind: type = type(leaf)
    return _Fact(kind, lambda: f"a Python {kind.__name__}")


def _describe_array(is_weak: bool, dtype: Any, shape: tuple[int, ...], device: str) -> str:
    place = "" if device == "cpu" else f" on {device}"
    return f"{'weak ' if is_weak else ''}{dtype}{list(shape)}{place}"


def _container_fact(kind: type, details: Hashable, length: int) -> _Fact:
    def describe() -> str:
        contents = f"of {length}" if details is None else f"with {reprlib.repr(details)}"
        return "None" if kind is type(None) else f"a {kind.__name__} {contents}"

    return _Fact((kind, static_key(details), length), describe)


def _fact(part: Part) -> _Fact:
    kind = type(part.value)
    if part.role is Role.INPUT:
        return _leaf_fact(part.value)
    if part.role is Role.CONTAINER:
        return _container_fact(kind, part.details, len(part.children))
    if part.role in (Role.OBJECT, Role.REPEAT):
        return _container_fact(kind, tuple(child.path[-1] for child in part.children), 0)
    return _static_fact(part.value)


class Call:
    """What counts of a call's arguments. It holds none of their arrays."""

    def __init__(self, arguments: Arguments) -> None:
        self._threads = _core.get_threads()
        self._debug_nans = _core.get_debug_nans()
        named = [label for label in arguments.top if isinstance(label, str)]
        self._form = f"{len(arguments.top) - len(named)} by position"
        self._form += f" and {named} by name" if named else ""
        self._facts = [(part.name, _fact(part)) for part in arguments.parts]
        roles = [part.role for part in arguments.parts]
        keys = [
            role is Role.FLAG or fact.key
            for role, (_, fact) in zip(roles, self._facts, strict=True)
        ]
        self.apart_from_flags = (
            hash((self._form, self._threads, *keys)) if Role.FLAG in roles else None
        )

    def change_from(self, old: "Call") -> str:
        """Words the first difference."""
        if old._form != self._form:
            return f"its arguments changed from {old._form} to {self._form}"
        for (name, after), (_, before) in zip(self._facts, old._facts, strict=False):
            if before.key != after.key:
                was, now = before.describe(), after.describe()
                change = f"changed from {was} to {now}" if was != now else f"is a new {now}"
                return f"argument {name} {change}"
        if old._threads != self._threads:
            return f"the threads changed from {old._threads} to {self._threads}"
        if old._debug_nans != self._debug_nans:
            return "debug_nans changed"
        return "its arguments have a signature that it has no program for"


class Watch:
    """Counts a function's compiles, and applies its policy to each new one."""

    def __init__(self, name: str, policy: Policy | None) -> None:
        policy_number(policy)
        self.policy = policy
        self.compiles = 0
        self.disk_hits = 0
        self._name = name
        self._latest: Call | None = None
        self._count = 0  # of the compiles that were not for a flag
        self._flagged: collections.Counter[int | None] = collections.Counter()
        self._has_warned = False

    def _is_for_flag(self, call: Call, failure: Guard | None) -> bool:
        """A few programs that differ only in the bools that they were given count as one."""
        before = self._flagged[call.apart_from_flags] if call.apart_from_flags else 0
        return failure is None and 0 < before < _core.recompile_warning_count

    def review(self, call: Call, failure: Guard | None) -> None:
        """`failure` is why the program for the call's signature will not do, if there is one."""
        policy = self.policy or _POLICIES[_core.cache_get_recompile()]
        if self._latest is None or self._is_for_flag(call, failure):
            return
        warns = policy == "warn" and self._count + 1 >= _core.recompile_warning_count
        if policy == "error" or (warns and not self._has_warned):
            change = failure.change() if failure else call.change_from(self._latest)
            if policy == "error":
                raise RecompileError(f"{self._name} may not compile again, but {change}")
            self._has_warned = True
            count = self.compiles + 1
            message = f"{self._name} has needed {count} compiles, this one because {change}"
            warnings.warn(message, RecompileWarning, stacklevel=4)

    def record(self, call: Call, failure: Guard | None, program: _core.Program) -> None:
        self._count += not self._is_for_flag(call, failure)
        self._flagged[call.apart_from_flags] += 1
        self._latest = call
        self.compiles += 1
        self.disk_hits += program.is_from_disk
