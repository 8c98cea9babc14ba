"""Loops, conditionals and checkpoints: trees on this side, and lists of arrays on the other.

Each is traced once as a region of the graph. Under `disable_compile` it is plain Python instead,
for as long as its conditions can be read.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frit import _core, tree
from frit._autodiff import in_trace
from frit._base.types import NUMBERS, Array, is_array, is_inexact, kind_of
from frit._core import fail, ops
from frit._state.survey import without_host_draws

_KIND_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_NUMBER_DTYPES = (np.bool_, np.int64, np.float64, np.complex128)
_UNBOUNDED = -1


def is_number(leaf: Any) -> bool:
    """Whether it is a host number, traced or not, or any other weak value."""
    return leaf._is_weak if is_array(leaf) else type(leaf) in NUMBERS


def _own(leaf: Any) -> Any:
    """An object that a body can change in place. Only a trace has weak integers."""
    return leaf if type(leaf) in NUMBERS and _core.current_trace() is None else _core.to_array(leaf)


def flatten(who: str, what: str, values: Any) -> tuple[list[Any], tree.Structure]:
    """A copy of each leaf, and the structure."""
    leaves, structure = tree.flatten(values)
    for leaf in leaves:
        if not _core.is_operand(leaf):
            fail(TypeError, f"{who}: {what} may hold arrays and numbers, not {type(leaf).__name__}")
    return [_own(leaf) for leaf in leaves], structure


def _as_arrays(results: Any) -> Any:
    return tree.map(_core.to_array, results)


def require_functions(who: str, *functions: Any) -> None:
    for function in functions:
        if not callable(function):
            fail(TypeError, f"{who}: expected a function, not {type(function).__name__}")


def _describe(leaf: Any) -> str:
    array = _core.to_array(leaf)
    return f"{array.dtype}{list(array.shape)}"


def _kind(leaf: Any) -> int:
    return _KIND_ORDER[kind_of(leaf.dtype if is_array(leaf) else np.dtype(type(leaf)))]


def _takes_type(number: Any, model: Any) -> bool:
    return is_number(number) and _kind(number) <= _kind(model)


def _can_follow(old: Any, new: Any) -> bool:
    if getattr(old, "shape", ()) != getattr(new, "shape", ()):
        return False
    if is_number(old) or is_number(new):
        return _takes_type(old, new) or _takes_type(new, old)
    return bool(old.dtype == new.dtype)


def _weakened(x: Array) -> Array:
    return ops.as_weak(x) if is_inexact(x.dtype) else ops.as_number(x)


def _as_type_of(leaf: Any, model: Any) -> Any:
    """Converts a weak value to the model's type, if that is of no lower a kind."""
    if not _takes_type(leaf, model) or (is_number(model) and _kind(leaf) == _kind(model)):
        return leaf
    if not is_number(model):
        return ops.astype(leaf, model.dtype)
    if not is_array(leaf):
        return type(model)(leaf)
    return _weakened(ops.astype(leaf, _NUMBER_DTYPES[_kind(model)]))


class _TraceAgain(Exception):
    """A step gave another type to a weak value of the first carry."""


class _Carry:
    """What passes from step to step. A weak value stays so until a step gives it a type."""

    def __init__(self, who: str, init: Any) -> None:
        self._who = who
        self._leaves, self._structure = flatten(who, "the carry", init)

    def __len__(self) -> int:
        return len(self._leaves)

    def current(self) -> Any:
        return tree.unflatten(self._structure, map(_own, self._leaves))

    def _leaves_after_step(self, carry: Any) -> list[Any]:
        leaves, structure = flatten(self._who, "the carry", carry)
        if structure != self._structure:
            fail(
                TypeError,
                f"{self._who}: the carry is {self._structure} before a step, but after it "
                f"{structure}",
            )
        for index, (old, new) in enumerate(zip(self._leaves, leaves, strict=True)):
            if not _can_follow(old, new):
                fail(
                    TypeError,
                    f"{self._who}: leaf {index} of the carry is {_describe(old)} before a step, "
                    f"but after it {_describe(new)}",
                )
        return list(map(_as_type_of, leaves, self._leaves))

    def advance(self, carry: Any) -> None:
        """Takes the result of a step that ran in Python."""
        self._leaves = self._leaves_after_step(carry)

    def unpack(self, arrays: Sequence[Array]) -> Any:
        """The carry that the first of a region's arrays stand for."""
        pairs = zip(self._leaves, arrays, strict=False)
        leaves = [_weakened(x) if is_number(first) else x for first, x in pairs]
        return tree.unflatten(self._structure, leaves)

    def pack(self, carry: Any) -> list[Any]:
        """The arrays for the result of a traced step."""
        leaves = self._leaves_after_step(carry)
        for old, new in zip(self._leaves, leaves, strict=True):
            if is_number(old) and not (is_number(new) and _kind(new) == _kind(old)):
                raise _TraceAgain(leaves)
        return leaves

    def trace(self, loop: Callable[[list[Any]], list[Array]]) -> tuple[Any, list[Array]]:
        """Gives the last carry and the loop's other results. Types only rise, so this ends."""
        self._leaves = [_core.to_array(leaf) for leaf in self._leaves]
        while True:
            first = [
                ops.astype(leaf, _NUMBER_DTYPES[_kind(leaf)]) if is_number(leaf) else leaf
                for leaf in self._leaves
            ]
            try:
                results = loop(first)
                return self.unpack(results), results[len(self) :]
            except _TraceAgain as again:
                self._leaves = list(map(_as_type_of, self._leaves, again.args[0]))


