"""Activations and losses. All but relu take integers and bools as float32."""

from __future__ import annotations

from frit._core import ops
from frit._functions.dtypes import float32
from frit._operands import operand, operands
from frit._types import Array, ArrayLike, Axes, DTypeLike

__all__ = [
    "cross_entropy", "dropout", "gelu", "log_softmax", "logsumexp", "mean_squared_error",
    "one_hot", "relu", "sigmoid", "silu", "softmax", "softplus",
]  # fmt: skip


def relu(x: ArrayLike) -> Array:
    """max(x, 0). NaN stays NaN, and the gradient at 0 is 0."""
    return ops.relu(operand(x))


def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x))."""
    return ops.sigmoid(operand(x))


def softplus(x: ArrayLike) -> Array:
    """log(1 + exp(x)), without overflow."""
    return ops.softplus(operand(x))


def silu(x: ArrayLike) -> Array:
    """x * sigmoid(x)."""
    return ops.silu(operand(x))


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """x times the normal distribution function, approximated with tanh unless asked not to."""
    return ops.gelu(operand(x), approximate)


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`. An element of -inf has weight 0."""
    return ops.softmax(operand(x), axis)


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """The logarithm of softmax, without underflow."""
    return ops.log_softmax(operand(x), axis)


def logsumexp(x: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), without overflow."""
    return ops.logsumexp(operand(x), axis, keepdims)


def one_hot(x: ArrayLike, num_classes: int, *, dtype: DTypeLike = float32) -> Array:
    """A new last axis with a 1 at each label. A label outside [0, num_classes) is an IndexError."""
    return ops.one_hot(operand(x), num_classes, dtype)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The mean loss for integer labels, with the classes on the last axis of `logits`."""
    return ops.cross_entropy(operand(logits), operand(labels))


def mean_squared_error(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """The mean over all elements. The two have one shape, unless `targets` is a scalar."""
    return ops.mean_squared_error(*operands(predictions, targets))


def dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike) -> Array:
    """Zeroes each element with probability `rate`, and divides the others by 1 - rate."""
    return ops.dropout(key, operand(x), operand(rate))
