"""Losses. Each is a mean, and so a scalar.

Apart from cross_entropy, the two arguments have one shape unless the second is a scalar.
"""

from __future__ import annotations

from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._semantics.operands import operand, operands


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The mean over examples, with the classes on the last axis of `logits`.

    Integer labels name a class for each example. Float labels weigh every class.
    """
    return ops.cross_entropy(operand(logits), operand(labels))


def binary_cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """Each label is the probability that sigmoid(logit) should give."""
    return ops.binary_cross_entropy(*operands(logits, labels))


def mean_squared_error(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """The mean of (predictions - targets) ** 2."""
    return ops.mean_squared_error(*operands(predictions, targets))


def huber_loss(predictions: ArrayLike, targets: ArrayLike, delta: float = 1.0) -> Array:
    """Half the squared error, continued linearly beyond an error of `delta`."""
    return ops.huber_loss(*operands(predictions, targets), delta)
