"""Activations. All but relu give weak floats for integers and bools."""

from __future__ import annotations

import math
from typing import Any

from frit._base.types import Array, ArrayLike, Axes
from frit._core import ops
from frit._semantics.operands import operand, operands


def relu(x: ArrayLike) -> Array:
    """max(x, 0). NaN stays NaN, and the gradient at 0 is 0."""
    return ops.relu(operand(x))


def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x))."""
    return ops.sigmoid(operand(x))


def log_sigmoid(x: ArrayLike) -> Array:
    """The logarithm of sigmoid, without underflow."""
    return ops.log_sigmoid(operand(x))


def softplus(x: ArrayLike) -> Array:
    """log(1 + exp(x)), without overflow."""
    return ops.softplus(operand(x))


def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)."""
    return ops.silu(operand(x))


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """x times the normal distribution function, approximated with tanh unless asked not to."""
    return ops.gelu(operand(x), approximate)


def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """x, times the slope where it is negative."""
    return ops.leaky_relu(*operands(x, negative_slope))


def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """x where it is positive, and elsewhere alpha * (exp(x) - 1)."""
    return ops.elu(*operands(x, alpha))


def _masked(x: ArrayLike, where: ArrayLike | None, otherwise: float = -math.inf) -> Any:
    return operand(x) if where is None else ops.where(operand(where), operand(x), otherwise)


def softmax(x: ArrayLike, axis: Axes = -1, where: ArrayLike | None = None) -> Array:
    """exp(x), scaled to sum to 1 along `axis`. An element of -inf, or outside `where`, gives 0."""
    weights: Array = _masked(ops.softmax(_masked(x, where), axis), where, 0.0)
    return weights


def log_softmax(x: ArrayLike, axis: Axes = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of softmax, without underflow."""
    logarithms: Array = _masked(ops.log_softmax(_masked(x, where), axis), where)
    return logarithms


def logsumexp(
    x: ArrayLike, axis: Axes = None, *, keepdims: bool = False, where: ArrayLike | None = None
) -> Array:
    """log(sum(exp(x))) over the elements of `where`, without overflow."""
    return ops.logsumexp(_masked(x, where), axis, keepdims)
