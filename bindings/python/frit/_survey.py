"""Finding the host state that a function can read, before it is traced.

This follows each mention in the function's code through the objects that are there now, and guards
every place on the way. The user's functions that it comes to are read in turn. A value at the end
of a mention *escapes*: it may go anywhere, so a container's items all escape too, and an object is
asked for each attribute that any of the code takes of an unknown value. Nothing of the user's runs.
"""

import collections
import dataclasses
import functools
import inspect
import itertools
import types
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from frit import _authors, _core, _generators
from frit._captures import Memory
from frit._guards import MISSING, PLAIN, Guard, Kind, unchanged
from frit._mentions import ANY_ATTRIBUTE, Mention, Root, Step, Use, mentions

_UNKNOWN = object()  # what a step gives if only running code would tell

_COLLECTIONS = (list, dict, set, collections.deque)
_WRITERS = frozenset(["add", "append", "appendleft", "clear", "extend", "insert", "update"])
_METADATA = frozenset(["device", "dtype", "itemsize", "nbytes", "ndim", "shape", "size"])
_CONSTRUCTORS = frozenset(["__init__", "__new__", "__post_init__"])
_BOOKKEEPING = frozenset([
    "__annotate__", "__annotate_func__", "__del__", "__eq__", "__getstate__", "__hash__",
    "__init_subclass__", "__reduce__", "__replace__", "__repr__", "__setstate__", "__str__",
])  # fmt: skip


def _own_attributes(value: Any) -> Mapping[str, Any]:
    try:
        attributes: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def _classes(value: Any) -> tuple[type, ...]:
    return (value if isinstance(value, type) else type(value)).__mro__


def _identities(collection: Any) -> list[Any]:
    items = collection.items() if isinstance(collection, Mapping) else zip(collection)
    return [part if type(part) in PLAIN else id(part) for item in items for part in item]


