"""Arithmetic, comparisons, logic and conversions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import frit
from frit import Array
from frit._base.types import DType
from frit._core import ops
from frit._numpy import numerics
from frit.onnx._graph import Value
from frit.onnx._operators.table import choose, known_scalar, operator, operators, scalar


def _variadic(combine: Callable[[Any, Any], Array]) -> Callable[..., Array]:
    return lambda first, *rest: functools.reduce(combine, rest, first)


operators({
    "Abs": frit.abs, "Acos": frit.acos, "Acosh": frit.acosh, "Asin": frit.asin,
    "Asinh": frit.asinh, "Atan": frit.atan, "Atanh": frit.atanh, "Ceil": frit.ceil,
    "Cos": frit.cos, "Cosh": frit.cosh, "Exp": frit.exp, "Expm1": frit.expm1, "Floor": frit.floor,
    "IsNaN": frit.isnan, "Log": frit.log, "Log1p": frit.log1p, "Neg": frit.negative,
    "Reciprocal": frit.reciprocal, "Round": frit.round, "Sign": frit.sign, "Sin": frit.sin,
    "Sinh": frit.sinh, "Sqrt": frit.sqrt, "Tan": frit.tan, "Tanh": frit.tanh,

    "Add": frit.add, "Sub": frit.subtract, "Mul": frit.multiply,
    "Max": _variadic(frit.maximum), "Min": _variadic(frit.minimum), "Sum": _variadic(frit.add),

    "Equal": frit.equal, "Greater": frit.greater, "GreaterOrEqual": frit.greater_equal,
    "Less": frit.less, "LessOrEqual": frit.less_equal, "Where": frit.where,

    "And": frit.logical_and, "Not": frit.logical_not, "Or": frit.logical_or,
    "Xor": frit.logical_xor, "BitwiseAnd": frit.bitwise_and, "BitwiseNot": frit.bitwise_invert,
    "BitwiseOr": frit.bitwise_or, "BitwiseXor": frit.bitwise_xor,
})  # fmt: skip


@operator("Identity")
def identity(x: Value) -> Value:
    return x


@operator("Erf")
def erf(x: Array) -> Array:
    return frit.astype(frit.erf(x), x.dtype)


@operator("Div")
def divide(a: Array, b: Array) -> Array:
    """Integers divide toward zero."""
    return a / b if a.dtype.kind == "f" else (a - remainder(a, b, fmod=True)) // b


@operator("Mod")
def remainder(a: Array, b: Array, *, fmod: int = 0) -> Array:
    return numerics.fmod(a, b) if fmod else a % b


@operator("Pow")
def power(base: Array, exponent: Array) -> Array:
    """The result has the type of the base."""
    if base.dtype.kind == "f" and exponent.dtype.kind == "f":
        return base ** frit.astype(exponent, base.dtype)
    if exponent.dtype.kind == "f":
        return frit.astype(frit.astype(base, frit.float64) ** exponent, base.dtype)
    if base.dtype.kind == "f":
        return base**exponent
    return frit.astype(base ** frit.astype(exponent, frit.int64), base.dtype)


@operator("Mean")
def mean(first: Array, *rest: Array) -> Array:
    return sum(rest, first) / (1 + len(rest))


@operator("Clip", settings=slice(1, None))
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    return frit.clip(x, *(bound if bound is None else scalar(bound) for bound in (low, high)))


@operator("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return frit.isinf(x) & frit.where(x > 0, bool(detect_positive), bool(detect_negative))


@operator("BitShift")
def bit_shift(x: Array, count: Array, *, direction: str) -> Array:
    shifts = {"LEFT": frit.bitwise_left_shift, "RIGHT": frit.bitwise_right_shift}
    return choose("direction", direction, shifts)(x, count)


# `saturate` and `round_mode` concern only 8-bit floats.


@operator("Cast", element_types=["to"])
def cast(x: Array, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Array:
    return frit.astype(x, to)


@operator("CastLike")
def cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return frit.astype(x, like.dtype)


@operator("BitCast", element_types=["to"])
def bit_cast(x: Array, *, to: DType) -> Array:
    if frit.bool in (x.dtype, to) and x.dtype.itemsize == to.itemsize:
        return frit.astype(x, to)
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
    return x, frit.ones(x.shape, dtype=frit.bool)
