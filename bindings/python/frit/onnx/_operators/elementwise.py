"""Arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from frit._base.types import Array, DType, kind_of
from frit._core import ops
from frit._functions import namespace as xp
from frit._numpy import numerics
from frit._semantics.halves import in_float32, widened
from frit.onnx._graph import Value
from frit.onnx._operators.table import choose, known_scalar, operator, operators, scalar


def _variadic(combine: Callable[[Any, Any], Array]) -> Callable[..., Array]:
    return lambda first, *rest: functools.reduce(combine, rest, first)


operators({
    "Abs": xp.abs, "Acos": xp.acos, "Acosh": xp.acosh, "Asin": xp.asin,
    "Asinh": xp.asinh, "Atan": xp.atan, "Atanh": xp.atanh, "Ceil": xp.ceil,
    "Cos": xp.cos, "Cosh": xp.cosh, "Exp": xp.exp, "Expm1": xp.expm1, "Floor": xp.floor,
    "IsNaN": xp.isnan, "Log": xp.log, "Log1p": xp.log1p, "Neg": xp.negative,
    "Reciprocal": xp.reciprocal, "Round": xp.round, "Sign": xp.sign, "Sin": xp.sin,
    "Sinh": xp.sinh, "Sqrt": xp.sqrt, "Tan": xp.tan, "Tanh": xp.tanh,

    "Add": xp.add, "Sub": xp.subtract, "Mul": xp.multiply,
    "Max": _variadic(xp.maximum), "Min": _variadic(xp.minimum),
    "Sum": in_float32(_variadic(xp.add)),

    "Equal": xp.equal, "Greater": xp.greater, "GreaterOrEqual": xp.greater_equal,
    "Less": xp.less, "LessOrEqual": xp.less_equal, "Where": xp.where,

    "And": xp.logical_and, "Not": xp.logical_not, "Or": xp.logical_or,
    "Xor": xp.logical_xor, "BitwiseAnd": xp.bitwise_and, "BitwiseNot": xp.bitwise_invert,
    "BitwiseOr": xp.bitwise_or, "BitwiseXor": xp.bitwise_xor,
})  # fmt: skip


@operator("Identity")
def identity(x: Value) -> Value:
    return x


@operator("Erf")
def erf(x: Array) -> Array:
    return xp.astype(xp.erf(x), x.dtype)


@operator("Div")
def divide(a: Array, b: Array) -> Array:
    """Integers divide toward zero."""
    return a / b if kind_of(a.dtype) == "f" else (a - remainder(a, b, fmod=True)) // b


@operator("Mod")
def remainder(a: Array, b: Array, *, fmod: int = 0) -> Array:
    return numerics.fmod(a, b) if fmod else a % b


@operator("Pow")
def power(base: Array, exponent: Array) -> Array:
    """The result has the type of the base."""
    if kind_of(base.dtype) == "f" and kind_of(exponent.dtype) == "f":
        return xp.astype(widened(base) ** xp.astype(exponent, widened(base).dtype), base.dtype)
    if kind_of(exponent.dtype) == "f":
        return xp.astype(xp.astype(base, xp.float64) ** exponent, base.dtype)
    if kind_of(base.dtype) == "f":
        return xp.astype(widened(base) ** exponent, base.dtype)
    return xp.astype(base ** xp.astype(exponent, xp.int64), base.dtype)


@operator("Mean")
@in_float32
def mean(first: Array, *rest: Array) -> Array:
    return sum(rest, first) / (1 + len(rest))


@operator("Clip", settings=slice(1, None))
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    return xp.clip(x, *(bound if bound is None else scalar(bound) for bound in (low, high)))


@operator("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return xp.isinf(x) & xp.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("BitShift")
def bit_shift(x: Array, count: Array, *, direction: str) -> Array:
    shifts = {"LEFT": xp.bitwise_left_shift, "RIGHT": xp.bitwise_right_shift}
    return choose("direction", direction, shifts)(x, count)


# `saturate` and `round_mode` concern only 8-bit floats.


@operator("Cast", element_types=["to"])
def cast(x: Array, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Array:
    return xp.astype(x, to)


@operator("CastLike")
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return xp.astype(x, like.dtype)


@operator("BitCast", element_types=["to"])
def bit_cast(x: Array, *, to: DType) -> Array:
    if xp.bool in (x.dtype, to) and x.dtype.itemsize == to.itemsize:
        return xp.astype(x, to)
    return ops.bitcast(x, to)


@operator("Dropout")
def dropout(
    x: Array,
    ratio: Array | float | None = None,
    training_mode: Array | None = None,
    *,
    seed: int = 0,
) -> tuple[Array, Array]:
    is_training = training_mode is not None and known_scalar("the mode", training_mode)
    if is_training and (not isinstance(ratio, Array) or known_scalar("the ratio", ratio)):
        raise NotImplementedError("frit does not support training mode, which draws random numbers")
    return x, xp.ones(x.shape, dtype=xp.bool)
