"""Ordinary differential equations, solved inside the compiled program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from frit import tree
from frit._autodiff import in_trace
from frit._control import flatten, is_number
from frit._core import fail, ops
from frit._operands import SEQUENCES, from_sequence
from frit._types import Array, ArrayLike

__all__ = ["solve"]

_MAX_STEPS = 4096


def _typed(state: list[Array], ts: Any) -> list[Array]:
    """Host numbers become float64 beside a state or times of that type, and otherwise float32."""
    is_wide = any(getattr(x, "dtype", None) == np.dtype(np.float64) for x in [*state, ts])
    dtype = np.float64 if is_wide else np.float32
    return [ops.astype(x, dtype) if is_number(x) else x for x in state]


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
) -> Any:
    """Solves `du/dt = f(u, t, args)` from `u0` at `ts[0]`, and gives the states at `ts`.

    The state is a tree of float arrays, and each gains a first axis for the times, which may rise
    or fall. Gradients reach `u0`, `ts`, `args` and whatever `f` captures.

    "tsit5" adapts its steps to `rtol` (1e-5) and `atol` (1e-7), and makes at most `max_steps`
    (4096) attempts. "rk4" takes `substeps` (1) equal steps from each time to the next. Running out
    of steps, or a state that does not stay finite, is a ValueError.
    """
    if method == "tsit5":
        _refuse_options(method, substeps=substeps)
        solver = ops.ode_tsit5
        options = [rtol, atol, _MAX_STEPS if max_steps is None else max_steps]
    elif method == "rk4":
        _refuse_options(method, rtol=rtol, atol=atol, max_steps=max_steps)
        solver = ops.ode_rk4
        options = [1 if substeps is None else substeps]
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

        times = from_sequence(ts, np.float64) if isinstance(ts, SEQUENCES) else ts
        return tree.unflatten(structure, solver(field, _typed(state, ts), times, *options))

    return in_trace("ode.solve", work)
