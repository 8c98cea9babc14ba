"""Minima and roots, found inside the compiled program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from frit import tree
from frit._autodiff import derivatives, in_trace
from frit._base.types import Array, ArrayLike
from frit._control import flatten, require_functions
from frit._core import fail, ops
from frit._state.survey import without_host_draws


class Result(NamedTuple):
    """Where a search ended, whether it converged, and how often it evaluated the function."""

    x: Any
    success: Array
    steps: Array


def _search(
    who: str, f: Callable[..., Any], x0: Any, args: Any, tol: ArrayLike | None, max_steps: int
) -> Result:
    require_functions(who, f)
    if max_steps == 0:
        fail(ValueError, f"{who}: max_steps must be positive")
    finds_root = who == "optim.root"

    def work() -> Result:
        unknowns, structure = flatten(who, "x0", x0)
        if not unknowns:
            fail(ValueError, f"{who}: x0 holds no arrays")

        def listed(arrays: list[Array]) -> list[Any]:
            x = tree.unflatten(structure, arrays)
            values, _ = flatten(who, "the result", f(x) if args is None else f(x, args))
            if len(values) == 1:
                return values
            if not values or not finds_root:
                fail(TypeError, f"{who}: the function gives {len(values)} values")
            return [ops.concat([ops.reshape(value, -1) for value in values], 0)]

        *found, success, steps = ops.fit(listed, unknowns, tol, max_steps, finds_root)
        return Result(tree.unflatten(structure, found), success, steps)

    with without_host_draws(who, f), derivatives.more(1):
        result: Result = in_trace(who, work)
    return result


def minimize(
    f: Callable[..., Any],
    x0: Any,
    args: Any = None,
    *,
    tol: ArrayLike | None = None,
    max_steps: int = 1024,
) -> Result:
    """A local minimum of `f(x)`, or of `f(x, args)`, by L-BFGS from the tree `x0`.

    It backs away from points where `f` is not finite or a solve in it fails. It ends when its steps
    fall under `tol` (1e-8) of each unknown's size or stop making progress, or after `max_steps`
    evaluations. First and second derivatives of `x` reach `args` and whatever `f` captures.
    """
    return _search("optim.minimize", f, x0, args, tol, max_steps)


def root(
    f: Callable[..., Any],
    x0: Any,
    args: Any = None,
    *,
    tol: ArrayLike | None = None,
    max_steps: int = 1024,
) -> Result:
    """A zero of `f(x)`, or of `f(x, args)`, by a damped Newton's method. The rest is as `minimize`.

    `f` gives a tree with as many elements as `x0` has.
    """
    return _search("optim.root", f, x0, args, tol, max_steps)
