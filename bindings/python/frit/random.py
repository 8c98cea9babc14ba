"""Counter-based random numbers, shaped like jax.random.

A key is a uint32[2] array, and a draw is a function of its key alone. Derive a new key for each
draw, with `split` or `fold_in`.
"""

from __future__ import annotations

import math

import numpy as np

from frit._base.types import Array, ArrayLike, DTypeLike, Shape
from frit._core import ops
from frit._functions.dtypes import float32, int64, uint32
from frit._semantics.operands import as_array, operand

__all__ = [
    "PRNGKey",
    "bernoulli",
    "bits",
    "fold_in",
    "key",
    "normal",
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
