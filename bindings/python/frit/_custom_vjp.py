"""Functions with a gradient of their own.

A rule is traced when its function is called, and may call that function again. What ends the
recursion is the order of the derivatives in progress: each level of rules uses up one.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from frit import _core, tree
from frit._autodiff import derivatives
from frit._base.types import Array
from frit._core import fail, ops
from frit._introspection.callables import name_of


def _flatten(what: str, values: Any, advice: str = "") -> tuple[list[Any], tree.Structure]:
    leaves, structure = tree.flatten(values)
    for leaf in leaves:
        if not _core.is_operand(leaf):
            kind = type(leaf).__name__
            fail(TypeError, f"custom_vjp: {what} may hold arrays and numbers, not {kind}{advice}")
    return leaves, structure


class _Call:
    """One traced call: `forward` on all the arguments, and `backward` on the others first."""

    def __init__(self, args: Sequence[Any], nondiff: Sequence[int]) -> None:
        self._others = {position: args[position] for position in nondiff}
        self._primals = tuple(arg for i, arg in enumerate(args) if i not in self._others)

    def _run_forward(self, forward: Callable[..., Any], primals: tuple[Any, ...]) -> list[Any]:
        args = list(primals)
        for position, other in self._others.items():
            args.insert(position, other)
        pair = forward(*args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            fail(TypeError, "custom_vjp: fwd must return a pair (result, residuals)")
        leaves, self._result_structure = _flatten("the result", pair[0])
        self._residuals = pair[1]
        return leaves

    def _run_backward(self, backward: Callable[..., Any], cotangents: list[Array]) -> list[Any]:
        cotangent = tree.unflatten(self._result_structure, cotangents)
        gradients = backward(*self._others.values(), self._residuals, cotangent)
        if isinstance(gradients, list):
            gradients = tuple(gradients)
        pairs: list[tuple[Any, Any]] = []
        try:
            if not isinstance(gradients, tuple):
                raise ValueError
            tree.map(
                lambda *p: pairs.append(p), gradients, self._primals, is_leaf=lambda g: g is None
            )
            if any(g is not None and not _core.is_operand(primal) for g, primal in pairs):
                raise ValueError
        except ValueError:
            fail(
                TypeError,
                f"custom_vjp: bwd must return a tuple like the arguments, "
                f"{tree.structure(self._primals)}, but gave {tree.structure(gradients)}",
            )
        _flatten("a gradient", gradients)
        return [gradient for gradient, primal in pairs for _ in tree.leaves(primal)]

    def trace(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
        advice = "; name such an argument in nondiff_argnums"
        leaves, structure = _flatten("an argument", self._primals, advice)

        def run_forward(arrays: list[Array]) -> list[Any]:
            primals = tree.unflatten(structure, map(_core.as_argument, arrays))
            return self._run_forward(forward, primals)

        results = ops.custom_vjp(
            run_forward, functools.partial(self._run_backward, backward), leaves
        )
        return tree.unflatten(self._result_structure, results)

    def refuse(self, *_: Any) -> tuple[None, ...]:
        """The backward function for a derivative of a higher order than any that was foreseen."""
        ops.require(
            False,
            "custom_vjp: a pullback was differentiated more than once after its vjp had returned, "
            "or a graph from a file more than twice; call vjp inside the function that is "
            "differentiated",
        )
        return (None,) * len(self._primals)


class custom_vjp:
    """Gives a function a gradient of your own, which `defvjp` defines. It is also a decorator.

    The arguments in `nondiff_argnums` may be any objects, and have no gradient.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"custom_vjp takes a function, not {type(fun).__name__}")
        functools.update_wrapper(self, fun, updated=())
        self._fun = fun
        self._nondiff = sorted({operator.index(number) for number in nondiff_argnums})
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and runs in place of the function under a
        derivative. `bwd(*nondiff_args, residuals, cotangent)` gives a tuple with the gradient of
        each other argument, or None for zeros.
        """
        if not callable(fwd) or not callable(bwd):
            raise TypeError("defvjp takes two functions")
        self._rule = fwd, bwd

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            signature = inspect.signature(self._fun, follow_wrapped=True)
        except ValueError:  # it is built in
            if not kwargs:
                return args
            raise
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if named := sorted(bound.kwargs.keys() & kwargs.keys()):
            fail(TypeError, f"custom_vjp: the arguments {named} have no position")
        return bound.args

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._rule is None:
            fail(AttributeError, f"custom_vjp: {name_of(self._fun)} has no rule; call defvjp")
        args = self._positional(args, kwargs)
        if not all(0 <= position < len(args) for position in self._nondiff):
            fail(
                TypeError,
                f"custom_vjp: nondiff_argnums is {self._nondiff}, but the call has {len(args)} "
                "arguments",
            )
        if _core.current_trace() is None or derivatives.order is None:
            return self._fun(*args)
        call = _Call(args, self._nondiff)
        if derivatives.order == 0:
            return call.trace(lambda *args: (self._fun(*args), None), call.refuse)
        with derivatives.more(-1):
            return call.trace(*self._rule)
