"""Optimisers, shaped like optax's. They work at once or inside a compiled function.

    optimizer = frit.optim.adam(1e-3)
    state = optimizer.init(params)
    updates, state = optimizer.update(grads, state)
    params = frit.optim.apply_updates(params, updates)

Parameters are any tree of float arrays. A hyperparameter is a scalar, and may be traced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from frit import tree
from frit._core import ops
from frit._functions.creation import zeros, zeros_like
from frit._functions.dtypes import int64
from frit._operands import as_array
from frit._types import Array, ArrayLike

__all__ = ["AdamState", "GradientTransformation", "SgdState", "adam", "apply_updates", "sgd"]

Tree = TypeVar("Tree")


class Update(Protocol):
    def __call__(self, updates: Tree, state: Any, params: Any = None) -> tuple[Tree, Any]: ...


class GradientTransformation(NamedTuple):
    """`init(params)` gives a state, and `update(grads, state)` the updates and the next state."""

    init: Callable[[Any], Any]
    update: Update


class SgdState(NamedTuple):
    velocity: Any  # shaped like the parameters; None without momentum


class AdamState(NamedTuple):
    count: Array  # type: ignore[assignment]  # optax's name, which hides tuple.count
    mu: Any
    nu: Any


def _aligned_leaves(model: Any, other: Any) -> list[Any]:
    """The leaves of `other` in the order of `model`, whose containers it must have."""
    return tree.leaves(tree.map(lambda _, leaf: leaf, model, other))


def _rebuild(updates: Tree, state: Any, leaves: Sequence[Array]) -> tuple[Tree, Any]:
    pair: tuple[Tree, Any] = tree.unflatten(tree.structure((updates, state)), leaves)
    return pair


def sgd(learning_rate: ArrayLike, momentum: ArrayLike | None = None) -> GradientTransformation:
    """Gradient descent, with or without momentum."""

    def init(params: Any) -> SgdState:
        return SgdState(None if momentum is None else tree.map(zeros_like, params))

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, SgdState]:
        velocity = [] if momentum is None else _aligned_leaves(updates, state.velocity)
        results = ops.sgd(tree.leaves(updates), velocity, learning_rate, momentum)
        return _rebuild(updates, state, results)

    return GradientTransformation(init, update)


def adam(
    learning_rate: ArrayLike, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8
) -> GradientTransformation:
    """Adam, with bias correction."""

    def init(params: Any) -> AdamState:
        mu, nu = tree.map(zeros_like, params), tree.map(zeros_like, params)
        device = next((leaf.device for leaf in tree.leaves(mu)), None)
        return AdamState(zeros((), dtype=int64, device=device), mu, nu)

    def update(updates: Tree, state: Any, params: Any = None) -> tuple[Tree, AdamState]:
        moments = _aligned_leaves(updates, state.mu) + _aligned_leaves(updates, state.nu)
        results = ops.adam(
            tree.leaves(updates), [state.count, *moments], learning_rate, b1, b2, eps
        )
        return _rebuild(updates, state, results)

    return GradientTransformation(init, update)


def apply_updates(params: Tree, updates: Any) -> Tree:
    """The parameters plus the updates, each in its parameter's type."""

    def apply(parameter: ArrayLike, update: ArrayLike) -> Array:
        parameter = as_array(parameter)
        total = ops.add(parameter, update)
        same = total.dtype == parameter.dtype and not total._is_weak
        return total if same else ops.astype(total, parameter.dtype)

    new: Tree = tree.map(apply, params, updates)
    return new
