"""Ordinary differential equations, solved inside the compiled program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from frit import tree
from frit._autodiff import in_trace
from frit._base.types import Array, ArrayLike
from frit._control import flatten
from frit._core import fail, ops
from frit._semantics.operands import operand
from frit._state.survey import without_host_draws

__all__ = ["solve"]

_METHODS = ["tsit5", "rk4"]  # as frit_ode_method numbers them
_MAX_STEPS = 4096


def _refuse_options(method: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            fail(ValueError, f"ode.solve: the method {method!r} takes no {name}")


def solve(
    f: Callable[[Any, Array, Any], Any],
    u0: Any,
    ts: ArrayLike,
    args: Any = None,
    *,
    method: Literal["tsit5", "rk4"] = "tsit5",
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    max_steps: int | None = None,
    substeps: int | None = None,
    stops: ArrayLike | None = None,
    max_step: ArrayLike | None = None,
) -> Any:
    """Solves `du/dt = f(u, t, args)` from `u0` at `ts[0]`, and gives the states at `ts`.

    The state is a tree of float arrays, and each gains a first axis for the times, which may rise
    or fall. Gradients reach `u0`, `ts`, `args` and whatever `f` captures.

    "tsit5" adapts its steps to `rtol` (1e-5) and `atol` (1e-7), for the states and for their
    derivatives. It makes at most `max_steps` (4096) attempts, none longer than `max_step`. "rk4"
    takes `substeps` (1) equal steps from each time to the next. Both end a step wherever `f`
    switches with `t`, and at `stops`. Running out of steps, or a state that does not stay finite,
    is a ValueError.
    """
    if method == "tsit5":
        _refuse_options(method, substeps=substeps)
    elif method == "rk4":
        _refuse_options(method, rtol=rtol, atol=atol, max_steps=max_steps, max_step=max_step)
    else:
        fail(ValueError, f"ode.solve: the method is 'tsit5' or 'rk4', not {method!r}")

    def work() -> Any:
        state, structure = flatten("ode.solve", "the state", u0)

        def field(arrays: list[Array]) -> list[Any]:
            result = f(tree.unflatten(structure, arrays[:-1]), arrays[-1], args)
            rates, given = flatten("ode.solve", "the rate", result)
            if given != structure:
                fail(TypeError, f"ode.solve: the state is {structure}, but its rate is {given}")
            return rates

        solution = ops.ode_solve(
            field,
            state,
            operand(ts),
            _METHODS.index(method),
            operand(stops),
            rtol,
            atol,
            max_step,
            _MAX_STEPS if max_steps is None else max_steps,
            1 if substeps is None else substeps,
        )
        return tree.unflatten(structure, solution)

    with without_host_draws("ode.solve", f):
        return in_trace("ode.solve", work)
