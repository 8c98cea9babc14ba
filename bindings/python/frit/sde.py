"""Stochastic differential equations, solved inside the compiled program."""

from __future__ import annotations

from typing import Any, Literal

from frit._autodiff import in_trace
from frit._base.types import ArrayLike
from frit._core import ops
from frit._equations import Field, State, method_number
from frit._semantics.operands import operand
from frit._state.survey import without_host_draws

__all__ = ["solve"]

_METHODS = ["euler", "heun"]  # as frit_sde_method numbers them


def solve(
    drift: Field,
    diffusion: Field,
    u0: Any,
    ts: ArrayLike,
    key: ArrayLike,
    args: Any = None,
    *,
    method: Literal["euler", "heun"] = "euler",
    substeps: int = 1,
) -> Any:
    """Solves `du = drift(u, t, args) dt + diffusion(u, t, args) dW`, and gives the states at `ts`.

    It takes `substeps` equal steps from each time to the next. "euler" gives Ito's solution, and
    "heun" Stratonovich's. A diffusion is a scalar or has the state's shape, for a noise in each
    element; or it has one more axis, last, for noises that all elements share. The same key gives
    the same path of `W` when every step is halved.
    """
    number = method_number("sde.solve", method, _METHODS)

    def work() -> Any:
        state = State("sde.solve", u0, args)
        functions = state.to_state(drift, "drift"), state.to_state(diffusion, "diffusion")
        return state.holding(
            ops.sde_solve(*functions, state.leaves, operand(ts), operand(key), number, substeps)
        )

    with without_host_draws("sde.solve", drift, diffusion):
        return in_trace("sde.solve", work)
