"""Words for how a call differs from the one before. The library decides when they are needed."""

import reprlib
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple

from frit._introspection.containers import static_key
from frit._introspection.objects import constant_key
from frit._tracing.arguments import Arguments, Part, Role

Policy = Literal["allow", "warn", "error"]

_POLICIES = (None, "allow", "warn", "error")  # as frit_recompile numbers them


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
        named = [label for label in arguments.top if isinstance(label, str)]
        self._form = f"{len(arguments.top) - len(named)} by position"
        self._form += f" and {named} by name" if named else ""
        self._facts = [(part.name, _fact(part)) for part in arguments.parts]
        roles = [part.role for part in arguments.parts]
        keys = [
            role is Role.FLAG or fact.key
            for role, (_, fact) in zip(roles, self._facts, strict=True)
        ]
        # As frit_cache_key has it: equal for the calls that differ only in their bools.
        self.family = hash((self._form, *keys)) if Role.FLAG in roles else 0

    def change_from(self, old: "Call") -> str | None:
        """Words the first difference, if there is one among the arguments."""
        if old._form != self._form:
            return f"its arguments changed from {old._form} to {self._form}"
        for (name, after), (_, before) in zip(self._facts, old._facts, strict=False):
            if before.key != after.key:
                was, now = before.describe(), after.describe()
                change = f"changed from {was} to {now}" if was != now else f"is a new {now}"
                return f"argument {name} {change}"
        return None