def _condition(who: str, value: Any) -> Array:
    """A bool scalar. As in Python, any number but zero is true."""
    if not _core.is_operand(value):
        fail(TypeError, f"{who}: the condition must be a scalar, not {type(value).__name__}")
    array = _core.to_array(value)
    if array.shape:
        fail(TypeError, f"{who}: the condition must be a scalar, not {_describe(array)}")
    return array if array.dtype.kind == "b" else ops.not_equal(value, 0)


def _read(scalar: Any) -> Any:
    """Its contents, if control flow is to run in Python and they are known; otherwise None."""
    if not _core.compile_disabled():
        return None
    try:
        return _core.to_array(scalar).item()
    except _core.TracerError:
        return None


def _scan_length(xs: list[Any], length: int | None) -> int:
    if any(not getattr(x, "shape", ()) for x in xs):
        fail(ValueError, "scan: xs holds a scalar, which has no first axis to scan over")
    lengths = {x.shape[0] for x in xs} | (set() if length is None else {operator.index(length)})
    if not lengths:
        fail(ValueError, "scan: with no array in xs, the length must be given")
    if len(lengths) > 1:
        fail(ValueError, f"scan: the first axes of xs and the length differ: {sorted(lengths)}")
    return int(lengths.pop())


class _Scan:
    """One call of scan, which is either run in Python or traced."""

    def __init__(
        self, f: Callable[..., Any], init: Any, xs: Any, length: int | None, reverse: bool
    ) -> None:
        self._f = f
        self._carry = _Carry("scan", init)
        self._xs, self._x_structure = flatten("scan", "xs", xs)
        self._reverse = reverse
        self.length = _scan_length(self._xs, length)

    def _step(self, state: Any, elements: Sequence[Array]) -> tuple[Any, list[Any]]:
        result = self._f(state, tree.unflatten(self._x_structure, elements))
        if not isinstance(result, tuple | list) or len(result) != 2:
            fail(TypeError, "scan: the function must return a pair (carry, y); y may be None")
        y, self._y_structure = flatten("scan", "y", result[1])
        return result[0], y

    def run(self) -> tuple[Any, Any]:
        carry, order = self._carry, -1 if self._reverse else 1
        rows = []
        for i in range(self.length)[::order]:
            state, y = self._step(carry.current(), [_own(x[i]) for x in self._xs])
            carry.advance(state)
            rows.append(y)
        ys = [ops.stack(column, 0) for column in zip(*rows[::order], strict=True)]
        return _as_arrays(carry.current()), tree.unflatten(self._y_structure, ys)

    def trace(self) -> tuple[Any, Any]:
        carry = self._carry

        def body(arrays: list[Array]) -> list[Any]:
            state, y = self._step(carry.unpack(arrays), arrays[len(carry) :])
            return carry.pack(state) + y

        last, ys = carry.trace(
            lambda first: ops.scan(body, first, self._xs, self.length, self._reverse)
        )
        return last, tree.unflatten(self._y_structure, ys)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each `x` along the first axis of `xs`.

    Gives the last carry, and each `y` stacked at the position of its `x`. All of them are trees.
    With `xs=None`, `length` is the number of steps. `reverse` starts from the last position.
    """
    require_functions("scan", f)
    loop = functools.partial(_Scan, f, init, xs, length, bool(reverse))
    # With no step to run, only a trace can tell what ys holds.
    if _core.compile_disabled() and (plain := loop()).length > 0:
        return plain.run()
    with without_host_draws("scan", f):
        result: tuple[Any, Any] = in_trace("scan", lambda: loop().trace())
    return result


def _bound(bound: Any) -> Any:
    """An integer scalar, which is a host number if its contents are at hand."""
    array = _core.to_array(bound) if _core.is_operand(bound) else None
    if array is None or array.shape or array.dtype.kind not in "iu":
        given = type(bound).__name__ if array is None else _describe(array)
        fail(TypeError, f"fori_loop: the bounds must be integer scalars, not {given}")
    return bound if is_array(bound) and bound._is_traced else operator.index(bound)


def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Runs `carry = body_fun(i, carry)` for `i` in `range(lower, upper)`, and gives the carry.

    `i` is weakly typed, as a Python int is. A gradient needs bounds that are not traced.
    """
    require_functions("fori_loop", body_fun)
    bounds = _bound(lower), _bound(upper)
    known = [_read(bound) for bound in bounds]
    if None not in known:
        carry = _Carry("fori_loop", init_val)
        for i in range(*known):
            carry.advance(body_fun(_own(i), carry.current()))
        return _as_arrays(carry.current())

    def work() -> Any:
        carry = _Carry("fori_loop", init_val)

        def body(arrays: list[Array]) -> list[Any]:
            return carry.pack(body_fun(ops.as_number(arrays[-1]), carry.unpack(arrays)))

        return carry.trace(lambda first: ops.for_loop(body, first, *bounds))[0]

    with without_host_draws("fori_loop", body_fun):
        return in_trace("fori_loop", work)


