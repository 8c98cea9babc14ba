"""Initial weights, as jax.nn.initializers has them. The same key gives the same weights.

w = frit.nn.initializers.he_normal()(key, (3, 3, 16, 32))
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from frit import random
from frit._base.types import Array, ArrayLike, DTypeLike, Shape
from frit._core import ops
from frit._functions.dtypes import float32
from frit._semantics.operands import operand

__all__ = [
    "Initializer", "constant", "glorot_normal", "glorot_uniform", "he_normal", "he_uniform",
    "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal", "ones",
    "truncated_normal", "uniform", "variance_scaling", "xavier_normal", "xavier_uniform", "zeros",
]  # fmt: skip

# In the order of frit_fan and frit_distribution.
_MODES = ("fan_in", "fan_out", "fan_avg", "fan_geo_avg")
_DISTRIBUTIONS = ("truncated_normal", "normal", "uniform")


class Initializer(Protocol):
    def __call__(self, key: ArrayLike, shape: Shape, dtype: DTypeLike = ...) -> Array: ...


def zeros(key: ArrayLike, shape: Shape, dtype: DTypeLike = float32) -> Array:
    """Itself an initialiser, which ignores the key."""
    return ops.zeros(dtype, shape)


def ones(key: ArrayLike, shape: Shape, dtype: DTypeLike = float32) -> Array:
    """Itself an initialiser, which ignores the key."""
    return ops.ones(dtype, shape)


def constant(value: ArrayLike, dtype: DTypeLike = float32) -> Initializer:
    """`value`, broadcast to the shape."""
    return lambda key, shape, dtype=dtype: ops.full(operand(value), dtype, shape)


def uniform(scale: float = 0.01, dtype: DTypeLike = float32) -> Initializer:
    """From 0 up to `scale`."""
    return lambda key, shape, dtype=dtype: random.uniform(key, shape, dtype) * scale


def normal(stddev: float = 0.01, dtype: DTypeLike = float32) -> Initializer:
    """Of mean 0."""
    return lambda key, shape, dtype=dtype: random.normal(key, shape, dtype) * stddev


def truncated_normal(
    stddev: float = 0.01, dtype: DTypeLike = float32, lower: float = -2.0, upper: float = 2.0
) -> Initializer:
    """A unit normal that is cut at the bounds, times `stddev`."""
    return lambda key, shape, dtype=dtype: (
        random.truncated_normal(key, lower, upper, shape, dtype) * stddev
    )


def _choice(what: str, given: str, names: Sequence[str]) -> int:
    if given not in names:
        raise ValueError(f"variance_scaling: {what} must be one of {names}, not {given!r}")
    return names.index(given)


def variance_scaling(
    scale: float,
    mode: str,
    distribution: str,
    in_axis: Shape = -2,
    out_axis: Shape = -1,
    batch_axis: Shape = (),
    dtype: DTypeLike = float32,
) -> Initializer:
    """Mean 0 and variance scale / fan. Axes that are not named are the taps of a filter."""
    choices = _choice("mode", mode, _MODES), _choice("distribution", distribution, _DISTRIBUTIONS)
    return lambda key, shape, dtype=dtype: ops.variance_scaling(
        key, dtype, shape, scale, *choices, in_axis, out_axis, batch_axis
    )


class _Scheme(Protocol):
    def __call__(
        self,
        in_axis: Shape = -2,
        out_axis: Shape = -1,
        batch_axis: Shape = (),
        dtype: DTypeLike = float32,
    ) -> Initializer: ...


def _scheme(name: str, scale: float, mode: str, distribution: str) -> _Scheme:
    def scheme(
        in_axis: Shape = -2,
        out_axis: Shape = -1,
        batch_axis: Shape = (),
        dtype: DTypeLike = float32,
    ) -> Initializer:
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    scheme.__name__ = scheme.__qualname__ = name
    scheme.__doc__ = f"variance_scaling({scale}, {mode!r}, {distribution!r})."
    return scheme


glorot_normal = xavier_normal = _scheme("glorot_normal", 1, "fan_avg", "truncated_normal")
glorot_uniform = xavier_uniform = _scheme("glorot_uniform", 1, "fan_avg", "uniform")
he_normal = kaiming_normal = _scheme("he_normal", 2, "fan_in", "truncated_normal")
he_uniform = kaiming_uniform = _scheme("he_uniform", 2, "fan_in", "uniform")
lecun_normal = _scheme("lecun_normal", 1, "fan_in", "truncated_normal")
lecun_uniform = _scheme("lecun_uniform", 1, "fan_in", "uniform")
