"""Losses, with a term for each element or, in cross_entropy, for each example.

Apart from cross_entropy, the two arguments have one shape unless the second is a scalar. `mask` is
bools, broadcast to the terms. Where it is false the arguments may hold anything, and have no
gradient. `reduction` is "mean", over the terms that the mask keeps, "sum", or "none" for the terms.
"""

from __future__ import annotations

from typing import Any, Literal

from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._semantics.operands import operand, operands

Reduction = Literal["mean", "sum", "none"]
_REDUCTIONS = ("mean", "sum", "none")  # in the order of frit_loss_reduction


def _options(mask: ArrayLike | None, reduction: Reduction) -> tuple[Any, int]:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"a loss's reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    return operand(mask), _REDUCTIONS.index(reduction)


def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The classes are on the last axis of `logits`.

    Integer labels name a class for each example. Float labels weigh every class.
    """
    return ops.cross_entropy(operand(logits), operand(labels), *_options(mask, reduction))


def binary_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Each label is the probability that sigmoid(logit) should give."""
    return ops.binary_cross_entropy(*operands(logits, labels), *_options(mask, reduction))


def mean_squared_error(
    predictions: ArrayLike,
    targets: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """The terms are (predictions - targets) ** 2."""
    return ops.mean_squared_error(*operands(predictions, targets), *_options(mask, reduction))


def huber_loss(
    predictions: ArrayLike,
    targets: ArrayLike,
    delta: float = 1.0,
    *,
    mask: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Array:
    """Half the squared error, continued linearly beyond an error of `delta`."""
    return ops.huber_loss(*operands(predictions, targets), *_options(mask, reduction), delta)
