"""If, Loop and Scan, as frit's conditionals and loops."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from frit import _control, tree
from frit._base.types import Array
from frit._core import TracerError
from frit._functions import namespace as xp
from frit.onnx._graph import Body, Value, constant
from frit.onnx._operators.table import known_scalar, not_static, operator, part, scalar

Values = tuple[Any, ...]

# Exporters give a loop that has no count the greatest one. No gradient could keep so many steps.
_UNCOUNTED = 2**31 - 1


def _read(x: Array) -> Any:
    """Its element, or None if that is not known while tracing."""
    try:
        return scalar(x).item()
    except TracerError:
        return None


def _types(values: Values) -> Any:
    leaves, structure = tree.flatten(values)
    return structure, [(leaf.dtype, leaf.shape) for leaf in leaves]


@operator("If")
def branch(condition: Array, *, then_branch: Body, else_branch: Body) -> Values:
    """A condition on shapes is known, and then the other branch need not even be valid."""
    taken = _read(condition)
    if taken is not None:
        return then_branch() if taken else else_branch()
    types = []

    def trace(body: Body) -> Values:
        results = body()
        types.append(_types(results))
        if types[-1] != types[0]:
            raise not_static("the choice between results of different shapes")
        return results

    results: Values = _control.cond(
        scalar(condition), lambda: trace(then_branch), lambda: trace(else_branch)
    )
    return results


@operator("Scan")
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Values:
    count = len(inputs) - num_scan_inputs

    def step(state: Values, elements: Values) -> tuple[Values, Values]:
        results = body(*state, *elements)
        return results[:count], results[count:]

    def ordered(x: Array, is_reversed: int) -> Array:
        return part(x, 0, slice(None, None, -1)) if is_reversed else x

    sources = itertools.zip_longest(inputs[count:], scan_input_axes, scan_input_directions)
    xs = tuple(ordered(xp.moveaxis(x, axis or 0, 0), way) for x, axis, way in sources)
    state, ys = _control.scan(step, inputs[:count], xs)
    stacks = itertools.zip_longest(ys, scan_output_axes, scan_output_directions)
    return *state, *(xp.moveaxis(ordered(y, way), 0, axis or 0) for y, axis, way in stacks)


class _Irregular(Exception):
    """The steps of a loop differ in their shapes, or the shape of its result is not known."""


class _Loop:
    """The body takes the step's number, a condition and the state. It gives the next condition,
    the next state, and values to stack."""

    def __init__(self, body: Body, limit: Array | None, condition: Array | None) -> None:
        self._body = body
        self._limit = None if limit is None else scalar(limit)
        self._condition = constant(True) if condition is None else scalar(condition)
        self._obeys_condition = condition is not None

    def _step(self, number: Array, state: Values) -> tuple[Array, Values, Values]:
        goes_on, *results = self._body(number, constant(True), *state)
        goes_on = scalar(goes_on) if self._obeys_condition else constant(True)
        return goes_on, tuple(results[: len(state)]), tuple(results[len(state) :])

    def _regular_step(self, number: Array, state: Values) -> tuple[Array, Values, Values]:
        goes_on, new, stacked = self._step(number, state)
        if _types(new) != _types(state):
            raise _Irregular
        return goes_on, new, stacked

    def _is_running(self, number: Array, condition: Array) -> Array:
        return condition if self._limit is None else condition & (number < self._limit)

    def _count(self) -> int | None:
        count = None if self._limit is None else _read(self._limit)
        return max(count, 0) if count is not None and count < _UNCOUNTED else None

    def as_scan(self, state: Values) -> Values:
        """For a loop that takes every step of a known count."""
        starts = _read(self._condition)
        count = 0 if starts is False else self._count()
        if starts is None or count is None:
            raise _Irregular

        def step(state: Values, number: Array) -> tuple[Values, Values]:
            goes_on, state, stacked = self._regular_step(number, state)
            if count and not _read(goes_on):
                raise _Irregular
            return state, stacked

        state, stacks = _control.scan(step, state, xp.arange(count))
        return *state, *stacks

    def as_while(self, state: Values) -> Values:
        """For one that stacks nothing."""

        def step(carry: Values) -> Values:
            number, _, state = carry
            goes_on, state, _ = self._regular_step(number, state)
            return number + 1, goes_on, state

        first = constant(0, np.int64), self._condition, state
        last: Values = _control.while_loop(
            lambda carry: self._is_running(*carry[:2]), step, first, self._count()
        )[2]
        return last

    def unrolled(self, state: Values) -> Values:
        """For one whose conditions are all known."""
        rows: list[Values] = []
        condition = self._condition
        for number in (constant(i, np.int64) for i in itertools.count()):
            if not known_scalar("the number of steps", self._is_running(number, condition)):
                break
            condition, state, stacked = self._step(number, state)
            rows.append(stacked)
        if not rows and len(self._body.graph.outputs) > 1 + len(state):
            raise NotImplementedError("the loop takes no step, so its results have no shape")
        return *state, *map(xp.stack, zip(*rows, strict=True))


@operator("Loop")
def loop(
    limit: Array | None = None, condition: Array | None = None, *state: Value, body: Body
) -> Values:
    if limit is None and condition is None:
        raise ValueError("has neither a count nor a condition, and would never end")
    plan = _Loop(body, limit, condition)
    stacks = len(body.graph.outputs) > 1 + len(state)
    for form in [plan.as_scan] if stacks else [plan.as_scan, plan.as_while]:
        try:
            return form(state)
        except (_Irregular, TracerError):  # a shape depends on the step
            pass
    return plan.unrolled(state)
