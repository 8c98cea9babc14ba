"""Optimisers, shaped like optax's. They work at once or inside a compiled function.

    optimizer = frit.optim.adam(1e-3)
    state = optimizer.init(params)
    updates, state = optimizer.update(grads, state, params)
    params = frit.optim.apply_updates(params, updates)

Parameters are any tree of float arrays. A hyperparameter is a scalar, and may be traced. Any but
`max_norm` may also be a schedule: a function of the number of steps taken. The state of a parameter
of 16 bits is float32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from frit import tree
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._fitting import Result, minimize, root
from frit._functions.creation import full, full_like, zeros_like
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
from frit._semantics.halves import widened
from frit._semantics.operands import as_array

__all__ = [
    "AdamState", "GradientTransformation", "Result", "RmsPropState", "Schedule", "SgdState",
    "WeightDecayState", "adam", "adamw", "add_decayed_weights", "apply_updates", "chain",
    "clip_by_global_norm", "constant_schedule", "cosine_decay_schedule", "exponential_decay",
    "global_norm", "join_schedules", "linear_schedule", "minimize", "piecewise_constant_schedule",
    "rmsprop", "root", "sgd", "warmup_cosine_decay_schedule",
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


class _Rule(NamedTuple):
    """One of the library's optimisers. The library says what state it keeps, as a flat list: a
    count of steps or none, then for each further field of `State` an array for each parameter."""

    name: str  # of its function in frit/optim.h
    settings: tuple[Setting, ...]  # a momentum, which comes last, may be left out
    State: Any  # None for the empty tuple
    decays: bool = False  # whether it reads the parameters
    mask: Any = None


def _init(rule: _Rule, params: Any) -> Any:
    """The state of a single number, spread over the tree. It does not depend on the settings."""
    if rule.State is None:
        return ()
    part = (rule.name, any(map(callable, rule.settings)), *[0.0] * len(rule.settings))
    initial, count = ops.optimizer_init((part,), [0.0]), None
    if initial and initial[0].dtype == int64:
        device = next((as_array(leaf).device for leaf in tree.leaves(params)), None)
        count = full((), initial.pop(0), device=device)
    models = tree.map(widened, params)
    fields = [count, *[tree.map(partial(full_like, fill_value=x), models) for x in initial]]
    return rule.State(*fields, *[None] * (len(rule.State._fields) - len(fields)))


def _optional(setting: Setting | None) -> tuple[Setting, ...]:
    return () if setting is None else (setting,)


def _now(settings: Sequence[Setting], count: Array | None) -> Sequence[Any]:
    """Each setting as it is once `count` steps have been taken."""
    if count is None and any(map(callable, settings)):
        raise ValueError("a schedule needs a count of steps, but this state was made without one")
    return [setting(count) if callable(setting) else setting for setting in settings]


def _aligned_leaves(model: Any, other: Any) -> list[Any]:
    """The leaves of `other`, which must have the containers of `model`."""
    return tree.leaves(tree.map(lambda _, leaf: leaf, model, other))


def _decayed(updates: Any, params: Any, mask: Any) -> list[Any]:
    """The parameters, with zeros for those that the mask leaves out."""
    if mask is not None:
        mask = mask(params) if callable(mask) else mask
        params = tree.map(
            lambda decays, part: part if decays else tree.map(zeros_like, part), mask, params
        )
    return _aligned_leaves(updates, params)


def _step(
    rules: Sequence[_Rule], updates: Tree, states: tuple[Any, ...], params: Any
) -> tuple[Tree, tuple[Any, ...]]:
    """One step of a chain in which at most one rule reads the parameters."""
    parts, flat_state, decayed = [], [], []
    for rule, state in zip(rules, states, strict=True):
        count, *slots = state or (None,)
        settings = _now(rule.settings, count) if rule.State else rule.settings
        if any(setting is None for setting in settings):  # the library would take its default
            raise TypeError(f"{rule.name}: expected an array or a real number, not NoneType")
        parts.append((rule.name, count is not None, *settings))
        flat_state += tree.leaves(count)
        for slot in slots:
            flat_state += [] if slot is None else _aligned_leaves(updates, slot)
        if rule.decays and params is not None:
            decayed = _decayed(updates, params, rule.mask)
    results = ops.optimizer_update(tuple(parts), tree.leaves(updates), flat_state, decayed)
    pair: tuple[Tree, tuple[Any, ...]] = tree.unflatten(tree.structure((updates, states)), results)
    return pair


def _transformation(rule: _Rule) -> GradientTransformation:
    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, Any]:
        updates, (state,) = _step([rule], updates, (state,), params)
        return updates, state

    vars(update)["_rule"] = rule  # for chain
    return GradientTransformation(lambda params: _init(rule, params), update)


def sgd(
    learning_rate: Setting, momentum: Setting | None = None, nesterov: bool = False
) -> GradientTransformation:
    """Gradient descent, with or without momentum."""
    name = "nesterov" if nesterov and momentum is not None else "sgd"
    return _transformation(_Rule(name, (learning_rate, *_optional(momentum)), SgdState))


def adam(
    learning_rate: Setting, b1: Setting = 0.9, b2: Setting = 0.999, eps: Setting = 1e-8
) -> GradientTransformation:
    """Adam, with bias correction."""
    return _transformation(_Rule("adam", (learning_rate, b1, b2, eps), AdamState))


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
    settings = (learning_rate, b1, b2, eps, weight_decay)
    return _transformation(_Rule("adamw", settings, AdamState, decays=True, mask=mask))


def rmsprop(
    learning_rate: Setting,
    decay: Setting = 0.9,
    eps: Setting = 1e-8,
    *,
    momentum: Setting | None = None,
) -> GradientTransformation:
    """Divides each gradient by sqrt(its running mean square + eps)."""
    settings = (learning_rate, decay, eps, *_optional(momentum))
    return _transformation(_Rule("rmsprop", settings, RmsPropState))


def clip_by_global_norm(max_norm: ArrayLike) -> GradientTransformation:
    """Scales all the gradients down, so that their global_norm is at most `max_norm`."""
    return _transformation(_Rule("clip_by_global_norm", (max_norm,), None))


def add_decayed_weights(weight_decay: Setting = 0.0, mask: Any = None) -> GradientTransformation:
    """Adds `weight_decay` times each parameter to its gradient. `mask` is as for adamw."""
    State = WeightDecayState if callable(weight_decay) else None
    return _transformation(
        _Rule("add_decayed_weights", (weight_decay,), State, decays=True, mask=mask)
    )


def chain(*parts: GradientTransformation) -> GradientTransformation:
    """Each part takes the updates of the one before. The state is a tuple of theirs."""
    # functools.wraps copies the rule to a function that may do something else.
    functions: list[Any] = [part.update for part in parts]
    rules = [f._rule for f in functions if hasattr(f, "_rule") and not hasattr(f, "__wrapped__")]
    # The library chains its own rules, on one list of parameters. A part may also be any pair of
    # Python functions, with any state, and only Python can call that.
    is_native = 0 < len(rules) == len(parts) and sum(rule.decays for rule in rules) <= 1

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, tuple[Any, ...]]:
        if len(state) != len(parts):
            raise ValueError(f"chain: there are {len(parts)} parts, but {len(state)} states")
        if is_native:
            return _step(rules, updates, tuple(state), params)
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
