"""Linear quantisation to integers of 8 and 16 bits. Products are taken in 32 bits."""

from __future__ import annotations

from frit._base.types import Array, DType
from frit._functions import namespace as xp
from frit._semantics.halves import widened
from frit.onnx._operators.table import along, operator, part, resolve, scalar


def _spread(parameter: Array, x: Array, axis: int, block_size: int) -> Array:
    """A scale or a zero point, of the tensor, of each slice along an axis, or of each block."""
    if block_size:
        axis = resolve(axis, x.ndim)
        return part(xp.repeat(parameter, block_size, axis=axis), axis, slice(x.shape[axis]))
    return scalar(parameter) if parameter.size == 1 else along(parameter, axis, x.ndim)


@operator("QuantizeLinear", settings=slice(1, None), element_types=["output_dtype", "precision"])
def quantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: int = 1,
) -> Array:
    working = scale.dtype if precision is None else precision
    x, scale = xp.astype(x, working), xp.astype(scale, working)
    steps = widened(xp.round(x / _spread(scale, x, axis, block_size)))
    if zero_point is None:
        return xp.astype(steps, xp.uint8 if output_dtype is None else output_dtype)
    return xp.astype(steps + _spread(zero_point, x, axis, block_size), zero_point.dtype)


def _centered(x: Array, zero_point: Array | None) -> Array:
    x = xp.astype(x, xp.int32)
    return x if zero_point is None else x - zero_point


@operator("DequantizeLinear", settings=slice(1, None), element_types=["output_dtype"])
def dequantize(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Array:
    zero = None if zero_point is None else _spread(zero_point, x, axis, block_size)
    y = _centered(x, zero) * _spread(widened(scale), x, axis, block_size)
    return xp.astype(y, scale.dtype if output_dtype is None else output_dtype)


@operator("MatMulInteger")
def matmul_integer(
    a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None
) -> Array:
    if a_zero_point is not None and a_zero_point.ndim == 1:
        a_zero_point = _spread(a_zero_point, a, -2, 0)
    return _centered(a, a_zero_point) @ _centered(b, b_zero_point)
