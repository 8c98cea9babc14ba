"""What a function's code names: variables, and the attributes and constant items that follow them.

Instructions are known only by the family that their name shows. A sequence that is not recognised
ends a mention early, as a use of the whole value, so an unknown one makes frit watch more.
"""

import dis
import enum
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple


class Root(enum.Enum):
    GLOBAL = enum.auto()
    FREE = enum.auto()
    FIRST = enum.auto()  # the first parameter, which is `self` in a method
    MODULE = enum.auto()  # of an import statement
    UNKNOWN = enum.auto()  # any other value, of which an attribute is taken


class Use(enum.Enum):
    READ = enum.auto()
    MEASURED = enum.auto()  # len(x)
    ADVANCED = enum.auto()  # next(x)
    COUNTED = enum.auto()  # read only to be replaced, as in n += 1
    WRITTEN = enum.auto()
    DISCARDED = enum.auto()  # printed, say, so that no result depends on it
    PROBED = enum.auto()  # by getattr or hasattr, so it may be absent
    SEARCHED = enum.auto()  # begins the first argument of one of those, whose second is computed


class Step(NamedTuple):
    key: Any
    is_item: bool = False

    def __str__(self) -> str:
        return f"[{self.key!r}]" if self.is_item else f".{self.key}"


class Mention(NamedTuple):
    root: Root
    name: str
    steps: tuple[Step, ...] = ()
    use: Use = Use.READ


ANY_ATTRIBUTE = Step("__dict__")
"""What code mentions that can read an attribute without naming it."""

METADATA = frozenset(["device", "dtype", "itemsize", "nbytes", "ndim", "shape", "size"])
"""The attributes of an array that do not depend on its contents."""

_ANYTHING = Mention(Root.UNKNOWN, "", (ANY_ATTRIBUTE,))


class _Instruction(NamedTuple):
    name: str
    argument: Any = None
    is_joined: bool = False  # by a jump, so that another value than the last may be on the stack
    follows_copy: bool = False


_END = _Instruction("RETURN")
_PADDING = ("EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL")
_COPIES = ("COPY", "DUP_TOP", "DUP_TOP_TWO")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_STORES = ("STORE_DEREF", "STORE_GLOBAL")
_ENDS_OF_EXPRESSIONS = ("STORE", "POP", "JUMP", "RETURN", "UNPACK", "YIELD")


def _instructions(code: CodeType) -> list[_Instruction]:
    kept = []
    is_joined = follows_copy = False
    for each in dis.get_instructions(code):
        is_joined |= each.is_jump_target
        follows_copy |= each.opname in _COPIES
        if each.opname not in _PADDING + _COPIES:
            is_subscript = each.opname == "BINARY_OP" and each.argrepr == "[]"
            name = "BINARY_SUBSCR" if is_subscript else each.opname
            kept.append(_Instruction(name, each.argval, is_joined, follows_copy))
            is_joined = follows_copy = False
    return [*kept, _END, _END]


