"""Functions with a gradient of their own, and what those with any rule of their own share.

A rule is traced when its function is called, and may call that function again. What ends the
recursion is the order of the derivatives in progress: each level of rules uses up one.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from frit import _core, tree
from frit._autodiff import derivatives
from frit._base.types import Array
from frit._core import fail, ops
from frit._introspection.callables import name_of


def flatten_operands(
    who: str, what: str, values: Any, advice: str = ""
) -> tuple[list[Any], tree.Structure]:
    leaves, structure = tree.flatten(values)
    for leaf in leaves:
        if not _core.is_operand(leaf):
            kind = type(leaf).__name__
            fail(TypeError, f"{who}: {what} may hold arrays and numbers, not {kind}{advice}")
    return leaves, structure


class Call:
    """One traced call, whose arguments are the primals and the others, which have no derivative."""

    def __init__(self, who: str, args: Sequence[Any], nondiff: Sequence[int]) -> None:
        self._who = who
        self.others = {position: args[position] for position in nondiff}
        self._primals = tuple(arg for i, arg in enumerate(args) if i not in self.others)
        advice = "; name such an argument in nondiff_argnums"
        self.leaves, self._structure = flatten_operands(who, "an argument", self._primals, advice)

    def like_primals(self, arrays: list[Array]) -> tuple[Any, ...]:
        primals: tuple[Any, ...] = tree.unflatten(self._structure, map(_core.as_argument, arrays))
        return primals

    def _run_forward(self, forward: Callable[..., Any], arrays: list[Array]) -> list[Any]:
        args = list(self.like_primals(arrays))
        for position, other in self.others.items():
            args.insert(position, other)
        pair = forward(*args)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            fail(TypeError, "custom_vjp: fwd must return a pair (result, residuals)")
        leaves, self._result_structure = flatten_operands(self._who, "the result", pair[0])
        self._residuals = pair[1]
        return leaves

    def _run_backward(self, backward: Callable[..., Any], cotangents: list[Array]) -> list[Any]:
        cotangent = tree.unflatten(self._result_structure, cotangents)
        gradients = backward(*self.others.values(), self._residuals, cotangent)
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
        flatten_operands(self._who, "a gradient", gradients)
        return [gradient for gradient, primal in pairs for _ in tree.leaves(primal)]

    def trace(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
        """`forward` takes all the arguments, and `backward` takes the others first."""
        results = ops.custom_vjp(
            functools.partial(self._run_forward, forward),
            functools.partial(self._run_backward, backward),
            self.leaves,
        )
        return tree.unflatten(self._result_structure, results)

    def refuse(self, *_: Any) -> tuple[None, ...]:
        """The backward function for a derivative of a higher order than any that was foreseen."""
        ops.require(
            False,
            f"{self._who}: a pullback was differentiated more than once after its vjp had "
            "returned, or a graph from a file more than twice; call vjp inside the function that "
            "is differentiated",
        )
        return (None,) * len(self._primals)


class CustomFunction:
    """A function that a rule replaces under a derivative."""

    _name: ClassVar[str]

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"{self._name} takes a function, not {type(fun).__name__}")
        functools.update_wrapper(self, fun, updated=())
        self._fun = fun
        self._nondiff = sorted({operator.index(number) for number in nondiff_argnums})
        self._rule: tuple[Callable[..., Any], ...] = ()

    def _trace(self, call: Call) -> Any:
        raise NotImplementedError

    def _trace_on_tangents(self, call: Call, args: Sequence[Any]) -> Any:
        """For a call on the tangents of a custom_jvp rule, which has yet to be transposed."""
        return self._fun(*args)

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
            fail(TypeError, f"{self._name}: the arguments {named} have no position")
        return bound.args

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._rule:
            definer = self._name.replace("custom_", "def")
            fail(AttributeError, f"{self._name}: {name_of(self._fun)} has no rule; call {definer}")
        args = self._positional(args, kwargs)
        if not all(0 <= position < len(args) for position in self._nondiff):
            fail(
                TypeError,
                f"{self._name}: nondiff_argnums is {self._nondiff}, but the call has {len(args)} "
                "arguments",
            )
        if _core.current_trace() is None or derivatives.order is None:
            return self._fun(*args)
        call = Call(self._name, args, self._nondiff)
        if derivatives.order > 0:
            with derivatives.more(-1):
                return self._trace(call)
        if ops.dependents(call.leaves, derivatives.tangents):
            return self._trace_on_tangents(call, args)
        return call.trace(lambda *args: (self._fun(*args), None), call.refuse)


class custom_vjp(CustomFunction):
    """Gives a function a gradient of your own, which `defvjp` defines. It is also a decorator.

    The arguments in `nondiff_argnums` may be any objects, and have no gradient.
    """

    _name = "custom_vjp"

    def _trace(self, call: Call) -> Any:
        return call.trace(*self._rule)

    def _trace_on_tangents(self, call: Call, args: Sequence[Any]) -> Any:
        with derivatives.along(()):
            return self._trace(call)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and runs in place of the function under a
        derivative. `bwd(*nondiff_args, residuals, cotangent)` gives a tuple with the gradient of
        each other argument, or None for zeros.
        """
        if not callable(fwd) or not callable(bwd):
            raise TypeError("defvjp takes two functions")
        self._rule = fwd, bwd
