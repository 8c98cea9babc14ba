"""Noticing that a function compiles again, and telling its user why."""

import inspect
import reprlib
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from frit import _core
from frit._containers import CONTAINERS, static_key

Policy = Literal["allow", "warn", "error"]
Path = tuple[int | str, str]  # an argument's position or name, and the way to a part of it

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
    return _Fact(static_key(value), lambda: f"{reprlib.repr(value)} ({type(value).__name__})")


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


def _steps(node: Any, length: int) -> Iterable[str]:
    if isinstance(node, dict):
        return [f"[{key!r}]" for key in node]
    fields = getattr(node, "__dataclass_fields__", {}).values()
    names = getattr(node, "_fields", [f.name for f in fields if not f.metadata.get("static")])
    return (
        [f".{name}" for name in names]
        if len(names) == length
        else map("[{}]".format, range(length))
    )


def _tree_facts(label: int | str, tree: Any) -> Iterator[tuple[Path, _Fact]]:
    pending = [("", tree)]
    while pending:
        path, node = pending.pop()
        container = CONTAINERS[type(node)]
        if container is None:
            yield (label, path), _leaf_fact(node)
            continue
        details, children = container.split(node)
        yield (label, path), _container_fact(type(node), details, len(children))
        paths = [path + step for step in _steps(node, len(children))]
        pending += reversed(list(zip(paths, children, strict=True)))


def _name(function: Callable[..., Any], path: Path) -> str:
    label, steps = path
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return f"{label}{steps}"
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return f"{names[label] if isinstance(label, int) and label < len(names) else label}{steps}"


class Call:
    """What counts of a call's arguments. It holds none of their arrays."""

    def __init__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], static: frozenset[int | str]
    ) -> None:
        self._threads = _core.get_threads()
        self._debug_nans = _core.get_debug_nans()
        self._form = f"{len(args)} by position" + (f" and {list(kwargs)} by name" if kwargs else "")
        self._facts: dict[Path, _Fact] = {}
        arguments: list[tuple[int | str, Any]] = [*enumerate(args), *kwargs.items()]
        for label, argument in arguments:
            if label in static:
                self._facts[label, ""] = _static_fact(argument)
            else:
                self._facts.update(_tree_facts(label, argument))

    def change_from(self, old: "Call", function: Callable[..., Any]) -> str:
        """Words the first difference."""
        if old._form != self._form:
            return f"its arguments changed from {old._form} to {self._form}"
        for (path, after), before in zip(self._facts.items(), old._facts.values(), strict=False):
            if before.key != after.key:
                was, now = before.describe(), after.describe()
                change = f"changed from {was} to {now}" if was != now else f"is a new {now}"
                return f"argument {_name(function, path)} {change}"
        if old._threads != self._threads:
            return f"the threads changed from {old._threads} to {self._threads}"
        if old._debug_nans != self._debug_nans:
            return "debug_nans changed"
        return "its arguments have a signature that it has no program for"


class Watch:
    """Counts a function's compiles, and applies its policy to each new one."""

    def __init__(self, function: Callable[..., Any], name: str, policy: Policy | None) -> None:
        policy_number(policy)
        self.policy = policy
        self.compiles = 0
        self.disk_hits = 0
        self._function = function
        self._name = name
        self._latest: Call | None = None
        self._has_warned = False

    def review(self, call: Call) -> None:
        policy = self.policy or _POLICIES[_core.cache_get_recompile()]
        if self._latest is None:
            return
        if policy == "error":
            change = call.change_from(self._latest, self._function)
            raise RecompileError(f"{self._name} may not compile again, but {change}")
        count = self.compiles + 1
        if policy == "warn" and count >= _core.recompile_warning_count and not self._has_warned:
            self._has_warned = True
            change = call.change_from(self._latest, self._function)
            message = f"{self._name} has needed {count} compiles, this one because {change}"
            warnings.warn(message, RecompileWarning, stacklevel=4)

    def record(self, call: Call, program: _core.Program) -> None:
        self._latest = call
        self.compiles += 1
        self.disk_hits += program.is_from_disk
