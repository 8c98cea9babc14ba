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
    "beta",
    "bits",
    "categorical",
    "choice",
    "exponential",
    "fold_in",
    "gamma",
    "gumbel",
    "key",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]


def _shape_for(shape: Shape | None, *parameters: ArrayLike) -> Shape:
    return np.broadcast_shapes(*(as_array(x).shape for x in parameters)) if shape is None else shape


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
    shape = _shape_for(shape, lower, upper)
    return ops.random_truncated_normal(key, dtype, shape, operand(lower), operand(upper))


def multivariate_normal(
    key: ArrayLike,
    mean: ArrayLike,
    cov: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike = float32,
) -> Array:
    """Normal vectors, along a last axis after `shape`. NaN unless `cov` is positive definite."""
    mean, cov = as_array(mean), as_array(cov)
    if shape is None:
        shape = np.broadcast_shapes(mean.shape[:-1], cov.shape[:-2])
    return ops.random_multivariate_normal(key, dtype, shape, mean, cov)


def exponential(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float32) -> Array:
    """Floats from the exponential distribution of mean 1."""
    return ops.random_exponential(key, dtype, shape)


def gumbel(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float32) -> Array:
    """Floats from the standard Gumbel distribution."""
    return ops.random_gumbel(key, dtype, shape)


def gamma(
    key: ArrayLike, a: ArrayLike, shape: Shape | None = None, dtype: DTypeLike = float32
) -> Array:
    """Floats from the gamma distribution of mean and variance `a`, with a gradient by that."""
    return ops.random_gamma(key, dtype, _shape_for(shape, a), operand(a))


def beta(
    key: ArrayLike,
    a: ArrayLike,
    b: ArrayLike,
    shape: Shape | None = None,
    dtype: DTypeLike = float32,
) -> Array:
    """Floats from the beta distribution, with gradients by `a` and `b`."""
    return ops.random_beta(key, dtype, _shape_for(shape, a, b), operand(a), operand(b))


def poisson(
    key: ArrayLike, lam: ArrayLike, shape: Shape | None = None, dtype: DTypeLike = int64
) -> Array:
    """Integers from the Poisson distribution of mean `lam`, which is finite and not negative."""
    return ops.random_poisson(key, dtype, _shape_for(shape, lam), operand(lam))


def categorical(
    key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Shape | None = None
) -> Array:
    """Positions along an axis, with the probabilities of the softmax of `logits` along it.

    The other axes are broadcast to `shape`, which by default is theirs.
    """
    logits = as_array(logits)
    if shape is None:
        shape = tuple(n for i, n in enumerate(logits.shape) if axis not in (i, i - logits.ndim))
    return ops.random_categorical(key, shape, logits, axis)


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape | None = None) -> Array:
    """Bools that are true with probability `p`, by default in the shape of `p`."""
    return ops.random_bernoulli(key, _shape_for(shape, p), operand(p))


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
