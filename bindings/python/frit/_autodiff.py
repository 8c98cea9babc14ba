"""Derivatives. During a trace they add to its graph; otherwise they record an eager trace."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from frit import _core, tree
from frit._base.types import is_inexact
from frit._core import ops
from frit._introspection.callables import name_of


def _evaluate(trace: _core.Trace, results: Any) -> Any:
    """Replaces the traced arrays of a tree with their values."""
    leaves, layout = _core.flatten(results)
    is_traced = [isinstance(leaf, _core.ArrayBase) and leaf._is_traced for leaf in leaves]
    pairs = list(zip(leaves, is_traced, strict=True))
    values = iter(trace.evaluate([leaf for leaf, traced in pairs if traced]))
    return layout.rebuild([next(values) if traced else leaf for leaf, traced in pairs])


def in_trace(name: str, work: Callable[[], Any]) -> Any:
    """Does work that needs a graph: in the current trace, or else in one that is then evaluated."""
    if _core.current_trace() is not None:
        return work()
    with _core.Trace(name, True) as trace:
        return _evaluate(trace, work())


class _Derivatives(threading.local):
    """How many derivatives may yet be taken of what this thread is tracing, or None if none is."""

    order: int | None = None
    tangents: Sequence[Any] = ()  # of the innermost custom_jvp rule that is being traced

    @contextlib.contextmanager
    def more(self, count: int) -> Iterator[None]:
        before = self.order
        self.order = (before or 0) + count
        try:
            yield
        finally:
            self.order = before

    @contextlib.contextmanager
    def along(self, tangents: Sequence[Any]) -> Iterator[None]:
        before, self.tangents = self.tangents, tangents
        try:
            yield
        finally:
            self.tangents = before


derivatives = _Derivatives()


class _Variables:
    """The arguments to differentiate by, made distinct from every other value of the graph."""

    def __init__(self, who: str, arguments: tuple[Any, ...]) -> None:
        leaves, self._layout = _core.flatten(arguments)
        for leaf in leaves:
            if not _core.is_operand(leaf):
                raise TypeError(f"{who}: cannot differentiate by a {type(leaf).__name__}")
        self.arrays = [ops.variable(leaf) for leaf in leaves]
        for array in self.arrays:
            if not is_inexact(array.dtype):
                raise TypeError(
                    f"{who}: only floats have gradients, but an argument holds {array.dtype} of "
                    f"shape {array.shape}; convert it, or pass it in an argument of its own"
                )
        self.arguments = self.rebuild([_core.as_argument(array) for array in self.arrays])

    def rebuild(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        arguments: tuple[Any, ...] = self._layout.rebuild(leaves)
        return arguments


def _split_aux(who: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{who}: with has_aux, the function must return a pair (result, aux)")
    return result[0], result[1]


def _positions(who: str, argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = [operator.index(i) for i in (argnums if isinstance(argnums, Sequence) else [argnums])]
    for number in numbers:
        if not -count <= number < count:
            raise TypeError(
                f"{who}: argnums has {number}, but the call has {count} positional arguments"
            )
    positions = [number % count for number in numbers]
    if len(set(positions)) != len(positions):
        raise ValueError(f"{who}: argnums {argnums} names an argument twice")
    return positions


def _vary(who: str, args: list[Any], argnums: int | Sequence[int]) -> _Variables:
    """Replaces the arguments that `argnums` names with variables."""
    positions = _positions(who, argnums, len(args))
    variables = _Variables(who, tuple(args[position] for position in positions))
    for position, argument in zip(positions, variables.arguments, strict=True):
        args[position] = argument
    return variables


def _require_kind(who: str, what: str, arrays: Sequence[Any], holomorphic: bool) -> None:
    """A complex function has one complex derivative only if it is holomorphic, which the caller
    must vouch for. Otherwise the side that a basis is taken of must be real."""
    for array in arrays:
        if holomorphic and array.dtype.kind != "c":
            raise TypeError(f"{who}: holomorphic=True needs complex {what}s, not {array.dtype}")
        if not holomorphic and array.dtype.kind == "c":
            other = "jvp" if what == "argument" else "vjp"
            raise TypeError(
                f"{who}: a {array.dtype} {what} needs holomorphic=True; for a function that is "
                f"not holomorphic, use real and imaginary parts, or frit.{other}"
            )


def _scalar(result: Any) -> Any:
    if not _core.is_operand(result):
        raise TypeError(
            f"grad: the function must return a float scalar, not a {type(result).__name__}; "
            "pass has_aux=True to return more"
        )
    array = _core.to_array(result)
    if array.shape or not is_inexact(array.dtype):
        raise TypeError(
            f"grad: the function must return a float scalar, not {array.dtype} of shape "
            f"{array.shape}; sum it, or use frit.vjp"
        )
    return array


def _wraps(
    who: str, function: Callable[..., Any]
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    if not callable(function):
        raise TypeError(f"{who} takes a function, not {type(function).__name__}")
    return functools.wraps(function, updated=())


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """A function that gives `fun`'s result, a float scalar, and its gradient.

    The gradient is a tree like the argument `argnums`, or a tuple of them if that is a sequence.
    With `has_aux`, `fun` returns `(result, aux)`, and this gives `((result, aux), gradient)`.

    As in JAX, the gradient by x + iy is df/dx - i df/dy, so descent follows its conjugate. With
    `holomorphic`, the arguments and the result are complex, and it is the complex derivative.
    """

    def differentiate(args: list[Any], kwargs: dict[str, Any]) -> Any:
        variables = _vary("grad", args, argnums)
        with derivatives.more(1):
            result, aux = _split_aux("grad", fun(*args, **kwargs), has_aux)
        value = _scalar(result)
        _require_kind("grad", "result", [value], holomorphic)
        _require_kind("grad", "argument", variables.arrays if holomorphic else [], holomorphic)
        real = ops.real(value) if holomorphic else value
        gradients = variables.rebuild(ops.grad(real, variables.arrays))
        return (
            (value, aux) if has_aux else value,
            gradients if isinstance(argnums, Sequence) else gradients[0],
        )

    @_wraps("grad", fun)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return in_trace(name_of(fun), lambda: differentiate(list(args), kwargs))

    return wrapper


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """As value_and_grad, but gives the gradient alone, or with `has_aux` `(gradient, aux)`."""
    both = value_and_grad(fun, argnums, has_aux, holomorphic)

    @_wraps("grad", fun)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return wrapper


def _jacobian(
    who: str,
    fun: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    holomorphic: bool,
) -> Callable[..., Any]:
    def differentiate(args: list[Any], kwargs: dict[str, Any]) -> Any:
        variables = _vary(who, args, argnums)
        with derivatives.more(1):
            result, aux = _split_aux(who, fun(*args, **kwargs), has_aux)
        leaves, layout = _core.flatten(result)
        results = [*map(_core.to_array, leaves)]
        if holomorphic or who == "jacfwd":
            _require_kind(who, "argument", variables.arrays, holomorphic)
        if holomorphic or who == "jacrev":
            _require_kind(who, "result", results, holomorphic)
        blocks = iter(getattr(ops, who)(results, variables.arrays))
        rows = [variables.rebuild([next(blocks) for _ in variables.arrays]) for _ in leaves]
        jacobian = layout.rebuild(
            [row if isinstance(argnums, Sequence) else row[0] for row in rows]
        )
        return (jacobian, aux) if has_aux else jacobian

    @_wraps(who, fun)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return in_trace(name_of(fun), lambda: differentiate(list(args), kwargs))

    return wrapper


def jacfwd(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """A function that gives the Jacobian of `fun`, by forward mode for all its columns at once.

    That is a tree like the result, in which each leaf has become a tree like a gradient. An array
    in it has the axes of the result's leaf, and then those of the argument's. With `has_aux`, `fun`
    returns `(result, aux)`, and this gives `(jacobian, aux)`. Complex arguments need `holomorphic`.
    """
    return _jacobian("jacfwd", fun, argnums, has_aux, holomorphic)


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """As jacfwd, by reverse mode for all the rows at once: for more inputs than results."""
    return _jacobian("jacrev", fun, argnums, has_aux, holomorphic)


def hessian(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `fun`: the jacfwd of its jacrev."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


class _Forward:
    """One run of a function in the current trace, through which cotangents can be pulled back."""

    def __init__(self, fun: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> None:
        self._variables = _Variables("vjp", primals)
        with derivatives.more(2):  # the pullback may be differentiated in turn
            result, self.aux = _split_aux("vjp", fun(*self._variables.arguments), has_aux)
        leaves, self._structure = tree.flatten(result)
        self._outputs = [_core.to_array(leaf) for leaf in leaves]
        self.result = tree.unflatten(self._structure, map(_core.to_array, self._outputs))

    def pull_back(self, cotangent: Any) -> tuple[Any, ...]:
        cotangents, structure = tree.flatten(cotangent)
        if structure != self._structure:
            raise TypeError(f"vjp: the result is {self._structure}, but the cotangent {structure}")
        return self._variables.rebuild(ops.vjp(self._outputs, cotangents, self._variables.arrays))


def _eager_vjp(fun: Callable[..., Any], primals: tuple[Any, ...], has_aux: bool) -> tuple[Any, ...]:
    kept = tree.map(_core.to_array, primals)
    with _core.Trace(name_of(fun), True) as trace:
        forward = _Forward(fun, kept, has_aux)
        result, aux = _evaluate(trace, (forward.result, forward.aux))
    in_use = threading.Lock()

    def pullback(cotangent: Any) -> Any:
        if _core.current_trace() is not None:
            return _Forward(fun, kept, has_aux).pull_back(cotangent)
        with in_use, trace:
            return _evaluate(trace, forward.pull_back(cotangent))

    return result, pullback, aux


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Gives `fun(*primals)` and its pullback, and with `has_aux` the function's `aux` as well.

    The pullback takes a cotangent like the result, and gives a tuple with one for each primal.
    """
    if _core.current_trace() is None:
        parts = _eager_vjp(fun, primals, has_aux)
    else:
        forward = _Forward(fun, primals, has_aux)
        parts = forward.result, forward.pull_back, forward.aux
    return parts if has_aux else parts[:2]


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Gives `fun(*primals)`, and the rate at which it changes as they move along `tangents`.

    With `has_aux`, `fun` returns `(result, aux)`, and `aux` comes third.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: the primals and tangents must be tuples, with an entry an argument")
    structure, given = tree.structure(tuple(primals)), tree.structure(tuple(tangents))
    if given != structure:
        raise TypeError(f"jvp: the primals are {structure}, but the tangents {given}")
    in_order = tree.unflatten(structure, tree.leaves(tuple(tangents)))  # of the primals' keys

    def work() -> tuple[Any, ...]:
        variables = _Variables("jvp", tuple(primals))
        with derivatives.more(1):
            result, aux = _split_aux("jvp", fun(*variables.arguments), has_aux)
        leaves, layout = _core.flatten(result)
        outputs = [_core.to_array(leaf) for leaf in leaves]
        changes = ops.jvp(variables.arrays, _core.flatten(in_order)[0], outputs)
        return layout.rebuild(outputs), layout.rebuild(changes), aux

    parts: tuple[Any, ...] = in_trace(name_of(fun), work)
    return parts if has_aux else parts[:2]


def stop_gradient(x: Any) -> Any:
    """The same array, or tree of arrays, which derivatives take as a constant."""
    return tree.map(_core.to_array if _core.current_trace() is None else ops.stop_gradient, x)
