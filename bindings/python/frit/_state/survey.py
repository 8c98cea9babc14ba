"""Finding the host state that a traced function reads.

This follows each mention in the function's code through the objects that are there now, and guards
every place on the way. The user's functions that it comes to are read in turn, each just before it
first runs. A value at the end of a mention *escapes*: it may go anywhere, so a container's items
all escape too, and an object is asked for each attribute that the code takes of an unknown value.
"""

import builtins
import collections
import contextlib
import contextvars
import functools
import inspect
import itertools
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from frit import _core
from frit._introspection import authors
from frit._introspection.containers import static_key
from frit._introspection.objects import Identity
from frit._state.captures import Memory
from frit._state.entries import Entries
from frit._state.generators import Generators, is_generator, loaded
from frit._state.guards import MISSING, PLAIN, Guard, Kind, unchanged
from frit._state.mentions import (
    ANY_ATTRIBUTE,
    METADATA,
    Mention,
    Root,
    Step,
    Use,
    mentions,
    nested_codes,
)
from frit._state.reflection import (
    asked,
    cell_contents,
    classes_of,
    function_of,
    own_attributes,
    slot_contents,
    unnamed_attributes,
)

_UNKNOWN = object()  # what a step gives if only running code would tell
_is_running = contextvars.ContextVar("is_running", default=False)

_COLLECTIONS = (list, dict, set, collections.deque)
_WRITERS = frozenset(["add", "append", "appendleft", "clear", "extend", "insert", "update"])
_CONSTRUCTORS = frozenset(["__init__", "__new__", "__post_init__"])
_BOOKKEEPING = frozenset([
    "__annotate__", "__annotate_func__", "__del__", "__eq__", "__getstate__", "__hash__",
    "__init_subclass__", "__reduce__", "__replace__", "__repr__", "__setstate__", "__str__",
])  # fmt: skip


def _identities(collection: Any) -> list[Any]:
    items = collection.items() if isinstance(collection, Mapping) else zip(collection)
    return [_identity(part) for item in items for part in item]


def _identity(value: Any) -> Any:
    return static_key(value) if type(value) in PLAIN else Identity(value)


def _items_guard(owner: list[Any] | dict[Any, Any], name: str) -> Guard:
    if isinstance(owner, dict):
        items = tuple(itertools.chain.from_iterable(dict.items(owner)))
    else:
        items = tuple(list.__iter__(owner))
    return Guard(Kind.ITEMS, owner, None, items, name)


def _is_users(function: Any) -> bool:
    return isinstance(function, types.FunctionType) and authors.is_users(function.__globals__)