class Survey:
    """`roots` are the values, beside the function, that it is given, by name. `classes` are those
    of the arguments that it is given copies of."""

    def __init__(
        self, function: Any, name: str, roots: Iterable[tuple[str, Any]], classes: Iterable[type]
    ) -> None:
        self.guards: dict[Hashable, Guard] = {}
        self.read: set[Hashable] = set()
        """The places whose values may decide a result, as that of a mere counter does not."""
        self.memory = Memory(self._add)
        self.generators: dict[str, Any] = {}
        self.attributes: set[str] = set()
        """All that the code takes of unknown values."""
        self.probes = False

        self._use = Use.READ
        self._pending: collections.deque[Callable[[], None]] = collections.deque()
        self._seen: dict[Hashable, Any] = {}  # keeps alive whatever has its id in a key
        self._loose: dict[str, list[Mention]] = collections.defaultdict(list)
        self._holders: dict[str, list[tuple[Any, str]]] = collections.defaultdict(list)
        self._objects: list[tuple[Any, str]] = []

        for cls in classes:
            self._escape_object(cls, cls.__name__, _CONSTRUCTORS)
        for root_name, root in [(name, function), *roots]:
            self._escape(root, root_name)
        while self._pending:
            self._use = Use.READ
            self._pending.popleft()()

    def _later(self, work: Callable[..., None], *arguments: Any) -> None:
        self._pending.append(functools.partial(work, *arguments))

    def _is_new(self, what: str, *values: Any) -> bool:
        key = what, *map(id, values)
        return key not in self._seen and self._seen.setdefault(key, values) is values

    def _add(self, guard: Guard) -> None:
        self.guards.setdefault(guard.place, guard)
        if self._use is not Use.COUNTED:
            self.read.add(guard.place)

    def _watch(self, kind: Kind, owner: Any, key: Any, value: Any, name: str) -> Any:
        self._add(Guard(kind, owner, key, value, name))
        return value

    def _watch_items(self, owner: list[Any] | dict[Any, Any], name: str) -> None:
        if isinstance(owner, dict):
            items = tuple(itertools.chain.from_iterable(dict.items(owner)))
        else:
            items = tuple(list.__iter__(owner))
        self._watch(Kind.ITEMS, owner, None, items, name)

    # ---- Code ----

    def _call(self, function: Any, name: str, instance: Any = _UNKNOWN, own_name: str = "") -> None:
        """Reads a function, which is a method of `instance` if that is given."""
        is_users = isinstance(function, types.FunctionType) and _authors.is_users(
            function.__globals__
        )
        if instance is not _UNKNOWN and not (is_users and function.__code__.co_argcount):
            self._escape(instance, own_name)
            instance = _UNKNOWN
        if is_users and self._is_new("call", function, instance):
            self._later(self._read, function, instance, own_name)
        elif not is_users:
            self._escape(function, name)

    def _read(self, function: types.FunctionType, instance: Any, own_name: str) -> None:
        code, name = function.__code__, function.__qualname__
        parts = code, function.__defaults__, function.__kwdefaults__
        self._watch(Kind.FUNCTION, function, None, parts, name)
        parameters = reversed(code.co_varnames[: code.co_argcount])
        for parameter, default in zip(parameters, reversed(parts[1] or ()), strict=False):
            self._escape(default, parameter)
        self._escape(parts[2], f"{name}.__kwdefaults__")
        for mention in mentions(code):
            is_loose = mention.root is Root.UNKNOWN or (
                mention.root is Root.FIRST and instance is _UNKNOWN
            )
            if is_loose:
                self._loosen(mention.steps, mention.use)
            elif mention.root is Root.FIRST:
                self._follow(instance, own_name, mention)
            elif mention.use is not Use.UNREAD:
                self._use = mention.use
                self._follow(self._variable(function, mention), mention.name, mention)

    def _variable(self, function: types.FunctionType, mention: Mention) -> Any:
        name, namespace = mention.name, function.__globals__
        if mention.root is Root.MODULE:
            package = namespace.get("__package__")
            parts = itertools.accumulate(name.split("."), "{}.{}".format)
            for module in (*parts, f"{package}.{name}".rstrip(".")):
                self._escape(_generators.loaded(module), module)
            return _UNKNOWN
        if mention.root is Root.GLOBAL:
            if name not in namespace and name in function.__builtins__:  # type: ignore[attr-defined]
                return _UNKNOWN
            return self._watch(Kind.ENTRY, namespace, name, namespace.get(name, MISSING), name)
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return self._watch(Kind.CELL, cell, None, _contents(cell), name)

    # ---- Mentions ----

    def _follow(self, value: Any, name: str, mention: Mention) -> None:
        if mention.use is Use.UNREAD:
            return
        self._use = mention.use
        for index, step in enumerate(mention.steps):
            if value is _UNKNOWN or value is MISSING:
                return self._loosen(mention.steps[index:], mention.use)
            value = (self._item if step.is_item else self._attribute)(value, name, step.key)
            name += str(step)
        if mention.use is not Use.MEASURED or _authors.is_users_class(type(value)):
            self._escape(value, name)
        elif hasattr(type(value), "__len__") and not hasattr(type(value), "__dlpack__"):
            self._watch(Kind.LENGTH, value, None, len(value), name)

    def _loosen(self, steps: tuple[Step, ...], use: Use) -> None:
        """Takes steps from a value that may be any that has escaped."""
        steps = tuple(itertools.dropwhile(lambda step: step.is_item, steps))
        self.attributes.update(step.key for step in steps if not step.is_item)
        if not steps or use is Use.UNREAD:
            return
        self.probes |= use is Use.PROBED
        mention = Mention(Root.UNKNOWN, "", steps, use)
        is_for_all = use is Use.PROBED or steps[0] == ANY_ATTRIBUTE
        key = ANY_ATTRIBUTE.key if is_for_all else steps[0].key
        self._loose[key].append(mention)
        for holder, name in self._holders[key]:
            self._later(self._follow, holder, name, mention)

    def _item(self, owner: Any, name: str, key: int | str) -> Any:
        getter = getattr(type(owner), "__getitem__", None)
        if getter is dict.__getitem__:
            value = dict.get(owner, key, MISSING)
            return self._watch(Kind.ENTRY, owner, key, value, f"{name}[{key!r}]")
        if isinstance(key, int) and getter in (list.__getitem__, tuple.__getitem__):
            if isinstance(owner, list):
                self._watch_items(owner, name)
            return owner[key] if -len(owner) <= key < len(owner) else _UNKNOWN
        is_rows = type(owner) is np.ndarray and owner.ndim and isinstance(key, int)
        if is_rows and -len(owner) <= key < len(owner):  # type: ignore[operator]
            return owner[key, ...]
        self._escape(owner, name)
        return _UNKNOWN

    def _attribute(self, owner: Any, name: str, key: str) -> Any:
        full_name = f"{name}.{key}"
        if isinstance(owner, types.ModuleType):
            return self._member_of_module(owner, full_name, key)
        if key in _METADATA and hasattr(type(owner), "__dlpack__"):
            return _UNKNOWN
        if key == ANY_ATTRIBUTE.key:
            return self._all_attributes(owner, name)
        own = {} if isinstance(owner, type) else _own_attributes(owner)
        member = next((vars(cls)[key] for cls in _classes(owner) if key in vars(cls)), MISSING)
        if not inspect.isdatadescriptor(member) and type(own) is dict:
            can_differ = member is MISSING or _authors.is_users_class(type(owner))
            if key in own or (can_differ and _own_attributes(owner) is own):
                self._watch(Kind.ATTRIBUTE, owner, key, own.get(key, MISSING), full_name)
            if key in own:
                return own[key]
        for cls in filter(_authors.is_users_class, _classes(owner)):
            self._watch(Kind.ENTRY, cls, key, vars(cls).get(key, MISSING), full_name)
            if key in vars(cls):
                break
        return self._bind(member, owner, name, key)

    def _member_of_module(self, module: types.ModuleType, name: str, key: str) -> Any:
        namespace = vars(module)
        if not _authors.is_fixed(namespace):
            return self._watch(Kind.ENTRY, namespace, key, namespace.get(key, MISSING), name)
        value = namespace.get(key) or _generators.loaded(f"{module.__name__}.{key}")
        is_random = _generators.is_generator(getattr(value, "__self__", None))
        return value if is_random or isinstance(value, types.ModuleType) else _UNKNOWN

    def _all_attributes(self, owner: Any, name: str) -> Any:
        own = _own_attributes(owner)
        if type(own) is dict:
            self._watch_items(own, f"vars({name})")
        members = [vars(cls) for cls in _classes(owner) if _authors.is_users_class(cls)]
        for key in {key for keys in (own, *members) for key in keys if key[:2] != "__"}:
            self._later(self._follow, owner, name, Mention(Root.UNKNOWN, "", (Step(key),)))
        return _UNKNOWN

    def _bind(self, member: Any, owner: Any, name: str, key: str) -> Any:
        """What taking an attribute gives, that the owner's class defines as `member`."""
        full_name = f"{name}.{key}"
        if member is MISSING:
            return self._computed_attribute(owner, name, key)
        if isinstance(member, staticmethod):
            return member.__func__
        if not hasattr(type(member), "__get__"):
            return member
        if isinstance(member, classmethod):
            self._call(member.__func__, full_name, _classes(owner)[0], _classes(owner)[0].__name__)
        elif isinstance(owner, type):
            return member
        elif isinstance(member, types.MemberDescriptorType):
            return self._watch(Kind.SLOT, owner, member, _slot(member, owner), full_name)
        elif key in getattr(type(owner), "_fields", ()) and isinstance(owner, tuple):
            return member.__get__(owner)
        elif not (isinstance(owner, _COLLECTIONS) and key in _WRITERS):
            self._call(_function_of(member), full_name, owner, name)
        return _UNKNOWN

    def _computed_attribute(self, owner: Any, name: str, key: str) -> Any:
        """One that only `__getattr__` can give. That of a library's object is asked."""
        if not hasattr(type(owner), "__getattr__"):
            return MISSING
        self._escape(owner, name)
        if not _authors.is_users_class(type(owner)):
            value = getattr(owner, key, MISSING)
            if type(value) in PLAIN:
                read = functools.partial(_described_attribute, key)
                self._add(unchanged(owner, read, f"{name}.{key}", key))
            elif value is getattr(owner, key, MISSING):
                test = lambda: getattr(owner, key, MISSING) is value  # noqa: E731
                self._watch(Kind.TEST, owner, key, test, f"{name}.{key}")
                return value
        return _UNKNOWN

    # ---- Values that escape ----

    def _escape(self, value: Any, name: str) -> None:
        if type(value) in PLAIN or isinstance(value, np.generic) or self.memory.add(value, name):
            return
        if isinstance(value, list | dict):
            self._watch_items(value, name)
        if self._is_new("escape", value):
            self._later(self._open, value, name)

    def _open(self, value: Any, name: str) -> None:
        if _generators.is_generator(value):
            self.generators[name] = value
        elif isinstance(value, types.FunctionType):
            self._open_function(value, name)
        elif isinstance(value, types.MethodType):
            self._call(value.__func__, name, value.__self__, "self")
        elif isinstance(value, types.BuiltinMethodType):
            self._attribute(value.__self__, name.rpartition(".")[0] or name, value.__name__)
        elif isinstance(value, functools.partial | functools.partialmethod):
            self._escape(value.func, name)
            self._escape((*value.args, *value.keywords.values()), f"{name}.args")
        elif _function_of(value) is not value:
            self._escape(_function_of(value), name)
        else:
            self._escape_items(value, name)
            self._escape_object(value, name, () if isinstance(value, type) else _CONSTRUCTORS)

    def _open_function(self, function: types.FunctionType, name: str) -> None:
        if _authors.is_users(function.__globals__):
            self._call(function, name)
            self._escape_object(function, name, ())
        else:
            self._escape_wrapped(map(_contents, function.__closure__ or ()), name)

    def _escape_wrapped(self, held: Iterable[Any], name: str) -> None:
        """A library's function or object may call what it holds, as frit.grad(f) does."""
        for value in held:
            if callable(value) or isinstance(value, tuple):
                self._escape(value, name)

    def _escape_items(self, value: Any, name: str) -> None:
        if isinstance(value, set | collections.deque | types.MappingProxyType):
            self._add(unchanged(value, _identities, name))
        if isinstance(value, dict | types.MappingProxyType):
            for key, item in list(dict.items(value) if isinstance(value, dict) else value.items()):
                self._escape(key, name)
                self._escape(item, f"{name}[{key!r}]")
        elif isinstance(value, (tuple, frozenset, *_COLLECTIONS)):
            for index, item in enumerate(list(value)):
                self._escape(item, f"{name}[{index}]")

    def _escape_object(self, value: Any, name: str, unused: Iterable[str]) -> None:
        """`unused` are special methods that will not be called."""
        own = _own_attributes(value)
        classes = [cls for cls in _classes(value) if _authors.is_users_class(cls)]
        if not classes and (isinstance(value, type) or not hasattr(value, "__dict__")):
            return
        if isinstance(value, _core.Dispatcher) or str(type(value).__module__).startswith("frit."):
            return self._escape_wrapped(list(own.values()), name)
        self._escape(own.get("__wrapped__"), name)
        members = [(key, member) for cls in classes for key, member in list(vars(cls).items())]
        keys = {*own, *dict(members), ANY_ATTRIBUTE.key, *(["random"] if value is np else [])}
        if isinstance(value, types.ModuleType) and not _authors.is_users(own):
            keys.remove(ANY_ATTRIBUTE.key)
        for key in keys:
            self._holders[key].append((value, name))
            for mention in self._loose.get(key, ()):
                self._later(self._follow, value, name, mention)
        skipped = _BOOKKEEPING.union(unused)
        counts = collections.Counter(key for key, _ in members)
        for key, member in members:
            # An operator calls a special method, and super() one that is overridden.
            if callable(_function_of(member)) and key not in skipped:
                if key[:2] == "__":
                    self._later(self._follow, value, name, Mention(Root.UNKNOWN, "", (Step(key),)))
                if counts[key] > 1:
                    self._escape(member, f"{name}.{key}")
        is_container = any(cls.__module__ == "collections" for cls in type(value).__mro__)
        if is_container or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
            fields = own if is_container else [field.name for field in dataclasses.fields(value)]
            for key in fields:
                self._later(self._follow, value, name, Mention(Root.UNKNOWN, "", (Step(key),)))


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _slot(descriptor: types.MemberDescriptorType, owner: Any) -> Any:
    try:
        return descriptor.__get__(owner)
    except AttributeError:
        return MISSING


def _described_attribute(key: str, owner: Any) -> str:
    return repr(getattr(owner, key, MISSING))


def _function_of(member: Any) -> Any:
    """What a class's member runs when it is taken or called."""
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member
