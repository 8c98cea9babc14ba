"""Functions of each element. Operands are broadcast together and promoted."""

from __future__ import annotations

from collections.abc import Callable

from frit import _core
from frit._base.types import Array, ArrayLike
from frit._core import ops
from frit._devices import beside
from frit._semantics import views
from frit._semantics.operands import as_array, operand, operands

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "erf", "exp", "expm1",
    "floor", "floor_divide", "greater", "greater_equal", "hypot", "imag", "isfinite", "isinf",
    "isnan", "less", "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative",
    "nextafter", "not_equal", "positive", "pow", "real", "reciprocal", "remainder", "round", "sign",
    "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc", "where",
]  # fmt: skip


def _describe(function: Callable[..., Array], name: str, doc: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc


def _unary(name: str, doc: str) -> Callable[[ArrayLike], Array]:
    op: Callable[..., Array] = getattr(ops, name)

    def function(x: ArrayLike, /) -> Array:
        return op(operand(x))

    _describe(function, name, doc)
    return function


def _binary(name: str, doc: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    op: Callable[..., Array] = getattr(ops, name)

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return op(operand(x1), operand(x2))

    _describe(function, name, doc)
    return function


abs = _unary("abs", "The absolute value.")
acos = _unary("acos", "The inverse cosine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
asin = _unary("asin", "The inverse sine.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
atan = _unary("atan", "The inverse tangent.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = _unary("bitwise_invert", "Every bit flipped.")
ceil = _unary("ceil", "The least whole number that is not below x.")
cos = _unary("cos", "The cosine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
erf = _unary("erf", "The error function.")
exp = _unary("exp", "e to the power x.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
floor = _unary("floor", "The greatest whole number that is not above x.")
isfinite = _unary("isfinite", "Whether x is neither infinite nor NaN.")
isinf = _unary("isinf", "Whether x is infinite.")
isnan = _unary("isnan", "Whether x is NaN.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
logical_not = _unary("logical_not", "Whether x is zero.")
negative = _unary("negative", "-x.")
positive = _unary("positive", "+x.")
reciprocal = _unary("reciprocal", "1 / x, as a float.")
round = _unary("round", "The nearest whole number; ties go to the even one.")
sign = _unary("sign", "-1, 0 or 1, or NaN for NaN.")
signbit = _unary("signbit", "Whether the sign bit is set.")
sin = _unary("sin", "The sine.")
sinh = _unary("sinh", "The hyperbolic sine.")
sqrt = _unary("sqrt", "The square root.")
square = _unary("square", "x * x.")
tan = _unary("tan", "The tangent.")
tanh = _unary("tanh", "The hyperbolic tangent.")
trunc = _unary("trunc", "x, rounded toward zero.")

add = _binary("add", "x1 + x2.")
atan2 = _binary("atan2", "The angle of the point (x2, x1).")
bitwise_and = _binary("bitwise_and", "x1 & x2.")
bitwise_left_shift = _binary("bitwise_left_shift", "x1 << x2.")
bitwise_or = _binary("bitwise_or", "x1 | x2.")
bitwise_right_shift = _binary("bitwise_right_shift", "x1 >> x2.")
bitwise_xor = _binary("bitwise_xor", "x1 ^ x2.")
copysign = _binary("copysign", "x1 with the sign of x2.")
divide = _binary("divide", "x1 / x2, as a float.")
equal = _binary("equal", "x1 == x2.")
floor_divide = _binary("floor_divide", "x1 // x2. An integer divided by zero gives 0.")
greater = _binary("greater", "x1 > x2.")
greater_equal = _binary("greater_equal", "x1 >= x2.")
hypot = _binary("hypot", "sqrt(x1**2 + x2**2), without overflow.")
less = _binary("less", "x1 < x2.")
less_equal = _binary("less_equal", "x1 <= x2.")
logaddexp = _binary("logaddexp", "log(exp(x1) + exp(x2)), without overflow.")
logical_and = _binary("logical_and", "Whether neither is zero.")
logical_or = _binary("logical_or", "Whether either is not zero.")
logical_xor = _binary("logical_xor", "Whether just one is zero.")
maximum = _binary("maximum", "The greater, or NaN if either is.")
minimum = _binary("minimum", "The lesser, or NaN if either is.")
multiply = _binary("multiply", "x1 * x2.")
nextafter = _binary("nextafter", "The next float after x1 toward x2.")
not_equal = _binary("not_equal", "x1 != x2.")
pow = _binary("pow", "x1 ** x2.")
remainder = _binary("remainder", "x1 % x2, which has the sign of x2.")
subtract = _binary("subtract", "x1 - x2.")


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`x`, raised to `min` and then lowered to `max`."""
    return ops.clip(*operands(x, min, max))


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    return views.new_array(ops.where(operand(condition), *operands(x1, x2)), row_major=False)


def real(x: ArrayLike, /) -> Array:
    """`x` itself, as there are no complex types."""
    return as_array(x)


def imag(x: ArrayLike, /) -> Array:
    """Zeros, as there are no complex types."""
    x = as_array(x)
    return beside(ops.zeros(x.dtype, x.shape), x)


def conj(x: ArrayLike, /) -> Array:
    """A copy, as there are no complex types."""
    return _core.to_array(operand(x))