def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    max_steps: int | None = None,
) -> Any:
    """Runs `carry = body_fun(carry)` while `cond_fun(carry)`, and gives the carry.

    Needing more than `max_steps` is a ValueError. A gradient needs that bound, and takes memory for
    so many steps, but time only for those that are taken.
    """
    require_functions("while_loop", cond_fun, body_fun)
    limit = _UNBOUNDED if max_steps is None else operator.index(max_steps)
    if max_steps is not None and limit < 0:
        fail(ValueError, f"while_loop: max_steps is negative: {limit}")

    def goes_on(state: Any) -> Array:
        return _condition("while_loop", cond_fun(state))

    def work(init: Any, steps_left: int) -> Any:
        carry = _Carry("while_loop", init)

        def body(arrays: list[Array]) -> list[Any]:
            leaves = carry.pack(body_fun(carry.unpack(arrays)))
            return [*leaves, goes_on(tree.map(_own, carry.unpack(leaves)))]

        return carry.trace(
            lambda first: ops.while_loop(body, first, goes_on(carry.current()), steps_left)
        )[0]

    if not _core.compile_disabled():
        with without_host_draws("while_loop", cond_fun, body_fun):
            return in_trace("while_loop", lambda: work(init_val, limit))
    carry = _Carry("while_loop", init_val)
    left = limit
    while running := _read(goes_on(carry.current())):
        if left == 0:
            fail(ValueError, f"while: the loop needs more than max_steps, {limit}")
        carry.advance(body_fun(carry.current()))
        left = max(left - 1, _UNBOUNDED)
    return work(carry.current(), left) if running is None else _as_arrays(carry.current())


class _Branches:
    """The two sides of a conditional. Where both give a weak value, so does the conditional."""

    def __init__(self, operands: tuple[Any, ...]) -> None:
        self._operands = operands

    def _call(self, function: Callable[..., Any]) -> tuple[list[Any], tree.Structure]:
        leaves, structure = flatten("cond", "the operands", self._operands)
        return flatten("cond", "a result", function(*tree.unflatten(structure, leaves)))

    def run(self, function: Callable[..., Any]) -> Any:
        leaves, structure = self._call(function)
        return _as_arrays(tree.unflatten(structure, leaves))

    def _trace_first(self, function: Callable[..., Any]) -> list[Any]:
        self._first, self._structure = self._call(function)
        return self._first

    def _trace_second(self, function: Callable[..., Any]) -> list[Any]:
        leaves, structure = self._call(function)
        if structure != self._structure:
            fail(
                TypeError,
                f"cond: the result is {self._structure} in the first branch, but in the second "
                f"{structure}",
            )
        pairs = list(zip(self._first, leaves, strict=True))
        self._numbers = {i for i, pair in enumerate(pairs) if all(map(is_number, pair))}
        for i in self._numbers:
            leaves[i] = ops.astype(leaves[i], _NUMBER_DTYPES[max(map(_kind, pairs[i]))])
        return leaves

    def trace(self, pred: Any, first: Callable[..., Any], second: Callable[..., Any]) -> Any:
        results = ops.cond(
            lambda _: self._trace_first(first),
            lambda _: self._trace_second(second),
            _condition("cond", pred),
        )
        for i in self._numbers:
            results[i] = _weakened(results[i])
        return tree.unflatten(self._structure, results)


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """Gives `true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Both are traced, and must give trees of the same shapes and types. Only one runs.
    """
    require_functions("cond", true_fun, false_fun)
    branches = _Branches(operands)
    taken = _read(_condition("cond", pred)) if _core.compile_disabled() else None
    if taken is None:
        return in_trace("cond", lambda: branches.trace(pred, true_fun, false_fun))
    return branches.run(true_fun if taken else false_fun)


def checkpoint(fun: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but a gradient recomputes the values inside it rather than keep them."""
    require_functions("checkpoint", fun)

    @functools.wraps(fun, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if _core.current_trace() is None or _core.compile_disabled():
            return fun(*args, **kwargs)
        structure = tree.structure(None)

        def body(_: list[Array]) -> list[Any]:
            nonlocal structure
            leaves, structure = flatten("checkpoint", "the result", fun(*args, **kwargs))
            return leaves

        leaves = ops.checkpoint(body)
        return tree.unflatten(structure, leaves)

    return wrapper
