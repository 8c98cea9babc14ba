"""Counter-based random numbers, shaped like jax.random.

A key is a uint32[2] array, and a draw is a function of its key alone. Derive a new key for each
draw, with `split` or `fold_in`.
"""

from __future__ import annotations

import math
import operator

import numpy as np

from frit._base.types import Array, ArrayLike, DTypeLike, Shape
from frit._core import ops
from frit._functions.dtypes import float32, int64, uint32
from frit._semantics.operands import as_array, operand, resolve_axis

__all__ = [
    "PRNGKey",
    "bernoulli",
    "bits",
    "choice",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]


def key(seed: ArrayLike) -> Array:
    """The key for an integer."""
    return ops.random_key(seed)


PRNGKey = key


def split(key: ArrayLike, num: Shape = 2) -> Array:
    """New keys, as the rows of one array: `num` of them, or so many along each of its axes."""
    shape = np.broadcast_shapes(num)
    return ops.reshape(ops.random_split(key, math.prod(shape)), (*shape, 2))


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key for an integer, such as the number of the step."""
    return ops.random_fold_in(key, data)


def bits(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = uint32) -> Array:
    """Unsigned integers of random bits."""
    return ops.random_bits(key, dtype, shape)


def uniform(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DTypeLike = float32,
    minval: ArrayLike | None = None,
    maxval: ArrayLike | None = None,
) -> Array:
    """Floats from `minval` up to `maxval`, which by default are 0 and 1."""
    return ops.random_uniform(key, dtype, shape, operand(minval), operand(maxval))


def normal(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float32) -> Array:
    """Floats of mean 0 and variance 1."""
    return ops.random_normal(key, dtype, shape)


def truncated_normal(
    key: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike = float32,
) -> Array:
    """Those of `normal` that lie between the bounds, by default in the shape of the bounds."""
    if shape is None:
        shape = np.broadcast_shapes(as_array(lower).shape, as_array(upper).shape)
    return ops.random_truncated_normal(key, dtype, shape, operand(lower), operand(upper))


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape | None = None) -> Array:
    """Bools that are true with probability `p`, by default in the shape of `p`."""
    return ops.random_bernoulli(key, as_array(p).shape if shape is None else shape, operand(p))


def randint(
    key: ArrayLike, shape: Shape, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = int64
) -> Array:
    """Integers in [minval, maxval)."""
    return ops.random_randint(key, dtype, shape, operand(minval), operand(maxval))


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0, independent: bool = False) -> Array:
    """`x`, or `arange(x)` for an integer, in a random order along an axis.

    With `independent`, each line along the axis has its own order.
    """
    if not np.ndim(x):
        x = ops.iota(int64, (operator.index(x),), 0)  # type: ignore[arg-type]
    return ops.random_permutation(key, operand(x), axis, independent)


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Shape = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
) -> Array:
    """Entries of `a` along an axis, or of `arange(a)`, with chances in proportion to `p`."""
    if not np.ndim(a):
        return ops.random_choice(key, operator.index(a), shape, replace, operand(p))  # type: ignore[arg-type]
    a = as_array(a)
    count = a.shape[resolve_axis("choice", axis, a.ndim)]
    return ops.take(a, ops.random_choice(key, count, shape, replace, operand(p)), axis)