class _Reader:
    """Reads one code object, which is a function's own or nested in it."""

    def __init__(self, code: CodeType, function: CodeType) -> None:
        self._code = _instructions(code)
        self._is_nested = code is not function
        self._free = function.co_freevars
        self._first = function.co_varnames[0] if function.co_argcount else None
        self._end_of_print = 0

    def _find(self, start: int, prefixes: tuple[str, ...]) -> int:
        while not self._code[start].name.startswith((*prefixes, "RETURN")):
            start += 1
        return start

    def _root(self, instruction: _Instruction) -> tuple[Root, str] | None:
        kind, name = instruction.name, instruction.argument
        if kind == "IMPORT_NAME":
            return Root.MODULE, name
        if "LOAD" not in kind and kind not in _STORES:
            return None
        if "GLOBAL" in kind or "NAME" in kind:
            return Root.GLOBAL, name
        if "DEREF" in kind and name in self._free:
            return Root.FREE, name
        if "DEREF" in kind or ("FAST" in kind and not self._is_nested):
            last = name[-1] if isinstance(name, tuple) else name  # of two in one instruction
            return (Root.FIRST, last) if last == self._first else None
        return None

    def _steps(self, end: int) -> tuple[tuple[Step, ...], int]:
        steps = []
        while not (first := self._code[end]).is_joined:
            second = self._code[end + 1]
            if first.name in ("LOAD_ATTR", "LOAD_METHOD"):
                steps.append(Step(first.argument))
                end += 1
            elif (
                first.name in _CONSTANTS
                and type(first.argument) in (int, str)
                and second.name == "BINARY_SUBSCR"
                and not second.is_joined
            ):
                steps.append(Step(first.argument, is_item=True))
                end += 2
            else:
                break
        return tuple(steps), end

    def _assigned_step(self, end: int) -> tuple[Step, ...] | None:
        """If the value before `end` is the `x` of `x.a = v` or `x[k] = v`: the step, if known."""
        first, second = self._code[end : end + 2]
        if first.name == "STORE_ATTR":
            return (Step(first.argument),)
        is_key = first.name.startswith("LOAD") and not isinstance(first.argument, tuple)
        if not is_key or second.name != "STORE_SUBSCR":
            return None
        is_known = first.name in _CONSTANTS and type(first.argument) in (int, str)
        return (Step(first.argument, is_item=True),) if is_known else ()

    def _is_stored_back(self, start: int, end: int, name: str, last: Any) -> bool:
        stop = self._find(end, _ENDS_OF_EXPRESSIONS)
        store = self._code[stop]
        if store.name == "STORE_SUBSCR":
            is_augmented = any(each.follows_copy for each in self._code[start + 1 : stop])
            return is_augmented or any(each.argument == name for each in self._code[end:stop])
        is_shared = store.name in ("STORE_ATTR", *_STORES)
        return is_shared and store.argument == last and not store.follows_copy

    def _probe(self, start: int) -> Mention:
        """For the call of getattr or hasattr whose arguments begin at `start`."""
        call = self._code[start : self._find(start, ("CALL",))]
        loads = [each for each in call if each.name != "LOAD_ATTR"]
        is_plain = len(loads) in (2, 3) and all(each.name.startswith("LOAD") for each in loads)
        if is_plain and loads[1].name in _CONSTANTS:
            return Mention(Root.UNKNOWN, "", (Step(loads[1].argument),), Use.PROBED)
        root = self._root(self._code[start])
        if root and root[0] is not Root.FIRST and not any("JUMP" in each.name for each in call):
            return Mention(*root, self._steps(start + 1)[0], Use.SEARCHED)
        return _ANYTHING

    def _use(self, start: int, end: int, name: str, steps: tuple[Step, ...]) -> Use:
        before, after, next_after = self._code[start - 1], *self._code[end : end + 2]
        callee = before.argument if before.name == "LOAD_GLOBAL" and "CALL" in after.name else None
        if callee == "len":
            return Use.MEASURED
        if callee == "next":
            return Use.DISCARDED if next_after.name == "POP_TOP" else Use.ADVANCED
        is_counted = self._is_stored_back(start, end, name, steps[-1].key if steps else name)
        return Use.COUNTED if is_counted else Use.READ

    def _mention(
        self, start: int, end: int, root: tuple[Root, str], steps: tuple[Step, ...]
    ) -> Mention:
        if root in ((Root.GLOBAL, "getattr"), (Root.GLOBAL, "hasattr")):
            return self._probe(end)
        if root == (Root.GLOBAL, "vars"):
            return _ANYTHING
        if root == (Root.GLOBAL, "super"):
            return Mention(Root.FIRST, self._first or "self")
        if root == (Root.GLOBAL, "print"):
            self._end_of_print = self._find(end, ("CALL",))
        if start < self._end_of_print:
            return Mention(*root, steps, Use.DISCARDED)
        if (assigned := self._assigned_step(end)) is not None:
            return Mention(*root, steps + assigned, Use.WRITTEN)
        return Mention(*root, steps, self._use(start, end, root[1], steps))

    def __iter__(self) -> Iterator[Mention]:
        start = 0
        while (instruction := self._code[start]) is not _END:
            kind, argument = instruction[:2]
            end = start + 1
            if "FAST" in kind and isinstance(argument, tuple) and argument[0] == self._first:
                yield Mention(Root.FIRST, argument[0])
            if kind == "MATCH_CLASS":
                yield _ANYTHING
            elif kind == "STORE_ATTR":
                yield Mention(Root.UNKNOWN, "", (Step(argument),), Use.WRITTEN)
            elif kind == "IMPORT_FROM" or ("LOAD" in kind and kind.endswith(("ATTR", "METHOD"))):
                steps, end = self._steps(end)
                yield self._mention(start, end, (Root.UNKNOWN, ""), (Step(argument), *steps))
            elif (root := self._root(instruction)) and kind in _STORES:
                yield Mention(*root, (), Use.WRITTEN)
            elif root:
                steps, end = self._steps(end)
                yield self._mention(start, end, root, steps)
            start = end


@functools.lru_cache(maxsize=1024)
def reads_of_local(function: CodeType, name: str) -> int:
    """How many places may read the contents of the array that a local variable holds."""
    count = 0
    for code in nested_codes(function):
        for load, after in itertools.pairwise(_instructions(code)):
            if "LOAD_FAST" in load.name or load.name == "LOAD_DEREF":
                *others, last = (
                    load.argument if isinstance(load.argument, tuple) else [load.argument]
                )
                is_metadata = after.name == "LOAD_ATTR" and after.argument in METADATA
                count += last == name and not is_metadata
                count += name in others and load.name.startswith("LOAD")
    return count


def compared_with_bools(code: CodeType) -> Iterator[Any]:
    """The variables and attributes that are followed by `is True` or `is False`."""
    instructions = _instructions(code)
    for value, other, test in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if test.name == "IS_OP" and type(other.argument) is bool:
            yield value.argument[-1] if isinstance(value.argument, tuple) else value.argument


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of all that is defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


@functools.lru_cache(maxsize=1024)
def mentions(function: CodeType) -> tuple[Mention, ...]:
    return tuple(each for code in nested_codes(function) for each in _Reader(code, function))
