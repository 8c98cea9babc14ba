"""NumPy's assignment and views, on contents that never change.

Assigning gives an array object new contents. A view remembers its base and the steps that lead
from it. An assignment to a view is taken back along them, and every other view of that base is
then taken again. Where that cannot give what NumPy would, the assignment is refused.

Outside a trace, an assignment to a part that positions and slices pick is written straight into the
base, which copies its memory first if anything else holds that. Views elsewhere are left alone.
The extension does the commonest of these itself, and tells of its views only when asked.

Like NumPy, this tells scalars from arrays of rank 0. Only the latter have an `_alias`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

from frit import _core
from frit._base.types import Array
from frit._semantics.boxes import Box, BoxIndex, as_ranges, may_overlap, narrowed

_ARGUMENT = "is an argument of a compiled or differentiated function, or a view of one"
_CAPTURED = (
    "was made outside the function, loop or branch that is being traced, or is a view of such an"
    " array"
)
_BORROWED = "borrows its memory"
_LAYOUT = (
    "may share memory with another array that is still in use: in NumPy that depends on the"
    " layout, as after a reshape"
)


class Step(NamedTuple):
    """How a view comes from the one before it."""

    take: Callable[[Array], Array]
    put: Callable[[Array, Array], Array] | None  # (whole, part) to a new whole; None if read-only
    key: tuple[Any, ...] | None = None  # if it is indexing
    keeps_order: bool = False


class Family:
    """The living arrays that could share memory in NumPy."""

    __slots__ = ("index", "is_written", "members", "refusal")

    def __init__(self, refusal: str | None) -> None:
        self.members: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self.refusal = refusal
        self.index: BoxIndex | None = None  # of the members, once an assignment has needed it
        # If so, new views are copies. One that shared memory would make each write copy the base.
        self.is_written = False


class Alias(NamedTuple):
    family: Family | None  # None until there is a second member or a refusal
    base: Array | None = None  # None for the base itself
    path: tuple[Any, Step] | None = None  # the path of the view before it, and the last step
    is_row_major: bool = False  # whether NumPy's array is sure to be


_ROW_MAJOR = Alias(None, is_row_major=True)
_ANY_LAYOUT = Alias(None)


def _join(x: Array, alias: Alias) -> Array:
    x._alias = alias
    family = alias.family
    if family is not None:
        family.members[id(x)] = x
        if family.is_written:
            x._detach()
        if family.index is not None:
            family.index.add(x, _box_of(x))
            if family.index.additions > 2 * len(family.members):  # most of them have died
                family.index = None
    return x


def new_array(x: Array, *, row_major: bool) -> Array:
    """Marks a new result as one that NumPy never gives as a scalar."""
    return _join(x, _ROW_MAJOR if row_major else _ANY_LAYOUT)


def borrowed(x: Array) -> Array:
    """Marks a new array whose memory another library can see, but would not see change."""
    return _join(x, Alias(Family(_BORROWED)))


def is_borrowed(x: Array) -> bool:
    return bool(x._alias and x._alias.family and x._alias.family.refusal == _BORROWED)


def is_scalar(x: Array) -> bool:
    return x.ndim == 0 and x._alias is None


def is_row_major(x: Array) -> bool:
    alias = x._alias or _ANY_LAYOUT
    return alias.is_row_major or (alias.family is None and x.ndim < 2)


def _with_family(x: Array) -> tuple[Alias, Family]:
    alias = x._alias or _ANY_LAYOUT
    family = alias.family
    if family is None:
        family = Family(_ARGUMENT if x._is_argument else None)
        alias = Alias(family, is_row_major=is_row_major(x))
        _join(x, alias)
    return alias, family


def possible_view(x: Array, result: Array) -> Array:
    """Marks a result that NumPy gives as a view of `x` or as a copy, depending on the layout."""
    if is_scalar(x):
        return result
    family = Family(_CAPTURED) if x._is_captured else _with_family(x)[1]
    return _join(result, Alias(family))


def view(
    x: Array,
    take: Callable[[Array], Array],
    put: Callable[[Array, Array], Array] | None,
    *,
    keeps_order: bool = False,
    key: tuple[Any, ...] | None = None,
) -> Array:
    """`take(x)`, as a view of `x`."""
    if is_scalar(x) or x._is_captured:
        return possible_view(x, take(x))
    result, step = take(x), Step(take, put, key, keeps_order)
    return result if x._defer_view(result, step) else mark_view(x, step, result)


def mark_view(x: Array, step: Step, result: Array) -> Array:
    """Marks `result`, which the step took from `x`, as a view of it."""
    alias, family = _with_family(x)
    base = x if alias.base is None else alias.base
    path = (alias.path, step)
    return _join(result, Alias(family, base, path, step.keeps_order and alias.is_row_major))


def _base_of(x: Array) -> Array:
    return x if x._alias is None or x._alias.base is None else x._alias.base


def _steps_of(x: Array) -> list[Step]:
    steps = []
    path = x._alias.path if x._alias else None
    while path is not None:
        path, step = path
        steps.append(step)
    return steps[::-1]


def _box_of(x: Array) -> Box | None:
    box: Box | None = tuple(map(range, _base_of(x).shape))
    for step in _steps_of(x):
        box = narrowed(box, step.key)
    return box


def _taken_from(base: Array, steps: list[Step]) -> list[Array]:
    """The base, and the contents after each step."""
    stages = [base]
    for step in steps:
        stages.append(step.take(stages[-1]))
    return stages


def _refuse(x: Array, reason: str) -> NoReturn:
    _core.fail(
        ValueError,
        f"cannot change this {x.dtype}{list(x.shape)} in place, as it {reason}. Change a .copy(),"
        " or write x = x + y or x = x.at[i].set(v)",
    )


def _whole_family(x: Array) -> Family | None:
    """The family, with its pending views. One that is only `x` is dissolved, so that the extension
    can make the next assignment by itself."""
    _base_of(x)._make_views_known()
    alias = x._alias
    if alias is None or alias.family is None:
        return None
    if len(alias.family.members) == 1 and not alias.family.refusal:
        new_array(x, row_major=alias.is_row_major)
        return None
    return alias.family


def _writable_relatives(x: Array) -> list[Array]:
    """`x` and the arrays that change with it."""
    family = _whole_family(x)
    if x._is_argument or x._is_captured:
        _refuse(x, _ARGUMENT if x._is_argument else _CAPTURED)
    if family is None:
        return [x]
    if family.refusal:
        _refuse(x, family.refusal)
    members = [member for member in family.members.values() if not member._is_donated]
    if any(_base_of(member) is not _base_of(x) for member in members):
        _refuse(x, _LAYOUT)
    return members


def _relatives_near(family: Family | None, box: Box) -> list[Array]:
    if family is None:
        return []
    if family.index is None:
        family.index = BoxIndex()
        for member in family.members.values():
            family.index.add(member, _box_of(member))
    return [member for member in family.index.near(box) if not member._is_donated]


def may_write(x: Array) -> bool:
    """Whether write_part is worth trying."""
    family = x._alias.family if x._alias else None
    refused = x._is_argument or x._is_captured or (family is not None and family.refusal)
    return not (x._is_traced or refused)


def write_part(x: Array, key: tuple[Any, ...], contents: Array) -> bool:
    """Stores `contents`, which are like `x[key]`, at the cost of that part; or else gives False."""
    base = _base_of(x)
    box = narrowed(_box_of(x), key)
    if box is None:
        return False
    twins = []
    family = _whole_family(x)
    for relative in _relatives_near(family, box):
        if _base_of(relative) is not base:
            return False
        if relative is base:
            continue
        its_box = _box_of(relative)
        if its_box == box:
            twins.append(relative)
        elif may_overlap(its_box, box):
            return False
    if not base._write([(side.start, side.step, len(side)) for side in as_ranges(box)], contents):
        return False
    if family is not None:
        family.is_written = True
    for twin in twins:
        twin._rebind(contents)
    return True


def assign(x: Array, contents: Array) -> None:
    """Changes `x` in place to `contents`, of its shape and type. A failure changes nothing."""
    if _base_of(x) is not x and may_write(x) and write_part(x, (), contents):
        return
    relatives = _writable_relatives(x)
    steps = _steps_of(x)
    whole = contents
    for step, before in reversed(
        list(zip(steps, _taken_from(_base_of(x), steps[:-1]), strict=False))
    ):
        if step.put is None:
            _refuse(x, "is a read-only view")
        whole = step.put(before, whole)
    renewed = [contents if y is x else _taken_from(whole, _steps_of(y))[-1] for y in relatives]
    for relative, new in zip(relatives, renewed, strict=True):
        relative._rebind(new)
