"""Embeddings, normalisation, dropout and attention."""

from __future__ import annotations

from frit._base.types import Array, ArrayLike, Axes, DTypeLike
from frit._core import ops
from frit._functions.dtypes import float32
from frit._semantics.operands import as_tuple, operand, operands


def one_hot(x: ArrayLike, num_classes: int, *, dtype: DTypeLike = float32, axis: int = -1) -> Array:
    """A new axis with a 1 at each label. A label outside [0, num_classes) is an IndexError."""
    rows = ops.one_hot(operand(x), num_classes, dtype)
    return rows if axis == -1 else ops.moveaxis(rows, (-1,), (axis,))


def embedding(table: ArrayLike, indices: ArrayLike) -> Array:
    """The row of `table` for each index. One outside [0, len(table)) is an IndexError."""
    return ops.embedding(operand(table), operand(indices))


def dropout(key: ArrayLike, x: ArrayLike, rate: ArrayLike) -> Array:
    """Zeroes each element with probability `rate`, and divides the others by 1 - rate."""
    return ops.dropout(key, operand(x), operand(rate))


def layer_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> Array:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with statistics along `axis`."""
    return ops.layer_norm(*operands(x, scale, bias), axis, epsilon)


def rms_norm(
    x: ArrayLike, scale: ArrayLike | None = None, *, axis: Axes = -1, epsilon: float = 1e-5
) -> Array:
    """x / sqrt(mean(x ** 2) + epsilon) * scale, with the mean along `axis`."""
    return ops.rms_norm(*operands(x, scale), axis, epsilon)


def batch_norm(
    x: ArrayLike,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    mean: ArrayLike,
    variance: ArrayLike,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Array:
    """Normalises by running statistics. The four vectors run along the channels on `axis`."""
    return ops.batch_norm(*operands(x, scale, bias, mean, variance), axis, epsilon)


def batch_norm_train(
    x: ArrayLike,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    mean: ArrayLike,
    variance: ArrayLike,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
) -> tuple[Array, Array, Array]:
    """Normalises by the statistics of `x`. Gives the result, and the next mean and variance.

    Each is momentum * itself + (1 - momentum) * that of `x`, through which no derivative passes.
    """
    y, new_mean, new_variance = ops.batch_norm_train(
        *operands(x, scale, bias, mean, variance), axis, epsilon, momentum
    )
    return y, new_mean, new_variance


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
) -> Array:
    """softmax(scale * query . key + bias) . value, on [batch, length, heads, depth] arrays.

    `bias` and `mask` broadcast to [batch, heads, queries, keys]. A query that sees no key gives
    zeros. Memory grows linearly with the lengths, in derivatives too.
    """
    window = () if local_window_size is None else as_tuple(local_window_size)
    if local_window_size is not None and len(window) not in (1, 2):
        raise ValueError("dot_product_attention: local_window_size must be one size or two")
    return ops.dot_product_attention(
        *operands(query, key, value, scale, bias),
        *map(operand, (mask, query_seq_lengths, key_value_seq_lengths)),
        is_causal,
        window * 2 if len(window) == 1 else window,
    )
