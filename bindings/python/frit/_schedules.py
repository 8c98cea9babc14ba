"""Schedules, as optax has them: functions from the number of steps taken to a learning rate."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from frit._core import ops
from frit._operands import operand
from frit._types import ArrayLike

Schedule: TypeAlias = "Callable[[Any], ArrayLike]"


def constant_schedule(value: ArrayLike) -> Schedule:
    """The same at every step."""
    return lambda count: value


def linear_schedule(
    init_value: float, end_value: float, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """From one value to the other, over the steps that follow `transition_begin`."""
    return lambda count: ops.linear_schedule(
        operand(count), init_value, end_value, transition_steps, transition_begin
    )


def exponential_decay(
    init_value: float,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    """Times `decay_rate` for every `transition_steps`, until it reaches `end_value`."""

    def schedule(count: Any) -> ArrayLike:
        rate = ops.exponential_schedule(
            operand(count), init_value, decay_rate, transition_steps, transition_begin, staircase
        )
        bound = ops.maximum if decay_rate < 1 else ops.minimum
        return rate if end_value is None else bound(rate, end_value)

    return schedule


def cosine_decay_schedule(init_value: float, decay_steps: int, alpha: float = 0.0) -> Schedule:
    """Along half a period of a cosine, down to alpha * init_value."""
    return lambda count: ops.cosine_schedule(
        operand(count), init_value, alpha * init_value, decay_steps
    )


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
) -> Schedule:
    """Linear up to the peak, and then a cosine. `decay_steps` includes the warm-up."""
    return lambda count: ops.warmup_cosine_schedule(
        operand(count), init_value, peak_value, end_value, warmup_steps, decay_steps
    )


def piecewise_constant_schedule(
    init_value: float, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """`init_value`, times the scale of each boundary that has been reached."""
    scales = dict(boundaries_and_scales or {})
    return lambda count: ops.piecewise_schedule(
        operand(count), init_value, scales.keys(), scales.values()
    )


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """Each schedule after the first takes over at its boundary, and counts from there."""
    if len(schedules) != len(boundaries) + 1:
        raise ValueError("join_schedules: there must be one boundary between each two schedules")

    def schedule(count: Any) -> ArrayLike:
        rate = schedules[0](count)
        for boundary, later in zip(boundaries, schedules[1:], strict=True):
            rate = ops.where(count < boundary, rate, later(count - boundary))
        return rate

    return schedule
