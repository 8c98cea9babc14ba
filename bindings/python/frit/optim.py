"""Optimisers, shaped like optax's. They work at once or inside a compiled function.

    optimizer = frit.optim.adam(1e-3)
    state = optimizer.init(params)
    updates, state = optimizer.update(grads, state, params)
    params = frit.optim.apply_updates(params, updates)

Parameters are any tree of float arrays. A hyperparameter is a scalar, and may be traced. Any but
`max_norm` may also be a schedule: a function of the number of steps taken.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from frit import tree
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._functions.creation import zeros, zeros_like
from frit._functions.dtypes import int64
from frit._schedules import (
    Schedule,
    constant_schedule,
    cosine_decay_schedule,
    exponential_decay,
    join_schedules,
    linear_schedule,
    piecewise_constant_schedule,
    warmup_cosine_decay_schedule,
)
from frit._semantics.operands import as_array

__all__ = [
    "AdamState", "GradientTransformation", "RmsPropState", "Schedule", "SgdState",
    "WeightDecayState", "adam", "adamw", "add_decayed_weights", "apply_updates", "chain",
    "clip_by_global_norm", "constant_schedule", "cosine_decay_schedule", "exponential_decay",
    "global_norm", "join_schedules", "linear_schedule", "piecewise_constant_schedule", "rmsprop",
    "sgd", "warmup_cosine_decay_schedule",
]  # fmt: skip

Tree = TypeVar("Tree")
Setting: TypeAlias = ArrayLike | Schedule


class Update(Protocol):
    def __call__(self, updates: Tree, state: Any, params: Any = None) -> tuple[Tree, Any]: ...


class GradientTransformation(NamedTuple):
    """`init(params)` gives a state, and `update(grads, state)` the updates and the next state."""

    init: Callable[[Any], Any]
    update: Update


# In each state, `count` is optax's name for the steps taken, which hides tuple.count. The other
# fields are shaped like the parameters.


class SgdState(NamedTuple):
    count: Array | None  # type: ignore[assignment]  # None without a schedule
    velocity: Any  # None without momentum


class AdamState(NamedTuple):
    count: Array  # type: ignore[assignment]
    mu: Any
    nu: Any


class RmsPropState(NamedTuple):
    count: Array | None  # type: ignore[assignment]  # None without a schedule
    nu: Any
    velocity: Any  # None without momentum


class WeightDecayState(NamedTuple):
    count: Array | None  # type: ignore[assignment]


def _no_steps(params: Any) -> Array:
    device = next((as_array(leaf).device for leaf in tree.leaves(params)), None)
    return zeros((), dtype=int64, device=device)


def _zeros(params: Any) -> Any:
    return tree.map(zeros_like, params)


def _aligned_leaves(model: Any, *others: Any) -> list[Any]:
    """The leaves of the others in the order of `model`, whose containers each must have."""
    return tree.leaves([tree.map(lambda _, leaf: leaf, model, other) for other in others])


def _rebuild(updates: Tree, state: Any, leaves: Sequence[Array]) -> tuple[Tree, Any]:
    pair: tuple[Tree, Any] = tree.unflatten(tree.structure((updates, state)), leaves)
    return pair


def _first_count(params: Any, *settings: Setting | None) -> Array | None:
    return _no_steps(params) if any(map(callable, settings)) else None


def _now(count: Array | None, *settings: Setting | None) -> list[Any]:
    """Each setting as it is once `count` steps have been taken."""
    if count is None and any(map(callable, settings)):
        raise ValueError("a schedule needs a count of steps, but this state was made without one")
    return [setting(count) if callable(setting) else setting for setting in settings]


def _counted(updates: Tree, state: Any, results: list[Array]) -> tuple[Tree, Any]:
    """The same as _rebuild, for an op that keeps no count of its own."""
    updates, new = _rebuild(updates, state._replace(count=None), results)
    return updates, new._replace(count=None if state.count is None else state.count + 1)


def _decayed(updates: Any, params: Any, mask: Any) -> list[Any]:
    """The parameters, with zeros for those that the mask leaves out."""
    if params is None:
        return []
    if mask is not None:
        mask = mask(params) if callable(mask) else mask
        params = tree.map(lambda decays, part: part if decays else _zeros(part), mask, params)
    return _aligned_leaves(updates, params)


def sgd(
    learning_rate: Setting, momentum: Setting | None = None, nesterov: bool = False
) -> GradientTransformation:
    """Gradient descent, with or without momentum."""
    op = ops.nesterov if nesterov and momentum is not None else ops.sgd

    def init(params: Any) -> SgdState:
        count = _first_count(params, learning_rate, momentum)
        return SgdState(count, None if momentum is None else _zeros(params))

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, SgdState]:
        slots = [] if momentum is None else _aligned_leaves(updates, state.velocity)
        results = op(tree.leaves(updates), slots, [], *_now(state.count, learning_rate, momentum))
        return _counted(updates, state, results)

    return GradientTransformation(init, update)


def _init_adam(params: Any) -> AdamState:
    return AdamState(_no_steps(params), _zeros(params), _zeros(params))


def _adam_leaves(updates: Any, state: AdamState) -> tuple[list[Any], list[Any]]:
    return tree.leaves(updates), [state.count, *_aligned_leaves(updates, state.mu, state.nu)]


def adam(
    learning_rate: Setting, b1: Setting = 0.9, b2: Setting = 0.999, eps: Setting = 1e-8
) -> GradientTransformation:
    """Adam, with bias correction."""

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, AdamState]:
        settings = _now(state.count, learning_rate, b1, b2, eps)
        results = ops.adam(*_adam_leaves(updates, state), [], *settings)
        return _rebuild(updates, state, results)

    return GradientTransformation(_init_adam, update)


def adamw(
    learning_rate: Setting,
    b1: Setting = 0.9,
    b2: Setting = 0.999,
    eps: Setting = 1e-8,
    *,
    weight_decay: Setting = 1e-4,
    mask: Any = None,
) -> GradientTransformation:
    """Adam that also takes learning_rate * weight_decay of each parameter away.

    `mask` is a tree of bools that says which parameters decay, or a function from them to one.
    """

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, AdamState]:
        settings = _now(state.count, learning_rate, b1, b2, eps, weight_decay)
        decayed = _decayed(updates, params, mask)
        results = ops.adamw(*_adam_leaves(updates, state), decayed, *settings)
        return _rebuild(updates, state, results)

    return GradientTransformation(_init_adam, update)


def rmsprop(
    learning_rate: Setting,
    decay: Setting = 0.9,
    eps: Setting = 1e-8,
    *,
    momentum: Setting | None = None,
) -> GradientTransformation:
    """Divides each gradient by sqrt(its running mean square + eps)."""

    def init(params: Any) -> RmsPropState:
        count = _first_count(params, learning_rate, decay, eps, momentum)
        return RmsPropState(count, _zeros(params), None if momentum is None else _zeros(params))

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, RmsPropState]:
        slots = _aligned_leaves(updates, state.nu, *([] if momentum is None else [state.velocity]))
        settings = _now(state.count, learning_rate, decay, eps, momentum)
        results = ops.rmsprop(tree.leaves(updates), slots, [], *settings)
        return _counted(updates, state, results)

    return GradientTransformation(init, update)


def clip_by_global_norm(max_norm: ArrayLike) -> GradientTransformation:
    """Scales all the gradients down, so that their global_norm is at most `max_norm`."""

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, tuple[()]]:
        return _rebuild(
            updates, (), ops.clip_by_global_norm(tree.leaves(updates), [], [], max_norm)
        )

    return GradientTransformation(lambda params: (), update)


def add_decayed_weights(weight_decay: Setting = 0.0, mask: Any = None) -> GradientTransformation:
    """Adds `weight_decay` times each parameter to its gradient. `mask` is as for adamw."""

    def init(params: Any) -> WeightDecayState | tuple[()]:
        return WeightDecayState(_no_steps(params)) if callable(weight_decay) else ()

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, Any]:
        counted = WeightDecayState(state[0] if state else None)
        decayed, settings = _decayed(updates, params, mask), _now(counted.count, weight_decay)
        results = ops.add_decayed_weights(tree.leaves(updates), [], decayed, *settings)
        return _counted(updates, counted, results) if state else _rebuild(updates, (), results)

    return GradientTransformation(init, update)


def chain(*parts: GradientTransformation) -> GradientTransformation:
    """Each part takes the updates of the one before. The state is a tuple of theirs."""

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, tuple[Any, ...]]:
        if len(state) != len(parts):
            raise ValueError(f"chain: there are {len(parts)} parts, but {len(state)} states")
        states = []
        for part, own in zip(parts, state, strict=True):
            updates, own = part.update(updates, own, params)
            states.append(own)
        return updates, tuple(states)

    return GradientTransformation(lambda params: tuple(part.init(params) for part in parts), update)


def global_norm(updates: Any) -> Array:
    """The root of the sum of the squares of all the elements of a tree of floats."""
    return ops.global_norm(tree.leaves(updates) or [0.0])


def apply_updates(params: Tree, updates: Any) -> Tree:
    """The parameters plus the updates, each in its parameter's type."""

    def apply(parameter: ArrayLike, update: ArrayLike) -> Array:
        parameter = as_array(parameter)
        total = ops.add(parameter, update)
        same = total.dtype == parameter.dtype and not total._is_weak
        return total if same else ops.astype(total, parameter.dtype)

    new: Tree = tree.map(apply, params, updates)
    return new
