"""Schedules, as optax has them: functions from the number of steps taken to a learning rate."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from frit._base.types import ArrayLike
from frit._core import ops
from frit._semantics.operands import operand

Schedule: TypeAlias = Callable[[Any], ArrayLike]


def _periods(count: Any, steps: float, begin: float = 0) -> Any:
    """How many times `steps` have passed since `begin`; none if there are no steps. Neither need be
    whole, so each schedule of the library is given one step and read between its ends."""
    if not (steps >= 0 and begin >= 0):
        raise ValueError(f"a schedule's numbers of steps must be at least 0, not {steps}, {begin}")
    return (operand(count) - float(begin)) / (float(steps) or math.inf)


def constant_schedule(value: ArrayLike) -> Schedule:
    """The same at every step."""
    return lambda count: value


def linear_schedule(
    init_value: float, end_value: float, transition_steps: float, transition_begin: float = 0
) -> Schedule:
    """From one value to the other, over the steps that follow `transition_begin`."""
    return lambda count: ops.linear_schedule(
        _periods(count, transition_steps, transition_begin), init_value, end_value, 1, 0
    )


def exponential_decay(
    init_value: float,
    transition_steps: float,
    decay_rate: float,
    transition_begin: float = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    """Times `decay_rate` for every `transition_steps`, until it reaches `end_value`."""

    def schedule(count: Any) -> ArrayLike:
        periods = _periods(count, transition_steps, transition_begin)
        rate = ops.exponential_schedule(periods, init_value, decay_rate, 1, 0, staircase)
        bound = ops.maximum if decay_rate < 1 else ops.minimum
        return rate if end_value is None else bound(rate, end_value)

    return schedule


def _half_cosine(first: float, last: float, steps: float) -> Schedule:
    return lambda count: ops.cosine_schedule(_periods(count, steps), first, last, 1)


def cosine_decay_schedule(init_value: float, decay_steps: float, alpha: float = 0.0) -> Schedule:
    """Along half a period of a cosine, down to alpha * init_value."""
    if not decay_steps > 0:
        raise ValueError(f"there must be more than 0 decay steps, not {decay_steps}")
    return _half_cosine(init_value, alpha * init_value, decay_steps)


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: float,
    decay_steps: float,
    end_value: float = 0.0,
) -> Schedule:
    """Linear up to the peak, and then a cosine. `decay_steps` includes the warm-up."""
    if not decay_steps > warmup_steps:
        raise ValueError("the decay steps include the warm-up, so there must be more of them")
    rising = linear_schedule(init_value, peak_value, warmup_steps)
    falling = _half_cosine(peak_value, end_value, decay_steps - warmup_steps)
    return join_schedules([rising, falling], [warmup_steps])


def piecewise_constant_schedule(
    init_value: float, boundaries_and_scales: Mapping[Any, float] | None = None
) -> Schedule:
    """`init_value`, times the scale of each boundary that has been reached."""
    scales = dict(boundaries_and_scales or {})
    boundaries = [math.ceil(boundary) for boundary in scales]
    return lambda count: ops.piecewise_schedule(
        operand(count), init_value, boundaries, scales.values()
    )


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[float]) -> Schedule:
    """Each schedule after the first takes over at its boundary, and counts from there."""
    if len(schedules) != len(boundaries) + 1:
        raise ValueError("join_schedules: there must be one boundary between each two schedules")

    def schedule(count: Any) -> ArrayLike:
        rate = schedules[0](count)
        for boundary, later in zip(boundaries, schedules[1:], strict=True):
            rate = ops.where(count < boundary, rate, later(count - boundary))
        return rate

    return schedule
