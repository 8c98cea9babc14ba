"""Ordinary differential equations, solved inside the compiled program."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from frit._autodiff import derivatives, in_trace
from frit._base.types import Array, ArrayLike
from frit._core import fail, ops
from frit._equations import Field, State, method_number
from frit._semantics.operands import operand
from frit._state.survey import without_host_draws

__all__ = ["Event", "Solution", "Status", "integrate", "solve"]

Method: TypeAlias = Literal["tsit5", "rk4", "rosenbrock"]

_ADAPTIVE = {"stops", "rtol", "atol", "max_steps", "max_step", "events", "max_events"}
_OPTIONS = {  # in the order of frit_ode_method
    "tsit5": _ADAPTIVE,
    "rk4": {"stops", "substeps"},
    "rosenbrock": {*_ADAPTIVE, "mass_matrix"},
}
_COUNTS = {"max_steps": 4096, "substeps": 1, "max_events": 1024}


class Event(NamedTuple):
    """What happens when the scalar `condition(u, t, args)` reaches zero.

    `affect(u, t, args)` gives the new state, and without one the solve ends. A `direction` of 1
    takes only zeros that the condition rises to, and -1 only those that it falls to.
    """

    condition: Field
    affect: Field | None = None
    direction: int = 0


class Status(enum.IntEnum):
    """How a solve ended. The first two are successes."""

    FINISHED = 0
    EVENT = 1
    MAX_STEPS = 2
    STIFF = 3
    DIVERGED = 4
    MAX_EVENTS = 5
    INVALID = 6


class Solution(NamedTuple):
    """The states, which are NaN at times that a failed solve did not reach, and how it went."""

    states: Any
    success: Array
    status: Array
    t_final: Array
    steps: Array


def _as_events(who: str, given: Any) -> Sequence[Event]:
    events = given if isinstance(given, list | tuple) and not isinstance(given, Event) else [given]
    for event in events:
        if not isinstance(event, Event):
            fail(TypeError, f"{who}: an event is a frit.ode.Event, not {type(event).__name__}")
        if event.direction not in (-1, 0, 1):
            fail(ValueError, f"{who}: a direction is -1, 0 or 1, not {event.direction!r}")
    return events


def _run(
    reports: bool, f: Field, u0: Any, ts: ArrayLike, args: Any, method: str, **options: Any
) -> Any:
    who = "ode.integrate" if reports else "ode.solve"
    number = method_number(who, method, list(_OPTIONS))
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - _OPTIONS[method]:
        fail(ValueError, f"{who}: the method {method!r} takes no {name}")
    if given.get("max_events") == 0:
        fail(ValueError, f"{who}: max_events must be positive")
    events = _as_events(who, given.get("events", ()))

    def work() -> Any:
        state = State(who, u0, args)
        results = ops.ode_solve(
            state.to_state(f, "rate"),
            state.leaves,
            operand(ts),
            number,
            [operand(given.get(n)) for n in ("stops", "rtol", "atol", "max_step", "mass_matrix")],
            [given.get(name, usual) for name, usual in _COUNTS.items()],
            tuple(
                (
                    state.to_scalar(condition, "condition"),
                    None if affect is None else state.to_state(affect, "new value"),
                )
                for condition, affect, _ in events
            ),
            [int(event.direction) for event in events],
            reports,
        )
        count = len(state.leaves)
        states = state.holding(results[:count])
        return Solution(states, *results[count:]) if reports else states

    callbacks = [each for event in events for each in event[:2] if each is not None]
    takes_slopes = method == "rosenbrock" or events
    with (
        without_host_draws(who, f, *callbacks),
        derivatives.more(1) if takes_slopes else contextlib.nullcontext(),
    ):
        return in_trace(who, work)


def solve(
    f: Field,
    u0: Any,
    ts: ArrayLike,
    args: Any = None,
    *,
    method: Method = "tsit5",
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    max_steps: int | None = None,
    substeps: int | None = None,
    stops: ArrayLike | None = None,
    max_step: ArrayLike | None = None,
    events: Event | Sequence[Event] | None = None,
    max_events: int | None = None,
    mass_matrix: ArrayLike | None = None,
) -> Any:
    """Solves `du/dt = f(u, t, args)` from `u0` at `ts[0]`, and gives the states at `ts`.

    The state is a tree of float arrays, and each gains a first axis for the times, which may rise
    or fall. Gradients reach `u0`, `ts`, `args` and whatever `f` captures.

    "tsit5", and "rosenbrock" for stiff problems, adapt their steps to `rtol` (1e-5) and `atol`
    (1e-7), for the states and for their derivatives. They make at most `max_steps` (4096) attempts,
    none longer than `max_step`, and let `events` change the state `max_events` (1024) times. The
    second also solves `mass_matrix @ du/dt = f`. "rk4" takes `substeps` (1) equal steps from each
    time to the next. All end a step wherever `f` switches with `t`, and at `stops`. Running out of
    steps or events, or a state that does not stay finite, is a ValueError.
    """
    return _run(
        False, f, u0, ts, args, method, rtol=rtol, atol=atol, max_steps=max_steps,
        substeps=substeps, stops=stops, max_step=max_step, events=events, max_events=max_events,
        mass_matrix=mass_matrix,
    )  # fmt: skip


def integrate(
    f: Field, u0: Any, ts: ArrayLike, args: Any = None, *, method: Method = "tsit5", **options: Any
) -> Solution:
    """As `solve`, but a failure is a value: it never fails the call.

    Under `vmap` it reports for each member. One that fails has derivatives of zero, and harms
    neither the values nor the gradients of the others.
    """
    solution: Solution = _run(True, f, u0, ts, args, method, **options)
    return solution
