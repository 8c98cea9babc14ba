"""Normalisation. Statistics have the input's type, which is no narrower than any `stash_type`."""

from __future__ import annotations

import functools

from frit import nn
from frit._base.types import Array, DType
from frit._functions import namespace as xp
from frit._semantics.halves import in_float32, widened
from frit.onnx._operators.table import along, choose, operator, part, resolve


def _axes_from(axis: int, x: Array) -> tuple[int, ...]:
    return tuple(range(resolve(axis, x.ndim), x.ndim))


@operator("LayerNormalization", element_types=["stash_type"])
def layer_norm(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = xp.float32,
) -> tuple[Array, ...]:
    axes = _axes_from(axis, x)
    mean = xp.mean(widened(x), axis=axes, keepdims=True)
    inverse_deviation = 1 / xp.sqrt(xp.var(widened(x), axis=axes, keepdims=True) + epsilon)
    y = nn.layer_norm(x, scale, bias, axis=axes, epsilon=epsilon)
    return y, xp.astype(mean, stash_type), xp.astype(inverse_deviation, stash_type)


@operator("GroupNormalization")
def group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:
    """`scale` and `bias` have an element for each channel, or before opset 21 for each group."""
    groups = xp.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    scale, bias = (xp.reshape(v, (num_groups, -1, *[1] * (x.ndim - 2))) for v in (scale, bias))
    y = nn.layer_norm(groups, scale, bias, axis=_axes_from(2, groups), epsilon=epsilon)
    return xp.reshape(y, x.shape)


@operator("InstanceNormalization")
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    scale, bias = along(scale, 1, x.ndim), along(bias, 1, x.ndim)
    return nn.layer_norm(x, scale, bias, axis=_axes_from(2, x), epsilon=epsilon)


@operator("BatchNormalization", settings=slice(3, 5))
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    if output_count > 1 and not training_mode:
        raise NotImplementedError("frit does not support training mode before opset 14")
    if training_mode:
        y, *running = nn.batch_norm_train(
            x, scale, bias, mean, variance, axis=1, epsilon=epsilon, momentum=momentum
        )
        return xp.astype(y, x.dtype), *(xp.astype(r, mean.dtype) for r in running)
    image = x if x.ndim > 1 else xp.expand_dims(x, 1)
    y = nn.batch_norm(image, scale, bias, mean, variance, axis=1, epsilon=epsilon)
    return (xp.astype(xp.reshape(y, x.shape), x.dtype),)


@operator("LpNormalization")
@in_float32
def lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    """Where the norm is zero, so is the result."""
    total = xp.sum(choose("p", p, {1: xp.abs, 2: xp.square})(x), axis=axis, keepdims=True)
    return x / xp.where(total == 0, 1, total) ** (1 / p)


@operator("LRN")
@in_float32
def local_response_norm(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    squares = xp.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    shifted = (part(squares, 1, slice(i, i + x.shape[1])) for i in range(size))
    return x / (bias + alpha / size * functools.reduce(xp.add, shifted)) ** beta