class Survey:
    """`roots` are the function and the values that it is given as they are, by name. `classes` are
    those of the arguments that it is given copies of."""

    def __init__(
        self, roots: Iterable[tuple[str, Any]], classes: Iterable[type], entries: Entries
    ) -> None:
        self.guards: dict[Hashable, Guard] = {}
        self.read: set[Hashable] = set()
        """The places whose values may decide a result, as that of a mere counter does not."""
        self.written: dict[Hashable, Guard] = {}
        """What places held before the function could assign to them, in case it reads them too."""
        # A cycle would keep the copies of large arrays until the next collection.
        self.memory = Memory(functools.partial(Survey._add, weakref.proxy(self)))
        self.generators = Generators()
        self.attributes: set[str] = set()
        """All that the code takes of unknown values."""
        self.probes = False
        self.codes: dict[int, types.CodeType] = {}
        """Those that have been read, by id."""

        self._entries = entries
        self._use = Use.READ
        self._pending: collections.deque[Callable[[], None]] = collections.deque()
        self._seen: dict[Hashable, Any] = {}  # keeps alive whatever has its id in a key
        self._loose: dict[str, list[Mention]] = collections.defaultdict(list)
        self._holders: dict[str, list[tuple[Any, str]]] = collections.defaultdict(list)

        for cls in classes:
            self._escape_object(cls, cls.__name__, _CONSTRUCTORS)
        for name, root in roots:
            self._escape(root, name)
        self._finish()

    @contextlib.contextmanager
    def running(self, name: str) -> Iterator[None]:
        """Goes on with the survey while the function runs, and fails if that draws on the host."""
        token = _is_running.set(True)
        try:
            with self.generators.unused(name), self._entries.heard(self._hear):
                yield
        finally:
            _is_running.reset(token)

    def _hear(self, frame: types.FrameType) -> bool:
        """Reads a function that no mention led to, as a library's registry may hold one. Its frame
        shows what its closure holds, but not the cells."""
        code = frame.f_code
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        if id(code) not in self.codes and is_function and authors.is_users(frame.f_globals):
            values = dict(frame.f_locals) if code.co_freevars else {}
            cells = tuple(types.CellType(values.get(name)) for name in code.co_freevars)
            self._call(types.FunctionType(code, frame.f_globals, closure=cells), code.co_name)
            self._finish()
        return self.generators.hear(frame)

    def check(self) -> _core.Check:
        """The guards, but for those on attributes of an object whose whole dict has one."""
        return _core.Check([
            guard
            for guard in self.guards.values()
            if guard.kind is not Kind.ATTRIBUTE
            or (Kind.ITEMS, id(own_attributes(guard.owner)), None) not in self.guards
        ])  # fmt: skip

    def _finish(self, *work: Callable[[], None]) -> None:
        self._pending += work
        while self._pending:
            self._use = Use.READ
            self._pending.popleft()()

    def _defers(self, function: Any, work: Callable[..., None], *arguments: Any) -> bool:
        """Puts work off until the function runs, if it has not yet."""
        resume = functools.partial(self._finish, functools.partial(work, *arguments))
        return self._entries.defers(function.__code__, resume)

    def _later(self, work: Callable[..., None], *arguments: Any) -> None:
        self._pending.append(functools.partial(work, *arguments))

    def _is_new(self, what: str, *values: Any) -> bool:
        key = what, *map(id, values)
        return key not in self._seen and self._seen.setdefault(key, values) is values

    def _add(self, guard: Guard) -> None:
        if self._use is Use.WRITTEN:
            self.written.setdefault(guard.place, guard)
            return
        self.guards.setdefault(guard.place, self.written.get(guard.place, guard))
        if self._use is not Use.COUNTED:
            self.read.add(guard.place)

    def _watch(self, kind: Kind, owner: Any, key: Any, value: Any, name: str) -> Any:
        self._add(Guard(kind, owner, key, value, name))
        return value

    def _watch_items(self, owner: list[Any] | dict[Any, Any], name: str) -> None:
        self._add(_items_guard(owner, name))

    # ---- Code ----

    def _call(self, function: Any, name: str, instance: Any = _UNKNOWN, own_name: str = "") -> None:
        """Reads a function, which is a method of `instance` if that is given."""
        is_users = _is_users(function)
        if instance is not _UNKNOWN and not (is_users and function.__code__.co_argcount):
            self._escape(instance, own_name)
            instance = _UNKNOWN
        work = self._read, function, instance, own_name
        if not is_users:
            self._escape(function, name)
        elif self._is_new("call", function, instance) and not self._defers(function, *work):
            self._later(*work)

    def _read(self, function: types.FunctionType, instance: Any, own_name: str) -> None:
        code, name = function.__code__, function.__qualname__
        self.codes.update((id(each), each) for each in nested_codes(code))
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
            elif mention.use is Use.SEARCHED:
                self._search(self._variable(function, mention), mention)
            elif mention.use is not Use.DISCARDED:
                self._use = mention.use
                self._follow(self._variable(function, mention), mention.name, mention)

    def _variable(self, function: types.FunctionType, mention: Mention) -> Any:
        name, namespace = mention.name, function.__globals__
        if mention.root is Root.MODULE:
            package = namespace.get("__package__")
            parts = itertools.accumulate(name.split("."), "{}.{}".format)
            for module in (*parts, f"{package}.{name}".rstrip(".")):
                self._escape(loaded(module), module)
            return _UNKNOWN
        if mention.root is Root.GLOBAL:
            if name not in namespace and hasattr(builtins, name):
                return _UNKNOWN
            return self._watch(Kind.ENTRY, namespace, name, namespace.get(name, MISSING), name)
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(name)]
        return self._watch(Kind.CELL, cell, None, cell_contents(cell), name)

    # ---- Mentions ----

    def _follow(self, value: Any, name: str, mention: Mention) -> None:
        if mention.use is Use.DISCARDED:
            return
        self._use = mention.use
        for index, step in enumerate(mention.steps):
            if value is _UNKNOWN or value is MISSING:
                return self._loosen(mention.steps[index:], mention.use)
            value = (self._item if step.is_item else self._attribute)(value, name, step.key)
            name += str(step)
        if mention.use is Use.WRITTEN:
            return
        if mention.use is Use.ADVANCED and isinstance(value, Iterator):
            self._watch(Kind.TEST, value, None, lambda: False, name)
        elif mention.use is not Use.MEASURED or authors.is_users_class(type(value)):
            self._escape(value, name)
        elif not hasattr(type(value), "__dlpack__"):
            with contextlib.suppress(TypeError):  # in a branch that is not taken
                self._watch(Kind.LENGTH, value, None, len(value), name)

    def _take_later(self, owner: Any, name: str, key: str) -> None:
        self._later(self._follow, owner, name, Mention(Root.UNKNOWN, "", (Step(key),)))

    def _search(self, value: Any, mention: Mention) -> None:
        """getattr(np, name) reads nothing of the user's. Any other might read anything."""
        for step in mention.steps:
            value = vars(value).get(step.key) if isinstance(value, types.ModuleType) else None
        if not isinstance(value, types.ModuleType) or authors.is_users(vars(value)):
            self._loosen((ANY_ATTRIBUTE,), Use.READ)

    def _loosen(self, steps: tuple[Step, ...], use: Use) -> None:
        """Takes steps from a value that may be any that has escaped."""
        steps = tuple(itertools.dropwhile(lambda step: step.is_item, steps))
        if use is not Use.WRITTEN or len(steps) > 1:
            self.attributes.update(step.key for step in steps if not step.is_item)
        if not steps or use is Use.DISCARDED:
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
        if type(owner) in weakref.ProxyTypes:
            return self._computed_attribute(owner, name, key)
        if key == ANY_ATTRIBUTE.key:
            return self._all_attributes(owner, name)
        if isinstance(owner, types.ModuleType):
            return self._member_of_module(owner, full_name, key)
        if key in METADATA and hasattr(type(owner), "__dlpack__"):
            return _UNKNOWN
        own = {} if isinstance(owner, type) else own_attributes(owner)
        member = next((vars(cls)[key] for cls in classes_of(owner) if key in vars(cls)), MISSING)
        is_method = key not in own and _is_users(function_of(member))
        if is_method and self._defers(function_of(member), self._method, owner, name, key):
            return _UNKNOWN
        if not inspect.isdatadescriptor(member) and type(own) is dict:
            can_differ = member is MISSING or authors.is_users_class(type(owner))
            if key in own or (can_differ and own_attributes(owner) is own):
                self._watch(Kind.ATTRIBUTE, owner, key, own.get(key, MISSING), full_name)
            if key in own:
                return own[key]
        for cls in filter(authors.is_users_class, classes_of(owner)):
            self._watch(Kind.ENTRY, cls, key, vars(cls).get(key, MISSING), full_name)
            if key in vars(cls):
                break
        return self._bind(member, owner, name, key)

    def _method(self, owner: Any, name: str, key: str) -> None:
        self._escape(self._attribute(owner, name, key), f"{name}.{key}")

    def _member_of_module(self, module: types.ModuleType, name: str, key: str) -> Any:
        namespace = vars(module)
        if not authors.is_fixed(namespace):
            return self._watch(Kind.ENTRY, namespace, key, namespace.get(key, MISSING), name)
        value = namespace.get(key, loaded(f"{module.__name__}.{key}"))
        is_random = is_generator(getattr(value, "__self__", None))
        return value if is_random or isinstance(value, types.ModuleType) else _UNKNOWN

    def _all_attributes(self, owner: Any, name: str) -> Any:
        own = own_attributes(owner)
        if type(own) is dict:
            self._watch_items(own, f"vars({name})")
        members = [vars(cls) for cls in classes_of(owner) if authors.is_users_class(cls)]
        for key in set(itertools.chain(own, *members)):
            if not key.startswith(("__", "_abc_")):
                self._take_later(owner, name, key)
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
            self._call(
                member.__func__, full_name, classes_of(owner)[0], classes_of(owner)[0].__name__
            )
        elif isinstance(owner, type):
            return member
        elif isinstance(member, types.MemberDescriptorType):
            return self._watch(Kind.SLOT, owner, member, slot_contents(member, owner), full_name)
        elif key in getattr(type(owner), "_fields", ()) and isinstance(owner, tuple):
            return member.__get__(owner)
        elif isinstance(owner, _COLLECTIONS) and key in _WRITERS and not _is_users(member):
            if isinstance(owner, list):
                guard = _items_guard(owner, name)
                self.written.setdefault(guard.place, guard)
        else:
            self._call(function_of(member), full_name, owner, name)
        return _UNKNOWN

    def _computed_attribute(self, owner: Any, name: str, key: str) -> Any:
        """One that only `__getattr__` or the like can give. A library's object is asked for it."""
        if hasattr(type(owner), "__getattr__"):
            self._escape(owner, name)
        if authors.is_users_class(type(owner)) and not isinstance(owner, threading.local):
            return _UNKNOWN
        value = asked(owner, key)
        is_steady = type(value) in PLAIN or value is asked(owner, key)
        if value is MISSING or not is_steady:
            return _UNKNOWN
        self._add(unchanged(owner, lambda x: _identity(asked(x, key)), f"{name}.{key}", key))
        return value

    # ---- Values that escape ----

    def _escape(self, value: Any, name: str) -> None:
        if type(value) in PLAIN or type(value) in weakref.ProxyTypes:
            return
        if isinstance(value, np.generic) or self.memory.add(value, name):
            return
        if isinstance(value, list | dict):
            self._watch_items(value, name)
        if self._is_new("escape", value):
            self._later(self._open, value, name)

    def _open(self, value: Any, name: str) -> None:
        if is_generator(value):
            self.generators.add(value, name)
        elif isinstance(value, types.FunctionType):
            self._open_function(value, name)
        elif isinstance(value, types.MethodType):
            self._call(value.__func__, name, value.__self__, "self")
        elif isinstance(value, types.BuiltinMethodType):
            self._attribute(value.__self__, name.rpartition(".")[0] or name, value.__name__)
        elif isinstance(value, functools.partial | functools.partialmethod):
            self._escape(value.func, name)
            self._escape((*value.args, *value.keywords.values()), f"{name}.args")
        elif isinstance(value, weakref.ref):
            self._escape(value(), name)
        elif isinstance(value, contextvars.ContextVar):
            self._add(unchanged(value, lambda variable: _identity(variable.get(None)), name))
            self._escape(value.get(None), name)
        elif function_of(value) is not value:
            self._escape(function_of(value), name)
        else:
            self._escape_items(value, name)
            self._escape_object(value, name, () if isinstance(value, type) else _CONSTRUCTORS)

    def _open_function(self, function: types.FunctionType, name: str) -> None:
        if _is_users(function):
            self._call(function, name)
            if any(key[:2] != "__" for key in vars(function)):
                self._escape_object(function, name, ())
        else:
            self._escape_wrapped(map(cell_contents, function.__closure__ or ()), name)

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
        own = own_attributes(value)
        classes = [cls for cls in classes_of(value) if authors.is_users_class(cls)]
        if not classes and (isinstance(value, type) or not hasattr(value, "__dict__")):
            return
        if isinstance(value, _core.Dispatcher) or str(type(value).__module__).startswith("frit."):
            return self._escape_wrapped(list(own.values()), name)
        self._escape(own.get("__wrapped__"), name)
        members = [(key, member) for cls in classes for key, member in list(vars(cls).items())]
        keys = {*own, *dict(members), ANY_ATTRIBUTE.key, *(["random"] if value is np else [])}
        if isinstance(value, types.ModuleType) and not authors.is_users(own):
            keys.remove(ANY_ATTRIBUTE.key)
        for key in keys:
            self._holders[key].append((value, name))
            for mention in self._loose.get(key, ()):
                self._later(self._follow, value, name, mention)
        skipped = _BOOKKEEPING.union(unused)
        counts = collections.Counter(key for key, _ in members)
        for key, member in members:
            # An operator calls a special method, and super() one that is overridden.
            if callable(function_of(member)) and key not in skipped:
                if key[:2] == "__":
                    self._take_later(value, name, key)
                if counts[key] > 1:
                    self._escape(member, f"{name}.{key}")
        for key in unnamed_attributes(value, is_users=bool(classes)):
            self._take_later(value, name, key)


def without_host_draws(name: str, *functions: Any) -> contextlib.AbstractContextManager[None]:
    """For tracing functions once, to stand for many steps or lanes."""
    if _is_running.get():
        return contextlib.nullcontext()
    return Survey([(name, function) for function in functions], (), Entries(True)).running(name)
